"""Edge Impulse's bounding_boxes.labels and info.labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pliant.datasets.records import Reading, Record, from_extent, has_keys
from pliant.datasets.splits import split_in

FORMAT = "edgeimpulse"


def recognises(document: Any) -> bool:
    files = document["files"] if has_keys(document, "version", "files") else [document]
    return isinstance(files, list) and any(has_keys(entry, "boundingBoxes") for entry in files)


def read(file: Path, document: dict[str, Any], reading: Reading) -> Iterator[Record]:
    plain = (
        {"path": name, "boundingBoxes": boxes} for name, boxes in document.get("boundingBoxes", {}).items()
    )
    for entry in document.get("files", plain):
        if "boundingBoxes" in entry:
            record = Record(
                file, str(entry["path"]), splits=set(filter(split_in, [entry.get("category", "")]))
            )
            for index, item in enumerate(entry["boundingBoxes"], 1):
                with record.entry(f"box {index}"):
                    record.add(from_extent(map(item.get, ("x", "y", "width", "height"))), item.get("label"))
            yield record
