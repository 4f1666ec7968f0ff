"""Boxes and their captions on a photo."""

import zlib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from pliant.detection.detections import Detections
from pliant.io.images import ImageLike, read_image
from pliant.numerics.arrays import Array

# Bright enough to carry black text.
PALETTE = (
    *("#3ddc84", "#ffb000", "#4fc3f7", "#ff7597", "#ffee58", "#c792ff"),
    *("#ff8a50", "#26e0d0", "#b2ff59", "#ff80ff", "#a0b4ff", "#e0c8a0"),
)


def draw(image: ImageLike, detections: Detections, *, classes: Sequence[str] = ()) -> Image.Image:
    """A copy of the upright image with each detection's box, label and confidence.

    A label has the same colour in every picture. Those in `classes` take the palette's colours in turn.
    """
    picture = Image.fromarray(read_image(image))
    order = {label: index for index, label in enumerate(classes)}
    for index in reversed(range(len(detections))):  # the best ends up on top
        label, angle = str(detections.labels[index]), round(float(detections.angles[index]))
        caption = f"{label} {detections.confidences[index]:.2f}" + (f" {angle}°" if angle else "")
        colour = PALETTE[order.get(label, zlib.crc32(ascii(label).encode())) % len(PALETTE)]
        draw_box(picture, detections.boxes[index], colour, caption)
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
    lettering, caption = font(size), " ".join(caption.split())
    width, height = round(lettering.getlength(caption) + size / 2), round(size * 1.3)
    x, y = max(0, min(left, picture.width - width)), max(0, top - height)
    canvas.rectangle((x, y, x + width, y + height), fill=colour)
    canvas.text((x + size / 4, y + height / 2), caption, "black", lettering, anchor="lm")


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    # Matplotlib's DejaVu has far more alphabets than Pillow's own font. Finding it needs no import.
    package = Path(find_spec("matplotlib").origin).parent  # type: ignore[union-attr, arg-type]
    return ImageFont.truetype(package / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)
