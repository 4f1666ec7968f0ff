"""Versioned archives of JSON and arrays with no pickle.

An archive is a zip file: `header.json`, and one `.npy` member for each array. The header holds the
kind of file, its format version, and the content, where `{"__array__": name}` stands for an array.
"""

import json
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from pliant.errors import StorageError
from pliant.io.writing import ARCHIVE_HEADER, ARCHIVE_SUFFIXES, as_path, atomic, write_file
from pliant.io.writing import PathLike as PathLike
from pliant.numerics.arrays import Array

Built = TypeVar("Built")

MAX_ARCHIVE_BYTES = 8 << 30
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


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
    kept = kind in ARCHIVE_SUFFIXES  # any other kind is a cache
    with write_file(path, kind) if kept else atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal content gives equal bytes.
        archive.writestr(zipfile.ZipInfo(ARCHIVE_HEADER), header)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load_archive(path: PathLike, kind: str, version: int, build: Callable[[dict[str, Any]], Built]) -> Built:
    """Read an archive of at most this version and return `build(content)`.

    `build` raises ValueError, TypeError or LookupError for content that makes no sense.
    """
    try:
        with zipfile.ZipFile(as_path(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise StorageError(f"{path}: holds more than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB")
            text = archive.read(ARCHIVE_HEADER)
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
    except KeyError as error:
        raise StorageError(
            f"{path}: is damaged, or not a pliant {kind} (missing: {error.args[0]})"
        ) from error
    except _DAMAGE as error:
        raise StorageError(f"{path}: is damaged, or not a pliant {kind} ({error})") from error
