"""Find the annotations that a path stands for."""

import logging
from pathlib import Path

from pliant.datasets.crops import CROP_FOLDERS, read_crops
from pliant.datasets.dataset import Problem
from pliant.datasets.formats import FORMATS, Findings, read_file, read_folder
from pliant.datasets.matching import Matched, combine
from pliant.datasets.survey import Survey, survey_beside, survey_folder, survey_next_door
from pliant.errors import DatasetError

log = logging.getLogger("pliant")


def discover(given: Path, backgrounds: set[Path]) -> tuple[Survey, Findings, list[Matched]]:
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
        if not _seems_annotated(survey, findings) and (crops := read_crops(survey, backgrounds)):
            log.info("%s has no annotations: each image is read as the crop of one object", given)
            return survey, findings, [Matched(crops, survey).settle()]
    raise _no_annotations(given, survey, findings)


def _seems_annotated(survey: Survey, findings: Findings) -> bool:
    """Photos with labels in an unknown format must not pass for crops."""
    if survey.root.name.lower() in CROP_FOLDERS:
        return False
    return bool(findings.passed_over) or any(survey.find(file.stem, file)[0] for file in survey.files[".txt"])


def _labels_next_door(folder: Path) -> tuple[Survey, Findings, list[Matched]] | None:
    survey = survey_next_door(folder)
    survey.keep_files_about(folder)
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


def _no_annotations(given: Path, survey: Survey, findings: Findings) -> DatasetError:
    faults = [Problem(*fault) for reading in findings.by_format.values() for fault in reading.faults]
    if faults := [Problem(error.file, error.cause) for error in findings.damaged] + faults:
        return nothing_usable(given, faults)
    if not given.is_dir():
        return DatasetError(f"{given}: annotates no images")
    message = f"{given}: found {len(survey.images)} images and no annotations in {', '.join(FORMATS)}"
    if findings.passed_over:
        return DatasetError(f"{message} ({findings.passed_over[0]})")
    if survey.images and not _seems_annotated(survey, findings):
        message += "; if each image is the crop of one object, add --backgrounds DIR"
    return DatasetError(message)


def nothing_usable(source: Path | None, problems: list[Problem]) -> DatasetError:
    causes = "".join(f"\n  {problem}" for problem in problems[:3])
    more = f"\n  and {len(problems) - 3} more" if len(problems) > 3 else ""
    return DatasetError(f"{source}: no annotated image can be used{causes}{more}")
