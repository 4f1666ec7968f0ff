"""Detections saved as label files, for a person to correct."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pliant.batch.sources import Source
from pliant.datasets.writers import extend_class_list, write_voc, write_yolo
from pliant.detection.detections import Detections
from pliant.errors import OptionError
from pliant.storage import PathLike, check_writable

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
        self.folder, self.format, self.classes, self.overwrite = Path(folder), format, classes, overwrite
        check_writable(self.folder / CLASS_LIST)
        self.written = self.kept = 0
        self._taken = {CLASS_LIST}
        self._class_ids: dict[str, int] = {}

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
            self._class_ids = self._class_ids or extend_class_list(self.folder / CLASS_LIST, self.classes)
            write_yolo(target, found.image_size, found.boxes, [self._class_ids[label] for label in labels])
        self.written += 1
