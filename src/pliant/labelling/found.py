"""Proposals, and what it costs a person to correct them."""

from typing import NamedTuple

import numpy as np

from pliant.datasets.sample import Sample
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

MIN_CONFIDENCE = 0.05
DRAWING_COST = 2
GOOD_OVERLAP, ADJUSTABLE_OVERLAP = 0.5, 0.1


class Found(NamedTuple):
    """Parallel arrays, best first: (N, 4) boxes, their class names and their confidences."""

    boxes: Array
    labels: Array
    confidences: Array

    def where(self, chosen: Array | slice) -> "Found":
        return Found(*(column[chosen] for column in self))

    def above(self, threshold: float) -> "Found":
        return self.where(self.confidences >= threshold)

    def joined(self, other: "Found") -> "Found":
        both = Found(*map(np.concatenate, zip(self, other, strict=True)))
        return both.where(np.argsort(-both.confidences, kind="stable"))


NOTHING = Found(np.empty((0, 4)), np.empty(0, str), np.empty(0))


def actions(found: Found, truth: Sample) -> int:
    """The work of turning proposals into the truth: drawing costs 2; deleting, adjusting or relabelling 1.

    The closest pairs go together first. A pair under IoU 0.5 is adjusted, and under 0.1 is no pair.
    """
    objects, labels = truth.boxes[~truth.ignore], truth.labels[~truth.ignore]
    overlaps = boxes.iou(found.boxes, objects)
    proposals, missed, count = set(range(len(found.boxes))), set(range(len(objects))), 0
    pairs = np.argwhere(overlaps >= ADJUSTABLE_OVERLAP)
    for proposal, own in pairs[np.argsort(-overlaps[tuple(pairs.T)], kind="stable")].tolist():
        if proposal in proposals and own in missed:
            proposals.remove(proposal)
            missed.remove(own)
            count += int(overlaps[proposal, own] < GOOD_OVERLAP) + int(found.labels[proposal] != labels[own])
    return count + len(proposals) + DRAWING_COST * len(missed)


def suppressed(found: Found) -> Found:
    """One box an object, on which the others of its class vote."""
    found = found.where((found.confidences >= MIN_CONFIDENCE) & (boxes.sides(found.boxes).min(axis=1) >= 2))
    found = found.joined(NOTHING)
    overlaps, alike = boxes.iou(found.boxes, found.boxes), found.labels[:, None] == found.labels
    inside = boxes.coverage(found.boxes, found.boxes) > 0.75
    kept = leaders((overlaps > 0.55) | (alike & ((overlaps > 0.3) | inside | inside.T)))
    votes = (alike & (overlaps > GOOD_OVERLAP))[kept] * found.confidences**2
    return found.where(kept)._replace(boxes=votes @ found.boxes / votes.sum(axis=1, keepdims=True))


def pooled(first: Found, second: Found) -> Found:
    """Two models' proposals as one. Each gives its object half of its confidence.

    A box that lies in or around a better one is mostly a second guess at that object, and loses confidence.
    """
    both = first.joined(second)
    merged = suppressed(both)
    votes = (
        ((boxes.iou(merged.boxes, some.boxes) > GOOD_OVERLAP) * (merged.labels[:, None] == some.labels))
        * some.confidences
        for some in (first, second)
    )
    confidences = np.mean([some.max(axis=1, initial=0) for some in votes], axis=0)
    merged = merged._replace(confidences=confidences).joined(NOTHING)
    inside = boxes.coverage(merged.boxes, merged.boxes)
    taken = (np.tril(np.maximum(inside, inside.T), -1) * merged.confidences).max(axis=1, initial=0)
    return merged._replace(confidences=merged.confidences * (1 - taken)).joined(NOTHING).above(MIN_CONFIDENCE)


def unclaimed(found: Found, taken: Array) -> Found:
    """The proposals that lie neither in nor around a box that is there already."""
    inside, around = boxes.coverage(found.boxes, taken), boxes.coverage(taken, found.boxes).T
    return found.where(np.maximum(inside, around).max(axis=1, initial=0) < 0.6)


def leaders(clashes: Array) -> Array:
    """The indices, in order, that clash with no earlier one that was kept."""
    free = np.ones(len(clashes), bool)
    for index in range(len(clashes)):
        if free[index]:
            free[index + 1 :] &= ~clashes[index, index + 1 :]
    return np.flatnonzero(free)
