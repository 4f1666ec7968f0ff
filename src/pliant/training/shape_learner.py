"""Gradient descent of the head for masks and points, on bent and recoloured crops of the labelled objects."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pliant.detection.shapes import ClassShape, Shape, ShapeModel
from pliant.detection.view import View
from pliant.execution.parallel import map_work
from pliant.features.networks import Network
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.refinement import shape_network, windows
from pliant.refinement.decoding import sigmoid
from pliant.refinement.networks import STRIDES
from pliant.refinement.optimiser import Optimiser
from pliant.refinement.shape_network import OFFSET_UNIT, SUBPIXELS, grid_places
from pliant.refinement.tape import Tape
from pliant.training.shape_examples import Labelled, cut_mask
from pliant.training.shape_recipe import ShapeRecipe

_BUMPS = np.stack(np.meshgrid(*[np.linspace(0, 1, 4)] * 2), axis=-1).reshape(-1, 2)
_GREY = np.array([0.3, 0.59, 0.11])


class Patch(NamedTuple):
    """An object's surroundings as a square of R, G, B and mask. `extent` is in sides of its box."""

    label: str
    pixels: Array
    sides: Array
    extent: Array
    shape: Shape

    @classmethod
    def of(cls, labelled: Labelled, view: View, crop: int, turns: bool, recipe: ShapeRecipe) -> "Patch":
        """For crops of `crop` pixels. An object that `turns` far needs as much room across as along."""
        sides = boxes.sides(labelled.box)
        extent = recipe.patch_context * (sides.max() / sides if turns else np.ones(2))
        window = boxes.around(boxes.centres(labelled.box), extent * sides)
        side = round(recipe.patch_context * crop / shape_network.context(crop))
        colours, mask = np.empty((side, side, 3), np.uint8), np.zeros((side, side), np.uint8)
        windows.cut(view.octaves, window / view.reduction, colours)
        if labelled.mask is not None:
            mask = cut_mask(labelled.mask, window, side)
        return cls(labelled.label, np.dstack([colours, mask]), sides, extent, labelled.shape(labelled.box))


class Batch(NamedTuple):
    """The backbone's maps of N crops. Masks are laid out as the head's output; NaN stands for no label."""

    maps: list[Array]
    classes: list[ClassShape]
    masks: Array
    points: Array


