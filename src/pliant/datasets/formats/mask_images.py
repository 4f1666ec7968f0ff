"""images/ beside masks/: in a mask, 0 is the background and each other value is one object."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pliant.datasets.masks import Raster
from pliant.datasets.records import Corners, Reading, Record
from pliant.datasets.splits import parse_name
from pliant.datasets.survey import IMAGE_FOLDERS, Survey, stem_key
from pliant.errors import ImageError
from pliant.io.images import image_size
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import iou

MIN_OVERLAP = 0.5  # Of a mask's own box with the labelled box that it belongs to.
_SUFFIX = re.compile(r"[-_. ](mask|seg|segmentation|gt|label|instance)s?$")
_VOID = 255  # In a palette: VOC's band around the objects.


def find(survey: Survey, reading: Reading, *, wanted: bool) -> None:
    """Take the mask files out of the survey's images, and note in `reading` whose they are."""
    photos: dict[tuple[str, ...], list[Path]] = {}
    masks: dict[tuple[str, ...], list[Path]] = {}
    for image in survey.images:
        parts = [part.lower() for part in image.parts[:-1]]
        for at in range(len(parts) - 1, len(survey.root.parts) - 1, -1):
            is_mask = parts[at].endswith(("mask", "masks"))
            if is_mask or parts[at].endswith("images") or parts[at] in IMAGE_FOLDERS:
                key = (*parts[:at], parse_name(parts[at])[0] or "", *parts[at + 1 :], stem_key(image.name))
                (masks if is_mask else photos).setdefault(key, []).append(image)
                break
    pairs = {
        file: photos.get(key) or photos.get((*key[:-1], _SUFFIX.sub("", key[-1])), [])
        for key, files in masks.items()
        for file in files
    }
    folders = {file.parent for file, images in pairs.items() if images}
    survey.remove({file for file in pairs if file.parent in folders})
    for file, images in pairs.items():
        if wanted and len(images) == 1:
            reading.mask_files.setdefault(images[0], []).append(file)
        elif wanted and file.parent in folders:
            cause = f"could be {images[0]} or {images[1]}" if images else "is missing"
            reading.faults.append((file, f"skipped: its image {cause}"))


def join(records: dict[Path, Record], reading: Reading) -> None:
    """Give the masks to the boxes that they overlap; for an image without boxes, make them its objects."""
    for image, (file, *others) in reading.mask_files.items():
        record = records.get(image)
        try:
            if others:
                raise ImageError(f"{others[0]} is a mask of the same image")
            size, (height, width) = image_size(image), _values(file, file.stat().st_mtime_ns).shape
            if abs(size[0] / size[1] * height / width - 1) > 0.02:
                raise ImageError(f"it is {width}×{height}, but its image is {size[0]}×{size[1]}")
        except (ImageError, OSError, ValueError) as error:
            reading.faults.append((file, f"skipped: {str(error).removeprefix(f'{file}: ')}"))
            continue
        if record is None or record.implied or record.proposed:
            records[image] = record = Record(file, image.name, True, "upright", format="masks")
            for box, raster in mask_objects(file, size):
                record.add(box, None, outline=[raster])
        elif not any(mark.outline for mark in record.marks):
            boxes = np.reshape([mark.box for mark in record.marks], (-1, 4))
            boxes = boxes * np.tile(size, 2) if record.frame == "fractions" else boxes
            for box, raster in mask_objects(file, size):
                overlaps = iou(np.array([box]), boxes)[0]
                if overlaps.max(initial=0) < MIN_OVERLAP:
                    reading.faults.append((file, f"the mask at {box} has no box: skipped"))
                else:
                    mark = record.marks[overlaps.argmax()]
                    record.marks[overlaps.argmax()] = mark._replace(outline=(*mark.outline, raster))


def mask_objects(file: Path, size: tuple[int, int]) -> Iterator[tuple[Corners, Raster]]:
    from scipy.ndimage import find_objects

    values = _values(file, file.stat().st_mtime_ns)
    x, y = size[0] / values.shape[1], size[1] / values.shape[0]
    for value, found in enumerate(find_objects(values), 1):
        if found:
            rows, columns = found
            box = columns.start * x, rows.start * y, columns.stop * x, rows.stop * y
            yield box, Raster(partial(_pixels, file, value), None)


def _pixels(file: Path, value: int) -> Array:
    return _values(file, file.stat().st_mtime_ns) == value


@lru_cache(maxsize=2)
def _values(file: Path, modified: int) -> Array:
    """The upright mask, with 0 for the background and a number of at most 16 bits for each object."""
    image_size(file)  # Checks the limit.
    with Image.open(file) as stored:
        picture, lossy = ImageOps.exif_transpose(stored), stored.format == "JPEG"
    values = np.array(picture.convert("RGB") if len(picture.getbands()) > 1 else picture)
    if values.ndim == 3:
        grey = lossy or bool((values == values[..., :1]).all())
        values = values.max(axis=2) if grey else values @ np.array([1 << 16, 1 << 8, 1])
    if picture.mode == "P" and ((values > 0) & (values < _VOID)).any():
        values[values == _VOID] = 0
    if values.dtype == np.uint8 and picture.mode != "P" and values.max() > 127:
        # Compression and soft brushes blur black and white: the greys between fill no area.
        between, flat = (values > 0) & (values < values.max()), values[1:, 1:] == values[:-1, :-1]
        flat &= (values[1:, 1:] == values[1:, :-1]) & (values[1:, 1:] == values[:-1, 1:])
        if lossy or 4 * (between[1:, 1:] & flat).sum() < between.sum():
            values = values > values.max() // 2
    if values.dtype.kind == "f" or values.dtype.itemsize > 2:
        return np.searchsorted(np.union1d(values[values > 0], [0]), values.clip(0))
    return values.astype(np.uint16)
