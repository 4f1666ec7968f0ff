"""VGG Image Annotator (VIA) 1 and 2: saved projects and exported JSON."""

from pathlib import Path
from typing import Any

from pliant.datasets.columns import FLAG_COLUMNS, label_column, plain
from pliant.datasets.records import (
    Corners,
    Reading,
    Record,
    flag,
    from_ellipse,
    from_extent,
    from_points,
    number,
)


def via_entries(document: Any) -> list[dict[str, Any]]:
    """The per-image entries of a VIA document; none if it is something else."""
    if isinstance(document, dict):
        document = document.get("_via_img_metadata", document)
    entries = document.values() if isinstance(document, dict) else document
    if not isinstance(document, dict | list):
        return []
    return [entry for entry in entries if isinstance(entry, dict) and {"filename", "regions"} <= entry.keys()]


def read_via(file: Path, document: Any, reading: Reading) -> None:
    entries = via_entries(document)
    # Users name the attributes themselves, so the one that holds the class has to be found.
    names = {
        name: None
        for entry in entries
        for region in _regions(entry)
        for name, value in _attributes(region).items()
        if value
    }
    key = label_column(
        file, list(names), [name for name in names if plain(name) not in FLAG_COLUMNS], reading
    )
    for entry in entries:
        record = Record(file, str(entry["filename"]))
        for index, region in enumerate(_regions(entry), 1):
            with record.entry(f"region {index}"):
                attributes = _attributes(region)
                flags = {FLAG_COLUMNS.get(plain(name)) for name, value in attributes.items() if flag(value)}
                record.add(
                    _box(region["shape_attributes"]),
                    attributes.get(key or ""),
                    ignore="ignore" in flags,
                    crowd="crowd" in flags,
                    truncated="truncated" in flags,
                )
        reading.records.append(record)


def _regions(entry: dict[str, Any]) -> list[Any]:
    regions = entry["regions"]
    return [one for one in (regions.values() if isinstance(regions, dict) else regions) if one]


def _attributes(region: dict[str, Any]) -> dict[str, Any]:
    """A checkbox attribute, which maps options to true, becomes the ticked options."""
    return {
        name: " ".join(option for option in value if value[option]) if isinstance(value, dict) else value
        for name, value in (region.get("region_attributes") or {}).items()
    }


def _box(shape: dict[str, Any]) -> Corners:
    kind = shape["name"].strip().lower()
    if kind == "rect":
        return from_extent(shape[name] for name in ("x", "y", "width", "height"))
    if kind in ("polygon", "polyline"):  # Polygons are often left unclosed, which makes them polylines.
        return from_points(shape["all_points_x"], shape["all_points_y"])
    if kind == "circle":
        return from_ellipse(shape[name] for name in ("cx", "cy", "r", "r"))
    if kind == "ellipse":
        return from_ellipse((shape[name] for name in ("cx", "cy", "rx", "ry")), number(shape.get("theta", 0)))
    raise ValueError(f"a {kind} encloses no area")
