"""Label files, edited in place: one module a format, and the choice of a file for each photo."""

from collections import Counter
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from pliant.datasets.files import BadFile
from pliant.datasets.formats.yolo import ClassNames
from pliant.datasets.inventory import Inventory
from pliant.datasets.records import clean_label
from pliant.datasets.splits import is_split_word, standard_name
from pliant.errors import ImageError
from pliant.labelling.files.base import Editor
from pliant.labelling.files.coco import CocoEditor, CocoFile
from pliant.labelling.files.foreign import ForeignLabels
from pliant.labelling.files.lists import SplitLists
from pliant.labelling.files.voc import VocEditor
from pliant.labelling.files.yolo import ClassList, YoloEditor

FORMATS = ("voc", "yolo", "coco")


class Editors:
    """A photo without labels gets them where and how its neighbours have theirs, or else as VOC beside it."""

    def __init__(self, root: Path, inventory: Inventory, files: list[Path]) -> None:
        """`files` are all those of the folder but its photos."""
        self._root, self._inventory, self._damaged = root, inventory, inventory.damaged
        homes = {label.file.parent for label in inventory.labels.values()}
        self._others = files + [
            file for home in homes if not home.is_relative_to(root) for file in home.glob("*")
        ]
        self.lists = SplitLists([*files, *root.parent.glob("ImageSets/Main/*.txt")], inventory.images)
        # A photo that is background only because it is listed without a label file still waits for one.
        self.labels = {
            photo: label for photo, label in inventory.labels.items() if label.file not in self.lists.lines
        }
        self.held_out = self._held_out()
        self._stems = Counter((photo.parent, photo.stem.lower()) for photo in inventory.images)
        self._files = {label.file for label in self.labels.values()}
        self._class_lists: dict[Path, ClassList] = {}
        self._coco_files: dict[Path, CocoFile] = {}
        # New photos join the files that train.
        ordered = sorted(self.labels, key=lambda photo: photo not in self.held_out)
        self._neighbours = {photo.parent: photo for photo in ordered if self.labels[photo].format in FORMATS}

    def of(self, photo: Path) -> Editor:
        if photo in self._damaged:
            raise BadFile(self._damaged[photo], "cannot be read: repair or delete it")
        if label := self.labels.get(photo):
            if label.format == "coco":
                coco = self._coco_files.setdefault(label.file, CocoFile(label.file))
                return CocoEditor(coco, photo, label.name, label.image_id)
            if label.format not in FORMATS:
                return ForeignLabels(label.file, photo, self._inventory.sample(photo))
            return self._sidecar(label.format, label.file, photo)

        neighbour = self._neighbours.get(photo.parent) or next(reversed(self._neighbours.values()), None)
        format, folder = "voc", photo.parent
        if neighbour:
            model = self.of(neighbour)
            # Labels next door are read only while the folder has none of its own.
            shares = neighbour.parent == photo.parent or not model.file.is_relative_to(self._root)
            if isinstance(model, CocoEditor):
                if shares or photo.is_relative_to(model.file.parent):
                    return model.beside(photo)
            elif shares:
                format, folder = model.format, model.file.parent
            elif model.format == "yolo":
                format = "yolo"
                folder = folder if model.file.parent == neighbour.parent else _labels_folder(folder)
        suffix = ".xml" if format == "voc" else ".txt"
        file = folder / f"{photo.stem}{suffix}"
        if (
            self._stems[photo.parent, photo.stem.lower()] > 1
            or file in self._files
            or file.name == "classes.txt"
        ):
            file = (photo.parent if file in self._files else folder) / f"{photo.name}{suffix}"
        return self._sidecar(format, file, photo)

    def listed_classes(self) -> list[str]:
        """The classes that YOLO's lists and COCO's categories name, whether or not they have boxes."""
        editors = list(map(self.of, self._neighbours.values()))
        lists = {editor.classes: None for editor in editors if isinstance(editor, YoloEditor)}
        names = [clean_label(name) for classes in lists for name in classes.names().values()]
        return names + [name for file in self._coco_files.values() for name in file.classes()]

    def _sidecar(self, format: str, file: Path, photo: Path) -> Editor:
        if format == "voc":
            return VocEditor(file, photo)
        if file.parent not in self._class_lists:
            self._class_lists[file.parent] = self._class_list(file.parent)
        return YoloEditor(file, photo, self._class_lists[file.parent])

    def _class_list(self, folder: Path) -> ClassList:
        own = [photo for photo, label in self.labels.items() if label.format == "yolo" and label.labels]
        numbers = [int(name) for photo in own for name in self.labels[photo].labels if name.isdecimal()]
        points = 0
        with suppress(ImageError):  # without a YAML, the rows themselves tell points from polygons
            sample = self._inventory.sample(own[0]) if own else None
            points = sample.points.shape[1] if sample and sample.points is not None else 0
        return ClassList(folder, self._names, max(numbers, default=-1) + 1, points)

    @cached_property
    def _names(self) -> ClassNames:
        return ClassNames(self._root, self._others)

    def _held_out(self) -> set[Path]:
        """The photos of test and validation splits, which no model may see, as far as that leaves some."""

        @cache
        def by_folder(folder: Path) -> list[str]:
            return list(filter(is_split_word, folder.parts[len(self._root.parts) :]))

        def splits_of(photo: Path) -> set[str]:
            label = self.labels.get(photo)
            names = label.splits if label else self.lists.splits.get(photo) or by_folder(photo.parent)
            return set(map(standard_name, names))

        splits = {photo: splits_of(photo) for photo in self._inventory.images}
        tests = {photo for photo, names in splits.items() if "test" in names}
        others = {photo for photo, names in splits.items() if "val" in names and "train" not in names}
        return next((apart for apart in (tests | others, tests) if len(apart) < len(splits)), set())


def _labels_folder(folder: Path) -> Path:
    """YOLO's rule: the last `images` becomes `labels`."""
    for place in (folder, *folder.parents):
        if place.name.lower() == "images":
            return place.with_name("labels") / folder.relative_to(place)
    return folder
