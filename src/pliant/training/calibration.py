"""Confidences, the default threshold and the accuracy estimate, all from cross-validation.

Each fold's photos are searched by a model whose weights and box regression were refitted without them.
Shapes, dictionary, gates and the other photos' windows are not refitted.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pliant.detection.class_model import Calibration, ClassModel, Estimate
from pliant.detection.locating import CANDIDATE
from pliant.detection.ranking import rank_objects
from pliant.detection.suppression import SAME_OBJECT
from pliant.evaluation import voc
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.photos import Photo, Photos
from pliant.training.recipe import Recipe

HeldOut = dict[int, Array]
"""The candidates of one class in each photo that was checked, by the photo's number."""

log = logging.getLogger("pliant")
_RESAMPLINGS = 200


class Judged(NamedTuple):
    """The scores, outcomes (1 or 0) and scenes of the detections that count, and the objects' scenes."""

    scores: Array
    outcomes: Array
    scenes: Array
    objects: Array


@dataclass(frozen=True)
class Folds:
    """Each photo's fold, and the photos that are searched."""

    count: int
    numbers: Array
    checked: list[Photo]

    @classmethod
    def deal(cls, photos: Photos, seed: int, recipe: Recipe) -> "Folds":
        """Views of one scene stay together, and the rarest classes are spread first."""
        random = np.random.default_rng(seed)
        counts = {plan.label: plan.examples for plan in photos.plans}
        groups = np.array([photo.group for photo in photos])
        rarity = np.full(groups.max() + 1, np.inf)
        for photo in photos:
            rarest = min((counts.get(label, np.inf) for label in photo.labels[~photo.ignore]), default=np.inf)
            rarity[photo.group] = min(rarity[photo.group], rarest)
        count = min(recipe.folds, len(rarity))
        if count < 2:
            return cls(0, groups, [])
        numbers = np.argsort(np.lexsort((random.random(len(rarity)), rarity)))[groups] % count
        enough = len(photos) * recipe.checked_objects / min(counts.values())
        checked = int(np.clip(max(recipe.checked_places / photos.places(), enough), *recipe.checked_photos))
        return cls(
            count, numbers, [photos[number] for number in np.sort(random.permutation(len(photos))[:checked])]
        )


def calibrate(
    trained: Sequence[tuple[ClassModel, HeldOut]], photos: Sequence[Photo], recipe: Recipe
) -> tuple[tuple[ClassModel, ...], float]:
    """The models with their calibrations and estimates, and the best single threshold for all of them."""
    judged = [
        _judge(model.label, [(photos[number], some["box"], some["score"]) for number, some in found.items()])
        for model, found in trained
    ]
    common_curve = _logistic(judged, recipe.prior_curve, recipe.prior_spread, recipe)
    models = [
        replace(model, calibration=Calibration(_logistic([own], common_curve, recipe.class_spread, recipe)))
        for (model, _), own in zip(trained, judged, strict=True)
    ]
    held_out = [found for _, found in trained]
    models = _with_rivals(models, held_out, photos, recipe)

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
    scarce = _scarce([model.label for model in models], photos, recipe)
    common, finished = round(_threshold(judged, recipe), 2), []
    for model, outcome in zip(models, judged, strict=True):
        trust = len(outcome.objects) / (len(outcome.objects) + recipe.threshold_prior_objects)
        threshold = round(trust * _threshold([outcome], recipe) + (1 - trust) * common, 2)
        estimate = None if model.label in scarce else _estimate(outcome, threshold)
        finished.append(
            replace(model, calibration=replace(model.calibration, threshold=threshold), estimate=estimate)
        )
    if weak := [model.label for model in finished if model.estimate and _is_weak(model.estimate, recipe)]:
        log.warning(
            "Hardly any %s was found at the default threshold in held-out photos: label more examples, "
            "or detect with a lower --min-confidence",
            " or ".join(map(repr, weak)),
        )
    return tuple(finished), common


def _is_weak(estimate: Estimate, recipe: Recipe) -> bool:
    """A good detector may miss a handful of objects by chance, unless it also ranks them poorly."""
    _, best_ap = estimate.interval or (0, estimate.ap)
    sure = estimate.objects * recipe.useful_recall >= 1 or best_ap < recipe.useful_recall
    return sure and estimate.recall < recipe.useful_recall


def _scarce(labels: Sequence[str], photos: Sequence[Photo], recipe: Recipe) -> list[str]:
    """The classes that too few distinct scenes show to estimate their accuracy. The user is told."""
    causes = {}
    for label in labels:
        groups = [photo.group for photo in photos if len(photo.objects(label))]
        if (scenes := len(set(groups))) < recipe.min_scenes:
            alike = f" (its {len(groups)} images are near-duplicates, such as frames of a video)"
            causes[label] = f"{label!r} is in {scenes}{alike * (len(groups) > scenes)}"
    if causes:
        message = "A class in fewer than %d distinct scenes has no accuracy estimate: %s"
        log.warning(message, recipe.min_scenes, ", ".join(causes.values()))
    return list(causes)


