"""Reviewed labels as one file to download."""

import io
import json
import os
import tempfile
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from pliant.datasets import Sample, load_dataset
from pliant.datasets.writers import extend_class_list, write_yolo
from pliant.errors import OptionError
from pliant.io.images import image_size
from pliant.labelling.files import FORMATS
from pliant.labelling.files.base import CoordinateFrame, boxes_of
from pliant.labelling.files.voc import VocEditor


def export_labels(root: Path, classes: Sequence[str], format: str) -> tuple[str, bytes]:
    """A file's name and content: COCO's JSON, or a zip archive to unpack over a copy of the photos."""
    if format not in FORMATS:
        raise OptionError(f"unknown format {format!r}: choose {', '.join(FORMATS)}")
    data = load_dataset(root)
    samples = {sample.path: sample for sample in data if sample.path and sample.path.is_relative_to(root)}
    classes = list(dict.fromkeys([*classes, *data.classes]))
    if format == "coco":
        return "annotations.json", json.dumps(coco_document(root, list(samples.values()), classes)).encode()

    stems, content = Counter(path.with_suffix("") for path in samples), io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for path, sample in samples.items():
            size, stem = image_size(path), path.stem if stems[path.with_suffix("")] == 1 else path.name
            file = Path(
                scratch, path.parent.relative_to(root), f"{stem}.{'xml' if format == 'voc' else 'txt'}"
            )
            if format == "voc":
                VocEditor(file, path).write(boxes_of(sample), False, CoordinateFrame(size))
            else:
                numbers = [classes.index(label) for label in sample.labels[~sample.ignore]]
                write_yolo(file, size, sample.boxes[~sample.ignore], numbers)
        if format == "yolo" and classes:
            extend_class_list(Path(scratch, "classes.txt"), dict(enumerate(classes)))
        for file in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
            archive.write(file, file.relative_to(scratch))
    return f"labels-{format}.zip", content.getvalue()


def coco_document(root: Path, samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, Any]:
    """With the samples' masks and points. File names are relative to `root`."""
    images = []
    annotations: list[dict[str, Any]] = []
    for number, sample in enumerate(samples, 1):
        width, height = image_size(sample.image)
        name = Path(os.path.relpath(str(sample.path), root)).as_posix()
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for index, label in enumerate(sample.labels):
            identity = {"image_id": number, "category_id": classes.index(label) + 1}
            annotations.append({"id": len(annotations) + 1, **identity, **_annotation(sample, index)})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    return {"images": images, "annotations": annotations, "categories": categories}


def _annotation(sample: Sample, index: int) -> dict[str, Any]:
    x1, y1, x2, y2 = sample.boxes[index].tolist()
    item: dict[str, Any] = {"bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]}
    item |= {"area": round((x2 - x1) * (y2 - y1), 2), "iscrowd": int(sample.crowd[index])}
    if sample.ignore[index]:
        item["ignore"] = 1
    if sample.truncated[index]:
        item["attributes"] = {"truncated": True}
    if sample.masks is not None and (mask := sample.masks[index]).any():
        runs = rle.encode(np.asfortranarray(mask, np.uint8))
        item |= {
            "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
            "area": int(mask.sum()),
        }
    if sample.points is not None:
        seen = np.isfinite(sample.points[index]).all(axis=1)
        rows = np.column_stack([np.nan_to_num(sample.points[index]), 2 * seen])
        item |= {"keypoints": rows.ravel().tolist(), "num_keypoints": int(seen.sum())}
    return item