class ShapeLearner:
    def __init__(
        self,
        start: ShapeModel,
        patches: Sequence[Patch],
        network: Network,
        rotate: float,
        recipe: ShapeRecipe,
    ) -> None:
        assert start.weights is not None
        self.optimiser = Optimiser(start.weights, recipe.momentum)
        self._model, self._patches, self._network, self._recipe = start, patches, network, recipe
        self._classes, self._rotate = {own.label: own for own in start.classes}, min(rotate, 180)
        self._side = start.crop_side
        self._places = grid_places(self._side, self._side)
        self._basis = self._warp_basis(self._places)
        _, classes, counts = np.unique([patch.label for patch in patches], False, True, True)
        odds = counts[classes] ** -recipe.class_balance
        self._odds = odds / odds.sum()

    def run(self, steps: int, seed: int, threads: int) -> Iterator[None]:
        """Yield after each step. Every batch has a seed of its own, so any thread may make it."""
        recipe, model = self._recipe, self._model
        head = partial(shape_network.shape_head, masks=model.has_masks, points=model.point_count > 0)
        seeds = ([seed, 2, step] for step in range(steps))
        for step, batch in enumerate(map_work(self._batch, seeds, threads)):
            tape = Tape(self.optimiser.weights, recording=True)
            outputs = tape.run(head, batch.maps)
            gradients = [mask_gradient(outputs[0], batch.masks, recipe)] if model.has_masks else []
            if model.point_count:
                gradients += point_gradients(outputs, batch.points, *self._priors(batch.classes), recipe)
            pace = min((step + 1) / recipe.warm_up_steps, (1 - step / steps) / recipe.decay_share, 1)
            self.optimiser.step(tape.backward(gradients), pace * recipe.rates[model.point_count > 0])
            yield

    def _priors(self, classes: Sequence[ClassShape]) -> tuple[Array, Array]:
        ones = np.ones(self._model.point_count)
        usual = [np.outer(ones, [0.5, 0.5]) if own.points is None else own.points[0] for own in classes]
        return np.array(usual), np.array([ones if own.reach is None else own.reach for own in classes])

    def _batch(self, seed: Sequence[int]) -> Batch:
        random, side = np.random.default_rng(seed), self._side
        count, cells = max(self._recipe.pixels_a_step // side**2, 1), side // STRIDES[0]
        patches = [self._patches[at] for at in random.choice(len(self._patches), count, p=self._odds)]
        pixels, masks = (
            np.empty((count, side, side, 3), np.uint8),
            np.zeros((count, side // 2, side // 2), np.float32),
        )
        points = np.full((count, self._model.point_count, 2), np.nan)
        for at, patch in enumerate(patches):
            points[at] = self._crop(patch, random, pixels[at], masks[at])
            if patch.shape.mask is None:
                masks[at] = np.nan
        masks = masks.reshape(count, cells, SUBPIXELS, cells, SUBPIXELS).swapaxes(2, 3)
        classes = [self._classes[patch.label] for patch in patches]
        return Batch(self._network.maps(pixels), classes, masks.reshape(count, cells, cells, -1), points)

    def _crop(self, patch: Patch, random: np.random.Generator, pixels: Array, mask: Array) -> Array | float:
        """Fill in `pixels` and `mask`, and return the points."""
        recipe, flip, points = self._recipe, self._classes[patch.label].flip, patch.shape.points
        angle = random.normal(0, recipe.turn[points is not None])
        angle = np.radians(angle + random.uniform(-1, 1) * self._rotate * random.integers(2))
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        sides = np.sqrt(rotation**2 @ patch.sides**2)  # of the turned ellipse's box
        sides *= np.exp(random.normal(0, recipe.zoom) + random.normal(0, recipe.stretch, 2))
        if flip is not None and random.random() < 0.5:
            sides[0], points = -sides[0], None if points is None else points[flip]
        # A place in the crop's box comes from `basis @ warp` in the labelled box.
        linear, bends = sides[:, None] * rotation / patch.sides, random.normal(0, recipe.bend, _BUMPS.shape)
        warp = np.vstack([np.eye(2), random.normal(0, recipe.shift, 2), bends - bends.mean(axis=0)])
        places = self._basis @ (warp @ linear / patch.extent).astype(np.float32)
        _sample(patch.pixels, places.reshape(*pixels.shape[:2], 2), self._colours(random), pixels, mask)
        if points is None:
            return np.nan
        wanted = (points - 0.5) @ np.linalg.inv(linear)
        moved = wanted + 0.5
        for _ in range(8):  # the bends are small, so this converges
            moved += wanted - self._warp_basis(moved) @ warp
        return moved

    def _warp_basis(self, places: Array) -> Array:
        distances = np.square(places[:, None] - _BUMPS).sum(axis=2)
        bumps = np.exp(-distances / (2 * self._recipe.bump_width**2)).clip(1e-9)
        return np.column_stack([places - 0.5, np.ones(len(places)), bumps]).astype(np.float32)

    def _colours(self, random: np.random.Generator) -> Array:
        saturation, contrast, tint = self._recipe.colour_spreads
        vivid, gains = (
            np.exp(random.normal(0, saturation)),
            random.normal(0, contrast) + random.normal(0, tint, (3, 1)),
        )
        matrix = (vivid * np.eye(3) + (1 - vivid) * _GREY) * np.exp(gains)
        offset = (1 - matrix.sum() / 3) * random.uniform(0, 128) + 255 * random.normal(
            0, self._recipe.brightness
        )
        return np.column_stack([matrix, np.full(3, offset)]).astype(np.float32)


def mask_gradient(logits: Array, masks: Array, recipe: ShapeRecipe) -> Array:
    """Of the cross-entropy, less each crop's soft IoU, which makes thin objects count as much as others."""
    chances, axes = sigmoid(logits), (1, 2, 3)
    shared = (chances * masks).mean(axis=axes, keepdims=True)
    union = (chances + masks).mean(axis=axes, keepdims=True) - shared + 1e-3
    overlap = chances * (1 - chances) * (masks - (1 - masks) * shared / union) / union
    return np.nan_to_num(chances - masks - recipe.overlap_weight * overlap) * (
        recipe.mask_weight / logits.size
    )


def point_gradients(
    outputs: Sequence[Array], truth: Array, usual: Array, reach: Array, recipe: ShapeRecipe
) -> list[Array]:
    """Of the loss that `ShapeRecipe` weighs, with distances in `OFFSET_UNIT`s."""
    votes, rows = shape_network.count_votes(outputs, usual, reach), outputs[-1].shape[1]
    shown = np.isfinite(truth[..., 0])
    known = (shown / np.float32(max(shown.sum(), 1)))[:, None].astype(np.float32)
    truth = np.nan_to_num(truth).astype(np.float32)
    distances = shape_network.squared_distances(grid_places(rows, rows * STRIDES[0]), truth)
    near = shape_network.softmax(distances * (-0.5 / recipe.vote_spread**2))
    errors = votes.points() - truth
    pulls = recipe.point_weight * errors / np.sqrt(np.square(errors).sum(axis=2, keepdims=True) + 1e-5)
    x, y = votes.x - truth[:, None, :, 0], votes.y - truth[:, None, :, 1]
    pull_x, pull_y = pulls[:, None, :, 0] * votes.shares, pulls[:, None, :, 1] * votes.shares
    weight = (pull_x * (x - errors[:, None, :, 0]) + pull_y * (y - errors[:, None, :, 1])) / OFFSET_UNIT
    weight += recipe.share_weight * (votes.shares - near)
    near *= recipe.vote_weight / np.sqrt(x * x + y * y + 1e-5)
    doubts = (sigmoid(votes.mean(votes.shown)) - shown) * shown.any(axis=1, keepdims=True)
    doubts *= recipe.shown_weight / shown.size
    return [
        known * weight,
        known * (pull_x + near * x),
        known * (pull_y + near * y),
        votes.shares * doubts[:, None],
    ]


@kernel
def _sample(patch: Array, places: Array, colours: Array, pixels: Array, mask: Array) -> None:
    """Bilinear, at `places` in sides of the patch from its middle. `mask` gains the means of 2×2 pixels."""
    side, value = len(patch), np.empty(4, np.float32)
    for row in range(len(pixels)):
        for column in range(len(pixels)):
            x = min(max((places[row, column, 0] + 0.5) * side - 0.5, 0), side - 1.001)
            y = min(max((places[row, column, 1] + 0.5) * side - 0.5, 0), side - 1.001)
            left, top = int(x), int(y)
            across, down = np.float32(x - left), np.float32(y - top)
            for i in range(4):
                a, b = np.float32(patch[top, left, i]), np.float32(patch[top, left + 1, i])
                c, d = np.float32(patch[top + 1, left, i]), np.float32(patch[top + 1, left + 1, i])
                upper, lower = a + across * (b - a), c + across * (d - c)
                value[i] = upper + down * (lower - upper)
            for i in range(3):
                mixed = colours[i, 0] * value[0] + colours[i, 1] * value[1] + colours[i, 2] * value[2]
                pixels[row, column, i] = min(max(mixed + colours[i, 3] + 0.5, 0), 255)
            mask[row // 2, column // 2] += value[3] / (4 * 255)
