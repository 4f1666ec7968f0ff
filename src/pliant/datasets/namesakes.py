"""Telling a photo whose folder was renamed from another photo of its name: day2/a.jpg is not day1/a.jpg."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from string import digits

from pliant.datasets.records import Record
from pliant.datasets.survey import IMAGE_FOLDERS, LABEL_FOLDERS, Rank, Survey

Match = tuple[Record, list[Path], Rank]


def without_namesakes(matches: Sequence[Match], survey: Survey) -> list[Match]:
    """`matches`, less the images that lie in another folder than their record means."""
    generic = {"", *IMAGE_FOLDERS, *LABEL_FOLDERS, "data", (survey.image_root or survey.root).name.lower()}
    # Folders that records expect, and that hold their images; True if the labels lie apart from them.
    confirmed: dict[tuple[str, int, str], bool] = {}
    doubtful = []
    for record, images, rank in matches:
        if len(images) == 1:
            shared, wanted, actual = (names - generic for names in _compare(record, images[0], survey))
            for name in shared:
                confirmed[_key(record, name)] = record.source.parts[:-1] != images[0].parts[:-1]
            if wanted and rank != (1,):
                doubtful.append((record, wanted, actual))

    def is_namesake(record: Record, wanted: str, actual: set[str]) -> bool:
        written, exists = bool(written_folders(record)), wanted in survey.image_folders
        if _key(record, wanted) in confirmed or (written and exists):
            return True
        for name in actual:
            apart, numbered = confirmed.get(_key(record, name)), wanted.rstrip(digits) == name.rstrip(digits)
            if apart or (written and numbered) or (apart is False and (written or numbered or exists)):
                return True
        return False

    lost = {
        record
        for record, wanted, actual in doubtful
        if any(is_namesake(record, name, actual) for name in wanted)
    }
    return [(record, [] if record in lost else images, rank) for record, images, rank in matches]


def find_listed(
    lines: Sequence[str], file: Path, survey: Survey, split: str | None = None
) -> list[list[Path]]:
    """The images that each line of a list file can mean."""
    matches = [(Record(file, line), *survey.find(line, file, split)) for line in lines]
    kept = without_namesakes([match for match in matches if written_folders(match[0])], survey)
    by_line = {record.name: images for record, images, _ in (*matches, *kept)}
    return [by_line[line] for line in lines]


def written_folders(record: Record) -> list[str]:
    """The folders in the image's name, innermost first."""
    folders = [] if record.sidecar else record.name.lower().replace("\\", "/").split("/")[-2::-1]
    return [name for name in folders if name.strip(".")]


def _key(record: Record, folder: str) -> tuple[str, int, str]:
    """Label files of one format and depth are laid out alike."""
    return record.format, len(record.source.parts), folder


def _compare(record: Record, image: Path, survey: Survey) -> tuple[set[str], set[str], set[str]]:
    """The folders that the record and the image share, those of the record alone, and those of the image."""
    inside = [name.lower() for name in survey.inside(image.parts[:-1])]
    if not (written := written_folders(record)):
        own = {name.lower() for name in survey.inside(record.source.parts[:-1])}
        return own & {*inside}, own - {*inside}, {*inside} - own
    for at, (wanted, actual) in enumerate(zip_longest(written, inside[::-1], fillvalue="")):
        if wanted != actual:
            # What comes before all of the image's folders is another machine's.
            return {*written[:at]}, {wanted if actual or not at else ""} - {*inside}, {actual}
    return {*written}, set(), set()
