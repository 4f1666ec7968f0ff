"""Files, PIL images and arrays become upright RGB `uint8` pixels."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo

from pliant.errors import ImageError
from pliant.io.deep_files import TIFF_STARTS, DeepTiff, deep_values
from pliant.io.depth import DEFAULT_DEPTH_RULE, as_bytes
from pliant.io.writing import SIGNATURE, PathLike, write_file
from pliant.numerics.arrays import Array, Pixels

ImageLike: TypeAlias = str | os.PathLike[str] | Image.Image | Array

_HEIC_SUFFIXES = (".heic", ".heif", ".hif")
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".jp2", ".pbm", ".pgm", ".ppm", ".pnm"}
    | set(_HEIC_SUFFIXES)  # without the plug-in they are named, not passed over
)
MAX_PIXELS = 80_000_000

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# The EXIF orientations under which the stored x, or y, runs backwards in the upright image.
_REVERSES_X = (2, 3, 7, 8)
_REVERSES_Y = (3, 4, 6, 7)
_STRIP_PIXELS = 300_000
_DAMAGE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError, struct.error, zlib.error)


def read_image(image: ImageLike, depth_rule: str = DEFAULT_DEPTH_RULE) -> Pixels:
    """The upright (H, W, 3) RGB pixels of a path, a PIL image or an array.

    Arrays are (H, W) or (H, W, 1 to 4): grey or RGB, with or without alpha; pixels that are not 8-bit
    follow the `depth_rule`. Transparent pixels become white. A contiguous RGB `uint8` array is returned
    itself. Raises `ImageError` for anything that cannot be read whole, or has more than `MAX_PIXELS`.
    """
    return read_reduced(image, 1, depth_rule)[0]


def read_reduced(
    image: ImageLike, factor: float, depth_rule: str = DEFAULT_DEPTH_RULE
) -> tuple[Pixels, tuple[int, int], int]:
    """Like `read_image`, but a JPEG file may be decoded up to `factor` times smaller, which is faster.

    Returns the pixels, the upright (width, height) at full size, and the reduction: 1, 2, 4 or 8. A position
    in the pixels times the reduction is exactly that position in the full image; the last row and column
    may reach past its edge.
    """
    if isinstance(image, np.ndarray):
        pixels = _from_array(image, depth_rule)
        return pixels, (pixels.shape[1], pixels.shape[0]), 1
    with _opened(image) as picture:
        orientation = _orientation(picture)
        size = _upright_size(picture.size, orientation)
        # Drafting would change a PIL image that belongs to the caller.
        reduction = 1 if picture is image else _draft(picture, factor, orientation)
        if (values := deep_values(picture)) is not None:
            _check_shape(values, _name(image))
            picture = _as_picture(as_bytes(values, _name(image), depth_rule, from_file=True))
        return _upright_array(_as_rgb(picture), orientation), size, reduction


def image_size(image: ImageLike) -> tuple[int, int]:
    """The upright (width, height), from the header alone."""
    if isinstance(image, np.ndarray):
        _check_shape(image, "the image array")
        return image.shape[1], image.shape[0]
    return image_header(image)[0]


def image_header(image: str | os.PathLike[str] | Image.Image) -> tuple[tuple[int, int], int]:
    """The upright (width, height) and the EXIF orientation, 1 to 8."""
    with _opened(image) as picture:
        orientation = _orientation(picture)
        return _upright_size(picture.size, orientation), orientation


def is_drawing(path: str | os.PathLike[str]) -> bool:
    """Whether pliant made this file, by drawing boxes on a photo."""
    try:
        with _opened(path) as picture:
            return picture.info.get("comment") in (SIGNATURE, SIGNATURE.encode())
    except ImageError:
        return False


def encode_picture(picture: Image.Image, suffix: str) -> bytes:
    """A PNG file, or for any other suffix a JPEG file, marked as pliant's own drawing."""
    file = io.BytesIO()
    if suffix.lower() == ".png":
        text = PngInfo()
        text.add_text("comment", SIGNATURE)
        picture.save(file, "PNG", pnginfo=text, compress_level=1)
    else:
        picture.save(file, "JPEG", quality=90, comment=SIGNATURE)
    return file.getvalue()


def save_picture(picture: Image.Image, path: PathLike) -> None:
    with write_file(path, "picture") as draft:
        draft.write_bytes(encode_picture(picture, Path(path).suffix))


def upright_boxes(boxes: Array, size: tuple[int, int], orientation: int) -> Array:
    """Move (N, 4) boxes drawn on the stored pixels into the upright image of (width, height) `size`."""
    width, height = _upright_size(size, orientation)
    xs = width - boxes[:, [2, 0]] if orientation in _REVERSES_X else boxes[:, [0, 2]]
    ys = height - boxes[:, [3, 1]] if orientation in _REVERSES_Y else boxes[:, [1, 3]]
    return np.stack((ys, xs) if orientation > 4 else (xs, ys), axis=2).reshape(-1, 4)


