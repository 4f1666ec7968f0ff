"""One box an object: suppression within a class, and rivalry between look-alike classes."""

import numpy as np

from pliant import boxes
from pliant.arrays import Array
from pliant.kernels import kernel

_SAME_OBJECT = 0.5


def suppress(candidates: Array, overlap: float) -> Array:
    """`CANDIDATE` records, best first, without those that lie by more than `overlap` in a better one."""
    order = np.argsort(-candidates["score"], kind="stable")
    found = np.ascontiguousarray(candidates["box"][order])
    return candidates[order[_survivors(found, np.argsort(found[:, 0], kind="stable"), overlap)]]


def log_share_left(found: Array, log_odds: Array, rival_boxes: Array, rival_log_odds: Array) -> Array:
    """For each box, log(1 − p) of the most confident rival on the same object that beats it, or 0."""
    strongest = np.full(len(found), -np.inf)
    for start in range(0, len(rival_boxes), 256):
        theirs = rival_log_odds[start : start + 256]
        beaten = (boxes.iou(found, rival_boxes[start : start + 256]) > _SAME_OBJECT) & (
            theirs > log_odds[:, None]
        )
        strongest = np.maximum(strongest, np.where(beaten, theirs, -np.inf).max(axis=1))
    return -np.logaddexp(0, strongest)


@kernel
def _survivors(found: Array, by_left: Array, overlap: float) -> Array:
    alive, widest = np.ones(len(found), np.bool_), 0.0
    rank = np.empty(len(found), np.int64)
    for position in range(len(found)):
        rank[by_left[position]] = position
        widest = max(widest, found[position, 2] - found[position, 0])
    for best in range(len(found)):
        if not alive[best]:
            continue
        x1, y1, x2, y2 = found[best, 0], found[best, 1], found[best, 2], found[best, 3]
        # Only boxes that start near this one can meet it.
        for direction in range(-1, 2, 2):
            position = rank[best] + direction
            while 0 <= position < len(found) and x1 - widest < found[by_left[position], 0] < x2:
                other = by_left[position]
                position += direction
                if other > best and alive[other]:
                    left, top, right, bottom = (
                        found[other, 0],
                        found[other, 1],
                        found[other, 2],
                        found[other, 3],
                    )
                    shared = max(min(x2, right) - max(x1, left), 0) * max(min(y2, bottom) - max(y1, top), 0)
                    alive[other] = shared <= overlap * (right - left) * (bottom - top)
    return alive
