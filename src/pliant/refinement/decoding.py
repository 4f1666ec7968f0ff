"""From the heads' outputs to boxes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.refinement.networks import CONTEXT, STRIDES

# A side lies REACH · exp(output) − OVERHANG strides from its cell, which may so lie just outside a thin box.
REACH, OVERHANG, MAX_OUTPUT = 3.0, 0.75, 4.0
OUTWARDS = np.array([-1, -1, 1, 1], np.float32)
CROP_BOX = (0.5 + OUTWARDS / (2 * CONTEXT)).astype(np.float32)
"""Where a box lies in its crop, in sides of the crop."""
SHIFT_UNIT = 0.1  # of the crop's side


@lru_cache(maxsize=8)
def anchors(height: int, width: int) -> Array:
    """(cells, 3) x, y and stride of the proposer's cells in an image of this size."""
    grids = (np.meshgrid(np.arange(s / 2, width, s), np.arange(s / 2, height, s), s) for s in STRIDES)
    return np.concatenate([np.stack(grid, axis=-1).reshape(-1, 3) for grid in grids], dtype=np.float32)


def flatten(levels: Sequence[Array]) -> Array:
    """(images, cells, channels) in the order of `anchors`."""
    return np.concatenate([level.reshape(len(level), -1, level.shape[3]) for level in levels], axis=1)


def unflatten(flat: Sequence[Array], outputs: Sequence[Array]) -> list[Array]:
    """Arrays like the flattened logits and sides, in the order of the proposer's `outputs`."""
    cuts = np.cumsum([level.shape[1] * level.shape[2] for level in outputs[:-2:2]])
    return [
        part for pair in zip(*(np.split(whole, cuts, axis=1) for whole in flat), strict=True) for part in pair
    ]


def proposed_boxes(sides: Array, cells: Array) -> Array:
    """(..., 4) boxes from the proposer's (..., 4) outputs at these `anchors`."""
    distances = REACH * np.exp(np.minimum(sides, MAX_OUTPUT)) - OVERHANG
    return cells[:, [0, 1, 0, 1]] + OUTWARDS * distances * cells[:, 2:]


def refined_boxes(shifts: Array) -> Array:
    """(N, 4) boxes in sides of the crop."""
    return CROP_BOX + np.float32(SHIFT_UNIT) * shifts


def crop_windows(found: Array) -> Array:
    """The (N, 4) windows that the refiner sees of these boxes."""
    return boxes.around(boxes.centres(found), CONTEXT * boxes.sides(found))


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def distinct(found: Array, scores: Array, overlap: float) -> Array:
    """The indices, best first, of the boxes that overlap no better one of them by more than this IoU."""
    order = np.argsort(-scores, kind="stable")
    return order[_sweep(np.ascontiguousarray(found[order], float), overlap)[0]]


def crowding(found: Array) -> Array:
    """For boxes in order, best first: the most by which IoU² with a better box exceeds that box's own worst.

    This is Matrix NMS (Wang et al., 2020): a box that is itself a duplicate hardly counts against others.
    """
    return _sweep(np.ascontiguousarray(found, float), 1.0)[1]


@kernel
def _sweep(found: Array, overlap: float) -> tuple[Array, Array]:
    alive, areas = np.ones(len(found), np.bool_), (found[:, 2] - found[:, 0]) * (found[:, 3] - found[:, 1])
    worst, excess = np.zeros(len(found)), np.zeros(len(found))
    for best in range(len(found)):
        for other in range(best + 1, len(found) if alive[best] else 0):
            if found[other, 0] < found[best, 2] and found[other, 2] > found[best, 0]:
                width = min(found[best, 2], found[other, 2]) - max(found[best, 0], found[other, 0])
                height = min(found[best, 3], found[other, 3]) - max(found[best, 1], found[other, 1])
                shared = max(width, 0) * max(height, 0)
                iou = shared / (areas[best] + areas[other] - shared + 1e-12)
                alive[other] &= iou <= overlap
                worst[other], excess[other] = (
                    max(worst[other], iou**2),
                    max(excess[other], iou**2 - worst[best]),
                )
    return alive, excess
