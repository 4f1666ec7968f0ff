"""Put the boxes of a record into the upright image, and make the sample."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pliant.datasets.records import Corners, Record
from pliant.datasets.sample import DEFAULT_LABEL, Sample
from pliant.io.images import upright_boxes

Size = tuple[float, float]
_SLACK = 2  # Pixels by which tools round sizes and overshoot edges.


@dataclass
class Placement:
    """A record beside the header of its image: the upright size and the EXIF orientation."""

    record: Record
    image: Path
    size: tuple[int, int]
    orientation: int

    @property
    def stored_size(self) -> tuple[int, int]:
        return (self.size[1], self.size[0]) if self.orientation > 4 else self.size

    @property
    def other_size(self) -> Size | None:
        """The size that the annotation states, if it is not the image's."""
        stated = self.record.size
        if stated is None or self.record.frame == "fractions":
            return None
        return None if max(abs(stated[0] - self.size[0]), abs(stated[1] - self.size[1])) <= _SLACK else stated

    def fits(self, size: Size) -> bool:
        return all(box[2] <= size[0] + _SLACK and box[3] <= size[1] + _SLACK for box, *_ in self.record.marks)


def share_ignored_regions(records: Collection[Record]) -> None:
    """Among labelled boxes, an ignored box without a label is ignored for every class."""
    classes = sorted({mark.label for record in records for mark in record.marks if not mark.ignore})
    if not classes or DEFAULT_LABEL in classes:
        return
    for record in records:
        record.marks = [
            copy
            for mark in record.marks
            for copy in (
                [mark._replace(label=one) for one in classes] if mark.label == DEFAULT_LABEL else [mark]
            )
        ]


def sizes_are_misstated(placements: list[Placement]) -> bool:
    """Whether, where stated sizes differ from the images, the boxes side with the images."""
    fits = {(one.fits(one.size), one.fits(one.other_size)) for one in placements if one.other_size}
    return (True, False) in fits and (False, True) not in fits


def make_sample(placement: Placement, misstated: bool) -> Sample | None:
    """The sample, or None if it cannot be trusted. Drops and repairs join the record's faults."""
    record = placement.record
    boxes = _in_upright_pixels(placement, misstated)
    if boxes is None:
        return None
    width, height = placement.size
    rows = []
    for (x1, y1, x2, y2), mark in zip(boxes, record.marks, strict=True):
        left, right, top, bottom = min(x1, x2), max(x1, x2), min(y1, y2), max(y1, y2)
        box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        if box[2] - box[0] < 1 or box[3] - box[1] < 1:
            empty = right - left < 1 or bottom - top < 1
            cause = "is empty" if empty else f"lies outside the {width}×{height} image"
            record.drop(f"{_named(mark.label, (x1, y1, x2, y2))} {cause}: skipped")
            continue
        if x2 < x1 or y2 < y1:
            record.faults.append(
                f"{_named(mark.label, (x1, y1, x2, y2))} has its corners swapped: put in order"
            )
        rows.append((box, *mark[1:]))
    if record.incomplete and not rows:
        record.faults.append("no box is left, so the image is left out rather than taken for background")
        return None
    kept, labels, ignore, crowd, truncated, poses = zip(*rows, strict=True) if rows else [()] * 6
    return Sample(placement.image, kept, labels, ignore, crowd, truncated, poses, record.image_id)


def _in_upright_pixels(placement: Placement, misstated: bool) -> list[Corners] | None:
    record, (width, height), stated = placement.record, placement.size, placement.other_size
    boxes = [mark.box for mark in record.marks]
    if not boxes:
        return boxes
    if record.frame == "fractions":
        return _scaled(boxes, width, height)
    if placement.orientation != 1:
        stored = placement.stored_size
        # A stated size tells which of the two the labeller saw, unless they are the same.
        seen_stored = (
            record.size == stored if record.size and stored != placement.size else record.frame == "stored"
        )
        if seen_stored and (placement.fits(stored) or not placement.fits(placement.size)):
            if record.frame != "stored":
                record.faults.append(
                    "it is for the image before EXIF rotation: the boxes are turned to match"
                )
            turned = upright_boxes(np.array(boxes), placement.size, placement.orientation)
            return [tuple(box) for box in turned.tolist()]
        if seen_stored:
            return boxes
    if stated is None:
        return boxes
    mismatch = f"it is for an image of {stated[0]:g}×{stated[1]:g}, but the image is {width}×{height}"
    if placement.fits(placement.size) and (misstated or not placement.fits(stated)):
        record.faults.append(f"{mismatch}: the boxes fit the image, and are kept")
        return boxes
    if math.isclose(stated[0] / stated[1], width / height, rel_tol=0.02):
        record.faults.append(f"{mismatch}: the boxes are scaled to match")
        return _scaled(boxes, width / stated[0], height / stated[1])
    record.faults.append(f"{mismatch}: skipped, as it may have been cropped or turned since")
    return None


def _scaled(boxes: list[Corners], x: float, y: float) -> list[Corners]:
    return [(x1 * x, y1 * y, x2 * x, y2 * y) for x1, y1, x2, y2 in boxes]


def _named(label: str, box: Corners) -> str:
    return f"the {label} box ({', '.join(f'{value:g}' for value in box)})"
