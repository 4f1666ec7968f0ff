"""Label Studio's JSON and JSON-MIN: per cent of the upright image."""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pliant.datasets.records import (
    Corners,
    Reading,
    Record,
    from_centre,
    from_ellipse,
    from_points,
    has_keys,
    number,
)
from pliant.io.images import is_image_name

FORMAT = "labelstudio"


def recognises(document: Any) -> bool:
    return isinstance(document, list) and any(
        has_keys(task, "data", "annotations")
        or has_keys(task, "data", "completions")
        or has_keys(task, "annotation_id")
        for task in document
    )


def read(file: Path, tasks: list[dict[str, Any]], reading: Reading) -> Iterator[Record]:
    for task in tasks:
        texts = [value for value in task.get("data", task).values() if isinstance(value, str)]
        names = [unquote(text.rpartition("?d=")[2].partition("?")[0]) for text in texts]
        name = next(filter(is_image_name, names), f"of task {task.get('id')}")
        if "data" not in task:
            regions = [item for value in task.values() if isinstance(value, list) for item in value]
            answers = [[item for item in regions if isinstance(item, dict)]] * bool(task.get("annotation_id"))
        else:  # Predictions and skipped tasks are nobody's labels.
            given = task.get("annotations", task.get("completions", ()))
            done = [item for item in given if not item.get("was_cancelled")]
            truths = [item for item in done if item.get("ground_truth")]
            answers = [_regions(item["result"]) for item in truths or done]
        records = [_record(file, name, regions) for regions in answers]
        if any(record.marks != records[0].marks for record in records):
            reading.faults.append(
                (file, f"{name} skipped: its {len(records)} annotations differ, and none is the ground truth")
            )
        else:
            yield from records[:1]


def _regions(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Results of one id are one region: its shape, and its labels."""
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for index, result in enumerate(results):
        regions[result.get("id", index)].update({**result, **result.get("value", {})})
    return list(regions.values())


def _record(file: Path, name: str, regions: list[dict[str, Any]]) -> Record:
    record = Record(file, name, frame="fractions")
    for index, region in enumerate(regions, 1):
        with record.entry(f"region {index}"):
            labels = [value for key, own in region.items() if key.endswith("labels") for value in own]
            label = next(iter(labels or region.get("choices", ())), None)
            if "points" in region:
                values = [number(value) / 100 for point in region["points"] for value in point]
                record.add(from_points(values), label, outline=[values])
            elif "height" in region or "radiusX" in region:
                record.add(_box(region), label)
            elif "x" in region or "rle" in region:
                raise ValueError("key points and brush strokes are not read")
    return record


def _box(region: dict[str, Any]) -> Corners:
    """Around a rectangle, which turns about its top left corner, or an ellipse, about its centre."""
    angle = math.radians(number(region.get("rotation") or 0))
    aspect = number(region["original_width"]) / number(region["original_height"]) if angle else 1
    x, y = number(region["x"]) * aspect, number(region["y"])
    if "radiusX" in region:
        x1, y1, x2, y2 = from_ellipse((x, y, number(region["radiusX"]) * aspect, region["radiusY"]), angle)
    else:
        width, height = number(region["width"]) * aspect, number(region["height"])
        half = cmath.rect(0.5, angle) * complex(width, height)
        x1, y1, x2, y2 = from_centre((x + half.real, y + half.imag, abs(width), abs(height)), angle)
    return x1 / aspect / 100, y1 / 100, x2 / aspect / 100, y2 / 100
