"""The gradients of the heads' losses with respect to their outputs.

A class's target is not 1 but how well the box fits, so that one score ranks both. Its gradient is that of the
cross-entropy, times |error|^focus, which keeps the many easy cells from drowning the rest. A side pays its
distance from the truth as a share of the two boxes' joint extent, which near the truth is 1 − IoU.

The proposer's cells are assigned as in task-aligned learning (Feng et al., 2021): each object takes the cells
inside it that already have the best score^½ · IoU². Twice the usual number of cells, and a third of the usual
power, teach more in so few steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement import decoding
from pliant.refinement.networks import STRIDES

_CELLS_AN_OBJECT = 20
_MIN_REGRESSED_IOU = 0.3
_FIT_RAMP = 0.25, 0.85
CROP_TARGET = np.dtype([("class", "i8"), ("iou", "f4"), ("box", "f4", 4)])


class Truth(NamedTuple):
    """The (N, 4) boxes in one picture, their class indices, and which are ignored."""

    boxes: Array
    classes: Array
    ignore: Array


def proposer_gradients(
    logits: Array, sides: Array, cells: Array, truths: Sequence[Truth], focus: float, box_weight: float
) -> tuple[Array, Array, float]:
    """For (images, cells, classes) `logits` and (images, cells, 4) `sides`; and the sum of the targets."""
    scores, found = decoding.sigmoid(logits), decoding.proposed_boxes(sides, cells)
    errors, side_gradients, total = scores.copy(), np.zeros_like(sides), 0.0
    for image, truth in enumerate(truths):
        if truth.ignore.any():
            errors[image, _is_doubtful(found[image], truth.boxes[truth.ignore])] = 0
        objects, classes = truth.boxes[~truth.ignore], truth.classes[~truth.ignore]
        if not len(objects):
            continue
        chosen, owners, fits = _assign(found[image], scores[image], cells, objects, classes)
        errors[image, chosen] = scores[image, chosen]
        errors[image, chosen, classes[owners]] -= fits
        slopes = decoding.OUTWARDS * decoding.REACH * np.exp(sides[image, chosen]) * cells[chosen, 2:]
        pulls = _side_gradients(found[image, chosen], objects[owners]) * slopes
        side_gradients[image, chosen] = box_weight * np.maximum(fits, 0.05)[:, None] * pulls
        total += float(fits.sum())
    return errors * np.abs(errors) ** focus, side_gradients, total


def crop_target(truth: Truth) -> tuple[int, float, Array]:
    """The class index, IoU and box of the object that a crop's box fits best, all in sides of the crop.

    The IoU is −1 if the box may show something that is ignored.
    """
    overlaps = boxes.iou(decoding.CROP_BOX[None], truth.boxes)[0]
    nearest = overlaps.argmax() if len(overlaps) else None
    if nearest is None:
        return 0, 0.0, decoding.CROP_BOX
    clear = not truth.ignore.any() or (overlaps[nearest] >= 0.5 and not truth.ignore[nearest])
    if not clear and _is_doubtful(decoding.CROP_BOX[None], truth.boxes[truth.ignore])[0]:
        return 0, -1.0, decoding.CROP_BOX
    return (
        (0, 0.0, decoding.CROP_BOX)
        if truth.ignore[nearest]
        else (truth.classes[nearest], overlaps[nearest], truth.boxes[nearest])
    )


def refiner_gradients(logits: Array, shifts: Array, targets: Array, box_weight: float) -> tuple[Array, Array]:
    """For (crops, classes) `logits` and (crops, 4) `shifts`, from their `CROP_TARGET` records."""
    errors, overlaps = decoding.sigmoid(logits), targets["iou"]
    errors[np.arange(len(errors)), targets["class"]] -= np.interp(overlaps, _FIT_RAMP, (0, 1))
    errors[overlaps < 0] = 0
    weights = box_weight * decoding.SHIFT_UNIT * overlaps * (overlaps > _MIN_REGRESSED_IOU)
    return errors, weights[:, None] * _side_gradients(decoding.refined_boxes(shifts), targets["box"])


def _assign(
    found: Array, scores: Array, cells: Array, objects: Array, classes: Array
) -> tuple[Array, Array, Array]:
    """The cells that answer for an object, which object, and their targets."""
    reach = np.maximum(boxes.sides(objects), STRIDES[0] + 0.01) / 2
    middles = boxes.centres(objects)
    owners, chosen = np.nonzero(
        (np.abs(cells[:, 0] - middles[:, :1]) < reach[:, :1])
        & (np.abs(cells[:, 1] - middles[:, 1:]) < reach[:, 1:])
    )
    overlaps = _paired_iou(found[chosen], objects[owners]) + 1e-3
    merits = np.sqrt(scores[chosen, classes[owners]] + 1e-9) * overlaps**2
    order = np.lexsort((-merits, owners))
    order = order[np.arange(len(order)) - np.searchsorted(owners, owners[order]) < _CELLS_AN_OBJECT]
    # A cell that several objects want goes to the one that it fits best.
    order = order[np.argsort(-overlaps[order], kind="stable")]
    order = order[np.unique(chosen[order], return_index=True)[1]]
    chosen, owners, overlaps, merits = chosen[order], owners[order], overlaps[order], merits[order]
    best_merit, best_overlap = np.zeros((2, len(objects)))
    np.maximum.at(best_merit, owners, merits)
    np.maximum.at(best_overlap, owners, overlaps)
    return chosen, owners, merits / best_merit[owners] * best_overlap[owners]


def _paired_iou(first: Array, second: Array) -> Array:
    shared = boxes.areas(np.hstack([np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]]))
    return shared / (boxes.areas(first) + boxes.areas(second) - shared)


def _side_gradients(found: Array, objects: Array) -> Array:
    joint = np.maximum(found, objects)[..., 2:] - np.minimum(found, objects)[..., :2]
    joint = np.concatenate([joint, joint], axis=-1)
    # Quadratic within a fiftieth of the side, so that a good box comes to rest.
    return np.clip((found - objects) / (0.02 * joint), -1, 1) / joint


def _is_doubtful(found: Array, ignored: Array) -> Array:
    return ((boxes.coverage(found, ignored) > 0.5) | (boxes.iou(found, ignored) > 0.3)).sum(axis=1) > 0
