"""One box an object: suppression and voting within a class."""

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

SAME_OBJECT, DOUBLED = 0.5, 0.7
# A flat area has hundreds of equal windows, which must not add up to an object.
MAX_LOG_VOTES = 2.0


def suppress(candidates: Array, overlap: float, temperature: float = 0.0, density: float = 1.0) -> Array:
    """`CANDIDATE` records, best first, without those that lie by more than `overlap` in a better one.

    With a `temperature`, the lesser candidates on the same object vote with weights exp(score / temperature):
    the box becomes their weighted mean, and the score their soft maximum. `density` says how much more
    closely than usual the levels lie, so that more levels do not mean higher scores.
    """
    order = np.argsort(-candidates["score"], kind="stable")
    found, scores = np.ascontiguousarray(candidates["box"][order]), candidates["score"][order]
    alive, votes = _survivors(found, scores, np.argsort(found[:, 0]), overlap, temperature)
    kept = candidates[order[alive]]
    if not temperature:
        return kept
    kept["box"] += votes[alive, :4] / votes[alive, 4:]
    kept["score"] += temperature * np.minimum(np.log(votes[alive, 4] / density), MAX_LOG_VOTES)
    return suppress(kept, max(overlap, DOUBLED))  # the vote may have moved two boxes together


@kernel
def _survivors(
    found: Array, scores: Array, by_left: Array, overlap: float, temperature: float
) -> tuple[Array, Array]:
    """Which boxes survive, and for each the weighted sum of its voters' offsets, then of their weights."""
    alive, votes, widest = np.ones(len(found), np.bool_), np.zeros((len(found), 5)), 0.0
    rank = np.empty(len(found), np.int64)
    for position in range(len(found)):
        rank[by_left[position]] = position
        widest = max(widest, found[position, 2] - found[position, 0])
    for best in range(len(found)):
        if not alive[best]:
            continue
        x1, y1, x2, y2 = found[best, 0], found[best, 1], found[best, 2], found[best, 3]
        votes[best, 4] = 1
        # Only boxes that start near this one can meet it.
        for direction in range(-1, 2, 2):
            position = rank[best] + direction
            while 0 <= position < len(found) and x1 - widest < found[by_left[position], 0] < x2:
                other = by_left[position]
                position += direction
                if other < best:
                    continue
                left, top, right, bottom = found[other, 0], found[other, 1], found[other, 2], found[other, 3]
                shared = max(min(x2, right) - max(x1, left), 0) * max(min(y2, bottom) - max(y1, top), 0)
                area = (right - left) * (bottom - top)
                alive[other] &= shared <= overlap * area
                if temperature and shared > SAME_OBJECT * (area + (x2 - x1) * (y2 - y1) - shared):
                    weight = np.exp((scores[other] - scores[best]) / temperature)
                    votes[best, 4] += weight
                    for edge in range(4):
                        votes[best, edge] += weight * (found[other, edge] - found[best, edge])
    return alive, votes
