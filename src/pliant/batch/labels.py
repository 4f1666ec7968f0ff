"""Detections saved as label files, for a person to correct."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pliant.batch.sources import Source
from pliant.datasets.writers import write_class_list, write_voc, write_yolo, yolo_names
from pliant.detection.detections import Detections
from pliant.errors import DatasetError, OptionError
from pliant.io.storage import PathLike, check_writable

SUFFIXES = {"voc": ".xml", "yolo": ".txt"}
CLASS_LIST = "classes.txt"

log = logging.getLogger("pliant")


class LabelFolder:
    """Writes a label file for each image with detections, and leaves existing ones alone unless asked.

    An image with none gets no file, since an empty one would tell training that it is background.
    """

    def __init__(self, folder: PathLike, format: str, classes: Sequence[str], *, overwrite: bool) -> None:
        if format not in SUFFIXES:
            raise OptionError(f"unknown label format {format!r}: choose {' or '.join(SUFFIXES)}")
        self.folder, self.format, self.overwrite = Path(folder), format, overwrite
        check_writable(self.folder / CLASS_LIST)
        self.written = self.kept = 0
        self._taken = {CLASS_LIST}
        self._class_ids, self._unsaved_names = self._number(classes) if format == "yolo" else ({}, {})

    def add(self, source: Source, found: Detections) -> None:
        name = Path(source.name).with_suffix(SUFFIXES[self.format])
        target, labels = self.folder / name, found.labels.tolist()
        if str(name) in self._taken:
            log.warning("%s: gets no labels, because %s belongs to another file", source.path, target)
            return
        self._taken.add(str(name))
        if target.exists() and not self.overwrite:
            self.kept += 1
            return
        if not labels and not target.exists():
            return
        if self.format == "voc":
            write_voc(target, source.path, found.image_size, found.boxes, labels)
        else:
            if self._unsaved_names:
                write_class_list(self.folder / CLASS_LIST, self._unsaved_names)
                self._unsaved_names = {}
            write_yolo(target, found.image_size, found.boxes, [self._class_ids[label] for label in labels])
        self.written += 1

    def _number(self, classes: Sequence[str]) -> tuple[dict[str, int], dict[int, str]]:
        """YOLO's id for each class, keeping those in use, and all the names if any of them is new."""
        names = yolo_names(self.folder)
        if not names and all(label.isdecimal() and len(label) < 5 for label in classes):
            return {label: int(label) for label in classes}, {}  # trained on classes that had no names
        if not names and not self.overwrite and any(self.folder.glob("*.txt")):
            raise DatasetError(
                f"{self.folder}: has .txt files but no class names, so new ids could clash with theirs; "
                f"add a {CLASS_LIST} or use another folder"
            )
        new = [label for label in classes if label not in names.values()]
        if names and new:
            log.warning("%s: adding %s after the classes in use", self.folder / CLASS_LIST, ", ".join(new))
        names.update(enumerate(new, max(names, default=-1) + 1))
        return {name: number for number, name in names.items()}, names if new else {}
