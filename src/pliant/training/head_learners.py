"""The steps of gradient descent of each head. The backbone is frozen, and sees every picture once."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pliant.features.networks import Network
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement import decoding, losses, networks
from pliant.refinement.heads import head_maps, summarise
from pliant.refinement.optimiser import Optimiser
from pliant.refinement.tape import Tape, Weights
from pliant.training.augmentation import Cutting, Sampler, Scene, visible_part
from pliant.training.recipe import Recipe

_CODES_A_DEVIATION = 20
_UNIT_SQUARE = np.array([0.0, 0, 1, 1])


class Mined(NamedTuple):
    """A box that the proposer believed in, and how much the refiner should see of it."""

    scene: Scene
    box: Array
    weight: float


class ProposerLearner:
    def __init__(self, weights: Weights, network: Network, tile: int, recipe: Recipe) -> None:
        self.optimiser, self._network, self._tile, self._recipe = (
            Optimiser(weights, recipe.proposer_momentum),
            network,
            tile,
            recipe,
        )
        self._usual_total = 0.0

    def learn(self, sampler: Sampler, paces: Iterable[float]) -> list[Mined]:
        """One step at each of these shares of the full rate. Returns the proposals made on the way."""
        recipe, tile, mined = self._recipe, self._tile, []
        cells = decoding.anchors(tile, tile)
        for pace in paces:
            pixels = np.empty((max(round(recipe.pixels_a_step / tile**2), 2), tile, tile, 3), np.uint8)
            cuttings = [sampler.tile(out) for out in pixels]
            truths = [visible_part(cutting.truth, _UNIT_SQUARE, recipe.min_visible) for cutting in cuttings]
            truths = [truth._replace(boxes=truth.boxes * tile) for truth in truths]
            tape = Tape(self.optimiser.weights, recording=True)
            outputs = tape.run(networks.proposer, head_maps(self._network, pixels))
            logits, sides = decoding.flatten(outputs[::2]), decoding.flatten(outputs[1::2])
            *gradients, total = losses.proposer_gradients(logits, sides, cells, truths, *recipe.proposer_loss)
            # So few tiles hold a very uneven number of objects.
            self._usual_total += (0.1 if self._usual_total else 1) * (max(total, 2) - self._usual_total)
            levels = decoding.unflatten(
                [gradient / ((total + self._usual_total) / 2) for gradient in gradients], outputs
            )
            self.optimiser.step(tape.backward(levels), pace * recipe.proposer_rate)
            for cutting, own_logits, own_sides in zip(cuttings, logits, sides, strict=True):
                mined += self._mine(cutting, decoding.sigmoid(own_logits.max(axis=1)), own_sides, cells)
        return mined

    def _mine(self, cutting: Cutting, scores: Array, sides: Array, cells: Array) -> list[Mined]:
        recipe, scene = self._recipe, cutting.scene
        likely = np.flatnonzero(scores > recipe.min_mined_score)
        likely = likely[np.argsort(-scores[likely], kind="stable")[: 10 * recipe.mined_a_tile]]
        found = boxes.clip(decoding.proposed_boxes(sides[likely], cells[likely]) / self._tile, 1, 1)
        kept = decoding.distinct(found, scores[likely], recipe.same_mined)[: recipe.mined_a_tile]
        found, weights = cutting.to_scene(found[kept]), np.sqrt(scores[likely][kept])
        overlaps = boxes.iou(found, scene.truth.boxes).max(axis=1, initial=0)
        weights[overlaps > recipe.mined_hit] *= recipe.mined_hit_weight
        usable = boxes.sides(found).min(axis=1) > 2
        return [Mined(scene, box, weight) for box, weight in zip(found[usable], weights[usable], strict=True)]


class RefinerLearner:
    """Crops are kept as their standardised summaries, in bytes. Once there are too many, the oldest go."""

    def __init__(self, weights: Weights, network: Network, recipe: Recipe, adapt: bool) -> None:
        """To `adapt` is to standardise by the first crops, not by those that the weights were trained on."""
        self.optimiser, self._network, self._recipe = (
            Optimiser(weights, recipe.refiner_momentum),
            network,
            recipe,
        )
        self._codes = np.empty((recipe.kept_crops, len(weights["summary.mean"])), np.int8)
        self._targets = np.empty(recipe.kept_crops, losses.CROP_TARGET)
        self._seen, self._adapt = 0, adapt

    def collect(self, sampler: Sampler, mined: Sequence[Mined]) -> None:
        recipe, weights, odds = (
            self._recipe,
            self.optimiser.weights,
            np.cumsum([some.weight for some in mined]),
        )
        pixels = np.empty((recipe.crops_a_round, networks.CROP_SIDE, networks.CROP_SIDE, 3), np.uint8)
        places = (self._seen + np.arange(len(pixels))) % recipe.kept_crops
        self._targets[places] = [
            losses.crop_target(self._crop(sampler, mined, odds, out).truth) for out in pixels
        ]
        summaries = summarise(self._network, pixels)
        if self._adapt and not self._seen:
            deviations = summaries.std(axis=0)
            weights["summary.mean"] = summaries.mean(axis=0)
            weights["summary.gain"] = 1 / (deviations + recipe.deviation_floor * deviations.mean() + 1e-6)
        summaries -= weights["summary.mean"]
        summaries *= weights["summary.gain"] * _CODES_A_DEVIATION
        self._codes[places] = np.rint(summaries.clip(-127, 127))
        self._seen += len(pixels)

    def learn(self, random: np.random.Generator, epochs: float, last_pace: float = 1) -> None:
        """Go over the kept crops, at a rate that falls from the full one to `last_pace` of it."""
        recipe, kept = self._recipe, min(self._seen, len(self._codes))
        steps = math.ceil(epochs * kept / recipe.crops_a_step)
        order = np.resize(random.permutation(kept), (steps, recipe.crops_a_step))
        # Drawing a mask costs as much as the step, so each step takes a run of these.
        shown = random.random((2 * recipe.crops_a_step, self._codes.shape[1]), np.float32) > recipe.dropout
        masks = shown * np.float32(1 / (_CODES_A_DEVIATION * (1 - recipe.dropout)))
        for chosen, pace in zip(order, np.linspace(1, last_pace, steps), strict=True):
            tape = Tape(self.optimiser.weights, recording=True)
            summaries = self._codes[chosen] * masks[random.integers(len(chosen)) :][: len(chosen)]
            logits, shifts = (
                output[:, 0, 0] for output in tape.run(networks.refiner, [summaries[:, None, None]])
            )
            gradients = losses.refiner_gradients(
                logits, shifts, self._targets[chosen], recipe.refiner_box_weight
            )
            self.optimiser.step(tape.backward(gradients), pace * recipe.refiner_rate, recipe.refiner_decay)

    def _crop(self, sampler: Sampler, mined: Sequence[Mined], odds: Array, out: Array) -> Cutting:
        recipe, random = self._recipe, sampler.random
        kind, (least, most) = random.random(), recipe.box_spreads
        if kind < recipe.mined_crops and mined:
            scene, box, _ = mined[sampler.draw(odds)]
            return sampler.crop(scene, box, 2 * least, out)
        scene, own = sampler.object()
        if own is not None and kind < 1 - recipe.random_crops:
            return sampler.crop(scene, own, random.uniform(least, most), out, own)
        sides, scene = scene.size / 4 if own is None else boxes.sides(own), sampler.scene()
        return sampler.crop(scene, boxes.around(random.random(2) * scene.size, sides), most, out)
