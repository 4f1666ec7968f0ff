"""Scenes of generated objects, which add to VOC what it lacks: crowds, small, thin, faint and flat things."""

from itertools import pairwise

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from pliant.numerics import boxes
from pliant.refinement.losses import Truth

KINDS = 6
_SIDE = 96


def paste_shapes(picture, truth, texture, random):
    """One or two families of like objects, on the photo or on a plain ground."""
    found, classes, ignore = (list(column) for column in truth)
    if random.random() < 0.65:
        picture, found, classes, ignore = _ground(picture, random), [], [], []
    for _ in range(random.integers(1, 3)):
        kind, size = random.integers(KINDS), np.exp(random.uniform(np.log(10), np.log(150)))
        size = max(size, 45) if kind >= 4 else size
        stretch, turns = np.exp(random.normal(0, 0.45)), kind < 5 and random.random() < 0.6
        outline, paint, spread = _outline(kind, random), _paint(texture, random), random.uniform(0.05, 0.4)
        opacity, blur = (
            random.choice([1, random.uniform(0.35, 1)]),
            random.choice([0, random.uniform(0, 0.06)]),
        )
        middle, scatter = random.uniform(0.3, 0.7, 2) * picture.size, random.choice([1.2 * size, 100])
        for _ in range(random.integers(2, 3 + min(600 / size, 24))):
            shape = Image.merge("RGBA", (*paint.split(), outline if kind < 4 else _outline(kind, random)))
            sides = (
                size
                * np.exp(random.normal(0, spread) + random.normal(0, spread / 1.5, 2))
                * [stretch, 1 / stretch]
            )
            shape = shape.resize(np.clip(sides, 4, 280).astype(int).tolist(), Image.Resampling.BILINEAR)
            shape = shape.rotate(turns * random.uniform(0, 360), Image.Resampling.BILINEAR, expand=True)
            extent = shape.getchannel("A").point(lambda value: 255 * (value > 60)).getbbox()
            corner = (
                (middle + random.normal(0, scatter, 2)) % picture.size - np.divide(shape.size, 2)
            ).astype(int)
            whole = np.add(extent or 0, np.tile(corner, 2))[None]
            box, others = boxes.clip(whole, *picture.size), np.reshape(found, (-1, 4))
            hidden = boxes.coverage(others, box).max(initial=0)
            if boxes.sides(box).min() < 3 or boxes.areas(box) < 0.4 * boxes.areas(whole) or hidden > 0.4:
                continue
            padded = shape.crop((-8, -8, shape.width + 8, shape.height + 8))
            alpha = padded.getchannel("A").filter(ImageFilter.BoxBlur(float(min(blur * size, 4))))
            alpha = ImageChops.multiply(alpha, Image.new("L", alpha.size, int(255 * opacity)))
            colours = padded.convert("RGB") if not blur else paint.resize(padded.size)
            picture.paste(colours, (corner - 8).tolist(), alpha)
            found.append(box[0]), classes.append(20 + kind), ignore.append(False)
    return picture, Truth(
        np.reshape(found, (-1, 4)).astype(float), np.array(classes, int), np.array(ignore, bool)
    )


def _ground(picture, random):
    """A tint with a trace of the photo's texture, or of noise at some scale."""
    if random.random() < 0.5:
        x, y = random.random(2) * picture.size * 0.7
        texture = picture.resize(picture.size, box=(x, y, x + 0.3 * picture.width, y + 0.3 * picture.height))
    else:
        grain = random.integers(0, 256, np.exp(random.uniform(1.5, 5.5, 2)).astype(int), np.uint8)
        texture = Image.fromarray(grain).resize(picture.size, Image.Resampling.BICUBIC).convert("RGB")
    return Image.blend(Image.new("RGB", picture.size, _colour(random)), texture, random.uniform(0, 0.55))


def _colour(random):
    return tuple(np.clip(random.uniform(-20, 275) + random.normal(0, 30, 3), 0, 255).astype(int).tolist())


def _paint(texture, random):
    side = random.uniform(0.1, 0.7) * min(texture.size)
    x, y = random.random(2) * np.subtract(texture.size, side)
    patch = texture.resize((_SIDE, _SIDE), box=(x, y, x + side, y + side))
    return Image.blend(Image.new("RGB", patch.size, _colour(random)), patch, random.choice([0.1, 0.5, 1]))


def _outline(kind, random):
    """An ellipse, a rectangle, a blob, a body with limbs, a patch of specks, or rows of marks."""
    mask = Image.new("L", (_SIDE, _SIDE), 255 * int(kind == 1))
    pen = ImageDraw.Draw(mask)
    if kind == 0:
        pen.ellipse(
            (0, 0, _SIDE, _SIDE), int(random.choice([255, 255, 90])), 255, int(random.integers(3, 20))
        )
    elif kind == 2:
        angles = np.sort(random.uniform(0, 2 * np.pi, random.integers(5, 16)))
        radii = random.uniform(random.uniform(0.3, 0.9), 1, (len(angles), 1))
        pen.polygon(((1 + radii * np.c_[np.cos(angles), np.sin(angles)]) * _SIDE / 2).ravel().tolist(), 255)
    elif kind == 3:
        body = random.uniform(0, 0.3, 2) * _SIDE
        pen.ellipse([*(_SIDE / 2 - body), *(_SIDE / 2 + body)], 255)
        for end in random.random((random.integers(2, 8), 2)) * _SIDE:
            pen.line([_SIDE / 2, _SIDE / 2, *end], 255, int(random.integers(4, 18)))
    elif kind == 4:
        reach = random.uniform(1, 5, 2)
        for spot in random.uniform(0.04, 0.96, (random.integers(40, 150), 2)) * _SIDE:
            pen.ellipse([*(spot - reach), *(spot + reach)], int(random.integers(120, 256)))
    elif kind == 5:
        pitch, columns = random.integers(5, 12), np.linspace(0, _SIDE, random.integers(2, 8))
        for y in range(0, _SIDE - 2, pitch):
            for left, right in pairwise(columns):
                pen.rectangle(
                    [left, y, left + random.uniform(0.5, 0.95) * (right - left), y + pitch // 3], 255
                )
    return mask