def _judge(label: str, found: Sequence[tuple[Photo, Array, Array]]) -> Judged:
    judged = [Judged(np.empty(0), *np.empty((3, 0), int))]
    for photo, found_boxes, scores in found:
        own = photo.labels == label
        outcomes = voc.match(found_boxes, photo.boxes[own], photo.ignore[own], photo.crowd[own])
        counted = outcomes != voc.DROPPED
        scenes = (np.full(count, photo.group) for count in (counted.sum(), len(photo.objects(label))))
        judged.append(Judged(scores[counted], outcomes[counted], *scenes))
    return _pooled(judged)


def _logistic(
    judged: Sequence[Judged], prior: tuple[float, float], spread: float, recipe: Recipe
) -> tuple[float, float]:
    """The slope and intercept of the most probable logistic curve, under a normal prior."""
    from scipy.optimize import minimize
    from scipy.special import expit

    scores, outcomes, _, _ = _pooled(judged)
    inputs, shift = (
        np.column_stack([scores - recipe.curve_pivot, np.ones(len(scores))]),
        np.array([[1, 0], [recipe.curve_pivot, 1]]),
    )
    mean, widths = shift @ prior, spread * np.array(recipe.curve_widths)

    def loss(curve: Array) -> tuple[float, Array]:
        logits, strayed = inputs @ curve, (curve - mean) / widths
        value = np.sum(np.logaddexp(0, logits) - outcomes * logits) + strayed @ strayed / 2
        return value, (expit(logits) - outcomes) @ inputs + strayed / widths

    best = minimize(loss, mean, jac=True, bounds=[(recipe.min_slope, None), (None, None)]).x
    slope, intercept = np.linalg.solve(shift, best).tolist()
    return slope, intercept


def _with_rivals(
    models: list[ClassModel], held_out: list[HeldOut], photos: Sequence[Photo], recipe: Recipe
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
        np.add.at(together, (owners[:, None], owners), boxes.iou(truths, truths) > SAME_OBJECT)
        for at, (model, found) in enumerate(zip(models, held_out, strict=True)):
            if number in found:
                likely = found[number]["box"][
                    model.calibration.log_odds(found[number]["score"]) > recipe.rival_log_odds
                ]
                np.add.at(mistaken[at], owners, (boxes.iou(likely, truths) > SAME_OBJECT).any(axis=0))
    confused = mistaken > recipe.rival_share * seen
    rivals = (confused | confused.T) & (together <= recipe.rival_share * np.minimum(seen, seen[:, None]))
    np.fill_diagonal(rivals, False)
    labels = np.array(list(index))
    return [
        replace(model, calibration=replace(model.calibration, rivals=tuple(labels[row].tolist())))
        for model, row in zip(models, rivals, strict=True)
    ]


def _threshold(judged: Sequence[Judged], recipe: Recipe) -> float:
    """With calibrated confidences, the threshold with the best F1 is half that F1 (Lipton et al., 2014)."""
    confidences, outcomes, _, objects = _pooled(judged)
    hits = np.cumsum(outcomes[np.argsort(-confidences)])
    best = np.max(2 * hits / (np.arange(1, len(hits) + 1) + len(objects)), initial=0)
    return max(float(best) / 2, recipe.min_threshold) if len(hits) else 0.5


def _pooled(judged: Sequence[Judged]) -> Judged:
    return Judged(*map(np.concatenate, zip(*judged, strict=True)))


def _estimate(judged: Judged, threshold: float) -> Estimate | None:
    if not (objects := len(judged.objects)):
        return None
    shown = judged.outcomes[judged.scores >= threshold]
    ap = voc.average_precision(judged.scores, judged.outcomes, objects)
    precision, recall = float(shown.sum() / max(len(shown), 1)), float(shown.sum() / objects)
    return Estimate(ap, precision, recall, objects, _interval(judged))


def _interval(judged: Judged) -> tuple[float, float]:
    """The 5th and 95th percentiles of AP when the scenes are drawn again, with replacement."""
    random, aps = np.random.default_rng(0), []
    scenes = np.union1d(judged.scenes, judged.objects)
    # What lies below the last hit changes no AP.
    order = np.argsort(-judged.scores, kind="stable")
    order = order[: np.flatnonzero(judged.outcomes[order]).max(initial=0) + 1]
    for _ in range(_RESAMPLINGS):
        draws = np.bincount(random.choice(scenes, len(scenes)), minlength=scenes.max() + 1)
        drawn = np.repeat(order, draws[judged.scenes[order]])
        aps.append(
            voc.average_precision(judged.scores[drawn], judged.outcomes[drawn], draws[judged.objects].sum())
        )
    low, high = np.nanquantile(aps, [0.05, 0.95]).tolist()
    return low, high
