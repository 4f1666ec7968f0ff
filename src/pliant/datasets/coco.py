"""COCO JSON for object detection."""

from pathlib import Path
from typing import Any

from pliant.datasets.files import OtherFile
from pliant.datasets.records import (
    Corners,
    Reading,
    Record,
    clean_label,
    flag,
    from_extent,
    from_points,
    stated_size,
)


def read_coco(file: Path, document: dict[str, Any], reading: Reading) -> None:
    annotations = document["annotations"]
    if annotations and all(isinstance(item, dict) and "caption" in item for item in annotations):
        raise OtherFile(file, "holds captions, not boxes")
    categories = {_key(item["id"]): item for item in document.get("categories") or ()}

    records: dict[str, Record] = {}
    category_ids: dict[str, int] = {}
    contested = set()
    for image in document["images"]:
        name = str(image.get("file_name") or image.get("coco_url") or f"with the id {image['id']}")
        size = stated_size(image.get("width"), image.get("height"))
        entry = Record(file, name, size=size, image_id=image["id"], category_ids=category_ids)
        first = records.setdefault(_key(image["id"]), entry)
        if first.name != name:
            contested.add(_key(image["id"]))
            reading.faults.append((file, f"{first.name} and {name} skipped: both have the id {image['id']}"))

    used = set()
    for index, item in enumerate(annotations, 1):
        record = records.get(_key(item.get("image_id"))) if isinstance(item, dict) else None
        if record is None:
            reading.faults.append((file, f"annotation {index} skipped: its image_id is not among the images"))
            continue
        with record.entry(f"annotation {item.get('id', index)}"):
            category = _key(item.get("category_id"))
            if categories and category not in categories:
                raise ValueError(f"category_id {category} is not among the categories")
            used.add(category)
            attributes = item.get("attributes") if isinstance(item.get("attributes"), dict) else {}
            record.add(
                _box(item),
                categories[category]["name"] if categories else item.get("category_id"),
                ignore=any(
                    flag(one.get(key)) for one in (item, attributes) for key in ("ignore", "difficult")
                ),
                crowd=flag(item.get("iscrowd")),
                truncated=flag(attributes.get("truncated")),
            )

    # Roboflow adds an unused parent category, often with the name of a real one.
    for key in sorted(categories, key=lambda key: key not in used):
        category_ids.setdefault(clean_label(categories[key]["name"]), categories[key]["id"])
    reading.records.extend(record for key, record in records.items() if key not in contested)


def _key(identifier: object) -> str:
    """Exporters write the same id as 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0")


def _box(item: dict[str, Any]) -> Corners:
    if item.get("bbox"):
        return from_extent(item["bbox"])
    polygons = item.get("segmentation")
    if not polygons or not isinstance(polygons, list):
        raise ValueError("it has neither a bbox nor a polygon")
    values = [value for polygon in polygons for value in polygon]
    return from_points(values[::2], values[1::2])
