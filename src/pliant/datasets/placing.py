"""Put the objects of a record into the upright image, and make the sample."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pliant.datasets.landmarks import point_array
from pliant.datasets.masks import draw
from pliant.datasets.records import Mark, Record
from pliant.datasets.sample import DEFAULT_LABEL, Sample
from pliant.io.images import image_header, upright_boxes
from pliant.numerics.arrays import Array

Size = tuple[float, float]
SLACK = 2  # Pixels by which tools round sizes and overshoot edges.
MIN_UNCLIPPED = 0.75  # A box that keeps less of its area is named.
_UNMOVED = np.eye(3, 2)


@dataclass
class Placement:
    """A record beside the header of its image: the upright size and the EXIF orientation."""

    record: Record
    image: Path
    size: tuple[int, int]
    orientation: int
    on_stored_pixels: bool = False
    size_is_misstated: bool = False

    @classmethod
    def alone(cls, record: Record, image: Path) -> "Placement":
        """That of a copy of one record, whatever the rest of its file holds."""
        placement = cls(replace(record, faults=[]), image, *image_header(image))
        decide_frames([placement])
        return placement

    @property
    def stored_size(self) -> tuple[int, int]:
        return (self.size[1], self.size[0]) if self.orientation > 4 else self.size

    @property
    def other_size(self) -> Size | None:
        """The stated size, if it is the image's neither before nor after EXIF rotation."""
        stated = self.record.size
        if stated is None or stated == self.size or self.record.frame == "fractions":
            return None
        errors = (max(abs(stated[0] - x), abs(stated[1] - y)) for x, y in (self.size, self.stored_size))
        return stated if min(errors) > SLACK else None

    def fits(self, size: Size) -> bool:
        return all(box[2] <= size[0] + SLACK and box[3] <= size[1] + SLACK for box, *_ in self.record.marks)


def share_ignored_regions(records: Collection[Record]) -> None:
    """Among labelled boxes, an ignored box without a label is ignored for every class."""
    classes = sorted({mark.label for record in records for mark in record.marks if not mark.ignore})
    for record in records if classes and DEFAULT_LABEL not in classes else ():
        if shared := [mark for mark in record.marks if mark.label == DEFAULT_LABEL]:
            record.marks = [mark for mark in record.marks if mark.label != DEFAULT_LABEL]
            record.marks += [mark._replace(label=label) for mark in shared for label in classes]


def decide_frames(placements: Sequence[Placement]) -> None:
    """Decide, once for each file, whether its tool showed turned photos upright, and if its sizes hold."""
    fits = {(at.fits(at.size), at.fits(at.other_size)) for at in placements if at.other_size}
    turned = defaultdict(list)
    for at in placements:
        at.size_is_misstated = (True, False) in fits and (False, True) not in fits
        if at.orientation != 1 and at.record.frame != "fractions" and not at.other_size:
            turned[at.record.source].append(at)
    for file in turned.values():
        # Boxes that fit one way only tell which way the labeller saw the photos.
        votes = {at.fits(at.stored_size) for at in file if at.fits(at.stored_size) != at.fits(at.size)}
        for at in file:
            frame, stated = at.record.frame, at.record.size if at.size != at.stored_size else None
            if stated == at.size:
                continue
            if len(votes) == 1:
                at.on_stored_pixels = True in votes
            elif at.fits(at.stored_size) != at.fits(at.size):
                at.on_stored_pixels = at.fits(at.stored_size)
            else:
                at.on_stored_pixels = frame == "stored" or (frame is None and stated is not None)


def make_sample(at: Placement, point_names: Sequence[str] = (), has_masks: bool = False) -> Sample | None:
    """The sample, or None if it cannot be trusted. Drops and repairs join the record's faults."""
    marks, transform = placed_marks(at)
    if at.record.incomplete and not marks:
        at.record.faults.append("no box is left, so the image is left out rather than taken for background")
        return None
    boxes, labels, ignore, crowd, truncated, poses, outlines, points = (
        zip(*marks, strict=True) if marks else [()] * 8
    )
    return Sample(
        *(at.image, boxes, labels, ignore, crowd, truncated, poses, at.record.image_id),
        masks=partial(draw, outlines, transform, at.size) if has_masks else None,
        points=point_array(points, point_names, transform) if point_names else None,
    )


def placed_marks(at: Placement) -> tuple[list[Mark], Array]:
    """The marks that lie in the upright image, with their boxes there, and the transform into it."""
    record, (width, height), marks = at.record, at.size, []
    if not record.marks or (transform := _transform(at)) is None:
        return [], _UNMOVED
    boxes = [mark.box for mark in record.marks]
    if transform is not _UNMOVED:
        boxes = (np.reshape(boxes, (-1, 2)) @ transform[:2] + transform[2]).reshape(-1, 4).tolist()
    for (x1, y1, x2, y2), mark in zip(boxes, record.marks, strict=True):
        if 0 <= x1 <= x2 - 1 <= width - 1 and 0 <= y1 <= y2 - 1 <= height - 1:
            marks.append(mark if transform is _UNMOVED else mark._replace(box=(x1, y1, x2, y2)))
            continue
        left, right, top, bottom = min(x1, x2), max(x1, x2), min(y1, y2), max(y1, y2)
        box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        name = f"the {mark.label} box ({x1:g}, {y1:g}, {x2:g}, {y2:g})"
        if box[2] - box[0] < 1 or box[3] - box[1] < 1:
            empty = right - left < 1 or bottom - top < 1
            record.drop(
                f"{name} {'is empty' if empty else f'lies outside the {width}×{height} image'}: skipped"
            )
            continue
        if mark.box[2] < mark.box[0] or mark.box[3] < mark.box[1]:
            record.faults.append(f"{name} has its corners swapped: put in order")
        kept = (box[2] - box[0]) * (box[3] - box[1]) / ((right - left) * (bottom - top))
        if kept < MIN_UNCLIPPED and max(-left, -top, right - width, bottom - height) > SLACK:
            record.faults.append(f"{name} is clipped to {kept:.0%} of its area by the {width}×{height} image")
        marks.append(mark._replace(box=box))
    return marks, transform


def _transform(at: Placement) -> Array | None:
    """The (3, 2) matrix that takes the record's x, y, 1 to pixels of the upright image."""
    record, (width, height), stated = at.record, at.size, at.other_size
    if record.frame == "fractions":
        return _UNMOVED * at.size
    if at.on_stored_pixels:
        if record.frame != "stored":
            record.faults.append("it is for the image before EXIF rotation: the boxes are turned to match")
        corners = upright_boxes(np.tile(_UNMOVED, 2), at.size, at.orientation)[:, :2]
        return np.vstack([corners[:2] - corners[2], corners[2]])
    if stated is None:
        return _UNMOVED
    mismatch = f"it is for an image of {stated[0]:g}×{stated[1]:g}, but the image is {width}×{height}"
    if at.fits(at.size) and (at.size_is_misstated or not at.fits(stated)):
        record.faults.append(f"{mismatch}: the boxes fit the image, and are kept")
        return _UNMOVED
    if math.isclose(stated[0] / stated[1], width / height, rel_tol=0.02):
        record.faults.append(f"{mismatch}: the boxes are scaled to match")
        return _UNMOVED * (width / stated[0], height / stated[1])
    record.drop(f"{mismatch}: skipped, as it may have been cropped or turned since")
    return None
