"""Lists such as train.txt. Where there are some, a reviewed photo trains only once a line names it."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pliant.datasets.files import BadFile, read_bytes, read_lines
from pliant.datasets.formats.yolo import read_config
from pliant.datasets.splits import split_in
from pliant.io.images import is_image_name
from pliant.io.writing import atomic


class SplitLists:
    """The lists among the `files`, known by their names or from YOLO's YAML. `splits` are each photo's."""

    def __init__(self, files: Sequence[Path], photos: Sequence[Path]) -> None:
        stated = _stated_splits(files)
        self.lines: dict[Path, dict[Path, str]] = {}
        self.splits: dict[Path, set[str]] = defaultdict(set)
        self._training: dict[str, list[Path]] = defaultdict(list)
        self._added: dict[Path, list[Path]] = defaultdict(list)
        by_stem = defaultdict(list)
        for photo in photos:
            by_stem[photo.stem].append(photo)
        for file in files:
            split = file.suffix == ".txt" and (stated.get(file.name) or split_in(file.stem))
            if split and file.parent.name not in ("Layout", "Segmentation"):  # VOC's other tasks
                with suppress(BadFile):
                    named = {own: line for line in read_lines(file) if (own := _meant(line, by_stem))}
                    for photo in named:
                        self.splits[photo].add(split)
                    if named:
                        self.lines[file] = named
                    if named and split in ("train", "trainval"):
                        self._training[split].append(file)

    def add(self, photo: Path) -> None:
        """Append a photo that no list names to those that train, written as its neighbours are."""
        if photo in self.splits:
            return
        for files in self._training.values():
            pairs = ((file, other) for file in files for other in self.lines[file])
            file, other = max(pairs, key=lambda pair: pair[1].parent == photo.parent)
            known = self.lines[file][other]
            folder = known.removesuffix(_path(known).name)
            if folder and other.parent != photo.parent:
                line = f"./{Path(os.path.relpath(photo, file.parent)).as_posix()}"
            else:
                line = folder + (photo.name if is_image_name(known) else photo.stem)
            content = read_bytes(file)
            if os.fsencode(line) not in content.splitlines():
                end = b"\r\n" if b"\r\n" in content else b"\n"
                _write(file, content.rstrip(b"\r\n") + end + os.fsencode(line) + end)
                self.lines[file][photo] = line
                self._added[photo].append(file)

    def withdraw(self, photo: Path) -> None:
        """Take back `add`: in YOLO, a listed photo without labels is background."""
        for file in self._added.get(photo, ()):
            own, lines = os.fsencode(self.lines[file][photo]), read_bytes(file).splitlines(keepends=True)
            _write(file, b"".join(line for line in lines if line.rstrip(b"\r\n") != own))
        self._added.pop(photo, None)


def _stated_splits(files: Sequence[Path]) -> dict[str, str | None]:
    """The split of each file name that a YAML gives."""
    stated = {}
    for file in filter(lambda file: file.name.lower().endswith((".yaml", ".yml")), files):
        with suppress(BadFile):
            for key, value in read_config(file).items():
                for entry in value if isinstance(value, list) else [value]:
                    stated[_path(str(entry)).name] = split_in(key)
    return stated


def _path(line: str) -> PurePosixPath:
    return PurePosixPath(line.replace("\\", "/"))


def _meant(line: str, by_stem: Mapping[str, list[Path]]) -> Path | None:
    """Of the photos of this name, the one that shares the most folders with the line."""
    path = _path(line)

    def shared(photo: Path) -> int:
        return sum(map(str.__eq__, path.parts[-2::-1], photo.parts[-2::-1]))

    return max(by_stem.get(path.stem if is_image_name(line) else path.name, ()), key=shared, default=None)


def _write(file: Path, content: bytes) -> None:
    with atomic(file) as draft:
        draft.write_bytes(content)
