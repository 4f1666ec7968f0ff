"""Labels that cannot be edited in place become COCO, once. The originals are set aside whole."""

import json
import os
from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from pliant.datasets import Dataset, Sample, load_dataset
from pliant.datasets.inventory import Inventory
from pliant.datasets.splits import standard_name
from pliant.errors import DatasetError
from pliant.io.writing import atomic
from pliant.labelling.exporting import coco_document
from pliant.labelling.files import FORMATS
from pliant.labelling.photo import OWN_FOLDER


def foreign_files(inventory: Inventory) -> list[Path]:
    """The files in other formats, and the copies that an edit would contradict."""
    labels = inventory.labels.values()
    files = {label.file for label in labels if label.format not in FORMATS}
    return sorted(files.union(*(label.copies for label in labels)))


def convert(root: Path, *, everything: bool = False) -> Path:
    """Convert the foreign files, or `everything`, and return the folder that now holds the originals.

    Nothing changes unless the folder then reads as it did before, splits included.
    """
    inventory, data = Inventory(root), load_dataset(root)
    labels = inventory.labels.items()
    photos = {
        photo for photo, label in labels if not label.proposed and (everything or label.format not in FORMATS)
    }
    files = {*foreign_files(inventory), *(inventory.labels[photo].file for photo in photos)}
    if outside := [file for file in files if not file.is_relative_to(root)]:
        raise DatasetError(f"{min(outside)}: lies outside the folder; label the folder that holds it too")
    # A photo may be background only because the files around it say so.
    photos |= {sample.path for sample in data if sample.path and everything} - inventory.labels.keys()
    before = _summary(data)
    by_splits: dict[str, list[Sample]] = defaultdict(list)
    for sample in data.samples:
        for split in (before[sample.path][0] or ["annotations"]) if sample.path in photos else ():
            by_splits[split].append(sample)
    documents = {split: coco_document(root, samples, data.classes) for split, samples in by_splits.items()}

    aside = next(place for at in count(1) if not (place := root / OWN_FOLDER / f"originals-{at}").exists())
    with ExitStack() as undo:
        for file in files:
            os.renames(file, aside / file.relative_to(root))
            undo.callback(os.renames, aside / file.relative_to(root), file)

        def write(stem: str, suffix: str, text: str) -> None:
            names = (f"{stem}{at or ''}{suffix}" for at in count())
            target = next(root / name for name in names if not (root / name).exists())
            with atomic(target) as draft:
                draft.write_text(text, "utf-8")
            undo.callback(target.unlink)

        for split, document in documents.items():
            write(split, ".json", json.dumps(document))
        if _summary(load_dataset(root)) != before:  # the copies that went had said what is in which split
            for split in data.splits:
                lines = (os.path.relpath(str(sample.path), root) for sample in data.members(split))
                write(split, ".txt", "".join(f"{Path(line).as_posix()}\n" for line in lines))
        if _summary(load_dataset(root)) != before:
            raise DatasetError(
                "the converted labels would not read as the originals do, so nothing was changed"
            )
        undo.pop_all()
    return aside


def _summary(data: Dataset) -> dict[Path | None, tuple[list[str], list[str]]]:
    splits = defaultdict(set)
    for split in data.splits:
        for sample in data.members(split):
            splits[sample.path].add(standard_name(split))
    return {sample.path: (sorted(splits[sample.path]), sorted(sample.labels)) for sample in data.samples}
