"""The record of a run, beside its results, by which it is resumed.

It is JSON Lines: the settings, then an `Entry` for each piece of the results, in their order.
"""

import hashlib
import inspect
import json
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pliant
from pliant.batch.counts import Tally
from pliant.batch.streaming import Request

Identity = list[int] | None


class Entry(NamedTuple):
    """`size` bytes of results. The header has no `tally`; the end of a video has one without a frame."""

    size: int
    checksum: int
    identity: Identity
    tally: Tally | None

    @classmethod
    def of(cls, text: bytes, identity: Identity = None, tally: Tally | None = None) -> "Entry":
        return cls(len(text), zlib.crc32(text), identity, tally)


def file_identity(path: Path) -> Identity:
    """What changes when a file is replaced, even by a copy of the same size that keeps its date."""
    with suppress(OSError):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None


def run_settings(request: Request, **others: object) -> dict[str, Any]:
    """All that the results depend on besides the images, as JSON values."""
    detector, options = request.detector, request.options
    with tempfile.TemporaryDirectory() as folder:
        detector.save(model := Path(folder, "model"))
        digest = hashlib.sha256(model.read_bytes()).hexdigest()
    parameters = inspect.signature(detector.detect).parameters.values()
    defaults = {option.name: option.default for option in parameters if option.kind == option.KEYWORD_ONLY}
    settings = {"model": digest, "release": pliant.__version__, **defaults, **options, **others}
    settings |= {"every": request.every, "track": request.track}
    settings.pop("jobs", None)
    settings["min_confidence"] = detector.thresholds(options.get("min_confidence"))
    return json.loads(json.dumps(settings, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)))


def as_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def read_entries(journal: BinaryIO) -> Iterator[Entry]:
    """The entries after the settings, up to one that was cut off."""
    with suppress(ValueError, TypeError):
        for size, checksum, identity, tally in map(json.loads, journal):
            yield Entry(size, checksum, identity, tally and Tally(*tally))
