"""Geometry of boxes: float `x1, y1, x2, y2`, origin 0, half-open."""

import numpy as np

from pliant.numerics.arrays import Array

_TINY = 1e-12


def sides(boxes: Array) -> Array:
    """(N, 2) widths and heights."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def centres(boxes: Array) -> Array:
    """(N, 2) x and y of the middles."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def around(middles: Array, extents: Array) -> Array:
    """The boxes with these middles, widths and heights."""
    return np.concatenate([middles - extents / 2, middles + extents / 2], axis=-1)


def areas(boxes: Array) -> Array:
    extents = sides(boxes)
    return extents[..., 0] * extents[..., 1]


def sizes(boxes: Array) -> Array:
    """Square roots of the areas: the measure of every size range."""
    return np.sqrt(areas(boxes))


def clip(boxes: Array, width: float, height: float) -> Array:
    return np.minimum(np.maximum(boxes, 0), [width, height, width, height])


def intersections(first: Array, second: Array) -> Array:
    """(N, M) shared areas."""
    widths = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    heights = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return np.maximum(widths, 0) * np.maximum(heights, 0)


def iou(first: Array, second: Array) -> Array:
    """(N, M) intersection over union."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, _TINY)


def coverage(first: Array, second: Array) -> Array:
    """(N, M) fraction of each box of `first` that lies in each box of `second`."""
    return intersections(first, second) / np.maximum(areas(first)[:, None], _TINY)
