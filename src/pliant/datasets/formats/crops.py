"""Folders of crops: each image is one object, and its folder names the class."""

from pathlib import Path

from pliant.datasets.records import Record
from pliant.datasets.splits import split_in
from pliant.datasets.survey import IMAGE_FOLDERS, Survey

CROP_FOLDERS = ("crops", "positives", "positive", "pos")
_BACKGROUND_FOLDERS = ("backgrounds", "background", "negatives", "negative", "neg", "bg")


def read(survey: Survey, backgrounds: set[Path]) -> list[Record]:
    """Empty unless backgrounds, or a folder for each class, show that the images are crops."""
    folders = {
        image: image.relative_to(survey.image_root or survey.root).parts[:-1]
        for image in survey.images
        if image not in backgrounds
    }
    # `train` is a split beside `test` or `val`, and a class beside `bus`.
    has_splits = any(
        split_in(name) not in (None, "train") for names in set(folders.values()) for name in names
    )
    records = []
    for image, names in folders.items():
        record = Record(image, image.name, sidecar=True, frame="fractions", format="crops", image=image)
        if not any(name.lower() in _BACKGROUND_FOLDERS for name in names):
            classes = [
                name
                for name in names
                if name.lower() not in CROP_FOLDERS + IMAGE_FOLDERS and not (has_splits and split_in(name))
            ]
            record.add((0, 0, 1, 1), classes[0] if classes else None)
        records.append(record)
    labels = {mark.label for record in records for mark in record.marks}
    has_backgrounds = backgrounds or not all(record.marks for record in records)
    return records if len(labels) >= (1 if has_backgrounds else 2) else []
