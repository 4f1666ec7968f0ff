"""Confidences, the default threshold and the accuracy estimate, all from cross-validation.

Each fold's photos are searched by a model whose weights and box regression were refitted without them.
Shapes, dictionary, gates and the other photos' windows are not refitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pliant.detection.class_model import ClassModel, Estimate
from pliant.detection.detector import rank_objects
from pliant.detection.locating import CANDIDATE
from pliant.evaluation import voc
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.photos import Album, Photo

HeldOut = dict[int, Array]
"""The candidates of one class in each photo that was checked, by the photo's number."""

_FOLDS = 4
_CHECKED_PLACES, _FEWEST_CHECKED, _MOST_CHECKED, _CHECKED_OBJECTS = 5_000_000, 40, 1500, 50
# The calibration of a class with no evidence, and how far one with little may stray from the others'.
_PRIOR, _PRIOR_SPREAD, _CLASS_SPREAD = np.array([6.0, 2.5]), 4.0, 1.5


@dataclass(frozen=True)
class Folds:
    """Each photo's fold, and the photos that are searched."""

    count: int
    numbers: Array
    checked: list[Photo]

    @classmethod
    def deal(cls, album: Album, models: Sequence[ClassModel], seed: int) -> "Folds":
        """Near-duplicates stay together, and the rarest classes are spread first."""
        random, photos = np.random.default_rng(seed), album.photos
        counts = {model.label: model.examples for model in models}
        groups = np.array([photo.group for photo in photos])
        rarity = np.full(groups.max() + 1, np.inf)
        for photo in photos:
            rarest = min((counts.get(label, np.inf) for label in photo.labels[~photo.ignore]), default=np.inf)
            rarity[photo.group] = min(rarity[photo.group], rarest)
        count = min(_FOLDS, len(rarity))
        if count < 2:
            return cls(0, groups, [])
        numbers = np.argsort(np.lexsort((random.random(len(rarity)), rarity)))[groups] % count
        enough = len(photos) * _CHECKED_OBJECTS / min(counts.values())
        checked = int(np.clip(max(_CHECKED_PLACES / album.places(), enough), _FEWEST_CHECKED, _MOST_CHECKED))
        return cls(
            count, numbers, [photos[number] for number in np.sort(random.permutation(len(photos))[:checked])]
        )


def calibrate(
    trained: Sequence[tuple[ClassModel, HeldOut]], photos: Sequence[Photo]
) -> tuple[tuple[ClassModel, ...], float]:
    """The models with their calibrations, rivals and estimates, and the default threshold."""
    judged = [
        _judge(model.label, [(photos[number], some["box"], some["score"]) for number, some in found.items()])
        for model, found in trained
    ]
    scores, outcomes = (np.concatenate([one[column] for one in judged]) for column in (0, 1))
    common = _logistic(scores, outcomes, _PRIOR, _PRIOR_SPREAD)
    models = [
        replace(model, calibration=tuple(_logistic(*own[:2], common, _CLASS_SPREAD).tolist()))
        for (model, _), own in zip(trained, judged, strict=True)
    ]
    held_out = [found for _, found in trained]
    models = _with_rivals(models, held_out, photos)

    ranked = {
        number: rank_objects(
            models, [found.get(number, np.empty(0, CANDIDATE)) for found in held_out], (0, 0)
        )
        for number in sorted(set().union(*held_out))
    }
    judged = []
    for model, found in zip(models, held_out, strict=True):
        own = [(photos[number], ranked[number][ranked[number].labels == model.label]) for number in found]
        judged.append(_judge(model.label, [(photo, some.boxes, some.confidences) for photo, some in own]))
    threshold = _threshold(judged)
    estimates = (_estimate(*own, threshold) for own in judged)
    return tuple(
        replace(model, estimate=one) for model, one in zip(models, estimates, strict=True)
    ), threshold


