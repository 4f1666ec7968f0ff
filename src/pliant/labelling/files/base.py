"""What the formats share: a photo's labels are a list of entries, of which an edit changes the least."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pliant.datasets.files import BadFile
from pliant.datasets.records import FLAGS, MALFORMED, Corners, Record
from pliant.datasets.sample import Sample
from pliant.io.images import image_header, upright_boxes
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

Size = tuple[int, int]


@dataclass(frozen=True)
class Box:
    """One object. `entry` is its text in the label file, with its mask, points and all else; "" if new.

    The entry travels with the box, so that undoing a deletion brings all of it back. A `pending` box is a
    proposal that no person has looked at.
    """

    corners: Corners
    label: str
    ignore: bool = False
    entry: str = ""
    pending: bool = False
    confidence: float | None = None

    @classmethod
    def read(cls, record: Record, entry: str) -> "Box":
        """The box that a format's reader made of one entry."""
        return cls(record.marks[0].box, record.marks[0].label, record.marks[0].ignore, entry)


class CoordinateFrame(NamedTuple):
    """What a file's numbers measure: times `scale` they are pixels, of the photo before `orientation`."""

    size: Size
    scale: tuple[float, float] = (1, 1)
    orientation: int = 1

    def to_photo(self, corners: Corners) -> Corners:
        scaled = np.sort(np.reshape(corners, (2, 2)) * self.scale, axis=0).reshape(1, 4)
        upright = boxes.clip(upright_boxes(scaled, self.size, self.orientation), *self.size)
        return _corners(upright.round(2))

    def to_file(self, corners: Corners) -> Corners:
        stored = self.size[::-1] if self.orientation > 4 else self.size
        back = {6: 8, 8: 6}.get(self.orientation, self.orientation)
        return _corners(upright_boxes(np.array([corners]), stored, back) / np.tile(self.scale, 2))


class Editor(ABC):
    """The labels of one photo in one file. Each call reads the file again, as others may write it too."""

    format: str
    keeps_ignored = True

    def __init__(self, file: Path, photo: Path) -> None:
        self.file, self.photo = file, photo

    @abstractmethod
    def load(self) -> tuple[list[str], bool] | None:
        """The entries and whether they are proposed; None if the photo has no labels here."""

    @abstractmethod
    def parse(self, entry: str) -> Box:
        """The box in the file's own units. Raises one of `MALFORMED`."""

    @abstractmethod
    def patch(self, old: Box | None, new: Box) -> str:
        """The entry of `old` with only what differs changed, or a new entry."""

    @abstractmethod
    def store(self, entries: list[str], proposed: bool, size: Size | None) -> None:
        """Write the entries, and the photo's `size` if one is given."""

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)

    def stated_size(self) -> tuple[float, float] | None:
        return None

    def frame(self, sample: Sample | None) -> CoordinateFrame:
        """The reading of the numbers that gives `sample`, which is what training would use."""
        size, orientation = image_header(self.photo)
        stated = self.stated_size() or size
        frames = [CoordinateFrame(size), CoordinateFrame(size, (size[0] / stated[0], size[1] / stated[1]))]
        frames.append(CoordinateFrame(size, orientation=orientation))
        if sample is None or not len(sample.boxes) or len(set(frames)) == 1:
            return frames[0]

        def agreement(frame: CoordinateFrame) -> float:
            shown = np.reshape([box.corners for box in self.boxes(frame)], (-1, 4))
            return round(float(boxes.iou(shown, sample.boxes).max(axis=1).sum()), 2)

        return max(frames, key=agreement)

    def boxes(self, frame: CoordinateFrame) -> list[Box]:
        entries, proposed = self.load() or ([], False)
        shown = (self._shown(entry, frame) for entry in entries)
        return [replace(box, pending=proposed) for box in shown if box]

    def write(self, given: Sequence[Box], proposed: bool, frame: CoordinateFrame) -> None:
        """Replace the boxes. Entries that cannot be shown stay as they are."""
        entries = []
        for box in given:
            old = self._shown(box.entry, frame) and self.parse(box.entry)
            unmoved = old and np.allclose(frame.to_photo(old.corners), box.corners, 0, 0.011)
            corners = old.corners if old and unmoved else frame.to_file(box.corners)
            entries.append(self.patch(old, replace(box, corners=corners)))
        for index, entry in enumerate((self.load() or ([], False))[0]):
            if not self._shown(entry, frame):
                entries.insert(index, entry)
        self.store(entries, proposed, frame.size if frame == CoordinateFrame(frame.size) else None)

    def rename(self, old: str, new: str) -> None:
        entries, proposed = self.load() or ([], False)
        renamed = entries.copy()
        for index, entry in enumerate(entries):
            with suppress(*MALFORMED):
                if (box := self.parse(entry)).label == old:
                    renamed[index] = self.patch(box, replace(box, label=new))
        if renamed != entries:
            self.store(renamed, proposed, None)

    def _shown(self, entry: str, frame: CoordinateFrame) -> Box | None:
        try:
            box = self.parse(entry)
        except (*MALFORMED, BadFile):
            return None
        x1, y1, x2, y2 = corners = frame.to_photo(box.corners)
        return replace(box, corners=corners) if min(x2 - x1, y2 - y1) >= 1 else None


def boxes_of(sample: Sample) -> list[Box]:
    return list(map(Box, map(_corners, sample.boxes), sample.labels.tolist(), sample.ignore.tolist()))


def means_ignored(name: str) -> bool:
    """Whether a flag of this name makes training ignore its box."""
    return FLAGS.get(name.lower().replace("_", "")) in ("ignore", "crowd")


def _corners(row: Array) -> Corners:
    x1, y1, x2, y2 = row.ravel().tolist()
    return x1, y1, x2, y2
