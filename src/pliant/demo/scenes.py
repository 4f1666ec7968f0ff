"""Seeded scenes of fish that bend, among shapes of the same colours and stripes."""

import colorsys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from pliant.datasets import Dataset, Sample
from pliant.datasets.writers import write_voc
from pliant.io.writing import PathLike, atomic
from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.boxes import intersections

LABEL = "fish"
WIDTH, HEIGHT = 320, 240
_OVERSAMPLING = 2  # Pillow draws without smoothing

Colour = tuple[int, int, int]
Shape = tuple[Array, Colour]


def make_scene(rng: np.random.Generator) -> tuple[Pixels, Array]:
    """(240, 320, 3) pixels, and the (N, 4) boxes of the one or two fish in them."""
    water = rng.uniform((40, 110, 130), (130, 190, 220), (3, 4, 3)).astype(np.uint8)
    size = WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING
    picture = Image.fromarray(water).resize(size, Image.Resampling.BILINEAR)
    shapes = [shape for _ in range(28) for shape in _clutter(rng)]
    boxes = np.empty((0, 4))
    for _ in range(3):
        fish = _fish(rng)
        outline = np.vstack([points for points, _ in fish])
        low, high = outline.min(axis=0), outline.max(axis=0)
        shift = rng.uniform(4 - low, (WIDTH - 4, HEIGHT - 4) - high)
        box = np.concatenate([low + shift, high + shift])[None]
        if len(boxes) < 2 and not intersections(box, boxes).any():
            shapes += [(points + shift, colour) for points, colour in fish]
            boxes = np.vstack([boxes, box])
    canvas = ImageDraw.Draw(picture)
    for points, colour in shapes:
        canvas.polygon((points * _OVERSAMPLING).ravel().tolist(), colour)
    pixels = np.asarray(picture.reduce(_OVERSAMPLING)) + 4 * rng.standard_normal((HEIGHT, WIDTH, 1))
    return pixels.clip(0, 255).astype(np.uint8), np.rint(boxes)


def write_scenes(folder: PathLike, count: int, seed: int) -> Dataset:
    """Save scenes as JPEG files with VOC XML beside them. Different seeds share no scene."""
    samples = []
    for number in range(count):
        pixels, boxes = make_scene(np.random.default_rng([seed, number]))
        path, labels = Path(folder) / f"scene-{number:03}.jpg", [LABEL] * len(boxes)
        with atomic(path) as draft:
            Image.fromarray(pixels).save(draft, quality=92)
        write_voc(path.with_suffix(".xml"), path, (WIDTH, HEIGHT), boxes, labels)
        samples.append(Sample(path, boxes, labels))
    return Dataset(samples, source=Path(folder))


def _colour(rng: np.random.Generator, darkest: float = 0.15, lightest: float = 0.9) -> Colour:
    channels = colorsys.hls_to_rgb(rng.random(), rng.uniform(darkest, lightest), rng.uniform(0.2, 0.8))
    red, green, blue = (round(255 * channel) for channel in channels)
    return red, green, blue


def _turned(points: Array, angle: float) -> Array:
    return points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _ring(corners: int) -> Array:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _clutter(rng: np.random.Generator) -> list[Shape]:
    """An ellipse, a triangle, a reed or a few stripes."""
    kind, colour = rng.integers(4), _colour(rng)
    if kind < 2:
        pieces = [_ring(24 if kind else 3) * rng.uniform(6, (45, 24))]
    elif kind == 2:
        along = np.linspace(-1, 1, 20)
        edge = np.column_stack([along * rng.uniform(30, 90), 10 * np.sin(3 * along + rng.uniform(0, 6))])
        pieces = [np.vstack([edge, edge[::-1] + np.array([0, rng.uniform(2, 6)])])]
    else:
        bar = np.array([[0, -1], [1, -1], [1, 1], [0, 1]]) * rng.uniform((3, 10), (8, 24))
        pieces = [bar + np.array([18 * index, 0]) for index in range(3)]
    angle, place = rng.uniform(0, 2 * np.pi), rng.uniform(0, (WIDTH, HEIGHT))
    return [(_turned(piece, angle) + place, colour) for piece in pieces]


def _fish(rng: np.random.Generator) -> list[Shape]:
    """Shapes laid out along a spine, from the nose at 0 to the tail at 1, that bends like a C and an S."""
    steps = np.linspace(0, 1, 64)
    headings = rng.uniform(-0.7, 0.7) * (2 * steps - 1) + rng.uniform(-0.4, 0.4) * np.cos(2 * np.pi * steps)
    headings += rng.uniform(-0.05, 0.05)
    spine = np.cumsum(np.exp(1j * headings)) / len(steps)
    scale = rng.uniform(105, 165) * np.array([rng.choice([-1, 1]), 1])

    def bent(along: Array, across: Array) -> Array:
        points = np.interp(along, steps, spine) + 1j * across * np.exp(1j * np.interp(along, steps, headings))
        return np.column_stack([points.real, points.imag]) * scale

    def band(start: float, end: float, top: Array, bottom: Array) -> Array:
        along = np.linspace(start, end, len(top))
        return np.vstack([bent(along, top), bent(along, bottom)[::-1]])

    def trunk(start: float, end: float) -> Array:
        depth = 0.02 + 0.13 * np.sin(np.pi * (np.linspace(start, end, 24) / 0.84) ** 0.7)
        return band(start, end, -depth, depth)

    light, dark = _colour(rng, 0.6, 0.9), _colour(rng, 0.1, 0.3)
    rise, eye = np.linspace(0, 1, 8), _ring(16)
    return [
        (band(0.76, 1, -0.17 * rise, 0.17 * rise), dark),
        (band(0.22, 0.58, -0.1 - 0.15 * rise**0.5 * (1 - rise**6), 0 * rise), dark),
        (band(0.42, 0.62, 0 * rise, 0.1 + 0.1 * rise), dark),
        (trunk(0, 0.83), light),
        *((trunk(start, start + 0.06), dark) for start in (0.24, 0.41, 0.58)),
        (bent(0.11 + 0.028 * eye[:, 0], -0.03 + 0.028 * eye[:, 1]), dark),
    ]
