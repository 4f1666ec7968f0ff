"""The folder that is being labelled: its photos, their states and the classes. Threads may share it."""

import json
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pliant.datasets.files import read_json
from pliant.datasets.inventory import Inventory
from pliant.datasets.records import clean_label
from pliant.datasets.sample import Sample
from pliant.errors import DatasetError, ImageError, OptionError, PliantError
from pliant.io.images import is_image_name, walk_files
from pliant.io.video import is_video
from pliant.io.writing import atomic
from pliant.labelling.converting import foreign_files
from pliant.labelling.files import Editors
from pliant.labelling.files.base import Box
from pliant.labelling.photo import OWN_FOLDER, FolderPhoto, Labels, PhotoLabels, State, as_sample

MAX_NAME_LENGTH = 100


class PhotoFolder:
    """Making one only lists the photos, so that the first can be shown. Call `read_labels` next.

    Each change raises `revision`, and stamps the photo with it. `listing` rises when `photos` is replaced.
    """

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise DatasetError(f"{root}: no such folder")
        self.root = root.resolve()
        self.photos: dict[str, FolderPhoto] = {}
        self.classes: list[str] = []
        self.videos: list[Path] = []
        self.foreign: list[Path] = []
        self.problems: list[str] = []
        self.failure = ""
        self.revision = self.listing = 0
        self._offered: list[str] = []
        self.ready = threading.Event()
        self.lock = threading.RLock()
        self._opened: dict[str, PhotoLabels] = {}
        self._samples: dict[str, Sample] = {}
        self.photos = self._listed(self._walk())

    def read_labels(self) -> None:
        """Look at the whole folder, again if need be. If that fails, `failure` says why."""
        with self.lock:
            try:
                if self.ready.is_set():
                    self._walk()
                self._read(Inventory(self.root))
                self.failure = ""
            except (PliantError, OSError) as error:
                self.failure = str(error)
            finally:
                self.listing, self.revision = self.listing + 1, self.revision + 1
                self.ready.set()

    def open(self, photo: FolderPhoto) -> tuple[PhotoLabels, Labels]:
        """The labels as they are on disk now."""
        with self._editing(photo) as stored:
            return stored, self._note(photo, stored.read())

    def save(
        self, photo: FolderPhoto, boxes: Sequence[Box], state: State, version: str, writer: str = ""
    ) -> Labels:
        with self._editing(photo) as stored:
            if self.foreign:
                raise DatasetError("the labels of this folder must be converted before they can be edited")
            for label in {box.label for box in boxes}.difference(self.classes):
                check_class_name(label)
            labels = stored.write(boxes, state, version, writer)
            if labels.state == "unlabelled":
                self._editors.lists.withdraw(photo.path)
            elif labels.state == "reviewed" and not photo.held_out:
                self._editors.lists.add(photo.path)
            return self._note(photo, labels, changed=True)

    def samples(self, limit: int | None = None) -> list[Sample]:
        """The reviewed photos that may train, or the last `limit` of them, the latest edit last."""
        photos = (photo for photo in self.photos.values() if photo.state == "reviewed")
        photos = (photo for photo in photos if not photo.fault and not photo.held_out)
        samples = []
        for photo in sorted(photos, key=lambda photo: (photo.revision, photo.id))[-(limit or 0) :]:
            if photo.id not in self._samples:
                with suppress(PliantError, OSError):
                    self.open(photo)
                time.sleep(0.001)  # the person's requests come first
            samples.append(self._samples.get(photo.id))
        return [sample for sample in samples if sample]

    def add_class(self, name: str) -> str:
        with self.lock:
            name = check_class_name(name)
            self._set_classes([*self.classes, name])
            return name

    def offer_classes(self, names: Sequence[str]) -> None:
        """A model's classes, which are written nowhere until they have boxes."""
        with self.lock:
            self._offered = list(names)
            self.classes = list(dict.fromkeys([*self.classes, *names]))

    def rename_class(self, old: str, new: str) -> str:
        """If `new` exists, the two are merged. After an interruption, the same call finishes the work."""
        with self.lock:
            new = check_class_name(new)
            if self.foreign or self.failure:
                raise DatasetError(self.failure or "the labels of this folder must be converted first")
            if old not in self.classes:
                raise OptionError(f"there is no class {old!r}")
            if new == old:
                return new
            affected = [photo for photo in self.photos.values() if old in photo.counts]
            try:
                for photo in affected:
                    opened = self._opened.get(photo.id)
                    (opened.editor if opened else self._editors.of(photo.path)).rename(old, new)
                    photo.counts[new] += photo.counts.pop(old)
            finally:
                for photo in affected:
                    self._samples.pop(photo.id, None)
                    self._stamp(photo)
            merged = new in self.classes[: self.classes.index(old)]
            self._set_classes(
                [new if name == old else name for name in self.classes if not merged or name != old]
            )
            return new

    def note_fault(self, photo: FolderPhoto, error: ImageError) -> None:
        photo.fault = str(error).removeprefix(f"{photo.path}: ")
        self._stamp(photo)

    @contextmanager
    def _editing(self, photo: FolderPhoto) -> Iterator[PhotoLabels]:
        self.ready.wait()
        with self.lock:
            if self.failure:
                raise DatasetError(self.failure)
            if photo.id not in self._opened:
                try:
                    photo.check_inside()
                    editor = self._editors.of(photo.path)
                    known = self._inventory.sample(photo.path) if photo.path in self._editors.labels else None
                    self._opened[photo.id] = PhotoLabels(photo, editor, editor.frame(known))
                except ImageError as error:
                    self.note_fault(photo, error)
                    raise
            yield self._opened[photo.id]

    def _note(self, photo: FolderPhoto, labels: Labels, changed: bool = False) -> Labels:
        counts = Counter(box.label for box in labels.boxes)
        self._samples[photo.id] = as_sample(photo.path, labels.boxes)
        if changed or (labels.state, counts) != (photo.state, photo.counts):
            photo.state, photo.counts = labels.state, counts
            self.classes += [label for label in counts if label not in self.classes]
            self._stamp(photo)
        return labels

    def _stamp(self, photo: FolderPhoto) -> None:
        photo.revision = self.revision + 1
        self.revision += 1

    def _walk(self) -> list[Path]:
        files = [(parent, name) for parent, names in walk_files(self.root) for name in names]
        self._others = [parent / name for parent, name in files if not is_image_name(name)]
        videos = (file for file in self._others if is_video(file.name))
        self.videos = [video for video in videos if video.resolve().is_relative_to(self.root)]
        return [parent / name for parent, name in files if is_image_name(name)]

    def _listed(self, paths: Sequence[Path]) -> dict[str, FolderPhoto]:
        start = len(self.root.parts)
        inside = (path for path in paths if path.parts[:start] == self.root.parts)
        photos = (FolderPhoto(self.root, path, "/".join(path.parts[start:])) for path in inside)
        return {photo.id: self.photos.get(photo.id, photo) for photo in photos}

    def _read(self, inventory: Inventory) -> None:
        photos, editors = self._listed(inventory.images), Editors(self.root, inventory, self._others)
        self._inventory, self._editors = inventory, editors
        self._opened, self._samples = {}, {}
        self.foreign, self.problems = foreign_files(inventory), list(map(str, inventory.problems))
        for photo in photos.values():
            label = editors.labels.get(photo.path)
            photo.state = "unlabelled" if label is None else "proposed" if label.proposed else "reviewed"
            photo.counts = Counter(label.labels if label else ())
            photo.held_out, photo.fault = photo.path in editors.held_out, ""
        self.photos, self.failure = photos, ""
        own = self.root / OWN_FOLDER
        listed = read_json(own / "classes.json") if (own / "classes.json").exists() else None
        used = sorted({label for photo in photos.values() for label in photo.counts})
        self.classes = list(dict.fromkeys([*(listed or editors.listed_classes()), *used, *self._offered]))

    def _set_classes(self, names: list[str]) -> None:
        """Label files know neither the classes without boxes, nor the order that the number keys go by."""
        names = list(dict.fromkeys(names))
        with atomic(self.root / OWN_FOLDER / "classes.json") as draft:
            draft.write_text(json.dumps(names), "utf-8")
        self.classes, self._offered = names, []
        self.revision += 1


def check_class_name(name: str) -> str:
    """The name as label files will give it back."""
    name = clean_label(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise OptionError(f"a class name has 1 to {MAX_NAME_LENGTH} characters")
    if any(unicodedata.category(letter) in ("Cc", "Cs") or letter in "\ufffe\uffff" for letter in name):
        raise OptionError("a class name cannot hold control characters")
    return name
