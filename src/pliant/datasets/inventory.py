"""Which photos of a folder have labels, in which file and state. No photo is opened until it is asked for."""

from pathlib import Path
from typing import NamedTuple

from pliant.datasets.discovery import discover
from pliant.datasets.loading import existing, file_problems
from pliant.datasets.membership import assign_splits
from pliant.datasets.placing import Placement, make_sample
from pliant.datasets.sample import Sample
from pliant.io.writing import PathLike


class LabelFile(NamedTuple):
    """Where a photo's labels are. `name` and `image_id` are what that file calls it; `copies` agree."""

    file: Path
    format: str
    proposed: bool
    labels: list[str]
    name: str
    image_id: int | str | None
    copies: list[Path]
    splits: set[str]


class Inventory:
    """All `images` of a folder, the `labels` of those that have any, and its label files' `problems`.

    `damaged` gives, for a photo whose own label file cannot be read, that file. `strays` are proposals
    whose photo was not found.
    """

    def __init__(self, folder: PathLike) -> None:
        root = existing(folder, "folder")
        matches = discover(root)
        survey, self._records = matches.survey, matches.settle()
        self.images = [
            image for image in survey.images if image in self._records or image.is_relative_to(root)
        ]
        self.problems = assign_splits(dict(self._records), matches) + file_problems(matches, self._records)
        self.strays = [record for record, _ in matches.lost if record.proposed]
        files = [error.file for error in matches.reading.damaged]
        self.damaged = {image: file for file in files for image in survey.find(file.stem, file)[0]}
        self.labels = {
            image: LabelFile(
                *(record.source, record.format, record.proposed, [mark.label for mark in record.marks]),
                *(record.name, record.image_id, [copy.source for copy in record.copies], record.splits),
            )
            for image, record in self._records.items()
            if record.source != image
        }

    def sample(self, image: Path) -> Sample | None:
        """The boxes of one of `labels` as they were when the inventory was made; None if none can be used."""
        return make_sample(Placement.alone(self._records[image], image))
