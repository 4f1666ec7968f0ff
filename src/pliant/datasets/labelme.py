"""LabelMe JSON, one file for each image."""

import math
from pathlib import Path
from typing import Any

from pliant.datasets.records import Corners, Reading, Record, flag, from_ellipse, from_points, stated_size


def read_labelme(file: Path, document: dict[str, Any], reading: Reading) -> None:
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    record = Record(file, str(document.get("imagePath") or ""), sidecar=True, size=size)
    pieces: dict[tuple[str, object], int] = {}
    for index, shape in enumerate(document["shapes"], 1):
        with record.entry(f"shape {index}"):
            box, label = _box(shape), shape.get("label")
            # Polygons of one label and group are the visible pieces of one object.
            if shape.get("group_id") is not None and shape.get("shape_type") in ("polygon", None):
                place = pieces.setdefault((label, shape["group_id"]), len(record.marks))
                if place < len(record.marks):
                    both = record.marks[place].box + box
                    record.marks[place] = record.marks[place]._replace(box=from_points(both[::2], both[1::2]))
                    continue
            flags = {name.lower() for name, value in (shape.get("flags") or {}).items() if flag(value)}
            record.add(
                box,
                None if label == "__ignore__" else label,
                ignore=label == "__ignore__"
                or flag(shape.get("difficult"))
                or bool(flags & {"difficult", "ignore"}),
                crowd=bool(flags & {"iscrowd", "crowd"}),
                truncated="truncated" in flags,
            )
    reading.records.append(record)


def _box(shape: dict[str, Any]) -> Corners:
    kind, points = shape.get("shape_type") or "polygon", shape["points"]
    if kind in ("point", "points", "line", "linestrip"):
        raise ValueError(f"a {kind} encloses no area")
    box = from_points([point[0] for point in points], [point[1] for point in points])
    if kind == "circle":  # Its centre, and one point on it.
        radius = math.hypot(box[2] - box[0], box[3] - box[1])
        return from_ellipse((*points[0], radius, radius))
    return box