def walk_files(
    folder: str | os.PathLike[str], *, depth: int | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under `folder` with its sorted file names, without hidden ones; links are followed once."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX", "@eaDir")))
        if depth is not None and len(Path(parent).relative_to(folder).parts) >= depth:
            folders.clear()
        yield Path(parent), sorted(name for name in names if not name.startswith("."))


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def find_images(folder: str | os.PathLike[str]) -> list[Path]:
    """The images in `folder` and its subfolders, in a fixed order. Suffixes may have any letter case."""
    if not Path(folder).is_dir():
        raise ImageError(f"{folder}: no such folder")
    return [parent / name for parent, names in walk_files(folder) for name in names if is_image_name(name)]


def _name(image: object) -> str:
    if isinstance(image, Image.Image):
        return str(getattr(image, "filename", "") or "the image")
    return str(image)


@contextmanager
def _opened(image: object) -> Iterator[Image.Image]:
    """The image, not yet decoded. Whatever Pillow raises inside the block becomes an `ImageError`."""
    if not isinstance(image, str | os.PathLike | Image.Image | io.BytesIO):
        raise ImageError(f"an image is a path, a PIL image or a NumPy array, not {type(image).__name__}")
    name = _name(image)
    try:
        if isinstance(image, Image.Image):
            _check_size(*image.size, name)
            yield image
        else:
            # Given a path, Pillow maps an uncompressed TIFF, and scrambles it if it is turned.
            source = nullcontext(image) if isinstance(image, io.BytesIO) else open(image, "rb")  # noqa: SIM115, PTH123
            with source as file, _open_picture(file) as picture:
                if picture.format == "EPS":  # decoding it would run a program
                    raise UnidentifiedImageError
                _check_size(*picture.size, name)
                yield picture
    except FileNotFoundError:
        raise ImageError(f"{name}: no such file") from None
    except UnidentifiedImageError:
        if name.lower().endswith(_HEIC_SUFFIXES) and not _heic_is_readable():
            raise ImageError(f"{name}: HEIC needs a plug-in: install pliant with its `heic` extra") from None
        raise ImageError(f"{name}: not an image, or in a format that cannot be read") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ImageError(f"{name}: over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except _DAMAGE as error:
        raise ImageError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _open_picture(file: BinaryIO) -> Image.Image:
    """Like `Image.open`, with HEIC and the TIFFs that Pillow lacks."""
    try:
        return Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        if file.read(4) in TIFF_STARTS:
            return DeepTiff(file)
        _heic_is_readable()
        return Image.open(file)


@cache
def _heic_is_readable() -> bool:
    with suppress(ImportError):
        from pi_heif import register_heif_opener

        register_heif_opener()
    return "HEIF" in Image.OPEN


def _check_size(width: int, height: int, name: str) -> None:
    if width * height == 0:
        raise ImageError(f"{name}: has no pixels ({width}×{height})")
    if width * height > MAX_PIXELS:
        raise ImageError(f"{name}: {width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


def _orientation(picture: Image.Image) -> int:
    if picture.format == "TIFF":  # Pillow turns these itself.
        return 1
    try:
        # The PNG class's own getexif decodes the whole image.
        value = Image.Image.getexif(picture).get(ExifTags.Base.Orientation)
    except _DAMAGE:
        return 1
    return int(value) if value in _UPRIGHT else 1


def _upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation > 4 else size


def _draft(picture: Image.Image, factor: float, orientation: int) -> int:
    width, height = picture.size
    for step in (8, 4, 2):
        # A partly filled last pixel would come first once its axis is reversed, and shift all the others.
        shifts = (orientation in _REVERSES_X and width % step) or (
            orientation in _REVERSES_Y and height % step
        )
        if step <= min(factor, width, height) and not shifts:
            return step if picture.draft(None, (width // step, height // step)) else 1
    return 1


def _as_picture(values: Pixels) -> Image.Image:
    return Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values)


def _as_rgb(picture: Image.Image) -> Image.Image:
    picture.load()
    if picture.has_transparency_data:
        layer = picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, "white")
        picture.paste(layer, mask=layer)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _upright_array(picture: Image.Image, orientation: int) -> Pixels:
    """Copied in strips that stay in the cache; in one piece, a large photo is held four times over."""
    stored_width, stored_height = picture.size
    width, height = _upright_size(picture.size, orientation)
    backwards = orientation in (_REVERSES_X if orientation > 4 else _REVERSES_Y)
    pixels = np.empty((height, width, 3), np.uint8)
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        bottom = min(top + rows, height)
        first, last = (height - bottom, height - top) if backwards else (top, bottom)
        box = (first, 0, last, stored_height) if orientation > 4 else (0, first, stored_width, last)
        strip = picture if rows >= height else picture.crop(box)
        pixels[top:bottom] = np.asarray(strip.transpose(_UPRIGHT[orientation]) if orientation > 1 else strip)
    return pixels


def _check_shape(array: Array, name: str) -> None:
    if not (array.ndim == 2 or (array.ndim == 3 and 1 <= array.shape[2] <= 4)):
        raise ImageError(f"{name}: has shape {array.shape}, not (H, W) or (H, W, 1 to 4 channels)")
    _check_size(array.shape[1], array.shape[0], name)


def _from_array(array: Array, depth_rule: str) -> Pixels:
    _check_shape(array, "the image array")
    values = as_bytes(np.asarray(array), "the image array", depth_rule, from_file=False)
    if values.shape[2:] == (3,):
        return np.ascontiguousarray(values)
    return np.array(_as_rgb(_as_picture(values)))
