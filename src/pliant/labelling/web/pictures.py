"""Photos as the browser gets them: upright JPEGs of the very pixels that training sees."""

import io
from functools import lru_cache
from pathlib import Path

from PIL import Image

from pliant.errors import ImageError
from pliant.io.images import image_size, read_reduced

# The least that the longer side keeps of a larger photo.
SIDES = {"thumbnail": 240, "screen": 1400, "full": 32_000}


def picture(path: Path, kind: str) -> bytes:
    try:
        facts = path.stat()
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error
    encode = _thumbnail if kind == "thumbnail" else _encoded
    return encode(path, SIDES[kind], (facts.st_mtime_ns, facts.st_size))


def _encode(path: Path, side: int, stamp: object) -> bytes:
    image = Image.fromarray(read_reduced(path, max(image_size(path)) / side)[0])
    if (factor := max(image.size) // side) > 1:
        image = image.reduce(factor)
    content = io.BytesIO()
    image.save(content, "JPEG", quality=80 if side == SIDES["thumbnail"] else 92, subsampling=0)
    return content.getvalue()


_thumbnail, _encoded = lru_cache(2000)(_encode), lru_cache(12)(_encode)
