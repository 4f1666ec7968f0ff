"""COCO JSON, with what CVAT, Label Studio and Roboflow make of it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pycocotools import mask as rle

from pliant.datasets.files import OtherFile
from pliant.datasets.landmarks import numbered, visible_points
from pliant.datasets.masks import Raster, from_runs
from pliant.datasets.proposals import coco_digest
from pliant.datasets.records import (
    Corners,
    Reading,
    Record,
    clean_label,
    from_extent,
    from_points,
    has_keys,
    stated_size,
    turned,
)
from pliant.io.images import MAX_PIXELS

FORMAT = "coco"
ONLY_IDS = "lists images and categories, but has no annotations"


def recognises(document: Any) -> bool:
    return has_keys(document, "images", "annotations") or has_keys(document, "images", "categories")


def read(file: Path, document: dict[str, Any], reading: Reading) -> Iterator[Record]:
    annotations = document.get("annotations") or []
    if annotations and all(has_keys(item, "caption") for item in annotations):
        raise OtherFile(file, "holds captions, not boxes")
    if "annotations" not in document and not reading.named:
        raise OtherFile(file, ONLY_IDS)
    task, _, subset = file.stem.removeprefix("person_").partition("_")
    is_part = task in ("keypoints", "stuff") and file.with_stem(f"instances_{subset}").exists()
    if is_part and not reading.named:
        raise OtherFile(file, "repeats a part of the instances")
    categories = {id_key(item["id"]): item for item in document.get("categories") or ()}
    by_image = defaultdict(list)
    for index, item in enumerate(annotations, 1):
        by_image[id_key(item.get("image_id")) if isinstance(item, dict) else ""].append((index, item))
    # Roboflow adds an unused parent category, often with the name of a real one.
    used = {id_key(item.get("category_id")) for item in annotations if isinstance(item, dict)}
    ordered = sorted(categories, key=lambda key: key in used)
    ids = {clean_label(categories[key]["name"]): categories[key]["id"] for key in ordered}
    scored = bool(annotations) and all(has_keys(item, "score") and item["score"] != 1 for item in annotations)
    # Label Studio states the stored size of a turned photo, but shows it upright.
    upright = "Label Studio" in str(document.get("info"))

    records: dict[str, dict[str, Record]] = defaultdict(dict)
    for image in document["images"]:
        name = str(image.get("file_name") or image.get("coco_url") or f"with the id {image['id']}")
        record = Record(file, name, frame="upright" if upright else None, subset=subset, scored=scored)
        record.size = stated_size(image.get("width"), image.get("height"))
        record.image_id, record.category_ids, key = image["id"], ids, id_key(image["id"])
        if "proposed" in image:
            record.proposed = image["proposed"] == coco_digest(item for _, item in by_image[key])
        records[key][name] = record
    for key in sorted(by_image.keys() - records.keys()):
        for index, _ in by_image[key]:
            reading.faults.append((file, f"annotation {index} skipped: its image_id is not among the images"))
    for key, named in records.items():
        if len(named) > 1:
            reading.faults.append((file, f"{' and '.join(named)} skipped: they share the id {key}"))
            continue
        (record,) = named.values()
        for index, item in by_image[key]:
            with record.entry(f"annotation {item.get('id', index)}"):
                _add(record, item, categories, reading)
        yield record


def box(item: dict[str, Any]) -> Corners:
    """The box of one annotation."""
    if item.get("bbox"):
        degrees = 0 if item.get("segmentation") else _attributes(item).get("rotation")
        return turned(from_extent(item["bbox"]), degrees)
    if not (pieces := _outline(item)):
        raise ValueError("it has neither a bbox nor a segmentation")
    if isinstance(pieces[0], Raster):
        rows, columns = pieces[0].decode().nonzero()
        return from_points([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    return from_points([value for polygon in pieces for value in polygon])


def _add(record: Record, item: dict[str, Any], categories: dict[str, Any], reading: Reading) -> None:
    key = id_key(item.get("category_id"))
    if categories and key not in categories:
        raise ValueError(f"category_id {key} is not among the categories")
    category, points = categories.get(key, {"name": item.get("category_id")}), None
    if values := item.get("keypoints"):
        names = list(map(str, category.get("keypoints") or ()))
        names = names if 3 * len(set(names)) == len(values) else numbered(len(values) // 3)
        reading.point_names.update(dict.fromkeys(names))
        points = visible_points(values, names)
    flags: list[tuple[str, Any]] = [
        (name, item[name]) for name in ("ignore", "difficult", "iscrowd") if name in item
    ]
    flags += _attributes(item).items()
    record.add(box(item), category["name"], flags, outline=_outline(item), points=points)


def _outline(item: dict[str, Any]) -> list[Any]:
    shape: Any = item.get("segmentation")
    if isinstance(shape, list):
        return list(filter(None, shape if all(isinstance(piece, list) for piece in shape) else [shape]))
    if not has_keys(shape, "counts", "size"):
        return []
    (height, width), counts = map(int, shape["size"]), shape["counts"]
    if not 0 < height * width <= MAX_PIXELS:
        raise ValueError(f"its mask of {width}×{height} pixels is empty, or over the limit")
    if not isinstance(counts, str):
        return [Raster(partial(from_runs, counts, (height, width), "F"), (0, 0, width, height))]
    return [Raster(partial(rle.decode, shape), (0, 0, width, height))]


def _attributes(item: dict[str, Any]) -> dict[str, Any]:
    return item["attributes"] if isinstance(item.get("attributes"), dict) else {}


def id_key(identifier: object) -> str:
    """Exporters write the same id as 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0")
