"""Captioned pictures in a grid, and the contact sheet of a search."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from pliant.errors import ImageError
from pliant.io.images import ImageLike, image_size, read_reduced
from pliant.numerics.boxes import clip, sides
from pliant.report.lettering import legible
from pliant.retrieval.index import Match

log = logging.getLogger("pliant")
MAX_MATCHES = 100
_GAP, _CAPTION_HEIGHT, _LETTER_SIZE = 8, 22, 13
_THUMBNAIL = 200


def tile(pictures: Sequence[tuple[Image.Image, str]], size: tuple[int, int], columns: int) -> Image.Image:
    """Each picture fitted into a frame of this (width, height), with its caption below."""
    across, down = size[0] + _GAP, size[1] + _CAPTION_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * across + _GAP, -(-len(pictures) // columns) * down + _GAP), "white")
    canvas = ImageDraw.Draw(sheet)
    for number, (picture, caption) in enumerate(pictures):
        x, y = _GAP + number % columns * across, _GAP + number // columns * down
        scale = min(size[0] / picture.width, size[1] / picture.height)
        fitted = picture.resize((max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)))
        sheet.paste("#eeeeee", (x, y, x + size[0], y + size[1]))
        sheet.paste(fitted, (x + (size[0] - fitted.width) // 2, y + (size[1] - fitted.height) // 2))
        caption, lettering = legible(" ".join(caption.split())[:200], _LETTER_SIZE)
        while len(caption) > 1 and lettering.getlength(caption) > size[0]:
            caption = caption[:-2] + "…"
        canvas.text((x, y + size[1] + _CAPTION_HEIGHT / 2), caption, "black", lettering, anchor="lm")
    return sheet


def contact_sheet(query: ImageLike, matches: Sequence[Match], box: ArrayLike | None = None) -> Image.Image:
    """The query, or its `box`, and then the first MAX_MATCHES matches with their ranks and distances.

    A match whose file cannot be read is drawn grey, with a warning.
    """
    pictures = [(_crop(query, box), "query")]
    for rank, match in enumerate(matches[:MAX_MATCHES], 1):
        picture, name = Image.new("RGB", (1, 1), "grey"), f"image {match.position}"
        if match.path:
            name = match.path.name
            try:
                picture = _crop(match.path, match.box)
            except ImageError as error:
                log.warning("not drawn: %s", error)
        pictures.append((picture, f"{rank}.  {match.distance:.3f}  {name}"))
    return tile(pictures, (_THUMBNAIL, _THUMBNAIL), min(len(pictures), max(5, math.isqrt(len(pictures)))))


def _crop(image: ImageLike, box: ArrayLike | None) -> Image.Image:
    size = image_size(image)
    corners = clip(np.reshape((0, 0, *size) if box is None else box, 4), *size)
    if sides(corners).min() == 0:
        raise ImageError(f"{image}: no longer holds the box")
    pixels, _, reduction = read_reduced(image, sides(corners).max() / _THUMBNAIL)
    low, high = np.split(corners / reduction, 2)
    return Image.fromarray(pixels).crop((*np.floor(low), *np.ceil(high)))
