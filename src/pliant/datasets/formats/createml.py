"""Apple's Create ML JSON, as labelImg and Roboflow write it too. `x` and `y` are a box's centre."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pliant.datasets.records import Reading, Record, from_centre
from pliant.datasets.splits import parse_name

FORMAT = "createml"


def recognises(document: Any) -> bool:
    entries = [entry for entry in document if isinstance(entry, dict)] if isinstance(document, list) else []
    return any(
        entry.keys() & {"image", "imagefilename"} and isinstance(_objects(entry), list) for entry in entries
    )


def read(file: Path, entries: list[dict[str, Any]], reading: Reading) -> Iterator[Record]:
    sidecar = len(entries) == 1 and not parse_name(file.stem)[0]
    for entry in entries:
        record = Record(file, str(entry.get("image") or entry["imagefilename"]), sidecar=sidecar)
        for index, item in enumerate(_objects(entry), 1):
            with record.entry(f"object {index}"):
                box = from_centre(map(item["coordinates"].get, ("x", "y", "width", "height")))
                record.add(box, item.get("label"))
        yield record


def _objects(entry: dict[str, Any]) -> Any:
    return entry.get("annotations", entry.get("annotation"))
