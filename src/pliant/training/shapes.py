"""Giving a trained detector the masks and points that its labels have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from pliant.datasets import Dataset
from pliant.detection.class_model import ClassModel
from pliant.detection.detector import Detector
from pliant.detection.second_stage import backbone_of
from pliant.detection.shapes import ClassShape, Shape, ShapeModel
from pliant.detection.view import View
from pliant.errors import DatasetError
from pliant.execution.parallel import map_work
from pliant.execution.progress import Progress, tracked
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.blas import one_blas_thread
from pliant.refinement.shape_network import MARGIN, first_weights
from pliant.training.options import Options
from pliant.training.photos import Photo
from pliant.training.shape_cascade import Marked, learn_cascade
from pliant.training.shape_examples import (
    Labelled,
    find_flip,
    labelled_objects,
    mean_shape,
    point_offset,
    smoothing_matrix,
)
from pliant.training.shape_learner import Patch, ShapeLearner
from pliant.training.shape_recipe import ShapeRecipe

_STAGE = "masks and points"


def point_count(dataset: Dataset) -> int:
    counts = {
        sample.points.shape[1] for sample in dataset if sample.points is not None and sample.points.size
    }
    if len(counts) > 1:
        raise DatasetError(
            f"objects have {' or '.join(map(str, sorted(counts)))} points: give all as many, NaN if hidden"
        )
    return max(counts, default=0)


@dataclass(frozen=True)
class ShapeTraining:
    detector: Detector
    dataset: Dataset
    photos: Sequence[Photo]
    rounds: float  # of the second stage
    options: Options
    threads: int
    progress: Progress | None
    recipe: ShapeRecipe = ShapeRecipe()  # noqa: RUF009  # it is frozen

    def run(self, start: Sequence[ShapeModel]) -> tuple[ShapeModel, ...]:
        """Nothing, if the labels have only boxes."""
        if not (point_count(self.dataset) or any(sample.has_masks for sample in self.dataset)):
            return ()
        model = self._with_head(start) if self.detector.second_stage else self._by_components()
        return (model,) if model.classes else ()

    def _with_head(self, start: Sequence[ShapeModel]) -> ShapeModel:
        recipe, stage, features = self.recipe, self.detector.second_stage, self.detector.features
        assert stage

        side = recipe.crop_sides[not any(sample.has_masks for sample in self.dataset)]

        def cut(photo: Photo, chosen: Array) -> list[tuple[Patch, Marked | None]]:
            objects = self._objects(photo, chosen)
            if not objects:
                return []
            view = View.of(photo.image, features, stage.finest_cell(photo.size))
            return [
                (
                    Patch.of(own, view, side, self.options.rotate > 0, recipe),
                    None if own.points is None else Marked.of(view, own.box, own.points),
                )
                for own in objects
            ]

        def learn_class(own: ClassModel) -> ClassShape:
            shapes = [patch.shape for patch in patches if patch.label == own.label]
            if (flip := self._flip(own, shapes)) is not None:
                shapes += [shape.mirrored(flip) for shape in shapes]
            marks = [marked for patch, marked in cuts if marked and patch.label == own.label]
            return replace(
                mean_shape(own.label, shapes, np.ones((1, len(shapes))), flip, recipe),
                smoothing=smoothing_matrix(shapes, recipe),
                cascade=learn_cascade(marks, flip, self.options.seed, recipe.cascade),
            )

        cuts = list(chain.from_iterable(map_work(lambda pair: cut(*pair), self._chosen(), self.threads)))
        patches = [patch for patch, _ in cuts]
        taught = [own for own in self.detector.models if any(patch.label == own.label for patch in patches)]
        with one_blas_thread():
            model = self._model(list(map_work(learn_class, taught, self.threads)))
        if not model.classes:
            return model
        outputs = model.has_masks, model.point_count
        alike = (old for old in start if (old.has_masks, old.point_count, old.crop_side) == (*outputs, side))
        known = [old.weights for old in alike if old.weights]
        weights = known[-1] if known else first_weights(*outputs)
        model = replace(model, weights=weights, crop_side=side, overhang=MARGIN)
        steps = max(
            recipe.steps_a_round[model.point_count > 0] * self.rounds * (recipe.effort_again if known else 1),
            recipe.min_steps,
        )
        learner = ShapeLearner(model, patches, backbone_of(features).network, self.options.rotate, recipe)
        with one_blas_thread():
            taken = learner.run(round(steps), self.options.seed, self.threads)
            list(tracked(taken, round(steps), _STAGE, self.progress))
        return replace(model, weights=learner.optimiser.weights)

    def _by_components(self) -> ShapeModel:
        """The mean of the examples that each component finds, either way round, in its own boxes."""
        recipe = self.recipe

        def search(photo: Photo, chosen: Array, wanted: bool) -> list[tuple[str, int, Shape]]:
            objects = self._objects(photo, chosen)
            if not (objects and wanted):
                return [(labelled.label, -1, labelled.shape(labelled.box)) for labelled in objects]
            found, seen = self.detector.detect(photo.image, min_confidence=0, jobs=1), []
            for labelled in objects:
                overlaps = boxes.iou(labelled.box[None], found.boxes)[0] * (found.labels == labelled.label)
                view, box = -1, labelled.box
                for at in np.flatnonzero(overlaps > recipe.found_overlap)[:1]:
                    view, box = 2 * int(found.components[at]) + int(found.mirrored[at]), found.boxes[at]
                seen.append((labelled.label, view, labelled.shape(box)))
            return seen

        work = [(*pair, at < recipe.max_searched) for at, pair in enumerate(self._chosen())]
        searches = map_work(lambda arguments: search(*arguments), work, self.threads)
        seen = [entry for some in tracked(searches, len(work), _STAGE, self.progress) for entry in some]
        classes = []
        for own in self.detector.models:
            if shapes := [shape for label, _, shape in seen if label == own.label]:
                views = np.array([view for label, view, _ in seen if label == own.label])
                if (flip := self._flip(own, shapes)) is not None and own.mirror:
                    shapes += [shape.mirrored(flip) for shape in shapes]
                    views = np.concatenate([views, views ^ 1])
                weights = (np.arange(2 * len(own.components))[:, None] == views) + recipe.view_prior / len(
                    views
                )
                classes.append(mean_shape(own.label, shapes, weights, flip, recipe))
        return self._model(classes)

    def _chosen(self) -> list[tuple[Photo, Array]]:
        """Photos in random order, with the boxes to learn from: as many of each class as the limit allows."""
        random, count = np.random.default_rng([self.options.seed, 3]), point_count(self.dataset)
        queues: dict[str, list[tuple[int, int]]] = {label: [] for label in self.detector.classes}
        for photo in self.photos:
            sample = self.dataset[photo.sample_index]
            usable = np.full(len(photo.boxes), sample.has_masks)
            if count and sample.points is not None:
                usable |= np.isfinite(sample.points[list(photo.box_indices)]).any(axis=(1, 2))
            for at in np.flatnonzero(usable & ~photo.ignore & np.isin(photo.labels, list(queues))):
                queues[photo.labels[at]].append((photo.number, int(at)))
        ranked = [
            (rank, queue[at])
            for queue in queues.values()
            for rank, at in enumerate(random.permutation(len(queue)))
        ]
        chosen: dict[int, list[int]] = {}
        for _, (number, at) in sorted(ranked)[: self.recipe.max_examples]:
            chosen.setdefault(number, []).append(at)
        return [(self.photos[number], np.array(own)) for number, own in chosen.items()]

    @cached_property
    def _point_offset(self) -> float:
        return point_offset(self.dataset)

    def _objects(self, photo: Photo, chosen: Array) -> list[Labelled]:
        return list(labelled_objects(photo, self.dataset[photo.sample_index], chosen, self._point_offset))

    def _flip(self, model: ClassModel, shapes: Sequence[Shape]) -> Array | None:
        if model.handed if self.options.mirror is None else not self.options.mirror:
            return None
        return find_flip(shapes, self.dataset.flip_indices, point_count(self.dataset), self.recipe)

    def _model(self, classes: Sequence[ClassShape]) -> ShapeModel:
        count = point_count(self.dataset) if any(own.points is not None for own in classes) else 0
        if not count:
            classes = [own if own.flip is None else replace(own, flip=own.flip[:0]) for own in classes]
        has_masks = any(own.masks is not None for own in classes)
        return ShapeModel(tuple(classes), has_masks, count, point_offset=self._point_offset)
