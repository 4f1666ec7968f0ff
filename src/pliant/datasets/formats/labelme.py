"""LabelMe JSON, one file for each image."""

import base64
import io
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pliant.datasets.landmarks import attach
from pliant.datasets.masks import Raster
from pliant.datasets.records import Reading, Record, from_ellipse, from_points, has_keys, stated_size
from pliant.numerics.arrays import Array

FORMAT = "labelme"


def recognises(document: Any) -> bool:
    return has_keys(document, "shapes")


def read(file: Path, document: dict[str, Any], reading: Reading) -> Iterator[Record]:
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    record = Record(file, str(document.get("imagePath") or ""), sidecar=True, size=size)
    # Points come last, when the objects that they belong to are there.
    for index, shape in sorted(enumerate(document["shapes"], 1), key=lambda pair: _is_point(pair[1])):
        with record.entry(f"shape {index}"):
            _add(record, shape)
    yield record


def _is_point(shape: Any) -> bool:
    return has_keys(shape, "shape_type") and shape["shape_type"] == "point"


def _add(record: Record, shape: dict[str, Any]) -> None:
    kind, label, group = shape.get("shape_type") or "polygon", shape.get("label"), shape.get("group_id")
    values = [value for point in shape["points"] for value in point[:2]]
    x1, y1, x2, y2 = box = from_points(values)
    outline: list[Any] = [values] if kind == "polygon" else []
    if kind == "point":
        return attach(record, {str(label): (x1, y1)}, group)
    if kind in ("points", "line", "linestrip"):
        raise ValueError(f"a {kind} encloses no area")
    if kind == "circle":  # Its centre, and one point on it.
        box = from_ellipse((*values[:2], *[math.hypot(x2 - x1, y2 - y1)] * 2))
    if kind == "mask" and shape.get("mask"):  # Its corners are those of its first and last pixel.
        box = int(x1), int(y1), int(x2) + 1, int(y2) + 1
        outline = [Raster(partial(_decoded, shape["mask"]), box)]
    flags = [*(shape.get("flags") or {}).items(), ("difficult", shape.get("difficult"))]
    flags.append(("ignore", label == "__ignore__"))
    record.add(box, None if label == "__ignore__" else label, flags, outline=outline, group=group)


def _decoded(png: str) -> Array:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("L")) > 0
