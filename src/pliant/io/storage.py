"""Files that appear atomically, and versioned archives of JSON and arrays with no pickle.

An archive is a zip file: `header.json`, and one `.npy` member for each array. The header holds the
kind of file, its format version, and the content, where `{"__array__": name}` stands for an array.
"""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pliant.errors import StorageError
from pliant.numerics.arrays import Array

Built = TypeVar("Built")
PathLike = str | os.PathLike[str]

MAX_ARCHIVE_BYTES = 8 << 30
_HEADER = "header.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError, AttributeError),
)
_UNREADABLE = (OSError, *_DAMAGE)


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after long work, if `path` cannot become a file."""
    target = Path(path)
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if target.is_dir():
        raise StorageError(f"{target}: cannot write: it is a folder")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise StorageError(f"{target}: cannot write: {folder} is not a writable folder")


def check_replaceable(path: PathLike, kind: str) -> None:
    """Refuse to let an archive of this kind replace a file of any other."""
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return
    try:
        with zipfile.ZipFile(path) as archive:
            if json.loads(archive.read(_HEADER))["kind"] == kind:
                return
    except _UNREADABLE:
        if Path(path).suffix == {"model": ".pliant"}.get(kind, f".{kind}"):
            return  # a damaged one
    raise StorageError(f"{path}: exists and is not a pliant {kind}; choose another name")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}.partial{target.suffix}")
    try:
        check_writable(path)
        if target.exists() and not target.is_file():
            yield Path(path)  # a device or a pipe must not be replaced
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{path}: cannot write: {error.strerror or error}") from error


def save_archive(path: PathLike, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write `content`: JSON values, with NumPy arrays anywhere among them."""
    arrays: dict[str, Array] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return {"__array__": name}

    header = json.dumps({"kind": kind, "version": version, "content": content}, default=set_aside)
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal content gives equal bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load_archive(path: PathLike, kind: str, version: int, build: Callable[[dict[str, Any]], Built]) -> Built:
    """Read an archive of at most this version and return `build(content)`.

    `build` raises ValueError, TypeError or LookupError for content that makes no sense.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise StorageError(f"{path}: holds more than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB")
            text = archive.read(_HEADER)
            header = json.loads(text)
            if header["kind"] != kind:
                raise StorageError(f"{path}: is a pliant {header['kind']}, not a pliant {kind}")
            if header["version"] > version:
                raise StorageError(
                    f"{path}: has {kind} format version {header['version']}, newer than this pliant reads "
                    f"({version}); upgrade pliant"
                )

            def fetch(entry: dict[str, Any]) -> Any:
                if not isinstance(entry.get("__array__"), str):
                    return entry
                with archive.open(entry["__array__"]) as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            return build(json.loads(text, object_hook=fetch)["content"])
    except OSError as error:
        raise StorageError(f"{path}: cannot read: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise StorageError(f"{path}: is damaged, or not a pliant {kind} ({error})") from error
