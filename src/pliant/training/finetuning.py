"""The second stage's schedule: rounds in which the heads learn side by side, each from a few dozen photos.

The photos of one fold are held out at first. The detector is judged on them as it then stands, and they join
in for the rest. The refiner learns from what the proposer made of the round before, so that the two share
nothing within a round and the result does not depend on the threads.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from pliant.detection.second_stage import backbone_of
from pliant.execution.parallel import map_work
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement.heads import Heads
from pliant.refinement.losses import Truth
from pliant.refinement.networks import STRIDES
from pliant.training.augmentation import Sampler, Scene, Symmetry
from pliant.training.effort import usual_rounds
from pliant.training.head_learners import Mined, ProposerLearner, RefinerLearner
from pliant.training.options import Options
from pliant.training.photos import Photo
from pliant.training.symmetry import find_symmetry
from pliant.training.working_photos import WorkingPhotos


class Finetuning:
    """`effort` multiplies the number of rounds. Heads that know no class yet `adapt` to the photos."""

    def __init__(
        self,
        photos: WorkingPhotos,
        start: Heads,
        options: Options,
        mirror: bool,
        effort: float,
        adapt: bool,
        threads: int,
    ) -> None:
        self._photos, self._labels, self._options, self._threads = photos, start.labels, options, threads
        recipe, network = options.recipe, backbone_of(photos.features).network
        self._recipe, self._random = recipe, np.random.default_rng([options.seed, 1])
        self._at_once = min(recipe.photos_a_round, photos.at_once)
        self.rounds = max(round(effort * usual_rounds(photos, recipe)), 2)
        self._proposer = ProposerLearner(start.proposer, network, self._tile_side(), recipe)
        self._refiner = RefinerLearner(start.refiner, network, recipe, adapt)
        some = self._random.permutation(len(photos))[: self._at_once]
        scenes = list(map_work(lambda number: self._scene(photos[number], 0, 1), some, threads))
        self._symmetry: Symmetry = find_symmetry(network, scenes, mirror, recipe)
        self._mined: list[list[Mined]] = []

    @property
    def heads(self) -> Heads:
        proposer, refiner = (
            {name: value.copy() for name, value in learner.optimiser.weights.items()}
            for learner in (self._proposer, self._refiner)
        )
        return Heads(self._labels, proposer, refiner)

    def run(self, weights: Array, rounds: int, last_pace: float) -> Iterator[None]:
        """Yield after each round. Photos are drawn by their `weights`, and the rate ends at `last_pace`."""
        recipe, queue = self._recipe, np.empty(0, np.int64)
        for count in range(rounds):
            if len(queue) < self._at_once:
                queue = self._random.permutation(np.flatnonzero(weights))
            numbers, queue = queue[: self._at_once], queue[self._at_once :]
            angles = self._random.uniform(-1, 1, len(numbers)) * self._options.rotate
            angles *= self._random.random(len(numbers)) < recipe.turned_photos
            work = [
                (self._photos[number], angle, weights[number])
                for number, angle in zip(numbers, angles, strict=True)
            ]
            scenes = list(map_work(lambda arguments: self._scene(*arguments), work, self._threads))
            self._round(
                scenes, self._paces(count, rounds, last_pace), last_pace if count == rounds - 1 else None
            )
            yield

    def _round(self, scenes: Sequence[Scene], paces: Array, closing_pace: float | None) -> None:
        recipe, proposals = self._recipe, [some for mined in self._mined for some in mined]
        tiles, crops = (Sampler(scenes, self._symmetry, recipe, random) for random in self._random.spawn(2))

        def refine() -> list[Mined]:
            self._refiner.collect(crops, proposals)
            if closing_pace is None:
                self._refiner.learn(crops.random, recipe.epochs_a_round)
            else:
                self._refiner.learn(crops.random, recipe.closing_epochs[closing_pace == 0], closing_pace / 4)
            return []

        tasks: list[Callable[[], list[Mined]]] = [partial(self._proposer.learn, tiles, paces), refine]
        mined, _ = map_work(lambda task: task(), tasks, self._threads)
        # Proposals hold their photos in memory, so a large set keeps only the last round's.
        kept = recipe.mined_rounds if len(self._photos) <= self._at_once and not self._options.rotate else 1
        self._mined = [*self._mined, mined][-kept:]

    def _paces(self, count: int, rounds: int, last_pace: float) -> Array:
        """Up over the first steps, level, then straight down."""
        steps = self._recipe.proposer_steps
        taken = count * steps + np.arange(1, steps + 1)
        left = 1 - (taken - 1) / (rounds * steps)
        falling = last_pace + (1 - last_pace) * left / self._recipe.decay_share
        return np.minimum(np.minimum(taken / self._recipe.warm_up_steps, falling), 1)

    def _tile_side(self) -> int:
        """Large enough for most objects, and no larger than the photos."""
        zoom, recipe = self._photos.stage.scale.zoom, self._recipe
        sizes = np.concatenate(
            [
                boxes.sizes(photo.boxes[np.isin(photo.labels, self._labels)]) * zoom(photo.size)
                for photo in self._photos
            ]
        )
        side = min(
            recipe.tile_in_objects * np.quantile(sizes, recipe.tile_quantile),
            math.sqrt(self._photos.working_pixels),
        )
        return STRIDES[-1] * round(np.clip(side, *recipe.tile_sides) / STRIDES[-1])

    def _scene(self, photo: Photo, angle: float, weight: float) -> Scene:
        """Boxes of other classes are background, unless they are ignored."""
        view, known = self._photos.detailed(photo), np.isin(photo.labels, self._labels) | photo.ignore
        found = photo.boxes[known]
        if angle:
            view = view.turned(angle)
            found = boxes.around(view.from_image(boxes.centres(found)), view.enclosing(boxes.sides(found)))
        classes = np.array([(*self._labels, label).index(label) for label in photo.labels[known]], int)
        truth = Truth(found / view.reduction, classes, photo.ignore[known])
        zoom = self._photos.stage.scale.zoom(photo.size) * view.reduction
        return Scene(photo.number, view.octaves, np.divide(view.size, view.reduction), zoom, truth, weight)
