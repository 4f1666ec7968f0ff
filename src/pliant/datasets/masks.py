"""Objects' masks, drawn when they are asked for.

An outline is a list of pieces in a label file's own coordinates: polygons as x, y, x, y, ..., and `Raster`s.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pycocotools import mask as rle

from pliant.errors import DatasetError
from pliant.numerics.arrays import Array


class Raster(NamedTuple):
    """Pixels that `decode` returns, which cover the box `extent`; None stands for the whole upright image."""

    decode: Callable[[], Array]
    extent: tuple[float, float, float, float] | None


def from_runs(counts: Sequence[int], shape: tuple[int, int], order: Any) -> Array:
    """Runs of background and object in turn, along rows ("C") or columns ("F")."""
    if sum(counts) > shape[0] * shape[1]:
        raise ValueError("its runs are longer than the mask")
    pixels = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
    return np.pad(pixels, (0, shape[0] * shape[1] - len(pixels))).reshape(shape, order=order)


def draw(outlines: Sequence[Sequence[Any]], transform: Array, size: tuple[int, int]) -> Array:
    """(N, H, W) masks in an image of (width, height) `size`, into which the (3, 2) `transform` leads."""
    masks = np.zeros((len(outlines), size[1], size[0]), bool)
    for mask, pieces in zip(masks, outlines, strict=True):
        for piece in pieces:
            try:
                mask |= (_raster if isinstance(piece, Raster) else _polygon)(piece, transform, size)
            except (ValueError, TypeError, OSError) as error:
                raise DatasetError(f"a mask is damaged: {error}") from error
    return masks


def _polygon(values: Sequence[Any], transform: Array, size: tuple[int, int]) -> Array:
    points = np.array(values, float).reshape(-1, 2) @ transform[:2] + transform[2]
    if len(points) < 3 or not np.isfinite(points).all():
        return np.zeros(size[::-1], bool)
    points = points.clip(-2 * max(size), 3 * max(size))  # Drawing costs memory by the length of the edges.
    return rle.decode(rle.frPyObjects([points.ravel().tolist()], size[1], size[0]))[..., 0].astype(bool)


def _raster(piece: Raster, transform: Array, size: tuple[int, int]) -> Array:
    picture = Image.fromarray(np.ascontiguousarray(piece.decode(), bool))
    if piece.extent is None:
        return np.asarray(picture.resize(size, Image.Resampling.NEAREST))
    x1, y1, x2, y2 = piece.extent
    to_labels = np.array([[(x2 - x1) / picture.width, 0, 0], [0, (y2 - y1) / picture.height, 0], [x1, y1, 1]])
    back = np.linalg.inv(to_labels @ np.column_stack([transform, [0, 0, 1]]))
    return np.asarray(picture.transform(size, Image.Transform.AFFINE, back[:, :2].T.ravel().tolist()))


def trace(mask: Array) -> Array:
    """One (M, 2) polygon around a mask. Its pieces and holes are joined by bridges of no width."""
    from contourpy import contour_generator
    from scipy.spatial import KDTree

    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return np.zeros((0, 2))
    inside = np.pad(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    rings = []
    for line in contour_generator(z=inside.astype(float)).lines(0.5):
        ring = np.asarray(line)[:-1] + np.array([columns[0], rows[0]]) - 0.5
        bends = (np.roll(ring, 1, axis=0) + np.roll(ring, -1, axis=0) != 2 * ring).any(axis=1)
        rings.append(ring[bends])
    main, *others = sorted(rings, key=len, reverse=True)
    stops, tree = [[point[None]] for point in main], KDTree(main)
    for ring in others:
        distances, nearest = tree.query(ring)
        start = distances.argmin()
        stops[nearest[start]] += [ring[start:], ring[: start + 1], main[nearest[start], None]]
    return np.concatenate([part for stop in stops for part in stop])
