"""What a model makes of labelled photos: the crops that chose each template, and the hardest ones."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from pliant.datasets import Sample
from pliant.datasets.given import Data, as_dataset
from pliant.detection.class_model import ClassModel
from pliant.detection.detector import Detector, finest_cell
from pliant.detection.models import Component
from pliant.detection.scanning import ScanSettings, find_objects
from pliant.detection.view import View, angles_within
from pliant.errors import DatasetError, ImageError
from pliant.evaluation import voc
from pliant.execution.parallel import map_work
from pliant.execution.progress import Progress, tracked
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

log = logging.getLogger("pliant")

MAX_PHOTOS, MAX_CROPS, MAX_HARDEST = 500, 6, 12
_SIDE, _CONTEXT, _FOUND, _APART = 160, 1.3, 0.5, 0.1


@dataclass
class Group:
    """Crops of one size: their number, their sum, and the first few."""

    count: int = 0
    total: Array | int = 0
    crops: list[Image.Image] = field(default_factory=list)

    def add(self, crop: Image.Image) -> None:
        self.count, self.total = self.count + 1, self.total + np.asarray(crop, np.int32)
        self.crops = [*self.crops, crop][:MAX_CROPS]

    @property
    def mean(self) -> Image.Image:
        """With its contrast restored, which averaging takes away."""
        mean = Image.fromarray(np.divide(self.total, self.count).astype(np.uint8))
        return ImageOps.autocontrast(mean, cutoff=0.5, preserve_tone=True)


class Hard(NamedTuple):
    confidence: float
    name: str
    crop: Image.Image


@dataclass
class ClassCrops:
    """`components` by their index, and `deformations` by the component's index and their own."""

    components: dict[int, Group] = field(default_factory=lambda: defaultdict(Group))
    deformations: dict[tuple[int, int], Group] = field(default_factory=lambda: defaultdict(Group))
    positives: list[Hard] = field(default_factory=list)
    negatives: list[Hard] = field(default_factory=list)


class _Seen(NamedTuple):
    """One class in one photo. `chosen` holds each object's component, deformation and crop."""

    chosen: list[tuple[int, int, Image.Image]]
    positives: list[Hard]
    negatives: list[Hard]


def gather_crops(
    detector: Detector, data: Data, jobs: int | None, progress: Progress | None
) -> list[ClassCrops]:
    """For each class, from an even sample of the training photos."""
    dataset = as_dataset(data).for_training()
    if not set(dataset.classes) & set(detector.classes):
        raise DatasetError(f"{dataset.source or 'the dataset'} has no box of {' or '.join(detector.classes)}")
    samples = list(dataset)[:: -(-len(dataset) // MAX_PHOTOS)]
    gathered = [ClassCrops() for _ in detector.models]
    for photo in tracked(map_work(partial(_look, detector), samples, jobs), len(samples), "crops", progress):
        for own, seen in zip(gathered, photo, strict=False):
            for component_index, deformation, crop in seen.chosen:
                own.components[component_index].add(crop)
                own.deformations[component_index, deformation].add(crop)
            own.positives = sorted(own.positives + seen.positives, key=lambda hard: hard.confidence)[
                :MAX_HARDEST
            ]
            own.negatives = sorted(own.negatives + seen.negatives, key=lambda hard: -hard.confidence)[
                :MAX_HARDEST
            ]
    return gathered


def _look(detector: Detector, sample: Sample) -> list[_Seen]:
    try:
        view = View.of(sample.image, detector.features, finest_cell(detector.models), detector.depth_rule)
        detections = detector.detect(sample.image, min_confidence=0, jobs=1)
    except ImageError as error:
        log.warning("Skipped %s", error)
        return []
    picture, seen = Image.fromarray(view.pixels), []

    def hard(box: Array, confidence: float) -> Hard:
        return Hard(
            float(confidence),
            sample.path.name if sample.path else sample.name,
            _framed(picture, box / view.reduction),
        )

    for model in detector.models:
        own, found = sample.labels == model.label, detections[detections.labels == model.label]
        objects = sample.boxes[own & ~sample.ignore & (boxes.sides(sample.boxes).min(axis=1) >= 1)]
        confidences = ((boxes.iou(objects, found.boxes) >= _FOUND) * found.confidences).max(axis=1, initial=0)
        weakest = np.argsort(confidences)[:MAX_HARDEST]
        outcomes = voc.match(found.boxes, sample.boxes[own], sample.ignore[own], sample.crowd[own])
        # A loose box on an object is no background, and is a mistake only if it would be reported.
        apart = boxes.iou(found.boxes, sample.boxes[own]).max(axis=1, initial=0) < _APART
        reported = found.confidences >= detector.thresholds()[model.label]
        false = found[(outcomes == 0) & (apart | reported)][
            :2
        ]  # so that one cluttered photo cannot fill the row
        seen.append(
            _Seen(
                _choices(view, picture, model, objects, detector.rotate) if len(objects) else [],
                list(map(hard, objects[weakest], confidences[weakest])),
                list(map(hard, false.boxes, false.confidences)),
            )
        )
    return seen


def _choices(
    view: View, picture: Image.Image, model: ClassModel, objects: Array, rotate: float
) -> list[tuple[int, int, Image.Image]]:
    """The template that fires best on each object, whatever later stages make of it."""
    settings = ScanSettings(view.features.levels_per_octave)
    (candidates,), chosen = find_objects(view, [model], angles_within(rotate), settings), []
    for box, hits in zip(objects, boxes.iou(objects, candidates["box"]) >= _FOUND, strict=True):
        for best in candidates[hits][:1]:
            component = model.components[best["component"]]
            crop = _as_template_sees(picture, box / view.reduction, component, best["angle"])
            deformation = int(component.listed_deformations(best["choice"][None])[0])
            chosen.append(
                (int(best["component"]), deformation, ImageOps.mirror(crop) if best["mirrored"] else crop)
            )
    return chosen


def _as_template_sees(picture: Image.Image, box: Array, component: Component, angle: float) -> Image.Image:
    """The box stood upright and stretched to the template, with the surroundings that the root has."""
    cells = np.array(component.shape[::-1])
    sides = cells * (boxes.sizes(box) / component.side if angle else boxes.sides(box) / component.extent)
    size = tuple(np.maximum(cells * _SIDE // cells.max(), 1).tolist())
    if angle:
        square = boxes.around(boxes.centres(box), np.full(2, np.hypot(*sides)))
        picture = picture.crop(square.tolist()).rotate(-angle, Image.Resampling.BILINEAR)
        box = np.array([0, 0, *picture.size])
    return picture.crop(boxes.around(boxes.centres(box), np.maximum(sides, 2)).tolist()).resize(size)


def _framed(picture: Image.Image, box: Array) -> Image.Image:
    """A square around the box, dimmed outside it."""
    side = max(_CONTEXT * float(boxes.sides(box).max()), 2)
    square = boxes.around(boxes.centres(box), np.full(2, side))
    crop = picture.crop(square.tolist()).resize((_SIDE, _SIDE))
    inner = ((box - np.tile(square[:2], 2)) * _SIDE / side).round().astype(int).tolist()
    dimmed = crop.point(lambda value: value // 2)
    dimmed.paste(crop.crop(inner), inner[:2])
    return dimmed
