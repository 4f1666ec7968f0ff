"""From a folder or an annotation file to a Dataset."""

import logging
import os
from collections import ChainMap
from collections.abc import Collection, Iterable
from pathlib import Path

from pliant.datasets.dataset import Dataset, Problem
from pliant.datasets.discovery import discover, nothing_usable
from pliant.datasets.membership import assign_splits
from pliant.datasets.placing import Placement, make_sample, share_ignored_regions, sizes_are_misstated
from pliant.datasets.records import Record
from pliant.datasets.sample import Sample
from pliant.datasets.splits import is_split_word, resolve_split, split_in, standard_name, training_splits
from pliant.datasets.survey import Survey
from pliant.errors import DatasetError, ImageError
from pliant.io.images import find_images, image_header

log = logging.getLogger("pliant")


def load_dataset(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    backgrounds: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Load a folder or an annotation file, in any format of docs/formats.md. No pixels are decoded.

    `split` is a name such as "train", "val" or "train+val"; None loads every split, each image once.
    `backgrounds` is a folder of images without objects; with it, a folder without annotations is read as
    crops. Single bad files and boxes are skipped, logged, and listed in `.problems`. Raises `DatasetError`
    if nothing usable is left.
    """
    data = read_dataset(path, split, backgrounds=backgrounds)
    if split is not None:
        data = data.split(split)
    if not data:
        raise nothing_usable(data.source, data.problems)
    # With splits, problems are logged once it is known which of them are used.
    return data if data.splits else data.log_problems()


def read_dataset(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    backgrounds: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Like `load_dataset`, but logs no problem, may be empty, and still has the splits that it read."""
    given = _absolute(path)
    if not os.path.exists(given):  # noqa: PTH110 (Path.exists raises on very long names)
        raise DatasetError(f"{path}: no such file or folder")
    empty_images = _background_images(backgrounds)
    survey, findings, formats = discover(given, set(empty_images))
    records = {image: record for matched in formats for image, record in matched.found.items()}

    proposed = [image for image, record in records.items() if record.proposed]
    records = {image: record for image, record in records.items() if not record.proposed}
    share_ignored_regions(records.values())
    problems = assign_splits(records, survey, folder=given.is_dir())
    problems += [Problem(error.file, error.cause) for error in findings.damaged]
    for matched in formats:
        for note in matched.reading.notes:
            log.info("%s", note)
        problems += [Problem(*fault) for fault in matched.reading.faults]
        problems += [Problem(one.source, cause, _splits_of(one, survey)) for one, cause in matched.lost]

    own_name = _own_split(given)
    names = _split_names(records.values(), own_name)
    for problem in problems:
        if not problem.concerns(names):  # All of its split is lost, which bears on the others.
            problem.splits = None
    whole = split is None or (not names and standard_name(split) in (own_name, "all"))
    wanted = None if whole else resolve_split(str(split), names, str(given))

    problems += _add_backgrounds(records, empty_images, wanted or training_splits(names) or names)
    unannotated = sorted(set(_unannotated(given, survey, records)) - set(proposed))
    if wanted:
        records = {image: one for image, one in records.items() if one.splits.intersection(wanted)}
        problems = [problem for problem in problems if problem.concerns(wanted)]
    samples = _samples(records, problems)
    splits = {name: [one for one in samples if name in records[one.path].splits] for name in wanted or names}
    return Dataset(
        samples,
        splits=splits,
        category_ids=_category_ids(records.values()),
        split_category_ids={
            name: _category_ids(records[one.path] for one in splits[name]) for name in splits
        },
        problems=problems,
        unannotated_images=unannotated,
        proposed_images=proposed,
        source=given,
        format=" + ".join(matched.reading.format for matched in formats),
        split_name=None if names else own_name,
    )


def _split_names(records: Collection[Record], own_name: str | None) -> list[str]:
    """The splits left to choose from: none if the user has chosen by naming train.csv or test/."""
    names = sorted({name for record in records for name in record.splits})
    if any(standard_name(name) != own_name for name in names):
        return names
    for record in records:
        record.splits = set()
    return []


def _add_backgrounds(records: dict[Path, Record], images: list[Path], splits: list[str]) -> list[Problem]:
    for image in images:
        records.setdefault(image, Record(image, image.name, sidecar=True, splits=set(splits)))
    cause = "is among the backgrounds, but has boxes, which are kept"
    return [Problem(image, cause) for image in images if records[image].marks]


def _unannotated(given: Path, survey: Survey, records: dict[Path, Record]) -> list[Path]:
    rest = [image for image in survey.images if image not in records]
    if given.is_dir():
        return [image for image in rest if image.is_relative_to(given)]
    if split_in(given.stem):  # What train.csv leaves out is in the other splits.
        return []
    homes = {image.parent for image in records}
    return [image for image in rest if image.parent in homes]


def _absolute(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DatasetError(f"expected the path of a folder or an annotation file, not {type(path).__name__}")
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _own_split(given: Path) -> str | None:
    """The split that the user named by giving train.csv, test/ or test/annotations.json."""
    if given.is_dir():
        return split_in(given.name) if is_split_word(given.name) else None
    return split_in(given.stem) or _own_split(given.parent)


def _background_images(folder: str | os.PathLike[str] | None) -> list[Path]:
    if folder is None:
        return []
    if not _absolute(folder).is_dir():
        raise DatasetError(f"{folder}: no such folder of backgrounds")
    images = find_images(_absolute(folder))
    if not images:
        raise DatasetError(f"{folder}: the folder of backgrounds has no images")
    return images


def _category_ids(records: Iterable[Record]) -> dict[str, int]:
    by_file = {record.source: record.category_ids for record in records if record.category_ids}
    return dict(ChainMap(*by_file.values()))


def _splits_of(record: Record, survey: Survey) -> frozenset[str] | None:
    name = survey.split_of(record.source) if record.sidecar else split_in(record.source.stem)
    name = name or survey.split_of(record.source)
    return frozenset(record.splits or ([name] if name else ())) or None


def _samples(records: dict[Path, Record], problems: list[Problem]) -> list[Sample]:
    placements = []
    for image, record in records.items():
        try:
            placements.append(Placement(record, image, *image_header(image)))
        except ImageError as error:
            problems.append(Problem.unreadable(image, error, frozenset(record.splits) or None))
    misstated = sizes_are_misstated(placements)
    samples = []
    for placement in placements:
        record = placement.record
        if sample := make_sample(placement, misstated):
            samples.append(sample)
        about = "" if record.sidecar else f"{record.name}: "
        problems += [
            Problem(record.source, about + fault, frozenset(record.splits) or None) for fault in record.faults
        ]
    return samples
