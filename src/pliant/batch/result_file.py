"""A file of results that grows as they come, and can be taken up again wherever it was cut off."""

import csv
import itertools
import json
import logging
import zlib
from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from pliant.batch.counts import Tally
from pliant.batch.formats import Format, as_record
from pliant.batch.journal import Entry, Identity, as_line, file_identity, read_entries
from pliant.batch.searching import Result
from pliant.batch.sources import location
from pliant.errors import StorageError
from pliant.io.writing import PathLike, atomic, check_writable, exclusive, sidecar

_LONGEST_LINE = 1 << 28
log = logging.getLogger("pliant")


class ResultStream:
    """Writes each result at once. Nothing is written, not even the header, before the first."""

    def __init__(self, format: Format, stream: TextIO | None) -> None:
        self.format, self._stream = format, stream
        self._started = False

    def add(self, result: Result, identity: Identity, tally: Tally) -> None:
        assert result.detections is not None
        if not self._started:
            self._write(self.format.header(result.detections))
            self._started = True
        self._write(self.format.text(as_record(result)), identity, tally)

    def end_video(self, identity: Identity, last: Tally) -> None:
        self._write("", identity, last._replace(frame=None, time=None))

    def close(self) -> None:
        if self._started:
            self._write(self.format.footer)

    def _write(self, text: str, identity: Identity = None, tally: Tally | None = None) -> None:
        assert self._stream is not None
        self._stream.write(text)
        self._stream.flush()


class ResultFile(ResultStream):
    """Replaces earlier results, but any other file only if asked to `overwrite`. One run holds it."""

    def __init__(self, path: PathLike, format: Format, settings: dict[str, Any], *, overwrite: bool) -> None:
        super().__init__(format, None)
        self.path, self._settings = Path(path), settings
        self._journal_path = sidecar(path, "run")
        self._file: BinaryIO | None = None
        self._journal: BinaryIO | None = None
        check_writable(path)
        with ExitStack() as stack:
            stack.enter_context(exclusive(path))
            if not overwrite:
                list(itertools.islice(self._listed_images(), 1))
                if self.path.is_file() and self._journal_path.is_file():
                    deque(self._pieces(), 0)  # somebody's corrections are not pliant's to replace
            self._held = stack.pop_all()

    def resume(self, inputs: Container[str], redo: Callable[[str, bool], bool]) -> list[Tally]:
        """Keep and return what is finished, but for files that have changed, are gone, or are to `redo`.

        `redo` is asked with the location of one of the `inputs`, and whether all of it was searched.
        """
        if not (self.path.is_file() and self.path.stat().st_size):
            return []
        if not self._settings_agree():
            if any(location(image) not in inputs for image in self._listed_images()):
                raise StorageError(f"{self.path}: cannot resume: {self._journal_path.name} is gone")
            log.warning("%s: there is no record of how it was made, so all is searched again", self.path)
            return []
        listed = {location(e.tally.image): e for e, _ in self._pieces() if e.tally}
        if listed and not any(path in inputs for path in listed):
            raise StorageError(f"{self.path}: lists none of these inputs; resume with the same paths")
        stale = {path for path, entry in listed.items() if file_identity(Path(path)) != entry.identity}
        if stale:
            log.info("Dropping the results of files that have changed or are gone: %d", len(stale))
        ends = {path for path, entry in listed.items() if entry.tally and entry.tally.frame is None}
        dropped = stale | {path for path in listed if path in inputs and redo(path, path in ends)}
        kept = []
        with (
            atomic(self._journal_path) as journal_draft,
            atomic(self.path) as draft,
            journal_draft.open("wb") as journal,
            draft.open("wb") as file,
        ):
            journal.write(as_line(self._settings))
            for entry, data in self._pieces():
                if entry.tally and location(entry.tally.image) not in dropped:
                    data = _encoded(self.format.kept(data.decode("utf-8", "surrogateescape")))
                    kept.append(entry.tally)
                elif entry.tally or self._started:
                    continue  # dropped, or the footer
                self._started = True
                file.write(data)
                journal.write(as_line(Entry.of(data, entry.identity, entry.tally)))
        return kept

    def close(self) -> None:
        with self._held:
            super().close()

    def _write(self, text: str, identity: Identity = None, tally: Tally | None = None) -> None:
        data = _encoded(text)
        try:
            if self._file is None:
                self._open()
            assert self._file is not None
            if self._journal:  # first, so that the results hold nothing that it does not know
                self._journal.write(as_line(Entry.of(data, identity, tally)))
                self._journal.flush()
            self._file.write(data)
            self._file.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StorageError(f"{self.path}: cannot write: {error.strerror or error}") from error

    def _open(self) -> None:
        def opened(path: Path) -> BinaryIO:
            self._held.enter_context(suppress(OSError))  # writes are flushed, so their failures were told
            return self._held.enter_context(path.open("ab" if self._started else "wb"))

        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file = opened(self.path)
        if self.path.is_file():  # not a pipe
            self._journal = opened(self._journal_path)
            if not self._started:
                self._journal.write(as_line(self._settings))

    def _settings_agree(self) -> bool:
        """False if there is no record of them. Other settings are refused."""
        try:
            with self._journal_path.open("rb") as journal:
                recorded = dict(json.loads(journal.readline()))
        except (OSError, ValueError, TypeError):
            return False
        if differing := [name for name, value in self._settings.items() if recorded.get(name) != value]:
            raise StorageError(
                f"{self.path}: cannot resume: it was made with another model, options or release "
                f"(changed: {', '.join(differing)})"
            )
        return True

    def _pieces(self) -> Iterator[tuple[Entry, bytes]]:
        """The whole pieces of the file, with their entries."""
        edited = StorageError(
            f"{self.path}: was edited since pliant wrote it; use another name, or start anew by --overwrite"
        )
        with self._journal_path.open("rb") as journal, self.path.open("rb") as file:
            journal.readline()
            for entry in read_entries(journal):
                if len(data := file.read(entry.size)) < entry.size:
                    return
                if zlib.crc32(data) != entry.checksum:
                    raise edited
                yield entry, data
            if file.readline(_LONGEST_LINE).endswith(b"\n"):
                raise edited

    def _listed_images(self) -> Iterator[str]:
        if not self.path.is_file():
            return
        try:
            with self.path.open("rb") as file:
                # A run can be cut off inside its header or its first line.
                opening = self.format.opening.encode()
                if not opening.startswith(file.read(len(opening))):
                    raise ValueError
                file.seek(0)
                yield from self.format.images(_whole_lines(file))
        except OSError as error:
            raise StorageError(f"{self.path}: cannot read: {error.strerror}") from error
        except (ValueError, TypeError, LookupError, csv.Error):
            raise StorageError(
                f"{self.path}: exists and is not {self.format.name} from pliant; "
                "use another name or --overwrite"
            ) from None


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _whole_lines(file: BinaryIO) -> Iterator[str]:
    while (line := file.readline(_LONGEST_LINE)).endswith(b"\n"):
        yield line.decode("utf-8", "surrogateescape")
