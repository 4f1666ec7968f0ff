"""The files of a folder, and finding the image that an annotation means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from pliant.datasets.splits import folder_split, is_split_word, standard_name
from pliant.io.images import is_image_name, walk_files

IMAGE_FOLDERS = ("images", "jpegimages", "img", "imgs", "image", "photos")
_LABEL_FOLDERS = ("labels", "annotations")
_MASK_FOLDERS = ("segmentationclass", "segmentationobject")
_ANNOTATION_SUFFIXES = (".xml", ".json", ".csv", ".txt", ".yaml")
_MOST_FOLDERS_NEARBY = 3000

Rank = tuple[int, ...]


class Survey:
    """The images of a walk through `root`, and its other files by lower-case suffix."""

    def __init__(self, root: Path, walk: Iterable[tuple[Path, list[str]]]) -> None:
        self.root = root
        self.images: list[Path] = []
        self.files: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._splits: dict[tuple[str, ...], str | None] = {}
        self._image_splits: set[str | None] = set()
        for folder, names in walk:
            folder_name = folder.name.lower()
            if folder_name in _MASK_FOLDERS:
                continue
            for name in names:
                path = folder / name
                if is_image_name(name):
                    stem = _stem(name)
                    self.images.append(path)
                    self._by_stem[stem].append(path)
                    self._by_folder[folder_name, stem].append(path)
                    self._image_splits.add(self._standard_split(path))
                else:
                    self.files[name[name.rfind(".") :].lower()].append(path)

    def split_of(self, file: Path) -> str | None:
        """The split that the folders between the root and `file` speak of."""
        folders = file.parts[:-1]
        if folders not in self._splits:
            inside = folders[: len(self.root.parts)] == self.root.parts
            self._splits[folders] = folder_split(folders[len(self.root.parts) :]) if inside else None
        return self._splits[folders]

    def find(self, name: str, source: Path, split: str | None = None) -> tuple[list[Path], Rank]:
        """The images that `name` most likely means when written in `source`, and how well they match.

        Names come with other machines' folders, backslashes, another letter case, and the wrong suffix or
        none. More than one result means a tie. `split` is the split that the annotation belongs to.
        """
        *folders, leaf = name.strip().replace("\\", "/").split("/")
        if folders:
            exact = Path(os.path.normpath(source.parent.joinpath("/".join((*folders, leaf)))))
            if os.path.isfile(exact):  # noqa: PTH113 (Path.is_file raises on very long names)
                return [exact], (1,)
        stem = _stem(leaf)
        if stem not in self._by_stem:
            stem = _stem(leaf := unquote(leaf))
        candidates = self._by_stem.get(stem, [])
        if len(candidates) > 8:  # Every clip has a frame 1.
            narrowed = self._by_folder.get(((folders or source.parts[:-1])[-1].lower(), stem))
            candidates = narrowed or candidates
        split = standard_name(split) if split else self._standard_split(source)
        if split and split in self._image_splits and not folders:
            # With train/1.jpg missing, test/1.jpg is no substitute.
            candidates = [one for one in candidates if self._standard_split(one) in (split, None)]
        ranks = [self._rank(one, folders, leaf, source, split) for one in candidates]
        best = max(ranks, default=())
        return [one for one, rank in zip(candidates, ranks, strict=True) if rank == best], best

    def keep_files_about(self, folder: Path) -> None:
        """Keep only files at the top, in usual places, or among some named after images of `folder`."""
        stems = {_stem(image.name) for image in self.images if image.is_relative_to(folder)}
        homes = {file.parent for files in self.files.values() for file in files if _stem(file.stem) in stems}
        usual = {*_LABEL_FOLDERS, "data", "imagesets"}
        for files in self.files.values():
            files[:] = [
                file
                for file in files
                if file.parent in homes
                or file.parent == self.root
                or file.relative_to(self.root).parts[0].lower() in usual
            ]

    def _rank(self, image: Path, folders: list[str], leaf: str, source: Path, split: str | None) -> Rank:
        where, home = image.parts[:-1], source.parts[:-1]
        return (
            0,
            _shared(map(str.lower, reversed(folders)), map(str.lower, reversed(where))),
            image.name.lower() == leaf.lower(),  # Before nearness: a.png among the labels is a mask.
            _shared(home, where),
            where == home,
            split is not None and self._standard_split(image) == split,
            _shared(reversed(home), reversed(where)),
            image.name.startswith(leaf),
            where[-1].lower() in IMAGE_FOLDERS,
        )

    def _standard_split(self, file: Path) -> str | None:
        name = self.split_of(file)
        return name and standard_name(name)


def survey_folder(folder: Path) -> Survey:
    return Survey(folder, walk_files(folder))


def survey_beside(file: Path) -> Survey:
    """The folder of an annotation file. It may be the user's whole home, so the walk is bounded."""
    return Survey(file.parent, islice(walk_files(file.parent, depth=4), _MOST_FOLDERS_NEARBY))


def survey_next_door(folder: Path) -> Survey:
    """A folder of only images or only labels, and those neighbours that are not datasets themselves."""
    top = surroundings(folder)
    branches: dict[tuple[str, ...], list[tuple[Path, list[str]]]] = defaultdict(list)
    own = list(islice(walk_files(folder, depth=4), _MOST_FOLDERS_NEARBY))
    for place, names in islice(walk_files(top, depth=3), _MOST_FOLDERS_NEARBY):
        if not place.is_relative_to(folder):
            branches[place.relative_to(top).parts[:1]].append((place, names))
    for branch, entries in branches.items():
        files = [name for _, names in entries for name in names]
        complete = any(map(is_image_name, files)) and any(
            name.lower().endswith(_ANNOTATION_SUFFIXES) for name in files
        )
        if not (branch and complete) or branch[0].lower() in IMAGE_FOLDERS or is_split_word(branch[0]):
            own += entries
    return Survey(top, own)


def surroundings(folder: Path) -> Path:
    """The folder that would hold both images and labels, if `folder` holds only one of the two."""
    if folder.parent.name.lower() in IMAGE_FOLDERS + _LABEL_FOLDERS:
        return folder.parent.parent
    return folder.parent


def _stem(name: str) -> str:
    stem = name[: name.rfind(".")] if is_image_name(name) else name
    return unicodedata.normalize("NFKC", stem).lower()  # macOS spells accents apart from their letters.


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    """How many leading items are equal."""
    count = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        count += 1
    return count
