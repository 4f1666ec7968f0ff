"""Telling a photo whose folder was renamed from another photo of its name: day2/a.jpg is not day1/a.jpg."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from string import digits

from pliant.datasets.records import Record
from pliant.datasets.survey import EXACT, IMAGE_FOLDERS, LABEL_FOLDERS, Rank, Survey

Match = tuple[Record, list[Path], Rank]
_ANY_FOLDER = ("", "data", "frames", *IMAGE_FOLDERS, *LABEL_FOLDERS)  # Names that tell no two folders apart.


def namesakes(matches: Sequence[Match], survey: Survey) -> set[Record]:
    """The records whose image lies in another folder than they mean."""
    generic = {*_ANY_FOLDER, (survey.image_root or survey.root).name.lower()}
    # Folders that records expect, and that hold their images; True if the labels lie apart from them.
    confirmed: dict[tuple[str, int, str], bool] = {}
    doubtful = []
    for record, images, rank in matches:
        if len(images) == 1:
            shared, wanted, actual = (names - generic for names in _compare(record, images[0], survey))
            for name in shared:
                confirmed[_key(record, name)] = record.source.parts[:-1] != images[0].parts[:-1]
            if wanted and rank != EXACT:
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

    return _not_renamed([match for match in matches if written_folders(match[0])], survey, generic) | {
        record
        for record, wanted, actual in doubtful
        if any(is_namesake(record, name, actual) for name in wanted)
    }


def _not_renamed(paths: Sequence[Match], survey: Survey, generic: set[str]) -> set[Record]:
    """The paths that name another folder than their image's, where nothing shows that it was renamed."""
    moved: dict[Record, Path] = {}
    in_place, unlike = set(), set()
    missing = sum(not images for _, images, _ in paths)
    for record, (image,), rank in (match for match in paths if len(match[1]) == 1):
        _, wanted, actual = _compare(record, image, survey)
        written = written_folders(record)
        if rank == EXACT or (written[0] == image.parent.name.lower() and not any(wanted)):
            in_place.add((record.source, *written))
            continue
        moved[record] = image.parent
        is_doubtful = missing or (wanted - generic and _is_relative(record))
        if is_doubtful and actual - generic - {*map(str.lower, (survey.image_root or record.source).parts)}:
            unlike.add(record)
    # A renamed folder explains most of the paths, or most of its photos. One name, or a few, are chance.
    sizes = Counter(image.parent for image in survey.images if moved)
    possible = min(len(moved) + missing, sum(sizes[folder] for folder in {*moved.values()}))
    literal = {record.source for record, _, rank in paths if rank == EXACT}  # Files whose paths hold here.
    return (unlike if len(moved) == 1 or 2 * len(moved) <= possible else set()) | {
        record
        for record in moved
        if (record.source, *written_folders(record)) in in_place
        or (record.source in literal and _is_relative(record))
    }


def find_listed(
    lines: Sequence[str], file: Path, survey: Survey, split: str | None = None
) -> list[list[Path]]:
    """The images that each line of a list file can mean."""
    matches = [(Record(file, line), *survey.find(line, file, split)) for line in lines]
    lost = namesakes([match for match in matches if written_folders(match[0])], survey)
    return [[] if record in lost else images for record, images, _ in matches]


def written_folders(record: Record) -> list[str]:
    """The folders in the image's name, innermost first."""
    folders = [] if record.sidecar else record.name.lower().replace("\\", "/").split("/")[-2::-1]
    return [name for name in folders if name.strip(".")]


def _is_relative(record: Record) -> bool:
    """Whether its path stays below the labels. Any other may be another machine's."""
    return not re.match(r"[/\\]|\.\.|\w+:", record.name)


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
