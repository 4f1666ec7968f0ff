"""From a folder or an annotation file to a Dataset."""

import logging
import os
from collections import defaultdict
from pathlib import Path

from pliant.datasets.crops import CROP_FOLDERS, read_crops
from pliant.datasets.dataset import Dataset, Problem
from pliant.datasets.formats import FORMATS, Findings, read_file, read_folder
from pliant.datasets.matching import Matched, combine
from pliant.datasets.membership import assign_splits
from pliant.datasets.placing import Placement, make_sample, sizes_are_misstated
from pliant.datasets.records import Record
from pliant.datasets.sample import Sample
from pliant.datasets.splits import is_split_word, resolve_split, split_in, standard_name, training_splits
from pliant.datasets.survey import Survey, survey_beside, survey_folder, survey_next_door
from pliant.errors import DatasetError, ImageError
from pliant.images import find_images, image_header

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
        raise _nothing_usable(data.source, data.problems)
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
    survey, findings, formats = _discover(given, set(empty_images))
    records = {image: record for matched in formats for image, record in matched.found.items()}

    problems = assign_splits(records, survey, folder=given.is_dir())
    problems += [Problem(error.file, error.cause) for error in findings.damaged]
    for matched in formats:
        for note in matched.reading.notes:
            log.info("%s", note)
        problems += [Problem(*fault) for fault in matched.reading.faults]
        problems += [
            Problem(record.source, cause, _splits_of(record, survey)) for record, cause in matched.lost
        ]

    names = sorted({name for record in records.values() for name in record.splits})
    own_name = _own_split(given)
    # Naming train.csv or test/ is asking for that split.
    if own_name and all(standard_name(name) == own_name for name in names):
        names = []
        for record in records.values():
            record.splits = set()
        for problem in problems:
            problem.splits = None
    whole = split is None or (not names and standard_name(split) in (own_name, "all"))
    wanted = None if whole else resolve_split(str(split), names, str(given))

    for image in empty_images:
        if image not in records:
            records[image] = Record(
                image, image.name, sidecar=True, splits=set(wanted or training_splits(names) or names)
            )
        elif records[image].marks:
            problems.append(Problem(image, "is among the backgrounds, but has boxes, which are kept"))
    if given.is_dir():
        unannotated = [
            image for image in survey.images if image not in records and image.is_relative_to(given)
        ]
    else:
        homes = set() if split_in(given.stem) else {image.parent for image in records}  # Else: other splits.
        unannotated = [image for image in survey.images if image not in records and image.parent in homes]

    samples = _samples(
        {image: one for image, one in records.items() if not wanted or one.splits.intersection(wanted)},
        problems,
    )
    splits = defaultdict(list)
    for sample in samples:
        for name in records[sample.path].splits:
            splits[name].append(sample)
    if wanted:
        problems = [problem for problem in problems if problem.concerns(wanted)]
    return Dataset(
        samples,
        splits={name: splits[name] for name in wanted or names},
        category_ids={name: at for one in formats for name, at in one.reading.category_ids.items()},
        problems=problems,
        unannotated_images=unannotated,
        source=given,
        format=" + ".join(matched.reading.format for matched in formats),
        split_name=None if names else own_name,
    )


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


def _discover(given: Path, backgrounds: set[Path]) -> tuple[Survey, Findings, list[Matched]]:
    """Read what was named, looking next door if it holds only the labels or only the images."""
    if given.is_dir():
        survey = survey_folder(given)
        findings = read_folder(survey)
    else:
        survey = survey_beside(given)
        findings = read_file(given, survey)
    if findings.readings:
        formats = [Matched(reading, survey) for reading in findings.readings]
        if not any(formats):
            survey = survey_next_door(survey.root)
            formats = [Matched(reading, survey) for reading in findings.readings]
        return survey, findings, combine([matched.settle() for matched in formats])

    if given.is_dir() and survey.images and not findings.damaged:
        if given.name.lower() not in CROP_FOLDERS and (found := _labels_next_door(given)):
            return found
        if crops := read_crops(survey, backgrounds):
            log.info("%s has no annotations: each image is read as the crop of one object", given)
            return survey, findings, [Matched(crops, survey).settle()]
    raise _no_annotations(given, survey, findings)


def _labels_next_door(folder: Path) -> tuple[Survey, Findings, list[Matched]] | None:
    survey = survey_next_door(folder)
    try:
        findings = read_folder(survey)
    except DatasetError:  # Somebody else's files.
        return None
    formats = [Matched(reading, survey).settle() for reading in findings.readings]
    for matched in formats:
        matched.found = {image: one for image, one in matched.found.items() if image.is_relative_to(folder)}
        homes = {record.source.parent for record in matched.found.values()}
        matched.lost = [lost for lost in matched.lost if lost[0].source.parent in homes]
    formats = combine([matched for matched in formats if matched.found])
    if not formats:
        return None
    homes = {record.source.parent for matched in formats for record in matched.found.values()}
    findings.damaged = [error for error in findings.damaged if error.file.parent in homes]
    log.info("Reading the annotations in %s", ", ".join(sorted(map(str, homes))))
    return survey, findings, formats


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


def _no_annotations(given: Path, survey: Survey, findings: Findings) -> DatasetError:
    faults = [Problem(*fault) for reading in findings.by_format.values() for fault in reading.faults]
    if faults := [Problem(error.file, error.cause) for error in findings.damaged] + faults:
        return _nothing_usable(given, faults)
    if not given.is_dir():
        return DatasetError(f"{given}: annotates no images")
    message = f"{given}: found {len(survey.images)} images and no annotations in {', '.join(FORMATS)}"
    if findings.passed_over:
        return DatasetError(f"{message} ({findings.passed_over[0]})")
    if survey.images:
        message += "; if each image is the crop of one object, add --backgrounds DIR"
    return DatasetError(message)


def _nothing_usable(source: Path | None, problems: list[Problem]) -> DatasetError:
    causes = "".join(f"\n  {problem}" for problem in problems[:3])
    more = f"\n  and {len(problems) - 3} more" if len(problems) > 3 else ""
    return DatasetError(f"{source}: no annotated image can be used{causes}{more}")
