"""Passes over the images on behalf of several classes, which share decoding and pyramids.

Weights change only between batches of a fixed size, so the result does not depend on the threads.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.detector import find_objects
from pliant.detection.models import Dictionary
from pliant.detection.pyramid import Footprint
from pliant.detection.scanning import Settings
from pliant.execution.parallel import map_work
from pliant.execution.progress import Progress, tracked
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training import mining
from pliant.training.calibration import Folds, HeldOut
from pliant.training.deformations import grow, grown_footprint, relearn
from pliant.training.fitting import Problem
from pliant.training.learner import Learner
from pliant.training.options import Options
from pliant.training.photos import Album, Photo
from pliant.training.positives import Positive, place_object
from pliant.training.stock import STOCK_SCENES

Item = TypeVar("Item")
Result = TypeVar("Result")

_PLACES_A_ROUND = 2_000_000
_FEWEST_VISITS, _MOST_VISITS, _MOST_REPEATS = 16, 200, 6
_MOST_POSITIVES = 4000
_FEW_EXAMPLES = 200


class Passes:
    def __init__(
        self,
        album: Album,
        models: Sequence[ClassModel],
        options: Options,
        jobs: int,
        progress: Progress | None,
    ) -> None:
        self.album, self.options, self.jobs, self.progress = album, options, jobs, progress
        self.learners = [Learner(model, options) for model in models]
        self.round_visits = int(np.clip(_PLACES_A_ROUND / album.places(), _FEWEST_VISITS, _MOST_VISITS))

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
        models, phase = self.models, self._random(stage).random() / self.album.features.levels_per_octave
        footprints = [
            [grown_footprint(one, self.options) if to_grow else one.footprint for one in model.components]
            for model in models
        ]
        with_near &= self.options.box_regression
        place = partial(self._place_objects, models, footprints, phase, with_near, tilted)
        found: list[tuple[list[Positive], list[Positive]]] = [([], []) for _ in models]
        for some in self._map(place, self.album.showing(model.label for model in models), stage):
            for index, positive, near in some:
                found[index][0].append(positive)
                found[index][1].extend(near)
        for learner, (positives, near), own in zip(self.learners, found, footprints, strict=True):
            learner.take_positives(positives, near, own)

    def mine(self, stage: str, rounds: float = 1.0, *, closely: bool = False) -> None:
        """Collect negatives from so many rounds' worth of images, solving as they come."""
        photos = len(self.album.photos)
        count = max(
            min(int(rounds * self.round_visits), photos), min(self.round_visits, _MOST_REPEATS * photos)
        )
        visits = mining.plan_visits(self.album, count, self.options.angles, self._random(stage))
        visits = mining.with_stock(visits, self.album, self._random(f"{stage}, stock"))
        count = len(visits)
        cold = not any(len(problem.negatives) for learner in self.learners for problem in learner.problems)
        steps = tracked(range(count), count, stage, self.progress)
        done, batch = 0, max(self.round_visits // (16 if cold else 2), 2)
        while done < count:
            work = partial(mining.mine, self.album, self.models, cold and not done)
            for found in map_work(work, visits[done : done + batch], self.jobs):
                next(steps)
                for index, number, negatives in found:
                    self.learners[index].take_negatives(number, negatives)
            done, batch = done + batch, min(2 * batch, 2 * self.round_visits)
            self._solve(everything=done >= count, closely=closely and done >= count)

    def grow(self, stage: str) -> None:
        """Turn the roots into gates, and grow the deformation models behind them."""
        visits = mining.plan_visits(self.album, self.round_visits // 4, [0], self._random(stage))
        samples = list(self._map(partial(mining.sample_root_scores, self.album, self.models), visits, stage))
        for learner, scores in zip(self.learners, zip(*samples, strict=True), strict=True):
            model = learner.model
            roots = tuple(model.gate(number) for number in range(len(model.components)))
            pairs = zip(roots, learner.problems, strict=True)
            components, positives = zip(
                *(grow(root, one.positives, self.options) for root, one in pairs), strict=True
            )
            threshold = mining.gate_threshold(
                np.concatenate(scores), np.concatenate([one.positives.scores for one in learner.problems])
            )
            learner.start(
                replace(model, components=components, gates=roots, gate_threshold=threshold), positives
            )

    def relearn_flows(self) -> None:
        for learner in self.learners:
            learner.problems = [_relearned(problem, self.options) for problem in learner.problems]

    def finish(self, stage: str, folds: Folds) -> list[tuple[ClassModel, HeldOut]]:
        """Each final model, and what it finds in the photos that were left out when it was refitted."""
        masks = [None, *(np.pad(folds.numbers == fold, (0, STOCK_SCENES)) for fold in range(folds.count))]
        work = [(learner, mask) for mask in masks for learner in self.learners]
        refitted = list(self._map(lambda one: one[0].finished(one[1]), work, f"{stage}: refitting"))
        final, *by_fold = (
            refitted[at : at + len(self.learners)] for at in range(0, len(work), len(self.learners))
        )

        def detect(photo: Photo) -> dict[str, Array]:
            models = [model for model in by_fold[folds.numbers[photo.number]] if model]
            settings = Settings(self.album.features.levels_per_octave)
            found = (
                find_objects(self.album.view(photo), models, self.options.angles, settings) if models else []
            )
            return {
                model.label: some[: 50 + 2 * len(photo.boxes)]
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
        view, placed = self.album.view(photo), []
        for index, model in enumerate(models):
            objects = photo.objects(model.label)
            lots = (
                np.random.default_rng([self.options.seed, photo.number]).random(len(objects)) * model.examples
            )
            random = np.random.default_rng([photo.number, int(phase * 1e9)])
            for box in objects[
                (boxes.sizes(objects) > 0.75 * model.size_range[0]) & (lots < _MOST_POSITIVES)
            ]:
                place = partial(place_object, view, photo, box, model, footprints[index])
                best, near = place(self.options.angles, phase, with_near)
                if best is None:
                    continue
                placed.append((index, best, near))
                # Turning a box at the image's edge would show made-up pixels, so it only changes its scale.
                wider = boxes.around(boxes.centres(box), 1.15 * boxes.sides(box))
                clear = (boxes.clip(wider, *photo.size) == wider).all()
                for side in (1, -1) if tilted and model.examples < _FEW_EXAMPLES else ():
                    tilt = clear * side * random.uniform(*view.features.tilts)
                    copy, _ = place([best.angle + tilt], random.random(), False)
                    placed += [(index, replace(copy, is_copy=True), [])] if copy else []
        return placed

    def _solve(self, everything: bool, closely: bool) -> None:
        due = [
            (learner, number)
            for learner in self.learners
            for number in range(len(learner.problems))
            if everything or learner.is_stale(number)
        ]
        list(map_work(lambda one: one[0].solve(one[1], closely), due, self.jobs))

    def _map(self, function: Callable[[Item], Result], items: Iterable[Item], stage: str) -> Iterator[Result]:
        items = list(items)
        return tracked(map_work(function, items, self.jobs), len(items), stage, self.progress)

    def _random(self, stage: str) -> np.random.Generator:
        return np.random.default_rng([self.options.seed, zlib.crc32(stage.encode())])


def _relearned(problem: Problem, options: Options) -> Problem:
    if not isinstance(problem.component, Dictionary):
        return problem
    component, positives = relearn(problem.component, problem.positives, options)
    return Problem(component, positives, problem.negatives.scored_by(component))
