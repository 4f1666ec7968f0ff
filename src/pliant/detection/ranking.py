"""From each class's candidates to one ranked list, in which no object is claimed twice."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.detections import Detections
from pliant.detection.suppression import SAME_OBJECT
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

INSIDE = 0.8
_CLAIMS_AT_ONCE = 256
# A claim of lower log-odds takes under 1% of a box's confidence.
WEAK_CLAIM = -5.0


def rank_objects(
    models: Sequence[ClassModel], found: Sequence[Array], image_size: tuple[int, int], chances: float = 1
) -> Detections:
    """Calibrate the candidates of each model, and merge them.

    A box's confidence is multiplied by 1 − p of the best box that beats it on the same object: one of a
    rival class, or one of its own class nested in it. So only one of the two can exceed a quarter.
    """
    records = np.concatenate(found)
    labels = np.repeat([model.label for model in models], list(map(len, found)))
    curves = (model.calibration for model in models)
    own = np.concatenate([curve.log_odds(some["score"]) for curve, some in zip(curves, found, strict=True)])
    own -= math.log(chances)
    scores, claims = own.copy(), np.full(len(own), -np.inf)
    for model in models:
        contests: list[tuple[Array, Callable[[Array, Array], Array]]] = []
        if model.calibration.rivals:
            contests.append((np.isin(labels, model.calibration.rivals), _coincide))
        if (nesting := model.suppression.nesting) < 1:
            contests.append(((labels == model.label) & (own > WEAK_CLAIM), partial(_hold, nesting)))
        for theirs, meet in contests:
            mine = labels == model.label
            claim = _best_claims(records["box"][mine], own[mine], records["box"][theirs], own[theirs], meet)
            claims[mine] = np.maximum(claims[mine], claim)
    # The log-odds of p · share.
    log_share = -np.logaddexp(0, claims)
    scores += log_share - np.log1p(np.exp(np.minimum(own, 30)) * -np.expm1(log_share))
    order = np.argsort(-scores, kind="stable")
    records, scores = records[order], scores[order]
    return Detections(
        boxes=np.array(records["box"]),
        labels=labels[order],
        scores=scores,
        confidences=np.exp(-np.logaddexp(0, -scores)),
        components=np.array(records["component"]),
        mirrored=np.array(records["mirrored"]),
        deformations=np.array(records["choice"]),
        angles=np.array(records["angle"]),
        image_size=image_size,
    )


def nested_shares(outer: Array, inner: Array) -> Array:
    """(outer, inner): the inner box's area over the outer's if it lies inside, or else 0."""
    return (boxes.coverage(inner, outer).T > INSIDE) * boxes.areas(inner) / boxes.areas(outer)[:, None]


def _hold(nesting: float, found: Array, others: Array) -> Array:
    return nested_shares(found, others) > nesting


def _coincide(found: Array, others: Array) -> Array:
    return boxes.iou(found, others) > SAME_OBJECT


def _best_claims(
    found: Array, log_odds: Array, others: Array, other_log_odds: Array, meet: Callable[[Array, Array], Array]
) -> Array:
    """For each box, the highest log-odds of the others that `meet` it and beat it."""
    best = np.full(len(found), -np.inf)
    # In runs along the longer side, each against the boxes near it, so that a large image costs no square.
    axis = int(np.argmax(found[:, 2:].max(axis=0, initial=0)))
    order = np.argsort(others[:, axis])
    for start in range(0, len(others), _CLAIMS_AT_ONCE):
        run = order[start : start + _CLAIMS_AT_ONCE]
        near = (found[:, axis] < others[run, axis + 2].max()) & (found[:, axis + 2] > others[run[0], axis])
        beaten = meet(found[near], others[run]) & (other_log_odds[run] > log_odds[near, None])
        best[near] = np.maximum(best[near], np.where(beaten, other_log_odds[run], -np.inf).max(axis=1))
    return best
