"""From a folder or an annotation file to a Dataset."""

import logging
import os
from collections import ChainMap
from collections.abc import Iterable
from pathlib import Path

from pliant.datasets.dataset import Dataset, Problem
from pliant.datasets.discovery import CSV_EXAMPLE, discover, without_labels
from pliant.datasets.files import OtherFile
from pliant.datasets.formats import FORMATS
from pliant.datasets.landmarks import flip_indices, point_order
from pliant.datasets.matching import Matches, file_split
from pliant.datasets.membership import assign_splits
from pliant.datasets.placing import Placement, decide_frames, make_sample, share_ignored_regions
from pliant.datasets.records import Record
from pliant.datasets.sample import Sample
from pliant.datasets.splits import is_split_word, resolve_split, split_in, standard_name, training_splits
from pliant.errors import DatasetError, ImageError, OptionError
from pliant.io.images import find_images, image_header
from pliant.io.writing import PathLike

log = logging.getLogger("pliant")


def load_dataset(
    path: PathLike,
    split: str | None = None,
    *,
    backgrounds: PathLike | None = None,
    format: str | None = None,
    images: PathLike | None = None,
) -> Dataset:
    """Load the reviewed labels of a folder or an annotation file. No photo is decoded.

    Parameters
    ----------
    path : path
        A folder or a file, in any format of docs/formats.md.
    split : str, optional
        A name such as "train", "val" or "train+val". By default every split is loaded, each image once.
    backgrounds : path, optional
        A folder of images without objects. With it, a folder without annotations is read as crops.
    format : str, optional
        Read only label files of this format, such as "voc", "coco", "yolo" or "csv".
    images : path, optional
        The folder of the images, where they are not with the labels.

    Returns
    -------
    Dataset
        Single bad files and boxes are skipped, logged, and listed in its `problems`.

    Raises
    ------
    DatasetError
        If nothing usable is left, or two files disagree about an image.

    Examples
    --------
    >>> data = pliant.load_dataset(demo / "scenes")
    >>> data.splits, data.classes
    (['test', 'train'], ['fish'])
    """
    data = read_dataset(path, split, backgrounds=backgrounds, format=format, images=images)
    if split is not None and data:
        data = data.split(split)
    if not data:
        raise nothing_usable(data.source, [*filter(None, [data.waiting]), *data.problems])
    # With splits, problems are logged once it is known which of them are used.
    return data if data.splits else data.log_problems()


def read_dataset(
    path: PathLike,
    split: str | None = None,
    *,
    backgrounds: PathLike | None = None,
    format: str | None = None,
    images: PathLike | None = None,
) -> Dataset:
    """Like `load_dataset`, but logs no problem, may be empty, and still has the splits that it read."""
    if not isinstance(split, str | None):
        raise OptionError(f"split must be a name such as 'train' or 'train+val', not {type(split).__name__}")
    if format not in (None, *FORMATS):
        raise OptionError(f"unknown data format {format!r}: choose one of {', '.join(FORMATS)}")
    given = existing(path, "file or folder")
    empty_images = [] if backgrounds is None else find_images(existing(backgrounds, "folder of backgrounds"))
    if backgrounds is not None and not empty_images:
        raise DatasetError(f"{backgrounds}: the folder of backgrounds has no images")
    matches = _find_labels(
        given, format, None if images is None else existing(images, "folder of images"), empty_images
    )
    found = matches.settle()
    records = {image: record for image, record in found.items() if not record.proposed}
    problems = assign_splits(records, matches) + file_problems(matches, found)
    share_ignored_regions(records.values())

    own_name = _own_split(given)
    names = sorted({name for record in records.values() for name in record.splits})
    if all(standard_name(name) == own_name for name in names):
        names = []  # The user chose, by naming train.csv or test/.
    for problem in problems:
        if not problem.concerns(names):  # All of its split is lost, which bears on the others.
            problem.splits = None
    whole = split is None or not records or (not names and standard_name(split) in (own_name, "all"))
    wanted = None if whole else resolve_split(str(split), names, str(given))

    for image in empty_images:
        splits = set(wanted or training_splits(names) or names)
        if records.setdefault(image, Record(image, image.name, sidecar=True, splits=splits)).marks:
            problems.append(Problem(image, "is among the backgrounds, but has boxes, which are kept"))
    unannotated = _unannotated(given, matches.survey.images, found | records)
    point_names = point_order(matches.reading, records.values())
    if wanted:
        records = {image: record for image, record in records.items() if record.splits.intersection(wanted)}
        problems = [problem for problem in problems if problem.concerns(wanted)]
    samples = _samples(records, problems, point_names)
    members = {
        name: [s for s, record in samples.items() if name in record.splits] for name in wanted or names
    }
    used = {record.format for record in found.values()}
    return Dataset(
        samples,
        splits=members,
        category_ids=_category_ids(records.values()),
        split_category_ids={name: _category_ids(map(samples.__getitem__, members[name])) for name in members},
        point_names=point_names,
        flip_indices=flip_indices(point_names, matches.reading.flip_indices),
        problems=problems,
        unannotated_images=unannotated,
        proposed_images=[image for image, record in found.items() if record.proposed],
        source=given,
        format=" + ".join(name for key, name in FORMATS.items() if key in used) or None,
        split_name=None if names else own_name,
    )


