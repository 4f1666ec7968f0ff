"""The files, cameras and streams that a list of inputs stands for."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pliant.errors import ImageError, OptionError
from pliant.io.images import is_drawing, is_image_name, walk_files
from pliant.io.live import Live
from pliant.io.video import is_video
from pliant.io.writing import PathLike, is_own

Inputs: TypeAlias = PathLike | Iterable[PathLike]


class Source(NamedTuple):
    """`name` is the path below the folder that holds all inputs; drawings and labels are named after it."""

    path: Path
    name: str
    live: Live | None = None

    @property
    def has_frames(self) -> bool:
        return self.live is not None or is_video(self.path)


def as_list(inputs: Inputs) -> list[PathLike]:
    alone = isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable)
    given = [inputs] if alone else list(inputs)  # type: ignore[arg-type]
    for item in given:
        if not isinstance(item, str | os.PathLike):
            raise OptionError(
                f"inputs are paths, not {type(item).__name__}; give images in memory to Detector.detect"
            )
    return given  # type: ignore[return-value]


def find_sources(inputs: Inputs, *, leave_out: PathLike | None = None) -> list[Source]:
    """Each file once, in order. Folders give their images and videos, but for `leave_out` and drawings."""
    given = as_list(inputs)
    if live := next(filter(None, map(Live.parse, given)), None):
        if len(given) > 1:
            raise OptionError(f"{live}: a camera or stream must be the only input")
        name = re.sub(r"[^\w.]+", "-", str(live).split("://")[-1]).strip("-.")[-100:]
        return [Source(Path(name), name, live)]
    paths: dict[str, Path] = {}
    folders = set()
    for path in map(Path, given):
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        folders.add(location(path if is_folder else path.parent))
        for file in _files_in(path, leave_out) if is_folder else [path]:
            paths.setdefault(location(file), file)
    if not paths:
        raise ImageError(f"{', '.join(map(str, given)) or 'the inputs'}: no images or videos found")
    return list(map(Source, paths.values(), names_below(folders, paths)))


def names_below(folders: Iterable[str], files: Iterable[str]) -> list[str]:
    """The absolute `files` below what the `folders` have in common. Two drives have nothing in common."""
    root = ""
    with suppress(ValueError):
        root = os.path.commonpath(list(folders))
    return [(file[len(root) :] if root else file.replace(":", "", 1)).lstrip(os.path.sep) for file in files]


def location(path: PathLike) -> str:
    """One spelling of a path, without asking the file system."""
    return os.path.abspath(path)  # noqa: PTH100


def _files_in(folder: Path, leave_out: PathLike | None) -> list[Path]:
    """An earlier run's drawings would count each object twice, so they are taken only if there is no more."""
    originals: list[Path] = []
    drawings: list[Path] = []
    unwanted = None if leave_out is None else Path(leave_out).resolve()
    if unwanted and folder.resolve().is_relative_to(unwanted):
        unwanted = None  # asked for by name
    for parent, names in walk_files(folder):
        if unwanted and parent.resolve().is_relative_to(unwanted):
            continue
        files = [
            parent / name
            for name in names
            if is_image_name(name) or (is_video(name) and not _is_typescript(parent / name))
        ]
        # One look passes a folder of photos. Among them a drawing has only a name such as a.tif.jpg.
        drawn, present = files and _is_drawn(files[0]), set(names)
        for file in files:
            (drawings if (drawn or file.stem in present) and _is_drawn(file) else originals).append(file)
    return originals or drawings


def _is_drawn(path: Path) -> bool:
    return is_own(path, "video") if is_video(path) else is_drawing(path)


def _is_typescript(path: Path) -> bool:
    """It shares two suffixes with transport streams, which hold bytes that no text does."""
    if path.suffix.lower() not in (".ts", ".mts"):
        return False
    with suppress(OSError), path.open("rb") as file:
        return b"\0" not in file.read(4096)
    return False