def _judge(label: str, found: Sequence[tuple[Photo, Array, Array]]) -> tuple[Array, Array, int]:
    """The scores and outcomes (1 or 0) of the detections that count, and the number of objects."""
    scores, outcomes = [np.empty(0)], [np.empty(0, np.int8)]
    for photo, found_boxes, found_scores in found:
        own = photo.labels == label
        outcome = voc.match(found_boxes, photo.boxes[own], photo.ignore[own], photo.crowd[own])
        scores.append(found_scores[outcome != voc.DROPPED])
        outcomes.append(outcome[outcome != voc.DROPPED])
    return np.concatenate(scores), np.concatenate(outcomes), sum(len(one[0].objects(label)) for one in found)


def _logistic(scores: Array, outcomes: Array, prior: Array, spread: float) -> Array:
    """The slope and intercept of the most probable logistic curve, under a normal prior."""
    from scipy.optimize import minimize
    from scipy.special import expit

    # Measured from a score of −0.5, about where thresholds fall, the two are nearly independent.
    inputs, shift = np.column_stack([scores + 0.5, np.ones(len(scores))]), np.array([[1, 0], [-0.5, 1]])
    mean, widths = shift @ prior, spread * np.array([1.5, 0.6])

    def loss(curve: Array) -> tuple[float, Array]:
        logits, strayed = inputs @ curve, (curve - mean) / widths
        value = np.sum(np.logaddexp(0, logits) - outcomes * logits) + strayed @ strayed / 2
        return value, (expit(logits) - outcomes) @ inputs + strayed / widths

    return np.linalg.solve(shift, minimize(loss, mean, jac=True, bounds=[(0.5, None), (None, None)]).x)


def _with_rivals(
    models: list[ClassModel], held_out: list[HeldOut], photos: Sequence[Photo]
) -> list[ClassModel]:
    """Two classes are rivals when one fires on the other's objects, unless their boxes really coincide."""
    index = {model.label: at for at, model in enumerate(models)}
    mistaken, together = np.zeros((2, len(models), len(models)))
    seen = np.zeros(len(models))
    for number in set().union(*held_out):
        photo = photos[number]
        known = np.isin(photo.labels, list(index))
        truths, owners = photo.boxes[known], np.array([index[label] for label in photo.labels[known]], int)
        np.add.at(seen, owners, 1)
        np.add.at(together, (owners[:, None], owners), boxes.iou(truths, truths) > 0.5)
        for at, (model, found) in enumerate(zip(models, held_out, strict=True)):
            if number in found:
                likely = found[number]["box"][model.log_odds(found[number]["score"]) > -3]
                np.add.at(mistaken[at], owners, (boxes.iou(likely, truths) > 0.5).any(axis=0))
    confused = mistaken > 0.03 * seen
    rivals = (confused | confused.T) & (together <= 0.03 * np.minimum(seen, seen[:, None]))
    np.fill_diagonal(rivals, False)
    labels = np.array(list(index))
    return [
        replace(model, rivals=tuple(labels[row].tolist())) for model, row in zip(models, rivals, strict=True)
    ]


def _threshold(judged: Sequence[tuple[Array, Array, int]]) -> float:
    """With calibrated confidences, the threshold with the best F1 is half that F1 (Lipton et al., 2014)."""
    confidences, outcomes = (np.concatenate([one[column] for one in judged]) for column in (0, 1))
    hits = np.cumsum(outcomes[np.argsort(-confidences)])
    best = np.max(2 * hits / (np.arange(1, len(hits) + 1) + sum(one[2] for one in judged)), initial=0)
    # Above a quarter, of two rivals on one object only one can pass.
    return round(max(float(best) / 2, 0.26), 2) if len(hits) else 0.5


def _estimate(confidences: Array, outcomes: Array, objects: int, threshold: float) -> Estimate | None:
    if not objects:
        return None
    shown = outcomes[confidences >= threshold]
    ap = voc.average_precision(confidences, outcomes, objects)
    return Estimate(ap, float(shown.sum() / max(len(shown), 1)), float(shown.sum() / objects), objects)
