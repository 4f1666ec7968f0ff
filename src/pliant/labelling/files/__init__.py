"""Label files, edited in place: one module a format, and the choice of a file for each photo."""

from collections import Counter
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pliant.datasets.files import BadFile
from pliant.datasets.formats.yolo import ClassNames
from pliant.datasets.inventory import Inventory
from pliant.errors import ImageError
from pliant.io.images import walk_files
from pliant.labelling.files.base import Editor
from pliant.labelling.files.coco import CocoEditor, CocoFile
from pliant.labelling.files.foreign import ForeignLabels
from pliant.labelling.files.voc import VocEditor
from pliant.labelling.files.yolo import ClassList, YoloEditor

FORMATS = ("voc", "yolo", "coco")


class Editors:
    """A photo without labels gets them where and how its neighbours have theirs, or else as VOC beside it."""

    def __init__(self, root: Path, inventory: Inventory, held_out: set[Path]) -> None:
        self._root, self._inventory = root, inventory
        self._labels, self._damaged = inventory.labels, inventory.damaged
        self._stems = Counter((photo.parent, photo.stem.lower()) for photo in inventory.images)
        self._files = {label.file for label in self._labels.values()}
        self._class_lists: dict[Path, ClassList] = {}
        self._coco_files: dict[Path, CocoFile] = {}
        # New photos join the files that train.
        ordered = sorted(self._labels, key=lambda photo: photo not in held_out)
        self._neighbours = {photo.parent: photo for photo in ordered if self._labels[photo].format in FORMATS}

    def of(self, photo: Path) -> Editor:
        if photo in self._damaged:
            raise BadFile(self._damaged[photo], "cannot be read: repair or delete it")
        if label := self._labels.get(photo):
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
        """The classes that YOLO's lists name, in their order, whether or not they have boxes."""
        editors = map(self.of, self._neighbours.values())
        lists = {editor.classes: None for editor in editors if isinstance(editor, YoloEditor)}
        return [name for classes in lists for name in classes.names().values()]

    def _sidecar(self, format: str, file: Path, photo: Path) -> Editor:
        if format == "voc":
            return VocEditor(file, photo)
        if file.parent not in self._class_lists:
            self._class_lists[file.parent] = self._class_list(file.parent)
        return YoloEditor(file, photo, self._class_lists[file.parent])

    def _class_list(self, folder: Path) -> ClassList:
        own = [photo for photo, label in self._labels.items() if label.format == "yolo" and label.labels]
        numbers = [int(name) for photo in own for name in self._labels[photo].labels if name.isdecimal()]
        points = 0
        with suppress(ImageError):  # without a YAML, the rows themselves tell points from polygons
            sample = self._inventory.sample(own[0]) if own else None
            points = sample.points.shape[1] if sample and sample.points is not None else 0
        return ClassList(folder, self._names, max(numbers, default=-1) + 1, points)

    @cached_property
    def _names(self) -> ClassNames:
        kinds = (".yaml", ".yml", ".txt", ".names", ".labels")
        files = (
            parent / name
            for parent, names in walk_files(self._root)
            for name in names
            if name.lower().endswith(kinds)
        )
        beside = {file.parent for file in self._files if not file.is_relative_to(self._root)}
        return ClassNames(self._root, [*files, *(file for folder in beside for file in folder.glob("*"))])


def _labels_folder(folder: Path) -> Path:
    """YOLO's rule: the last `images` becomes `labels`."""
    for place in (folder, *folder.parents):
        if place.name.lower() == "images":
            return place.with_name("labels") / folder.relative_to(place)
    return folder
