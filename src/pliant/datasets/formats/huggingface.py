"""A Hugging Face image folder's metadata.jsonl. Boxes are COCO's: left, top, width and height."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pliant.datasets.records import Reading, Record, from_extent, has_keys, stated_size

FORMAT = "huggingface"
_CLASS_KEYS = ("category_name", "category", "categories", "label", "labels", "category_id")


def recognises(document: Any) -> bool:
    return isinstance(document, list) and any(has_keys(row, "file_name", "objects") for row in document)


def read(file: Path, rows: list[dict[str, Any]], reading: Reading) -> Iterator[Record]:
    for row in filter(lambda row: row.get("objects") is not None, rows):
        record = Record(file, str(row["file_name"]), size=stated_size(row.get("width"), row.get("height")))
        objects = row["objects"]
        with record.entry("its objects"):
            if isinstance(objects, dict):  # A list for each field, rather than a dict for each object.
                keys = ["bbox", *objects.keys() & {"iscrowd", *_CLASS_KEYS}]
                columns = zip(*(objects[key] for key in keys), strict=True)
                objects = [dict(zip(keys, values, strict=True)) for values in columns]
            for index, item in enumerate(objects, 1):
                with record.entry(f"object {index}"):
                    label = next((item[key] for key in _CLASS_KEYS if key in item), None)
                    record.add(from_extent(item["bbox"]), label, item.items())
        yield record
