"""`numerics.boxes` in a graph. A *table* has a box in its first four columns, and its scores after them."""

import numpy as np

from pliant.detection.sizes import SizeRange
from pliant.exporting.graph import FLOAT, INT, Value

XY_TWICE = [0, 1, 0, 1]


def table(found: Value, *columns: Value) -> Value:
    return found.graph.concatenate([found, *columns], axis=1)


def sides(found: Value) -> Value:
    return (found[:, 2:4] - found[:, :2]).op("Relu")


def centres(found: Value) -> Value:
    return (found[:, :2] + found[:, 2:4]) / 2


def around(middles: Value, extents: Value) -> Value:
    return table(middles - extents / 2, middles + extents / 2)


def areas(found: Value) -> Value:
    left, top, right, bottom = _edges(found)
    return (right - left).op("Relu") * (bottom - top).op("Relu")


def clip(found: Value, image_size: Value) -> Value:
    return found.clip(0, image_size[XY_TWICE])


def from_window(found: Value, windows: Value) -> Value:
    return found * sides(windows)[:, XY_TWICE] + windows[:, XY_TWICE]


def intersections(first: Value, second: Value) -> Value:
    down, across = [edge[:, None] for edge in _edges(first)], _edges(second)
    widths, heights = (down[at + 2].minimum(across[at + 2]) - down[at].maximum(across[at]) for at in (0, 1))
    return widths.op("Relu") * heights.op("Relu")


def iou(first: Value, second: Value) -> Value:
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared)


def within(found: Value, size_range: SizeRange) -> Value:
    if size_range == (None, None):
        return found
    sizes = areas(found).op("Sqrt")
    return found[(sizes >= (size_range[0] or 0)) & (sizes <= (size_range[1] or np.inf))]


def distinct(found: Value, scores: Value, overlap: float) -> Value:
    """As `decoding.distinct`."""
    inputs = found[None, :, :4], scores[None, None], scores.shape, [float(overlap)]
    return found.graph.op("NonMaxSuppression", *inputs, dtype=INT)[:, 2]


def highest(values: Value, chosen: Value | None = None) -> Value:
    """The maximum of each row's `chosen` values, which are not negative; 0 if there are none."""
    values = values if chosen is None else chosen.astype(FLOAT) * values
    return values.pad([0, 0], [0, 1]).max(axis=1)


def _edges(found: Value) -> list[Value]:
    columns = found.transpose(1, 0)  # rows are far quicker to gather
    return [columns[at] for at in range(4)]
