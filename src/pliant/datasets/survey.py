"""The files of a folder, and finding the image that an annotation means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from pliant.datasets.splits import is_split_word, parse_name, standard_name
from pliant.io.images import is_image_name, walk_files

IMAGE_FOLDERS = ("images", "jpegimages", "img", "imgs", "image", "photos")
LABEL_FOLDERS = ("labels", "annotations")
MAX_FOLDERS_NEARBY = 3000
# VOC's masks, and what a YOLO trainer leaves behind.
_NOT_DATA = re.compile(r"/(segmentation(class|object)$|runs/(detect|segment|pose|obb|train|val)(/|$))")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio's.

Walk = Iterable[tuple[Path, list[str]]]
Rank = tuple[int, ...]
EXACT: Rank = (1,)  # The image is where the path says.


class Survey:
    """The images of a walk through `root`, or those of the folder `images`, and its other files by suffix."""

    def __init__(self, root: Path, walk: Walk, images: Path | None = None) -> None:
        self.root, self.image_root = root, images
        self.images: list[Path] = []
        self.files: dict[str, list[Path]] = defaultdict(list)
        self.folder_split = cache(self._folder_split)
        self._by_stem: dict[str | tuple[str, str], list[Path]] = defaultdict(list)
        entries = [
            (folder, names)
            for folder, names in walk
            if not _NOT_DATA.search(folder.as_posix().removeprefix(root.as_posix()).lower())
        ]
        for folder, names in entries:
            for name in names:
                if not is_image_name(name):
                    self.files[name[name.rfind(".") :].lower()].append(folder / name)
        for folder, names in walk_files(images) if images else entries:
            for name in filter(is_image_name, names):
                image, key = folder / name, stem_key(name)
                self.images.append(image)
                self._by_stem[key].append(image)
                self._by_stem[folder.name.lower(), key].append(image)
        self._families = defaultdict(set)
        stems = [file.stem for files in self.files.values() for file in files]
        for split, rest in map(parse_name, {*stems, *(folder.name for folder, _ in entries)}):
            self._families[rest].add(split)
        self.image_folders = {image.parts[-2].lower() for image in self.images}
        self._image_splits = set(map(self._standard_split, self.images))

    def remove(self, images: set[Path]) -> None:
        for own in (self.images, *self._by_stem.values()) if images else ():
            own[:] = [image for image in own if image not in images]

    def split_named(self, name: str) -> str | None:
        """The split of a file's or folder's name. `fish_test` is one only if there is a `fish_train`."""
        split, rest = parse_name(name)
        return split if not rest or len(self._families[rest] - {None}) > 1 else None

    def split_of(self, file: Path) -> str | None:
        """The split that the folders between the root and `file` name."""
        return self.folder_split(file.parts[:-1])

    def inside(self, folders: tuple[str, ...]) -> tuple[str, ...]:
        """Those of a path's `folders` that lie below the root, or below the folder of images."""
        roots = [root.parts for root in (self.root, self.image_root) if root]
        return next((folders[len(root) :] for root in roots if folders[: len(root)] == root), ())

    def find(
        self, name: str, source: Path, split: str | None = None, subset: str = ""
    ) -> tuple[list[Path], Rank]:
        """The images that `name` can mean when written in `source`, and how well they match.

        Names come with other machines' folders, backslashes, another letter case, and the wrong suffix or
        none. More than one result means a tie. `split` is the split that the annotation belongs to.
        """
        *folders, leaf = name.strip().replace("\\", "/").split("/")
        if folders:
            exact = os.path.normpath((self.image_root or source.parent) / "/".join((*folders, leaf)))
            if os.path.isfile(exact):  # noqa: PTH113 (Path.is_file raises on very long names)
                return [Path(exact)], EXACT
        if (key := stem_key(leaf)) not in self._by_stem:
            leaf = unquote(leaf)
            leaf = leaf if stem_key(leaf) in self._by_stem else _UPLOAD_PREFIX.sub("", leaf)
            key = stem_key(leaf)
        candidates = self._by_stem.get(key, [])
        if len(candidates) > 8:  # Every clip has a frame 1.
            places = map(str.lower, (*folders[-1:], subset, source.parent.name))
            candidates = next(filter(None, (self._by_stem.get((at, key)) for at in places)), candidates)
        split = standard_name(split) if split else self._standard_split(source)
        if split and split in self._image_splits and not folders:
            # With train/1.jpg missing, test/1.jpg is no substitute.
            candidates = [image for image in candidates if self._standard_split(image) in (split, None)]

        def rank(image: Path) -> Rank:
            where, home = image.parts[:-1], source.parts[:-1]
            return (
                0,
                _shared([part.lower() for part in folders[::-1]], [part.lower() for part in where[::-1]]),
                image.name.lower() == leaf.lower(),  # Before nearness: a.png among the labels is a mask.
                subset in where,
                _shared(home, where),
                where == home,
                split is not None and self._standard_split(image) == split,
                _shared(home[::-1], where[::-1]),
                image.name.startswith(leaf),
                where[-1].lower() in IMAGE_FOLDERS,
            )

        ranks = list(map(rank, candidates))
        best = max(ranks, default=())
        return [image for image, own in zip(candidates, ranks, strict=True) if own == best], best

    def _folder_split(self, folders: tuple[str, ...]) -> str | None:
        """That of the innermost folder that names one. `valid` and `train2017` keep their spelling."""
        if not (named := list(filter(self.split_named, self.inside(folders)))):
            return None
        # In test/train/ the inner folder is a class.
        name = named[0] if self.split_named(named[-1]) == "train" and is_split_word(named[0]) else named[-1]
        return name if is_split_word(name) else self.split_named(name)

    def _standard_split(self, file: Path) -> str | None:
        name = self.split_of(file)
        return name and standard_name(name)


def walk_nearby(folder: Path, depth: int = 4) -> Walk:
    """A bounded walk, for a folder that may be the user's whole home."""
    return islice(walk_files(folder, depth=depth), MAX_FOLDERS_NEARBY)


def stem_key(name: str) -> str:
    stem = name[: name.rfind(".")] if is_image_name(name) else name
    return unicodedata.normalize("NFKC", stem).lower()  # macOS spells accents apart from their letters.


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """How many leading items are equal."""
    count = 0
    for a, b in zip(first, second, strict=False):
        if a != b:
            break
        count += 1
    return count
