"""Which photos of a folder have labels, in which file and state. No image is opened until it is asked for."""

from copy import copy
from pathlib import Path
from typing import NamedTuple

from pliant.datasets.dataset import Problem
from pliant.datasets.formats import read_folder
from pliant.datasets.matching import Matched, combine
from pliant.datasets.placing import Placement, make_sample
from pliant.datasets.sample import Sample
from pliant.datasets.survey import survey_folder
from pliant.io.images import image_header
from pliant.io.storage import PathLike


class LabelFile(NamedTuple):
    """Where one photo's labels are. `name` and `image_id` are what that file calls the photo."""

    file: Path
    format: str
    proposed: bool
    labels: list[str]
    name: str
    image_id: int | str | None


class Inventory:
    """All `images` of a folder, the `labels` of those that have any, and its label files' `problems`."""

    def __init__(self, folder: PathLike) -> None:
        survey = survey_folder(Path(folder).absolute())
        findings = read_folder(survey)
        formats = combine([Matched(reading, survey).settle() for reading in findings.readings])
        self.images = survey.images
        self.problems = [Problem(error.file, error.cause) for error in findings.damaged]
        self._records = {image: record for matched in formats for image, record in matched.found.items()}
        self.labels = {
            image: LabelFile(
                record.source,
                matched.reading.format.split()[0].lower(),
                record.proposed,
                [mark.label for mark in record.marks],
                record.name,
                record.image_id,
            )
            for matched in formats
            for image, record in matched.found.items()
            if record.source != image
        }

    def sample(self, image: Path) -> Sample | None:
        """The boxes of one of `labels` as they were when the inventory was made; None if none can be used."""
        record = copy(self._records[image])
        record.faults = []
        return make_sample(Placement(record, image, *image_header(image)), False)
