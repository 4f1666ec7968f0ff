"""The samples of an image file at their full depth, which Pillow clips, truncates or cannot open."""

import sys
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile

from pliant.numerics.arrays import Array

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BITS_PER_SAMPLE, _ORIENTATION, _PLANAR, _SAMPLE_FORMAT = 258, 274, 284, 339
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class DeepTiff(Image.Image):
    """The header of a TIFF that Pillow cannot open, such as one of float or signed colours."""

    format = "TIFF"

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self.fp, page = file, _first_page(file)
        sides = page.imagewidth, page.imagelength
        self._mode, self._size = "F", sides[::-1] if page.tags.valueof(_ORIENTATION, 1) > 4 else sides
        if page.samplesperpixel > 4:
            raise ValueError(f"has {page.samplesperpixel} bands; save one, or three as RGB")


def deep_values(picture: Any) -> Array | None:
    """(H, W) or (H, W, C) samples of an opened image, or None if it has 8 bits. A TIFF's are upright."""
    if isinstance(picture, DeepTiff):
        return _tiff_values(picture.fp)
    if isinstance(picture, ImageFile.ImageFile) and picture.tile and picture.fp:  # not decoded yet
        tile: Any = picture.tile[0]
        codec, _, offset, arguments = tile
        layout = _layout(arguments)
        if picture.format == "TIFF":
            tags = getattr(picture, "tag_v2", {})
            deep = max(tags.get(_BITS_PER_SAMPLE, (1,))) > 8
            planes = tags.get(_PLANAR) == 2 and picture.mode.startswith("RGB")
            signed_bytes = not deep and tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
            swapped = picture.mode in ("I", "F") and getattr(tags, "prefix", b"") == b"MM"  # by Pillow 11
            if (deep and planes) or signed_bytes or swapped:
                return _tiff_values(picture.fp)
        if codec == "ppm" and picture.mode == "RGB" and arguments[-1] > 255:
            picture.fp.seek(offset)
            data = picture.fp.read(6 * picture.width * picture.height)
            return np.frombuffer(data, ">u2").reshape(picture.height, picture.width, 3)
        if layout == "LA;16B":
            return _decoded_as(picture.fp, "RGBA").view(">u2")
        if layout[:-1] in ("RGB;16", "RGBA;16", "RGBX;16"):
            # Pillow keeps each sample's high byte. Told the other byte order, it keeps the low one.
            high = _decoded_as(picture.fp, layout).astype(np.uint16)
            return high << 8 | _decoded_as(picture.fp, layout[:-1] + _OTHER_BYTE[layout[-1]])
    return np.asarray(picture) if picture.mode.startswith(("I", "F")) else None


def _layout(arguments: Any) -> str:
    """Pillow's "raw mode", which is a decoder's first argument."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _decoded_as(file: IO[bytes], layout: str) -> Array:
    picture: Any = Image.open(file)
    picture.tile = [
        tile._replace(args=layout if isinstance(tile.args, str) else (layout, *tile.args[1:]))
        for tile in picture.tile
    ]
    return np.asarray(picture)


def _first_page(file: IO[bytes]) -> Any:
    import tifffile

    file.seek(0)
    try:
        return tifffile.TiffFile(file).pages[0]
    except (tifffile.TiffFileError, LookupError, TypeError) as error:
        raise ValueError("a damaged TIFF") from error


def _tiff_values(file: IO[bytes]) -> Array:
    page = _first_page(file)
    values = page.asarray(maxworkers=1)
    values = np.moveaxis(values, 0, 2) if page.axes == "SYX" else values
    orientation = page.tags.valueof(_ORIENTATION, 1)
    values = values[:, ::-1] if orientation in (2, 3, 7, 8) else values
    values = values[::-1] if orientation in (3, 4, 6, 7) else values
    return values.swapaxes(0, 1) if orientation > 4 else values
