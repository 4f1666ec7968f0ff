"""The files that a list of inputs stands for."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pliant.errors import ImageError
from pliant.io.images import is_image_name, walk_files
from pliant.io.storage import PathLike
from pliant.io.video import is_video

Inputs: TypeAlias = PathLike | Iterable[PathLike]

# Photos that Pillow reads only with a plug-in. They are listed, so that they fail aloud.
_PHONE_SUFFIXES = (".heic", ".heif")


class Source(NamedTuple):
    """`name` is the path below the folder that holds all inputs; drawings and labels are named after it."""

    path: Path
    name: str


def as_paths(inputs: Inputs) -> list[Path]:
    return [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(one) for one in inputs]


def find_sources(inputs: Inputs, *, leave_out: PathLike | None = None) -> list[Source]:
    """Each file once, in order. Folders give their images and videos, except those under `leave_out`."""
    paths: dict[str, Path] = {}
    folders = set()
    given = as_paths(inputs)
    for path in given:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        folders.add(location(path if is_folder else path.parent))
        for file in _files_in(path, leave_out) if is_folder else [path]:
            paths.setdefault(location(file), file)
    if not paths:
        raise ImageError(f"{', '.join(map(str, given)) or 'the inputs'}: no images or videos found")
    root = os.path.commonpath(list(folders))
    return [Source(path, absolute[len(root) :].lstrip(os.sep)) for absolute, path in paths.items()]


def location(path: PathLike) -> str:
    """One spelling of a path, without asking the file system."""
    return os.path.abspath(path)  # noqa: PTH100


def _files_in(folder: Path, leave_out: PathLike | None) -> Iterable[Path]:
    unwanted = None if leave_out is None else Path(leave_out).resolve()
    if unwanted and folder.resolve().is_relative_to(unwanted):
        unwanted = None  # asked for by name
    for parent, names in walk_files(folder):
        if not (unwanted and parent.resolve().is_relative_to(unwanted)):
            for name in names:
                if is_image_name(name) or is_video(name) or name.lower().endswith(_PHONE_SUFFIXES):
                    yield parent / name
