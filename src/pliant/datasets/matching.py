"""Give each record its image, and each image one record."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import numpy as np

from pliant.datasets.files import conflict
from pliant.datasets.formats import FORMATS, mask_images
from pliant.datasets.namesakes import namesakes, written_folders
from pliant.datasets.placing import Placement, placed_marks
from pliant.datasets.records import Mark, Reading, Record
from pliant.datasets.sample import DEFAULT_LABEL
from pliant.datasets.survey import EXACT, Rank, Survey
from pliant.errors import ImageError

MAX_COPY_ERROR = 2.01  # Pixels: converters round, and count from 0 or 1.


class Matches:
    """The records that `claim` each image, and the `lost` ones with the cause."""

    def __init__(self, reading: Reading, survey: Survey) -> None:
        self.reading, self.survey = reading, survey
        self.claims: dict[Path, list[tuple[Rank, Record]]] = defaultdict(list)
        self.lost: list[tuple[Record, str]] = []
        results = [(record, *self._search(record)) for record in reading.records]
        elsewhere = namesakes(results, survey)
        for record, images, rank in results:
            if record in elsewhere:
                self._lose(record, f"is missing (if {images[0].parent} is its folder, give it as --images)")
            elif len(images) > 1:
                self._lose(record, f"could be {images[0]} or {images[1]}")
            elif not images:
                self._lose(record, "is missing")
            else:
                self.claims[images[0]].append((rank, record))

    def settle(self) -> dict[Path, Record]:
        """One record for each image. Raises `DatasetError` where two files disagree."""
        claimants = [record for claims in self.claims.values() for _, record in claims]
        by_hand = any(record.marks and not (record.scored or record.proposed) for record in claimants)
        unused = {record for record in claimants if record.scored and by_hand and not self.reading.named}
        for record in {record.source.parent: record for record in claimants if record in unused}.values():
            cause = "not used, nor others like it: it has confidences, so it holds predictions"
            self.reading.faults.append((record.source, cause))
        # A missing YOLO file says nothing where other label files are in use.
        mixed = {
            image.parts[:-1]
            for image, claims in self.claims.items()
            if any(record.format != "yolo" or record in unused for _, record in claims)
        }
        unused |= {own for own in claimants if own.implied and own.sidecar and own.source.parts[:-1] in mixed}
        found = {}
        for image, claims in self.claims.items():
            if records := self._nearest(image, [claim for claim in claims if claim[1] not in unused]):
                found[image] = _choose(image, records) if records[1:] else records[0]
        mask_images.join(found, self.reading)
        return found

    def _nearest(self, image: Path, claims: list[tuple[Rank, Record]]) -> list[Record]:
        """A record for each file. Of several that name different images, the better match keeps this one."""
        kept: dict[Path, tuple[Rank, Record]] = {}
        for rank, record in sorted(claims, key=lambda claim: claim[0], reverse=True):
            best_rank, best = kept.setdefault(record.source, (rank, record))
            by_name = [other for own, other in claims if own[0] > rank[0] and other.format == record.format]
            if record.sidecar and any(other.sidecar for other in by_name):
                del kept[record.source]
            elif best is record:
                continue
            elif _entry(record) == _entry(best) or (
                rank == best_rank and written_folders(record)[:1] == written_folders(best)[:1]
            ):
                best.marks += [mark for mark in record.marks if mark not in best.marks]
                best.splits |= record.splits
                best.faults += record.faults
                best.incomplete |= record.incomplete
                continue
            elif rank == best_rank:
                best.marks = []
                best.drop(f"skipped: {image} could also be {record.name}")
            self._lose(record, f"is missing ({image} has its own annotation)")
        return [record for _, record in kept.values()]

    def _search(self, record: Record) -> tuple[list[Path], Rank]:
        if record.image is not None:
            return [record.image], EXACT
        split = min(record.splits, default=None) or file_split(record, self.survey)
        if record.sidecar:
            # Renaming files leaves the name inside stale, so the file's own name comes first.
            stem, leaf = record.source.stem, record.name.replace("\\", "/").rpartition("/")[2]
            images, rank = self.survey.find(
                leaf if leaf.rpartition(".")[0] == stem else stem, record.source, split
            )
            if len(images) == 1:
                return images, (1, *rank)
        images, rank = self.survey.find(
            record.name or record.source.stem, record.source, split, record.subset
        )
        return images, EXACT if rank == EXACT and not record.sidecar else (0, *rank)

    def _lose(self, record: Record, cause: str) -> None:
        self.lost.append((record, f"skipped: the image {record.name or record.source.stem} {cause}"))


def file_split(record: Record, survey: Survey) -> str | None:
    """The split in the name of a file for many images."""
    return None if record.sidecar else survey.split_named(record.source.stem)


def _entry(record: Record) -> tuple[PureWindowsPath, object]:
    """Which of its file's images a record is for, whatever the letter case and slashes."""
    return PureWindowsPath(record.name), record.image_id


def _choose(image: Path, records: list[Record]) -> Record:
    """A person's labels before proposals; of copies that agree, the one that holds the most."""
    records.sort(
        key=lambda record: (
            record.implied,
            record.proposed,
            record.incomplete,
            not any(mark.outline or mark.points for mark in record.marks),
            list(FORMATS).index(record.format),
        )
    )
    best = records[0]
    best.copies = [other for other in records[1:] if not (other.implied or other.proposed)]
    for other in best.copies:
        if not _agree(image, best, other):
            raise conflict(best.source, other.source, f"the objects in {image.name}")
    return best


def _agree(image: Path, first: Record, second: Record) -> bool:
    def is_unnamed(label: str) -> bool:  # Some formats have no names for the classes.
        return first.format != second.format and (label.isdigit() or label == DEFAULT_LABEL)

    def covers(marks: list[Mark], others: list[Mark]) -> bool:
        boxes = np.reshape([mark.box for mark in marks], (-1, 4))
        for other in (other for other in others if not other.ignore):
            near = np.flatnonzero(np.abs(boxes - other.box).max(axis=1) <= MAX_COPY_ERROR)
            labels = [marks[at].label for at in near]
            if not any(own == other.label or is_unnamed(own) or is_unnamed(other.label) for own in labels):
                return False
        return True

    def same(a: list[Mark], b: list[Mark]) -> bool:
        return (first.incomplete or covers(a, b)) and (second.incomplete or covers(b, a))

    if "fractions" not in (first.frame, second.frame) and same(first.marks, second.marks):
        return True
    with suppress(ImageError):  # The image is named when it is loaded.
        return same(*(placed_marks(Placement.alone(record, image))[0] for record in (first, second)))
    return True
