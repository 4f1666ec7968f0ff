"""Decide which splits each image is in."""

from collections import defaultdict
from itertools import chain
from pathlib import Path

from pliant.datasets.dataset import Problem
from pliant.datasets.files import read_lines
from pliant.datasets.matching import Matches, file_split
from pliant.datasets.namesakes import find_listed
from pliant.datasets.records import Record
from pliant.datasets.splits import REST, is_split_word, split_in, standard_name
from pliant.datasets.survey import Survey


def assign_splits(records: dict[Path, Record], matches: Matches) -> list[Problem]:
    """Set each record's splits from lists, the annotation, its folder, the image's folder or a copy.

    The first of these to speak wins. Once there are splits, images in none of them form the split "other".
    Images that a YAML does not name are removed.
    """
    survey, reading = matches.survey, matches.reading
    unsure: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for image in [image for image in records if reading.whole_lists and image not in reading.listed]:
        if config := next(filter(None, map(reading.whole_lists.get, image.parents)), None):
            unsure[config, "left out, since it does not name them"].append(image)
            del records[image]
    listed, problems = ({}, []) if reading.named or reading.listed else _read_lists(records, survey)
    listed |= reading.listed
    # A list is the whole split.
    closed = {standard_name(name) for name in set().union(*listed.values())}

    def stated(record: Record) -> set[str]:
        return record.splits or set(filter(None, [file_split(record, survey)]))

    def borrowed(record: Record) -> set[str]:
        return set().union(*map(stated, record.copies))

    # A test.csv of every image is no split.
    lends = len({frozenset(borrowed(record)) for record in records.values()}) > 1
    explicit = bool(listed)
    for image, record in records.items():
        if record.splits and image not in listed and not any(map(split_in, record.splits)):
            where = f"the unknown split {min(record.splits)!r}"
            unsure[record.source, f"in {where}, so not trained on"].append(image)
        own = stated(record).union(*(stated(copy) for copy in record.copies if copy.format == record.format))
        explicit |= bool(own)
        folder = survey.split_of(record.source) or survey.split_of(image)
        by_folder = {folder} if folder and standard_name(folder) not in closed else set()
        record.splits = listed.get(image) or own or by_folder or (borrowed(record) if lends else set())
    names = {standard_name(name) for record in records.values() for name in record.splits}
    unassigned = {image: record for image, record in records.items() if not record.splits}
    if unassigned and names == {"train"} and not (explicit or lends):  # Beside bus/, train/ is a class.
        for record in records.values():
            record.splits = set()
    elif names:
        for image, record in unassigned.items():
            record.splits = {REST}
            file = image.parent if record.sidecar else record.source
            unsure[file, "in no split, so not trained on"].append(image)
    for (file, cause), images in unsure.items():
        if "train" in names or file in reading.whole_lists.values():
            more = f" and {len(images) - 3} more" if len(images) > 3 else ""
            listing = ", ".join(image.name for image in images[:3])
            problems.append(Problem(file, f"{listing}{more}: {cause}", frozenset(["train"])))
    return problems


def _read_lists(records: dict[Path, Record], survey: Survey) -> tuple[dict[Path, set[str]], list[Problem]]:
    """The splits of the images that files such as ImageSets/Main/train.txt list."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for image, record in records.items():
        by_stem[record.source.stem if record.sidecar else image.stem].append(image)
    listed: dict[Path, set[str]] = defaultdict(set)
    problems = []
    annotations = {record.source for record in records.values() if not record.implied}
    for file, split in _list_files(survey, annotations).items():
        found = {}
        for line in read_lines(file):
            name, _, last = line.rpartition(" ")
            name = name.strip() if name and last in ("1", "0", "-1") and line not in by_stem else line
            found[name] = by_stem.get(name.removesuffix(".xml"), [])
        unknown = [name for name, images in found.items() if len(images) != 1]
        found.update(zip(unknown, find_listed(unknown, file, survey, split), strict=True))
        for image in chain(*found.values()):
            listed[image].add(split)
        if any(found.values()):
            missing = (name for name, images in found.items() if not images)
            problems += [
                Problem(file, f"{name} is listed, but missing", frozenset([split])) for name in missing
            ]
        elif is_split_word(file.stem):
            problems.append(Problem(file, "lists none of the images, so it makes no split"))
    return dict(listed), problems


def _list_files(survey: Survey, annotations: set[Path]) -> dict[Path, str]:
    files = [file for file in survey.files[".txt"] if file not in annotations]
    if not any("ImageSets" in file.parts for file in files):
        files += sorted(survey.root.parent.glob("ImageSets/Main/*.txt"))  # The user named Annotations/.
    lists = {}
    for file in files:
        folders = [part.lower() for part in file.parts[-3:-1]]
        label, _, last = file.stem.rpartition("_")
        if folders == ["imagesets", "main"] or folders[-1] == "imagesets":
            if not (label and is_split_word(last)):
                lists[file] = file.stem
            elif not file.with_stem(last).exists():  # bicycle_test.txt says the same as test.txt.
                lists[file] = last
        elif "imagesets" not in folders and (split := survey.split_named(file.stem)):
            lists[file] = file.stem if is_split_word(file.stem) else split
    return lists
