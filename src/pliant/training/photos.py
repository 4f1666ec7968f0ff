"""The training images: checked once, then streamed."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pliant.datasets import Sample
from pliant.datasets.duplicates import content_digest, fingerprint, group_near_duplicates
from pliant.detection.class_model import ClassModel
from pliant.detection.detector import finest_cell
from pliant.detection.view import View
from pliant.errors import DatasetError, ImageError
from pliant.execution.parallel import Jobs, map_work
from pliant.execution.progress import Progress, tracked
from pliant.features import Features
from pliant.io.images import ImageLike, is_drawing, read_reduced
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.stock import STOCK_SIZE, stock_scene

log = logging.getLogger("pliant")
_KEPT_PIXEL_BYTES = 200 << 20


@dataclass(frozen=True, eq=False)
class Photo:
    """A readable image with its boxes clipped to it. Near-duplicates share a `group`.

    Its boxes are those at `box_indices` of the sample at `sample_index`.
    """

    number: int
    image: ImageLike
    size: tuple[int, int]
    digest: str
    group: int
    boxes: Array
    labels: Array
    ignore: Array
    crowd: Array
    sample_index: int = 0
    box_indices: tuple[int, ...] = ()

    def objects(self, label: str) -> Array:
        """The boxes of one class that count."""
        return self.boxes[(self.labels == label) & ~self.ignore]


def survey(samples: Sequence[Sample], jobs: Jobs, progress: Progress | None) -> list[Photo]:
    """Read every image once. Unreadable images and empty boxes are logged and left out."""
    photos: list[Photo] = []
    prints = []
    looks = tracked(
        map_work(_look, [sample.image for sample in samples], jobs), len(samples), "reading", progress
    )
    for index, (sample, look) in enumerate(zip(samples, looks, strict=True)):
        if isinstance(look, str):
            log.warning("Skipped %s", look)
            continue
        size, digest, thumbnail = look
        clipped = boxes.clip(sample.boxes, *size)
        usable = boxes.sides(clipped).min(axis=1) >= 1
        for box in sample.boxes[~usable]:
            log.warning(
                "%s: skipped the box %s: it is empty, or outside the image", sample.name, box.tolist()
            )
        if len(usable) and not usable.any():
            continue  # its objects are somewhere, so it is no background
        columns = (clipped, sample.labels, sample.ignore, sample.crowd)
        found, labels, ignore, crowd = (column[usable] for column in columns)
        rows = tuple(np.flatnonzero(usable).tolist())
        photos.append(
            Photo(len(photos), sample.image, size, digest, 0, found, labels, ignore, crowd, index, rows)
        )
        prints.append(thumbnail)
    if not photos:
        raise DatasetError("there is no readable image to train on")
    return [
        replace(photo, group=int(group))
        for photo, group in zip(photos, group_near_duplicates(prints), strict=True)
    ]


def _look(image: ImageLike) -> tuple[tuple[int, int], str, Array] | str:
    if isinstance(image, Path) and is_drawing(image):
        return f"{image}: is one of pliant's own drawings, with boxes painted on it"
    try:
        pixels, size, _ = read_reduced(image, 4)
        return size, content_digest(image), fingerprint(pixels)
    except ImageError as error:
        return str(error)


class Photos:
    """Photos and their views, for the `plans` of all classes.

    The first ones to be decoded stay in memory, up to a fixed budget.
    """

    def __init__(self, photos: list[Photo], features: Features, plans: Sequence[ClassModel]) -> None:
        self._photos, self.features, self.plans = photos, features, plans
        self._kept: dict[int, View] = {}
        self._room = _KEPT_PIXEL_BYTES

    @property
    def finest_cell(self) -> float:
        return finest_cell(self.plans)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}, "_room": _KEPT_PIXEL_BYTES}

    def __iter__(self) -> Iterator[Photo]:
        return iter(self._photos)

    def __len__(self) -> int:
        return len(self._photos)

    def __getitem__(self, number: int) -> Photo:
        return self._photos[number]

    def showing(self, labels: Iterable[str]) -> list[Photo]:
        wanted = set(labels)
        return [photo for photo in self._photos if wanted.intersection(photo.labels[~photo.ignore].tolist())]

    def stock(self, scene: int) -> Photo:
        """A generated background, numbered after the photos, at the scale of the smallest objects."""
        zoom = self.finest_cell * self.features.fine_ratio / self.features.cell_size
        size, none = (round(STOCK_SIZE[0] * zoom), round(STOCK_SIZE[1] * zoom)), np.empty(0, bool)
        return Photo(len(self) + scene, Path(), size, "", 0, np.empty((0, 4)), np.empty(0, str), none, none)

    def view(self, photo: Photo) -> View:
        if photo.number >= len(self):
            scene = View.of(stock_scene(photo.number - len(self)), self.features, 0)
            size, pivot = photo.size, (photo.size[0] / 2, photo.size[1] / 2)
            zoom = size[0] / STOCK_SIZE[0]
            return replace(scene, reduction=zoom, image_size=size, size=size, pivot=pivot, revisited=True)
        view = self._kept.get(photo.number) or View.of(photo.image, self.features, self.finest_cell)
        if photo.number not in self._kept and view.pixels.nbytes <= self._room:
            self._room -= view.pixels.nbytes
            self._kept[photo.number] = view
        return replace(view, revisited=True)  # a copy, so that what the features prepare is not kept

    def places(self) -> float:
        """About how many places the pyramid of a typical photo has."""
        root_cell = self.finest_cell * self.features.fine_ratio
        return 4 * float(np.mean([photo.size[0] * photo.size[1] for photo in self._photos])) / root_cell**2
