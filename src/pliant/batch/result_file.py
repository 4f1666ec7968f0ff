"""A file of results that grows as they come, and can be taken up again wherever it was cut off."""

import csv
import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from pliant.batch.formats import Entry, Format, as_record
from pliant.batch.searching import Result
from pliant.batch.sources import location
from pliant.errors import StorageError
from pliant.io.storage import PathLike, check_writable

Key = tuple[str, int | None]
"""The location of a file, and a frame of it."""

_LONGEST_LINE = 1 << 28


class ResultStream:
    """Writes each result at once. Nothing is written, not even the header, before the first."""

    def __init__(self, format: Format, stream: TextIO | None) -> None:
        self.format, self._stream = format, stream
        self._started = False

    def add(self, result: Result) -> None:
        self._write(self.format.text(as_record(result)))

    def close(self) -> None:
        if self._started:
            self._write(self.format.footer)

    def _write(self, text: str) -> None:
        if not self._started:
            self._started, text = True, self._start() + text
        assert self._stream is not None
        self._stream.write(text)
        self._stream.flush()

    def _start(self) -> str:
        return self.format.header


class ResultFile(ResultStream):
    """Replaces earlier results, but any other file only if asked to `overwrite`."""

    def __init__(self, path: PathLike, format: Format, *, overwrite: bool) -> None:
        super().__init__(format, None)
        self.path = Path(path)
        self._kept_bytes = 0
        check_writable(path)
        if not overwrite:
            list(itertools.islice(self._read(), 1))

    def resume(self, inputs: set[str]) -> tuple[set[Key], list[Entry]]:
        """Keep what the file holds. Returns what is finished, and entries of the `inputs` to check it by.

        Those have the most detections, and the least confident one, which a higher threshold drops first.
        """
        finished: set[Key] = set()
        witnesses: list[Entry] = []
        groups = itertools.groupby(self._read(), lambda read: (location(read[0].image), read[0].frame))
        merged = ((key, *_merged(list(group))) for key, group in groups)
        listed = matched = False
        for current, following in itertools.pairwise(itertools.chain(merged, [None])):
            assert current is not None
            key, entry, end = current
            listed, matched = True, matched or key[0] in inputs
            if following is None and key[0] in inputs and not self.format.line_for_each_image:
                break  # the last image may lack some of its lines
            finished.add(key)
            self.format.continue_after(entry)
            self._kept_bytes = end
            if key[0] in inputs:
                rivals = [*witnesses, entry]
                witnesses = [
                    max(rivals, key=lambda one: len(one.marks)),
                    min(rivals, key=lambda one: min(one.marks, default=(2,))),
                ]
        if listed and not matched:
            raise StorageError(f"{self.path}: lists none of these inputs; resume with the same paths")
        return finished, list({id(one): one for one in witnesses}.values())  # they may be one image

    def close(self) -> None:
        try:
            if self._kept_bytes:
                self._write("")  # drops a half-written line, even if there was nothing to add
            super().close()
        finally:
            if self._stream:
                with suppress(OSError):  # every write is flushed, so this failure has been told already
                    self._stream.close()

    def _write(self, text: str) -> None:
        try:
            super()._write(text)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StorageError(f"{self.path}: cannot write: {error.strerror or error}") from error

    def _start(self) -> str:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._stream = self.path.open("a", encoding="utf-8", errors="surrogateescape", newline="")
        if self.path.is_file():
            self._stream.truncate(self._kept_bytes)
        return "" if self._kept_bytes else self.format.header

    def _read(self) -> Iterator[tuple[Entry, int]]:
        """Each whole entry, and the offset of its end."""
        if not self.path.is_file():
            return
        try:
            with self.path.open("rb") as file:
                # A run can be cut off inside its header or its first line.
                opening = (self.format.header or '{"image": ').encode()
                if not opening.startswith(file.read(len(opening))):
                    raise ValueError
                file.seek(len(self.format.header))
                for entry in self.format.entries(_whole_lines(file)):
                    yield entry, file.tell()
        except OSError as error:
            raise StorageError(f"{self.path}: cannot read: {error.strerror}") from error
        except (ValueError, TypeError, LookupError, csv.Error):
            raise StorageError(
                f"{self.path}: exists and is not {self.format.name} from pliant; "
                "use another name or --overwrite"
            ) from None


def _whole_lines(file: BinaryIO) -> Iterator[str]:
    while (line := file.readline(_LONGEST_LINE)).endswith(b"\n"):
        yield line.decode("utf-8", "surrogateescape")


def _merged(group: list[tuple[Entry, int]]) -> tuple[Entry, int]:
    marks = [mark for entry, _ in group for mark in entry.marks]
    return group[0][0]._replace(marks=marks), group[-1][1]
