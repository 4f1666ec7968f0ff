"""One photo of the folder, and its labels on disk."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pliant.datasets.files import read_json
from pliant.datasets.sample import Sample
from pliant.errors import DatasetError, ImageError, OptionError
from pliant.io.writing import atomic
from pliant.labelling.files.base import Box, CoordinateFrame, Editor
from pliant.numerics.boxes import clip, sides

OWN_FOLDER = ".pliant"
State = Literal["unlabelled", "proposed", "reviewed"]
Identity = tuple[Path | None, bytes, tuple[str, ...], bytes]


class ConflictError(DatasetError):
    """The labels on disk are no longer those that an edit began from."""


@dataclass(frozen=True)
class Labels:
    """A photo's boxes and state. `version` changes whenever they do on disk."""

    boxes: list[Box]
    state: State
    version: str


@dataclass(eq=False)
class FolderPhoto:
    """`state` and `counts` are as last read. The `id` stays the same from one run to the next."""

    root: Path
    path: Path
    name: str
    state: State = "unlabelled"
    counts: Counter[str] = field(default_factory=Counter)
    held_out: bool = False
    fault: str = ""
    revision: int = 0
    id: str = field(init=False)

    def __post_init__(self) -> None:
        self.id = hashlib.sha256(os.fsencode(self.name)).hexdigest()[:16]

    @property
    def draft(self) -> Path:
        """Holds what label files have no room for: which boxes of a half-corrected photo still wait."""
        return self.root / OWN_FOLDER / "drafts" / f"{self.id}.json"

    def check_inside(self) -> None:
        if not self.path.resolve().is_relative_to(self.root.resolve()):
            raise ImageError(f"{self.path}: is a link to a file outside the folder")


class PhotoLabels:
    """Reads and writes one photo's labels. A write is whole and on disk when it returns."""

    def __init__(self, photo: FolderPhoto, editor: Editor, frame: CoordinateFrame) -> None:
        self.photo, self.editor, self.frame = photo, editor, frame
        self._last_write = ("", "")

    def read(self) -> Labels:
        stored, boxes = self.editor.load(), self.editor.boxes(self.frame)
        state: State = "unlabelled" if stored is None else "proposed" if stored[1] else "reviewed"
        # Entries may name a class by its number, which stays when the class is renamed.
        version = _digest([stored, [box.label for box in boxes]])
        if state == "proposed" and self.photo.draft.exists():
            draft = read_json(self.photo.draft)
            if draft["boxes"] == _digest([box.corners for box in boxes]):
                boxes = [replace(box, **own) for box, own in zip(boxes, draft["marks"], strict=False)]
        return Labels(boxes, state, version)

    def write(self, boxes: Sequence[Box], state: State, version: str, writer: str = "") -> Labels:
        """Replace the labels of this `version`, or those that the same `writer` wrote last."""
        before = self.read()
        if before.version != version and (writer, before.version) != self._last_write:
            raise ConflictError(f"{self.photo.name}: its labels were changed elsewhere")
        if any(sides(clip(np.array(box.corners), *self.frame.size)).min() < 0.99 for box in boxes):
            raise OptionError("a box covers at least one pixel of the photo")
        if not self.editor.keeps_ignored and any(box.ignore for box in boxes):
            raise OptionError("YOLO files have no room to mark a box as ignored")
        if state == "unlabelled" or (state == "proposed" and not boxes):
            self.editor.remove()
            state = "unlabelled"
        else:
            self.editor.write(boxes, state == "proposed", self.frame)
        written = self.read()
        self._last_write = writer, written.version
        if state == "proposed":
            marks = [{"pending": box.pending, "confidence": box.confidence} for box in boxes]
            content = {"boxes": _digest([box.corners for box in written.boxes]), "marks": marks}
            with atomic(self.photo.draft) as draft:
                draft.write_text(json.dumps(content), "utf-8")
        else:
            self.photo.draft.unlink(missing_ok=True)
        return written


def as_sample(path: Path, boxes: Sequence[Box]) -> Sample:
    return Sample(
        path, [box.corners for box in boxes], [box.label for box in boxes], [box.ignore for box in boxes]
    )


def identity(sample: Sample) -> Identity:
    """Equal for samples that teach the same."""
    return sample.path, sample.boxes.tobytes(), tuple(sample.labels.tolist()), sample.ignore.tobytes()


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
