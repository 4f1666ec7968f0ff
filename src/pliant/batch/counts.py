"""The table of counts: a row for every image or frame, and a column for each class."""

import csv
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pliant.batch.searching import Result
from pliant.io.tables import csv_text
from pliant.io.writing import PathLike, check_target, exclusive, write_file

_KIND = "table of counts"


class Tally(NamedTuple):
    """The objects of one image or frame by label, and when tracking, the distinct ones up to it."""

    image: str
    frame: int | None
    time: float | None
    counts: Mapping[str, int]
    distinct: Mapping[str, int]

    @classmethod
    def of(cls, result: Result, distinct: Mapping[str, int]) -> "Tally":
        assert result.detections is not None
        time = None if result.time is None else round(result.time, 4)
        return cls(
            result.name, result.frame, time, Counter(result.detections.labels.tolist()), dict(distinct)
        )


class CountTable:
    def __init__(self, classes: Sequence[str], *, frames: bool, tracks: bool) -> None:
        self._classes, self._frames, self._tracks = classes, frames, tracks
        self.rows = tempfile.TemporaryFile(  # noqa: SIM115 (a camera's rows would outgrow memory)
            "w+", encoding="utf-8", errors="surrogateescape", newline=""
        )
        header = ["image", *["frame", "time"] * frames]
        for name in (*classes, *[f"{label}_distinct" for label in classes] * tracks):
            while name in header:  # a class may be called "image"
                name += "_count"
            header.append(name)
        self._writer = csv.writer(self.rows)
        self._writer.writerow(map(csv_text, header))

    def add(self, tally: Tally) -> None:
        cells = [tally.counts.get(label, 0) for label in self._classes]
        cells += [tally.distinct.get(label, 0) for label in self._classes] * self._tracks
        self._writer.writerow(
            [csv_text(tally.image, "./"), *[tally.frame, tally.time] * self._frames, *cells]
        )


@contextmanager
def counts_file(path: PathLike, table: CountTable, *, overwrite: bool) -> Iterator[CountTable]:
    """The file appears if the block succeeds: a part of the counts could be taken for all of them."""
    with table.rows:
        check_target(path, _KIND, overwrite=overwrite)
        with exclusive(path):
            yield table
            table.rows.seek(0)
            with write_file(path, _KIND, overwrite=overwrite) as draft, draft.open("wb") as file:
                file.writelines(line.encode("utf-8", "surrogateescape") for line in table.rows)
