"""Boxes, masks, points and captions on a photo."""

import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from pliant.detection.detections import NO_TRACK, Detections
from pliant.errors import OptionError
from pliant.io.images import ImageLike, read_image
from pliant.numerics.arrays import Array
from pliant.report.lettering import legible

# Bright enough to carry black text.
PALETTE = (
    *("#3ddc84", "#ffb000", "#4fc3f7", "#ff7597", "#ffee58", "#c792ff"),
    *("#ff8a50", "#26e0d0", "#b2ff59", "#ff80ff", "#a0b4ff", "#e0c8a0"),
)
_MASK_OPACITY = 110  # of 255


def draw(image: ImageLike, detections: Detections, *, classes: Sequence[str] = ()) -> Image.Image:
    """Draw detections on a copy of their image: boxes, labels, confidences, and any masks, points and ids.

    Parameters
    ----------
    image : path, PIL image or (H, W, 3) RGB array
    detections : Detections
    classes : sequence of str, optional
        Labels that take the palette's colours in turn. Any other has the same colour in every picture.
        Tracked objects are coloured by their ids.

    Returns
    -------
    PIL.Image.Image
        Upright RGB. A notebook shows it.

    Examples
    --------
    >>> photo = demo / "scenes/train/scene-000.jpg"
    >>> found = pliant.load(demo / "fish.pliant").detect(photo)
    >>> pliant.draw(photo, found).size == found.image_size
    True
    """
    if not isinstance(detections, Detections):
        raise OptionError(f"draw takes the Detections of one image, not {type(detections).__name__}")
    picture = Image.fromarray(read_image(image))
    order = {label: index for index, label in enumerate(classes)}
    outlines = []
    for index in reversed(range(len(detections))):  # the best ends up on top
        label, angle = str(detections.labels[index]), round(float(detections.angles[index]))
        caption = f"{label} {detections.confidences[index]:.2f}" + (f" {angle}°" if angle else "")
        shade = order.get(label, zlib.crc32(ascii(label).encode()))
        if detections.track_ids is not None and (track := int(detections.track_ids[index])) != NO_TRACK:
            caption, shade = f"#{track} {caption}", track - 1
        colour = PALETTE[shade % len(PALETTE)]
        if detections.mask_grids is not None and (patch := detections.mask_patch(index)).inside.size:
            opacity = Image.fromarray(patch.inside * np.uint8(_MASK_OPACITY))
            picture.paste(colour, (patch.left, patch.top), opacity)
        if detections.points is not None:
            _draw_points(picture, detections.points[index], detections.boxes[index], colour)
        outlines.append((detections.boxes[index], colour, caption))
    for outline in outlines:  # over every mask
        draw_box(picture, *outline)
    return picture


def draw_box(picture: Image.Image, box: Array, colour: str, caption: str = "", *, thinnest: int = 2) -> None:
    """Outline `box` in place, with a line and lettering that suit the picture's size."""
    canvas, side = ImageDraw.Draw(picture), max(picture.size)
    left, top, right, bottom = (round(float(value)) for value in box)
    corners = left, top, max(right - 1, left), max(bottom - 1, top)
    canvas.rectangle(corners, outline=colour, width=max(thinnest, round(side / 400)))
    if not caption:
        return
    size = max(11, round(side / 70))
    caption, lettering = legible(" ".join(caption.split()), size)
    width, height = round(lettering.getlength(caption) + size / 2), round(size * 1.3)
    x, y = max(0, min(left, picture.width - width)), max(0, top - height)
    canvas.rectangle((x, y, x + width, y + height), fill=colour)
    canvas.text((x + size / 4, y + height / 2), caption, "black", lettering, anchor="lm")


def _draw_points(picture: Image.Image, points: Array, box: Array, colour: str) -> None:
    radius = max(1.0, float(np.mean(box[2:] - box[:2])) / 8 / max(len(points), 16) ** 0.5)
    canvas = ImageDraw.Draw(picture)
    for point in points[np.isfinite(points).all(axis=1)].tolist():
        canvas.circle(point, radius, colour, "black" if radius >= 3 else None)