def existing(path: PathLike, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DatasetError(f"expected the path of a {what}, not {type(path).__name__}")
    absolute = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111
    if not (os.path.isdir if what.startswith("folder") else os.path.exists)(absolute):
        raise DatasetError(f"{path}: no such {what}")
    return Path(absolute)


def file_problems(matches: Matches, found: dict[Path, Record]) -> list[Problem]:
    """What is wrong in the label files, but for mere copies."""
    reading, survey = matches.reading, matches.survey
    copies = {copy.source for record in found.values() for copy in record.copies}
    copies -= {record.source for record in found.values()}
    for file, note in reading.notes:
        if file not in copies:
            log.info("%s: %s", file, note)
    problems = [Problem(error.file, error.cause) for error in reading.damaged]
    problems += [Problem(*fault) for fault in reading.faults]
    for record, cause in matches.lost:
        named = filter(None, [file_split(record, survey) or survey.split_of(record.source)])
        problems.append(Problem(record.source, cause, frozenset(record.splits or named)))
    return [problem for problem in problems if problem.file not in copies]


def nothing_usable(source: Path | None, problems: list[Problem]) -> DatasetError:
    causes = "".join(f"\n  {problem}" for problem in problems[:3])
    more = f"\n  and {len(problems) - 3} more" if len(problems) > 3 else ""
    return DatasetError(f"{source}: no annotated image can be used{causes}{more}")


def _find_labels(given: Path, format: str | None, images: Path | None, backgrounds: list[Path]) -> Matches:
    try:
        matches = discover(given, format, images)
    except OtherFile as error:
        raise DatasetError(f"{error}\n{CSV_EXAMPLE}") from None
    if matches.claims or matches.lost or matches.reading.mask_files:
        if matches.survey.root not in (given, given.parent if given.is_file() else given):
            log.info("%s: taking the images or labels that it lacks from %s", given, matches.survey.root)
        return matches
    if problems := file_problems(matches, {}):
        raise DatasetError(f"{nothing_usable(given, problems)}\n{CSV_EXAMPLE}")
    return without_labels(given, matches, set(backgrounds), format)


def _unannotated(given: Path, images: list[Path], records: dict[Path, Record]) -> list[Path]:
    rest = [image for image in images if image not in records]
    if given.is_dir():
        return [image for image in rest if image.is_relative_to(given)]
    homes = {image.parent for image in records}
    # What train.csv leaves out is in the other splits.
    return [] if split_in(given.stem) else [image for image in rest if image.parent in homes]


def _own_split(given: Path) -> str | None:
    """The split that the user named by giving train.csv, test/ or test/annotations.json."""
    if given.is_dir():
        return split_in(given.name) if is_split_word(given.name) else None
    return split_in(given.stem) or _own_split(given.parent)


def _category_ids(records: Iterable[Record]) -> dict[str, int]:
    by_file = {record.source: record.category_ids for record in records if record.category_ids}
    return dict(ChainMap(*by_file.values()))


def _samples(
    records: dict[Path, Record], problems: list[Problem], point_names: list[str]
) -> dict[Sample, Record]:
    placements = []
    for image, record in records.items():
        try:
            placements.append(Placement(record, image, *image_header(image)))
        except ImageError as error:
            problems.append(Problem.unreadable(image, error, frozenset(record.splits)))
    decide_frames(placements)
    has_masks = any(mark.outline for record in records.values() for mark in record.marks)
    samples = {}
    for placement in placements:
        record = placement.record
        if sample := make_sample(placement, point_names, has_masks):
            samples[sample] = record
        about = "" if record.sidecar else f"{record.name}: "
        problems += [
            Problem(record.source, about + fault, frozenset(record.splits)) for fault in record.faults
        ]
    return samples
