"""Labels in any other format: they show, but cannot change until they are converted."""

from pathlib import Path
from typing import Any, NoReturn

from pliant.datasets.files import BadFile
from pliant.datasets.sample import Sample
from pliant.labelling.files.base import Box, Editor, boxes_of


class ForeignLabels(Editor):
    format = "other"

    def __init__(self, file: Path, photo: Path, sample: Sample | None) -> None:
        super().__init__(file, photo)
        self._boxes = boxes_of(sample) if sample else []

    def load(self) -> tuple[list[str], bool]:
        return list(map(str, range(len(self._boxes)))), False

    def parse(self, entry: str) -> Box:
        return self._boxes[int(entry)]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise BadFile(self.file, "cannot be edited until it is converted")

    patch = store = remove = _refuse
