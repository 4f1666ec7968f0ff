"""Detections saved as proposed labels, for a person to review."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pliant.batch.sources import Source
from pliant.datasets.discovery import labels_of
from pliant.datasets.files import read_bytes
from pliant.datasets.formats.yolo import ClassNames, is_name_file
from pliant.datasets.records import clean_label
from pliant.datasets.writers import extend_class_list, write_voc, write_yolo
from pliant.detection.detections import Detections
from pliant.errors import DatasetError, OptionError
from pliant.io.images import walk_files
from pliant.io.writing import PathLike, check_writable

SUFFIXES = {"voc": ".xml", "yolo": ".txt"}
CLASS_LIST = "classes.txt"

log = logging.getLogger("pliant")


class LabelFolder:
    """Proposes a label file for each image that has detections, and no reviewed labels in any format.

    An earlier proposal at the same place is replaced, and with `overwrite` any file there. An image without
    detections gets no file, since an empty one would tell training that it is background.
    """

    def __init__(
        self,
        folder: PathLike,
        format: str,
        classes: Sequence[str],
        sources: Sequence[Source] = (),
        *,
        overwrite: bool,
    ) -> None:
        if str(format) not in SUFFIXES:
            raise OptionError(f"unknown label format {format!r}: choose {' or '.join(SUFFIXES)}")
        check_writable(Path(folder) / CLASS_LIST)
        self.folder, self.format, self.overwrite = Path(folder).resolve(), format, overwrite
        self.written = self.kept = 0
        self._classes = [clean_label(label) for label in classes]
        self._taken: set[Path] = set()
        self._labels_under = cache(lambda root: labels_of(root, self.folder, [own.name for own in sources]))
        self._class_ids = cache(self._number)
        if format == "yolo":
            files = [place / name for place, names in walk_files(self.folder) for name in names]
            self._names = ClassNames(self.folder, files)
            self._has_texts = any(file.suffix == ".txt" and not is_name_file(file) for file in files)
            if not self._names.files(self.folder):
                self._known(self.folder)  # Refuses before any work.

    def add(self, source: Source, found: Detections) -> None:
        image, target = source.path.absolute(), (self.folder / source.name).with_suffix(SUFFIXES[self.format])
        if target in self._taken or is_name_file(target):
            log.warning("%s: gets no labels, because %s belongs to another file", source.path, target)
            return
        self._taken.add(target)
        root = image.parents[len(Path(source.name).parts) - 1].resolve()
        files = self._labels_under(root).get(root / source.name, {})
        is_own = files.get(target, False)
        reviewed = any(file != target and not proposed for file, proposed in files.items())
        if reviewed or (target.exists() and not (is_own or (self.overwrite and len(found)))):
            self.kept += 1
        elif len(found):
            before = read_bytes(target) if is_own else None
            self._write(target, image, found)
            unchanged = is_own and read_bytes(target) == before
            self.kept, self.written = self.kept + unchanged, self.written + (not unchanged)
        elif is_own:
            target.unlink()

    def _write(self, target: Path, image: Path, found: Detections) -> None:
        labels, size, points = found.labels.tolist(), found.image_size, found.points
        masks = None if found.mask_grids is None else map(found.mask, range(len(found)))
        if self.format == "voc":
            return write_voc(
                target, image, size, found.boxes, labels, masks=masks, points=points, proposed=True
            )
        count, values = self._names.keypoint_shape() or (None, 3)
        if count is not None:  # Here long rows are key points, whatever was meant.
            masks, points = None, points if points is not None and points.shape[1] == count else None
        ids = [self._class_ids(target.parent)[clean_label(label)] for label in labels]
        write_yolo(
            target, size, found.boxes, ids, masks=masks, points=points, point_values=values, proposed=True
        )

    def _known(self, folder: Path) -> dict[int, str] | None:
        """The class names in use in a folder; None if the model's classes are numbers themselves."""
        names = self._names.of(folder)
        if not names and all(label.isdecimal() and len(label) < 5 for label in self._classes):
            return None
        if not names and self._has_texts and not self.overwrite:
            raise DatasetError(
                f"{self.folder}: has .txt files but no class names, so new ids could clash with theirs; "
                f"add a {CLASS_LIST} or use another folder"
            )
        return names

    def _number(self, folder: Path) -> dict[str, int]:
        """YOLO's id for each class in a folder. Those in use stay, and new classes come after them."""
        if (known := self._known(folder)) is None:
            return {label: int(label) for label in self._classes}
        names = {number: clean_label(name) for number, name in known.items()}
        if new := [label for label in self._classes if label not in names.values()]:
            above = [file for file in self._names.files(folder) if folder.is_relative_to(file.parent)]
            lists = [file for file in above if is_name_file(file) and file.is_relative_to(self.folder)]
            file = lists[0] if lists else (folder if names else self.folder) / CLASS_LIST
            start = max(
                max(names, default=-1) + 1, len(read_bytes(file).splitlines()) if file.exists() else 0
            )
            if names:
                log.warning("%s: adding %s after the classes in use", file, ", ".join(new))
            names.update(enumerate(new, start))
            extend_class_list(file, known | dict(enumerate(new, start)))
            self._names.add([file])
        return {name: number for number, name in reversed(names.items())}
