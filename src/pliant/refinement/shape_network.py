"""The head that gives an object's mask and points, from a crop of its box that is stretched to a square.

It is the proposer's pyramid, summed into cells of stride 8. For the mask, each cell gives the logits of 4×4
sub-pixels. For each point, each cell votes: where the point is, whether it shows, and how much the vote
counts. Cells far from the point's usual place count less.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement.heads import Heads
from pliant.refinement.networks import STRIDES, Layers, Tensor, pyramid, residual_block
from pliant.refinement.tape import Weights

MARGIN, SUBPIXELS = 2, 4
"""Cells around the box, and the mask's pixels along a cell."""
MASK_SIDE = 64  # of a mean mask
MAX_MIRRORED_SIDE = 160  # a larger crop leaves no time for a look at its mirror image
_MASK_LAYERS = {"mask.classes": 0.0}
_POINT_LAYERS = {"weight.classes": 0.0, "x.classes": 0.0, "y.classes": 0.0, "shown.classes": 3.0}  # biases
OFFSET_UNIT = 0.1  # of the box's side


class Votes(NamedTuple):
    """(N, cells, K) arrays. `shares` sum to 1 over the cells; `x` and `y` are in sides of the box."""

    shares: Array
    x: Array
    y: Array
    shown: Array

    def mean(self, values: Array) -> Array:
        return np.einsum("nck,nck->nk", self.shares, values)

    def points(self) -> Array:
        return np.stack([self.mean(self.x), self.mean(self.y)], axis=-1)


def shape_head(layers: Layers[Tensor], maps: Sequence[Tensor], masks: bool, points: bool) -> list[Tensor]:
    """The mask's logits if there are `masks`; then, if there are `points`, what `count_votes` takes."""
    fine, middle, coarse = pyramid(layers, maps)
    cells = layers.add(fine, layers.upsample(layers.add(middle, layers.upsample(coarse))))
    cells = residual_block(layers, cells, "head")
    return [layers.dense(cells, name) for name in [*_MASK_LAYERS] * masks + [*_POINT_LAYERS] * points]


def first_weights(masks: bool, point_count: int) -> Weights:
    """The pretrained proposer's, with outputs that know nothing."""
    proposer = Heads.pretrained([]).proposer
    weights = {name: value for name, value in proposer.items() if not name.startswith(("classes", "sides"))}
    for layers, count in ((_MASK_LAYERS, masks * SUBPIXELS**2), (_POINT_LAYERS, point_count)):
        for name, bias in layers.items() if count else ():
            weights[name] = np.zeros((len(proposer["sides"]), count), np.float32)
            weights[f"{name}.bias"] = np.full(count, bias, np.float32)
    return weights


def context(side: int) -> float:
    """The side of a crop's window, in sides of its box."""
    return side / (side - 2 * MARGIN * STRIDES[0])


def crop_windows(found: Array, side: int) -> Array:
    return boxes.around(boxes.centres(found), context(side) * boxes.sides(found))


@cache
def grid_places(count: int, side: int) -> Array:
    """(count², 2) x, y in sides of the box: the middles of a grid that covers the crop, row by row."""
    steps = 0.5 + context(side) * ((np.arange(count) + 0.5) / count - 0.5)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2).astype(np.float32)


def unstacked(logits: Array) -> Array:
    """The mask's output as (N, rows, columns) sub-pixels of the whole crop."""
    count, cells = logits.shape[:2]
    blocks = logits.reshape(count, cells, cells, SUBPIXELS, SUBPIXELS).swapaxes(2, 3)
    return blocks.reshape(count, cells * SUBPIXELS, -1)


def squared_distances(cells: Array, points: Array) -> Array:
    """(N, cells, K), from (cells, 2) and (N, K, 2)."""
    x, y = (cells[:, axis, None] - points[:, None, :, axis].astype(np.float32) for axis in (0, 1))
    return x * x + y * y


def softmax(logits: Array) -> Array:
    """Over the cells. The floor keeps denormal numbers, which are slow, out of the gradients."""
    shares = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return shares / shares.sum(axis=1, keepdims=True)


def count_votes(outputs: Sequence[Array], usual: Array, reach: Array) -> Votes:
    """`usual` (N, K, 2) are the mean points, and `reach` (N, K) how far from them votes count."""
    count, rows = outputs[-1].shape[:2]
    cells = grid_places(rows, rows * STRIDES[0])
    weight, x, y, shown = (output.reshape(count, len(cells), -1) for output in outputs[-4:])
    prior = squared_distances(cells, usual) * (0.5 / reach[:, None] ** 2).astype(np.float32)
    return Votes(
        softmax(weight - prior), cells[:, :1] + OFFSET_UNIT * x, cells[:, 1:] + OFFSET_UNIT * y, shown
    )
