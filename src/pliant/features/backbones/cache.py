"""What networks have computed, kept on disk and in memory. Losing any of it only costs time."""

import logging
import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from pliant.errors import OptionError, StorageError
from pliant.io.storage import load_archive, save_archive
from pliant.numerics.arrays import Array

log = logging.getLogger("pliant")

_DEFAULT_GB = 10
_KIND = "features"


class DiskCache:
    """One file a key in `folder`. Past `limit` bytes, the files that were used longest ago go."""

    def __init__(self, folder: Path, limit: float) -> None:
        self.folder, self.limit = folder, limit
        self._lock = threading.Lock()
        self._until_trim = 0.0

    def get(self, key: str) -> list[Array] | None:
        path = self.folder / f"{key}.{_KIND}"
        with suppress(StorageError, OSError):
            if self.limit:
                os.utime(path)
                return load_archive(path, _KIND, 1, lambda content: list(content["maps"]))
        return None

    def put(self, key: str, maps: list[Array]) -> None:
        size = sum(cells.nbytes for cells in maps)
        if size > self.limit / 10:
            return
        try:
            with self._lock:
                if size > self._until_trim:
                    self._trim()
                self._until_trim -= size
            save_archive(self.folder / f"{key}.{_KIND}", _KIND, 1, {"maps": maps})
        except (StorageError, OSError) as error:
            log.warning("Going on without the feature cache: %s", error)
            self.limit = 0

    def _trim(self) -> None:
        """Leave a fifth of the limit free, and look again after half of that: other processes write too."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        files = []
        for path in self.folder.glob(f"*.{_KIND}"):  # also the drafts of interrupted writers
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        room = 0.8 * self.limit
        for facts, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            room -= facts.st_size
            if room < 0:
                path.unlink(missing_ok=True)
        self._until_trim = self.limit / 10


def disk_cache() -> DiskCache:
    """The cache in `PLIANT_CACHE`, of at most `PLIANT_CACHE_GB`."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pliant"
    return _opened(os.environ.get("PLIANT_CACHE") or home, os.environ.get("PLIANT_CACHE_GB") or _DEFAULT_GB)


@cache
def _opened(folder: str | Path, gigabytes: str | float) -> DiskCache:
    with suppress(ValueError):
        if 0 <= float(gigabytes) < np.inf:
            return DiskCache(Path(folder).expanduser() / "features", float(gigabytes) * 1e9)
    raise OptionError(f"PLIANT_CACHE_GB must be a number of gigabytes, or 0 for no cache, not {gigabytes!r}")


class MemoryCache:
    """The first arrays that come, up to `room` bytes: training goes round its images, so none is likelier."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._arrays: dict[object, Array] = {}

    def get(self, key: object) -> Array | None:
        return self._arrays.get(key)

    def put(self, key: object, array: Array) -> None:
        if array.nbytes <= self._room:
            self._room -= array.nbytes
            self._arrays[key] = array
