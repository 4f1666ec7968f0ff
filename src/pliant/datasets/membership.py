"""Decide which splits each image is in."""

from collections import defaultdict
from pathlib import Path

from pliant.datasets.dataset import Problem
from pliant.datasets.files import read_lines
from pliant.datasets.records import Record
from pliant.datasets.splits import is_split_word, split_in, standard_name
from pliant.datasets.survey import Survey

REST = "other"


def assign_splits(records: dict[Path, Record], survey: Survey, *, folder: bool) -> list[Problem]:
    """Set each record's splits from lists, the annotation, its folder, the image's folder or another format.

    The first of these to speak wins. Once there are splits, images in none of them form the split "other".
    """
    listed, problems = _read_lists(records, survey) if folder else ({}, [])
    stated = bool(listed) or any(record.splits for record in records.values())
    for image, record in records.items():
        by_folder = survey.split_of(record.source) or survey.split_of(image)
        record.splits = (
            listed.get(image) or record.splits or ({by_folder} if by_folder else record.borrowed_splits)
        )
    names = {standard_name(name) for record in records.values() for name in record.splits}
    unassigned = [record for record in records.values() if not record.splits]
    if unassigned and names == {"train"} and not stated:  # Beside bus/ and car/, train/ is a class.
        for record in records.values():
            record.splits = set()
    elif names:
        for record in unassigned:
            record.splits = {REST}
    return problems


def _read_lists(records: dict[Path, Record], survey: Survey) -> tuple[dict[Path, set[str]], list[Problem]]:
    """The splits of the images that files such as ImageSets/Main/train.txt list."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for image, record in records.items():
        by_stem[record.source.stem if record.sidecar else image.stem].append(image)
    listed: dict[Path, set[str]] = defaultdict(set)
    problems = []
    for file, split in _list_files(survey, {record.source for record in records.values()}).items():
        known, unknown = [], []
        for line in read_lines(file):
            name, _, last = line.rpartition(" ")
            name = name.strip() if name and last in ("1", "0", "-1") and line not in by_stem else line
            images = by_stem.get(name.removesuffix(".xml"), [])
            if len(images) != 1:
                images = survey.find(name, file, split)[0]
            if images:
                known += images
            else:
                unknown.append(name)
        for image in known:
            listed[image].add(split)
        if known:
            problems += [
                Problem(file, f"{name} is listed, but missing", frozenset([split])) for name in unknown
            ]
        elif is_split_word(file.stem):
            problems.append(Problem(file, "lists none of the images, so it makes no split"))
    return listed, problems


def _list_files(survey: Survey, annotations: set[Path]) -> dict[Path, str]:
    files = [file for file in survey.files[".txt"] if file not in annotations]
    if not any("ImageSets" in file.parts for file in files):
        files += sorted(survey.root.parent.glob("ImageSets/Main/*.txt"))  # The user named Annotations/.
    lists = {}
    for file in files:
        folders = [part.lower() for part in file.parts[-3:-1]]
        official = folders == ["imagesets", "main"] or folders[-1] == "imagesets"
        split = split_in(file.stem)
        if "imagesets" in folders and not official:  # Layout and Segmentation are other tasks.
            continue
        label, _, last = file.stem.rpartition("_")
        if official and label and is_split_word(last):
            # bicycle_test.txt and train_val.txt are for one class; the plain lists say the same.
            if not file.with_stem(last).exists():
                lists[file] = last
        elif split or official:
            lists[file] = split if split and not is_split_word(file.stem) else file.stem
    return lists
