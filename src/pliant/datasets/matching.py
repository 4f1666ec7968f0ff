"""Give each record its image, and each image one record."""

import logging
from collections import defaultdict
from pathlib import Path

from pliant.datasets.records import Reading, Record
from pliant.datasets.splits import split_in
from pliant.datasets.survey import Rank, Survey

log = logging.getLogger("pliant")


class Matched:
    """The records of one format: `found` by image, once settled, and `lost` ones with the cause."""

    def __init__(self, reading: Reading, survey: Survey) -> None:
        self.reading = reading
        self.found: dict[Path, Record] = {}
        self.lost: list[tuple[Record, str]] = []
        claims: dict[Path, list[tuple[Rank, Record]]] = defaultdict(list)
        for record in reading.records:
            images, rank = _search(record, survey)
            if len(images) == 1:
                claims[images[0]].append((rank, record))
            elif images:
                self.lost.append((record, f"skipped: {_wanted(record)} could be {images[0]} or {images[1]}"))
            else:
                self.lost.append((record, f"skipped: the image {_wanted(record)} is missing"))
        self._claims = claims

    def __len__(self) -> int:
        return len(self._claims)

    def settle(self) -> "Matched":
        """Fill `found`, deciding between records that claim the same image."""
        for image, claims in self._claims.items():
            claims.sort(key=lambda claim: (claim[0], len(claim[1].marks)), reverse=True)
            best_rank, best = claims[0]
            best.splits |= _file_split(best)
            for rank, other in claims[1:]:
                same = set(other.marks) <= set(best.marks)
                if not same and rank < best_rank and (other.sidecar or other.source == best.source):
                    cause = f"skipped: the image {_wanted(other)} is missing ({image} has its own annotation)"
                    self.lost.append((other, cause))
                    continue
                best.splits |= other.splits | _file_split(other)
                if other.source == best.source or _labels(best).isdisjoint(_labels(other)):
                    known = set(best.marks)
                    best.marks += [mark for mark in other.marks if mark not in known]
                    best.incomplete |= other.incomplete
                    best.faults += other.faults
                elif not same:
                    best.faults.append(f"{other.source} has other boxes for this image, which are not used")
            self.found[image] = best
        return self


def combine(formats: list[Matched]) -> list[Matched]:
    """The formats to use, with no image twice. One that mostly repeats earlier ones only lends its splits."""
    used: list[Matched] = []
    taken: dict[Path, Record] = {}
    for matched in formats:
        repeated = matched.found.keys() & taken.keys()
        # A file called test.csv that lists every image is no split.
        divides = len({frozenset(record.splits) for record in matched.found.values()}) > 1
        if divides or len(repeated) < len(taken):
            for image in repeated:
                taken[image].borrowed_splits |= matched.found[image].splits
        if 2 * len(repeated) > len(matched.found):
            log.info(
                "The labels are there as %s and as %s: reading the former",
                used[0].reading.format,
                matched.reading.format,
            )
            if more := [one for image, one in matched.found.items() if image not in taken and one.marks]:
                cause = f"not used, though it labels images that the others don't, such as {_wanted(more[0])}"
                used[0].reading.faults.append((more[0].source, cause))
            continue
        for image in repeated:
            del matched.found[image]
        taken.update(matched.found)
        used.append(matched)
    return used


def _search(record: Record, survey: Survey) -> tuple[list[Path], Rank]:
    if record.image is not None:
        return [record.image], (2,)
    split = next(iter(record.splits | _file_split(record)), None)
    if record.sidecar:
        # Renaming files leaves the name inside stale, so the file's own name comes first.
        stem, leaf = record.source.stem, record.name.replace("\\", "/").rpartition("/")[2]
        agrees = leaf.rpartition(".")[0] == stem
        images, rank = survey.find(leaf if agrees else stem, record.source, split)
        if len(images) == 1:
            return images, (1, *rank)
    images, rank = survey.find(record.name or record.source.stem, record.source, split)
    return images, (0, *rank)


def _file_split(record: Record) -> set[str]:
    """The split in the name of a file for many images, unless the record states its own."""
    name = None if record.sidecar or record.splits else split_in(record.source.stem)
    return {name} if name else set()


def _wanted(record: Record) -> str:
    return record.name or record.source.stem


def _labels(record: Record) -> set[str]:
    return {mark.label for mark in record.marks}
