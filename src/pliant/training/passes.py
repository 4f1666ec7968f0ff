"""Passes over the images on behalf of several classes, which share decoding and pyramids.

Weights change only between batches of a fixed size, so the result does not depend on the threads.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from pliant.detection.class_model import Cascade, ClassModel
from pliant.detection.pyramid import Footprint
from pliant.detection.scanning import ScanSettings, find_objects
from pliant.execution.parallel import map_work
from pliant.execution.progress import Progress, tracked
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training import mining
from pliant.training.calibration import Folds, HeldOut
from pliant.training.learner import Learner
from pliant.training.options import Options
from pliant.training.photos import Photo, Photos
from pliant.training.positives import Positive, place_object

Item = TypeVar("Item")
Result = TypeVar("Result")


class Passes:
    def __init__(
        self,
        photos: Photos,
        models: Sequence[ClassModel],
        options: Options,
        jobs: int,
        progress: Progress | None,
    ) -> None:
        self.photos, self.options, self.jobs, self.progress = photos, options, jobs, progress
        self.learners = [Learner(model, options) for model in models]
        self.recipe = recipe = options.recipe
        self.round_visits = int(
            np.clip(recipe.places_a_round / photos.places(), recipe.min_visits, recipe.max_visits)
        )

    @property
    def models(self) -> list[ClassModel]:
        return [learner.model for learner in self.learners]

    def relabel(
        self, stage: str, *, to_grow: bool = False, with_near: bool = False, tilted: bool = False
    ) -> None:
        """Choose every box's window anew.

        `to_grow` keeps the fine cells that roots do not read yet, and `with_near` the windows for box
        regression. With `tilted`, a class with few examples also gets each one turned a little either way.
        """
        models, phase = self.models, self._random(stage).random() / self.photos.features.levels_per_octave
        footprints = [
            [
                (self.options.method.model if to_grow else component).footprint_on(component)
                for component in model.components
            ]
            for model in models
        ]
        with_near &= self.options.box_regression
        place = partial(self._place_objects, models, footprints, phase, with_near, tilted)
        found: list[tuple[list[Positive], list[Positive]]] = [([], []) for _ in models]
        for some in self._map(place, self.photos.showing(model.label for model in models), stage):
            for class_index, positive, near in some:
                found[class_index][0].append(positive)
                found[class_index][1].extend(near)
        for learner, (positives, near), own in zip(self.learners, found, footprints, strict=True):
            learner.take_positives(positives, near, own)

    def mine(self, stage: str, rounds: float = 1.0, *, cold: bool = False, converge: bool = False) -> None:
        """Collect negatives from so many rounds' worth of images, solving as they come.

        `cold` models have seen no negatives yet.
        """
        photos, recipe = self.photos, self.recipe
        count = max(
            min(int(rounds * self.round_visits), len(photos)),
            min(self.round_visits, recipe.max_repeats * len(photos)),
        )
        visits = mining.plan_visits(photos, count, self.options.angles, self._random(stage))
        visits = mining.with_stock(visits, photos, recipe.stock_scenes, self._random(f"{stage}, stock"))
        count = len(visits)
        steps = tracked(range(count), count, stage, self.progress)
        done, batch = (
            0,
            max(self.round_visits // (recipe.cold_batch_divisor if cold else recipe.warm_batch_divisor), 2),
        )
        while done < count:
            work = partial(mining.mine, photos, self.models, recipe, cold and not done)
            for found in map_work(work, visits[done : done + batch], self.jobs):
                next(steps)
                for class_index, component_index, negatives in found:
                    self.learners[class_index].take_negatives(component_index, negatives)
            done, batch = done + batch, min(2 * batch, 2 * self.round_visits)
            self._solve(everything=done >= count, converge=converge and done >= count)

    def grow(self, stage: str) -> None:
        """Turn the roots into gates, and grow the deformation models behind them."""
        recipe, count = self.recipe, max(self.round_visits // self.recipe.gate_visit_divisor, 1)
        visits = mining.plan_visits(self.photos, count, [0], self._random(stage))
        samples = list(
            self._map(partial(mining.sample_root_scores, self.photos, self.models, recipe), visits, stage)
        )
        for learner, scores in zip(self.learners, zip(*samples, strict=True), strict=True):
            components, positives = [], []
            for problem in learner.problems:
                component, choices = self.options.method.model.grow(
                    problem.component, problem.positives, self.options.growth
                )
                components.append(component)
                positives.append(problem.positives.chosen_by(component, choices))
            positive_scores = np.concatenate([problem.positives.scores for problem in learner.problems])
            usual, learner.gate_threshold = (
                mining.gate_threshold(np.concatenate(scores), positive_scores, share, recipe)
                for share in (1, self.options.method.model.gate_share)
            )
            threshold = usual if len(self.photos) < recipe.ample_photos else learner.gate_threshold
            cascade = Cascade(learner.model.components, threshold, recipe.gate_slope)
            learner.start(replace(learner.model, components=tuple(components), cascade=cascade), positives)

    def finish(self, stage: str, folds: Folds) -> list[tuple[ClassModel, HeldOut]]:
        """Each final model, and what it finds in the photos that were left out when it was refitted."""
        masks = [
            None,
            *(np.pad(folds.numbers == fold, (0, self.recipe.stock_scenes)) for fold in range(folds.count)),
        ]
        work = [(learner, mask) for mask in masks for learner in self.learners]
        refitted = list(self._map(lambda pair: pair[0].finished(pair[1]), work, f"{stage}: refitting"))
        final, *by_fold = (
            refitted[at : at + len(self.learners)] for at in range(0, len(work), len(self.learners))
        )

        def detect(photo: Photo) -> dict[str, Array]:
            models = [model for model in by_fold[folds.numbers[photo.number]] if model]
            settings = ScanSettings(self.photos.features.levels_per_octave, company=self.photos.plans)
            found = (
                find_objects(self.photos.view(photo), models, self.options.angles, settings) if models else []
            )
            return {
                model.label: some[: self.recipe.kept_candidates + 2 * len(photo.boxes)]
                for model, some in zip(models, found, strict=True)
            }

        found = list(zip(folds.checked, self._map(detect, folds.checked, stage), strict=True))
        return [
            (model, {photo.number: some[model.label] for photo, some in found if model.label in some})
            for model in final
            if model
        ]

    def _place_objects(
        self,
        models: list[ClassModel],
        footprints: list[list[Footprint]],
        phase: float,
        with_near: bool,
        tilted: bool,
        photo: Photo,
    ) -> list[tuple[int, Positive, list[Positive]]]:
        view, recipe, placed = self.photos.view(photo), self.recipe, []
        for class_index, model in enumerate(models):
            objects = photo.objects(model.label)
            draws = (
                np.random.default_rng([self.options.seed, photo.number]).random(len(objects)) * model.examples
            )
            random = np.random.default_rng([photo.number, int(phase * 1e9)])
            for box in objects[
                (boxes.sizes(objects) > recipe.min_positive_size * model.size_range[0])
                & (draws < recipe.max_positives)
            ]:
                place = partial(place_object, view, photo, box, model, footprints[class_index], recipe)
                best, near = place(self.options.angles, phase, with_near)
                if best is None:
                    continue
                placed.append((class_index, best, near))
                # Turning a box at the image's edge would show made-up pixels, so it only changes its scale.
                wider = boxes.around(boxes.centres(box), recipe.tilt_clearance * boxes.sides(box))
                clear = (boxes.clip(wider, *photo.size) == wider).all()
                for side in (1, -1) if tilted and model.examples < recipe.tilt_below_examples else ():
                    tilt = clear * side * random.uniform(*recipe.tilts)
                    copy, _ = place([best.angle + tilt], random.random(), False)
                    placed += [(class_index, replace(copy, is_copy=True), [])] if copy else []
        return placed

    def _solve(self, everything: bool, converge: bool) -> None:
        due = [
            (learner, component_index)
            for learner in self.learners
            for component_index in range(len(learner.problems))
            if everything or learner.is_stale(component_index)
        ]
        list(map_work(lambda pair: pair[0].solve(pair[1], converge), due, self.jobs))

    def _map(self, function: Callable[[Item], Result], items: Iterable[Item], stage: str) -> Iterator[Result]:
        items = list(items)
        return tracked(map_work(function, items, self.jobs), len(items), stage, self.progress)

    def _random(self, stage: str) -> np.random.Generator:
        return np.random.default_rng([self.options.seed, zlib.crc32(stage.encode())])
