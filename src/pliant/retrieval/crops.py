"""Crops become descriptors, and pairs of descriptors become matrices, both through `map_work`."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from pliant.alignment.grids import checked_box
from pliant.errors import ImageError, OptionError, PliantError
from pliant.execution.parallel import Jobs, map_work
from pliant.execution.progress import Progress, tracked
from pliant.features import Features
from pliant.io.images import ImageLike, image_size, read_reduced
from pliant.io.writing import PathLike
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import sides

Descriptors = dict[str, Array]
"""Named arrays that describe one crop, or with a leading axis, several."""
Extractor = Callable[[Any, Array], Descriptors]
"""From a prepared image and a box."""
Boxes = Iterable[ArrayLike | None] | None

CELLS = 12
"""Along each side of a crop, whatever its shape."""
_PIXELS_KEPT = 4  # times what the cells need, when a JPEG is decoded at a reduced size
_TILE = 32


def take(descriptors: Descriptors, which: slice | Array) -> Descriptors:
    return {name: values[which] for name, values in descriptors.items()}


def listed(images: Iterable[ImageLike], boxes: Boxes) -> tuple[list[ImageLike], list[ArrayLike | None]]:
    """The images, and a box or None for each."""
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise OptionError("images must be a list of paths, PIL images or arrays, not a single one")
    pictures = list(images)
    if not pictures:
        raise OptionError("the gallery is empty: there are no images")
    crops: list[ArrayLike | None] = list(boxes) if isinstance(boxes, Iterable) else [boxes] * len(pictures)
    if len(crops) != len(pictures):
        raise OptionError(f"{len(pictures)} images need as many boxes, one each, not {len(crops)}")
    return pictures, crops


def extract_descriptors(
    extract: Extractor,
    features: Features,
    images: Sequence[ImageLike],
    boxes: Sequence[ArrayLike | None],
    *,
    jobs: Jobs,
    progress: Progress | None = None,
    skip: Callable[[PliantError], None] | None = None,
) -> tuple[Descriptors, Array]:
    """The crops' descriptors with their "boxes", and which crops they are. Each image is read once.

    An image that cannot be used raises its error, unless `skip` takes it.
    """
    groups: dict[object, list[int]] = {}
    for number, image in enumerate(images):
        groups.setdefault(os.fspath(image) if is_path(image) else id(image), []).append(number)
    work = ((group[0], images[group[0]], [boxes[number] for number in group]) for group in groups.values())
    results = map_work(partial(_extract_from_image, extract, features), work, jobs)
    descriptors: Descriptors = {}
    usable = np.zeros(len(images), bool)
    for result, group in zip(
        tracked(results, len(groups), "Describing", progress), groups.values(), strict=True
    ):
        if isinstance(result, PliantError):
            if skip is None:
                raise result
            skip(result)
            continue
        usable[group] = True
        for number, crop in zip(group, result, strict=True):
            for name, values in crop.items():
                if name not in descriptors:
                    descriptors[name] = np.empty((len(images), *values.shape), values.dtype)
                descriptors[name][number] = values
    kept = np.flatnonzero(usable)
    return descriptors if usable.all() else take(descriptors, kept), kept


def is_path(image: object) -> TypeGuard[PathLike]:
    return isinstance(image, str | os.PathLike)


def _extract_from_image(
    extract: Extractor, features: Features, work: tuple[int, ImageLike, list[ArrayLike | None]]
) -> list[Descriptors] | PliantError:
    number, image, wanted = work
    name = str(image) if is_path(image) else f"image {number}"
    try:
        size = image_size(image)
        boxes = [checked_box(box, size, name) for box in wanted]
        spare = sides(np.array(boxes)).min() / (CELLS * features.cell_size * _PIXELS_KEPT)
        pixels, _, reduction = read_reduced(image, spare)
    except PliantError as error:
        return ImageError(f"{name}: {error}") if name not in str(error) else error
    prepared = features.prepare(pixels, keep=False)
    return [{**extract(prepared, box / reduction), "boxes": box} for box in boxes]


def compare_all(
    compare: Callable[[Descriptors, Descriptors], Descriptors],
    descriptors: Descriptors,
    jobs: Jobs,
    progress: Progress | None,
) -> Descriptors:
    """The named (N, N) matrices that `compare(queries, gallery)` gives tile by tile."""
    count = len(descriptors["boxes"])
    parts = -(-count // _TILE)
    parts += parts % 2  # an even number of equal tiles shares out well
    spans = [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    spans = [span for span in spans if span.stop > span.start]
    tiles = ((take(descriptors, rows), take(descriptors, columns)) for rows, columns in product(spans, spans))
    results = tracked(
        map_work(partial(_compare_tile, compare), tiles, jobs), len(spans) ** 2, "Comparing", progress
    )
    matrices: Descriptors = {}
    for result, place in zip(results, product(spans, spans), strict=True):
        for name, values in result.items():
            if name not in matrices:
                matrices[name] = np.empty((count, count), np.float32)
            matrices[name][place] = values
    return matrices


def _compare_tile(
    compare: Callable[[Descriptors, Descriptors], Descriptors], tile: tuple[Descriptors, Descriptors]
) -> Descriptors:
    return compare(*tile)
