"""Objects' named points: whose they are, their order, and which swap in a mirror."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pliant.datasets.records import Points, Reading, Record, from_points, number
from pliant.numerics.arrays import Array

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OPPOSITE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def numbered(count: int) -> list[str]:
    """The names of points that a file knows only by their order."""
    return [f"point {index}" for index in range(count)]


def with_visibility(points: Array) -> Array:
    """(..., 2) points as x, y, visibility: 0, 0, 0 where NaN."""
    rows = np.concatenate([points, np.full((*points.shape[:-1], 1), 2)], axis=-1)
    return np.where(np.isfinite(rows).all(axis=-1, keepdims=True), rows, 0)


def visible_points(values: Sequence[Any], names: Sequence[str], step: int = 3) -> Points:
    """From x, y, visibility, ...: 0 hides a point. With a `step` of 2, a point at the origin is hidden."""
    if len(values) != step * len(names):
        raise ValueError(f"its {len(names)} points need {step * len(names)} numbers, not {len(values)}")
    rows = np.reshape(list(map(number, values)), (-1, step)).tolist()
    return {
        name: (row[0], row[1])
        for name, row in zip(names, rows, strict=True)
        if (row[2] > 0 if step == 3 else max(row) > 0)
    }


def attach(record: Record, points: Points, group: object = None, label: str | None = None) -> None:
    """Give loose points to the object of their group, or to the smallest around them that lacks them.

    Points with a `label` go only to an object of that class, and without one are an object themselves.
    """
    x1, y1, x2, y2 = box = from_points([value for point in points.values() for value in point])
    owners = [record.marks[at] for (_, own), at in record.groups.items() if own == group] or [
        mark
        for mark in record.marks
        if mark.box[0] <= (x1 + x2) / 2 <= mark.box[2] and mark.box[1] <= (y1 + y2) / 2 <= mark.box[3]
        if label in (None, mark.label) and mark.points.keys().isdisjoint(points)
    ]
    if owners:
        min(owners, key=lambda mark: math.dist(mark.box[:2], mark.box[2:])).points.update(points)
    elif label:
        record.add(box, label, points=points)
    else:
        raise ValueError("a point encloses no area, and lies in no object")


def point_order(reading: Reading, records: Iterable[Record]) -> list[str]:
    """The names as declared, then the others sorted; none unless some object has a point."""
    used = {name for record in records for mark in record.marks for name in mark.points}
    rest = sorted(
        used - reading.point_names.keys(), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name)
    )
    names = [*reading.point_names, *rest] if used else []
    numbers = set(numbered(len(names)))
    named = [name for name in names if name not in numbers]
    return named if 2 * len(named) >= len(names) else names  # Numbered points stand for named ones.


def flip_indices(names: Sequence[str], stated: list[int]) -> list[int] | None:
    """For each point, the one that takes its place in a mirror; None unless stated or told by the names."""
    if stated and sorted(stated) == list(range(len(names))):
        return stated
    plain = [re.sub(r"(?<=[A-Za-z])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in names]
    opposite = [_SIDE.sub(lambda side: _OPPOSITE[side[0]], name) for name in plain]
    if opposite == plain or sorted(opposite) != sorted(set(plain)):
        return None
    return [plain.index(name) for name in opposite]


def point_array(objects: Sequence[Points], names: Sequence[str], transform: Array) -> Array:
    keys, hidden = list(zip(names, numbered(len(names)), strict=True)), (math.nan, math.nan)
    rows = [[points.get(name) or points.get(alias, hidden) for name, alias in keys] for points in objects]
    return np.reshape(rows, (len(objects), len(names), 2)) @ transform[:2] + transform[2]
