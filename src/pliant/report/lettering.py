"""A font that can show a caption, in whatever script."""

import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont, features


def legible(text: str, size: int) -> tuple[str, ImageFont.FreeTypeFont]:
    """`text` and a font that has its letters; where no installed font has, `text` in Latin letters."""
    letters = frozenset(letter for letter in text if not letter.isascii())
    if file := _font_with(letters):
        return text, font(size, file)
    from anyascii import anyascii

    return anyascii(text), font(size)


@cache
def font(size: int, file: str | None = None) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file or _dejavu(), size)


def _dejavu() -> str:
    # Matplotlib's DejaVu has far more alphabets than Pillow's own font. Finding it needs no import.
    package = Path(find_spec("matplotlib").origin).parent  # type: ignore[union-attr, arg-type]
    return str(package / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf")


@lru_cache(1024)
def _font_with(letters: frozenset[str]) -> str | None:
    if not letters:
        return _dejavu()
    if not features.check("raqm") and any(unicodedata.bidirectional(c) in ("R", "AL") for c in letters):
        return None  # Pillow would set them backwards
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    for file in (_dejavu(), *sorted(findSystemFonts(), key=lambda file: ("Sans" not in file, file))):
        with suppress(OSError, RuntimeError):
            face = FT2Font(file)
            covers = all(face.get_char_index(ord(letter)) for letter in {*letters, "a", "0"})
            # The last resort has a box for every character.
            if covers and face.scalable and "lastresort" not in face.family_name.replace(" ", "").lower():
                return file
    return None
