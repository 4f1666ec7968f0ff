"""How every output reaches the disk: atomically, and over an existing file only if that is pliant's own.

A file is pliant's own, of some kind, if its archive header or its mark says so. A format with no room
for a mark gets a receipt: a hidden file beside it with its kind and digest.
"""

import hashlib
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pliant.errors import StorageError

PathLike = str | os.PathLike[str]

SIGNATURE = "Drawn by pliant"
ARCHIVE_HEADER = "header.json"
ARCHIVE_SUFFIXES = {"model": ".pliant", "index": ".index", "basis": ".basis", "checkpoint": ".checkpoint"}
_MARKS = {
    "picture": SIGNATURE.encode(),
    "video": SIGNATURE.encode(),
    "page": b"color-scheme: light dark; --ink: #1c2128; --soft: #59636e;",  # in base.html
    "onnx": b"\x12\x06pliant",  # the model's producer_name
}
_MARK_WITHIN = 4096  # bytes of either end


@contextmanager
def write_file(path: PathLike, kind: str, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes `path` if the block succeeds.

    `kind` is "model", "index", "basis", "checkpoint", "picture", "video", "page" or "onnx", or any other
    noun for a format that gets a receipt.
    """
    check_target(path, kind, overwrite=overwrite)
    with atomic(path) as draft:
        yield draft
    if kind not in ARCHIVE_SUFFIXES and kind not in _MARKS and Path(path).is_file():
        with atomic(sidecar(path)) as draft:
            draft.write_bytes(_receipt(Path(path), kind))


def check_target(path: PathLike, kind: str, *, overwrite: bool = False) -> None:
    """Fail now, rather than after long work, if `write_file` would refuse."""
    check_writable(path)
    target = Path(path)
    if not overwrite and target.is_file() and target.stat().st_size and not is_own(target, kind):
        raise StorageError(f"{path}: exists and is not a pliant {kind}; choose another name, or delete it")


def check_writable(path: PathLike) -> None:
    """Fail if `path` cannot become a file."""
    target = as_path(path)
    if target.is_dir():
        raise StorageError(f"{target}: cannot write: it is a folder")
    folder = next((parent for parent in target.absolute().parents if parent.exists()), None)
    if folder is None or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise StorageError(f"{target}: cannot write: {folder or target.anchor} is not a writable folder")


def is_own(path: Path, kind: str) -> bool:
    """Whether pliant wrote this file, as this kind."""
    try:
        if kind in ARCHIVE_SUFFIXES:
            return _archive_kind(path) == kind
        if kind not in _MARKS:
            return sidecar(path).read_bytes() == _receipt(path, kind)
        with path.open("rb") as file:
            start = file.read(_MARK_WITHIN)
            file.seek(max(0, path.stat().st_size - _MARK_WITHIN))
            return _MARKS[kind] in start or _MARKS[kind] in file.read()
    except OSError:
        return False


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """`write_file` without its rule, for caches and for files that have a rule of their own, as labels do."""
    target = Path(os.path.realpath(as_path(path)))
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}.partial{target.suffix}")
    try:
        check_writable(path)
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # a device or a pipe must not be replaced
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():  # a private file stays private
                shutil.copymode(target, draft)
            _replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{path}: cannot write: {error.strerror or error}") from error


@contextmanager
def exclusive(path: PathLike) -> Iterator[None]:
    """Hold `path` for this run. Another is refused at once; one that was killed holds nothing."""
    from filelock import FileLock, Timeout

    if Path(path).exists() and not Path(path).is_file():
        yield
        return
    lock = FileLock(file := sidecar(path, "lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise StorageError(f"{path}: is being written already; wait, or choose another name") from None
    except OSError as error:
        raise StorageError(f"{path}: cannot write: {error.strerror or error}") from error
    try:
        yield
    finally:
        with suppress(OSError):
            file.unlink()
        lock.release()


def sidecar(path: PathLike, suffix: str = "receipt") -> Path:
    """The hidden file beside `path` that holds what its format has no room for."""
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.{suffix}")


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise StorageError(f"expected the path of a file, not {type(path).__name__}")
    return Path(path)


def _replace(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except PermissionError as error:  # Windows cannot replace a file that is open
        raise OSError(f"{error.strerror}; close any program that has it open") from error


def _archive_kind(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(ARCHIVE_HEADER))["kind"]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, ValueError, TypeError):
        with path.open("rb") as file:  # one that was cut short still starts with its header
            damaged = path.suffix == ".pliant" or ARCHIVE_HEADER.encode() in file.read(64)
        return next((kind for kind, end in ARCHIVE_SUFFIXES.items() if damaged and path.suffix == end), None)


def _receipt(path: Path, kind: str) -> bytes:
    with path.open("rb") as file:
        return f"pliant {kind} {hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode()
