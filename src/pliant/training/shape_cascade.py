"""Learning a `Cascade`: each point's ridge regression, from misplaced copies of the labelled shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pliant.detection.point_cascade import (
    FEATURE_LENGTH,
    MIN_POINTS,
    PICTURE_SIDE,
    Cascade,
    Pose,
    grey_picture,
    local_features,
    picture_window,
)
from pliant.detection.view import View
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement import windows
from pliant.training.shape_recipe import CascadeRecipe


class Marked(NamedTuple):
    """An object's `grey_picture`, with its points (NaN if hidden) and the size of its box in those pixels."""

    picture: Array
    points: Array
    size: float

    @classmethod
    def of(cls, view: View, box: Array, points: Array) -> "Marked":
        window = picture_window(box)
        size = PICTURE_SIDE * float(boxes.sizes(box) / boxes.sizes(window))
        picture = grey_picture(view.octaves, box / view.reduction)
        return cls(picture, PICTURE_SIDE * windows.to_window(points, window), size)

    @property
    def seen(self) -> Array:
        return np.isfinite(self.points[:, 0])

    def mirrored(self, flip: Array) -> "Marked":
        points = self.points[flip] * [-1, 1] + [PICTURE_SIDE, 0]
        return Marked(self.picture[:, ::-1].copy(), points, self.size)


def learn_cascade(
    examples: Sequence[Marked], flip: Array | None, seed: int, recipe: CascadeRecipe
) -> Cascade | None:
    """None if it cannot be expected to improve on the head."""
    examples = [example for example in examples if example.seen.sum() >= MIN_POINTS][: recipe.trials // 2]
    if len(examples) < recipe.held_out_every or len(examples[0].points) > recipe.max_points:
        return None
    random = np.random.default_rng([seed, 4])
    learned = [example for at, example in enumerate(examples) if at % recipe.held_out_every]
    trial = _fit(learned, flip, random, recipe)
    if drift(trial, examples[:: recipe.held_out_every]) > recipe.max_drift:
        return None
    return _fit(examples, flip, random, recipe)


def drift(cascade: Cascade, examples: Sequence[Marked]) -> float:
    """How far it typically moves points that were right, in sizes of the box."""
    gaps = [cascade.settle(own.picture, own.points, own.seen) - own.points for own in examples]
    errors = [np.nanmean(np.linalg.norm(gap, axis=1)) for gap in gaps]
    return float(np.median(np.divide(errors, [own.size for own in examples])))


def _fit(
    examples: Sequence[Marked], flip: Array | None, random: np.random.Generator, recipe: CascadeRecipe
) -> Cascade:
    if flip is not None:
        examples = [both for example in examples for both in (example, example.mirrored(flip))]
    template, departures = _procrustes(examples)
    covariance = _covariance(template, departures, recipe)
    noise = recipe.point_noise**2 * np.eye(len(covariance))
    spread, departures = np.linalg.cholesky(covariance), np.nan_to_num(departures)
    poses = [Pose.fit(template, example.points, example.seen) for example in examples]
    chosen = np.arange(recipe.trials) // 2 % len(examples)
    seen, levels = np.array([example.seen for example in examples])[chosen].T, []
    for size, stray in recipe.levels:
        errors = (random.normal(size=(len(chosen), len(spread))) @ spread.T).reshape(len(chosen), -1, 2)
        errors[1::2] = -errors[:-1:2]  # so that an example's looks tell nothing of its errors
        errors -= recipe.timidity * random.random((len(chosen), 1, 1)) * departures[chosen]
        features = np.empty((len(template), len(chosen), FEATURE_LENGTH), np.float32)
        moves = np.empty((len(template), len(chosen), 2), np.float32)
        for trial, at in enumerate(chosen.tolist()):
            example = examples[at]
            points = poses[at].place(template + departures[at] + stray * errors[trial])
            axes = Pose.fit(template, points, example.seen).axes
            axes += random.normal(0, recipe.skew, (2, 2)) @ axes
            features[:, trial] = local_features(example.picture, points, size * axes)
            moves[:, trial] = (example.points - points) @ np.linalg.inv(axes)
        own = zip(features, recipe.gain * moves, seen, strict=True)
        levels.append([_ridge(inputs[shown], outputs[shown], recipe) for inputs, outputs, shown in own])
    matrices = np.array(levels, np.float32)
    return Cascade(
        template,
        np.linalg.solve(covariance + noise, covariance),
        np.array([size for size, _ in recipe.levels]),
        matrices[:, :, :-1].copy(),
        matrices[:, :, -1].copy(),
    )


def _procrustes(examples: Sequence[Marked]) -> tuple[Array, Array]:
    """The mean of the aligned shapes, and their (N, K, 2) departures from it, NaN if hidden."""
    first = max(examples, key=lambda example: example.seen.sum())
    template = np.nan_to_num(first.points - PICTURE_SIDE / 2) / first.size
    for _ in range(4):
        poses = [Pose.fit(template, example.points, example.seen) for example in examples]
        aligned = np.array([pose.undo(example.points) for pose, example in zip(poses, examples, strict=True)])
        sizes = [np.hypot(*pose.axes[0]) / own.size for pose, own in zip(poses, examples, strict=True)]
        aligned = (aligned - np.nanmean(aligned, axis=(0, 1))) * np.median(sizes)
        template = np.ma.masked_invalid(aligned).mean(axis=0).filled(0)
    return template, aligned - template


def _covariance(template: Array, departures: Array, recipe: CascadeRecipe) -> Array:
    """That of the examples, plus that of shifts, affine maps and smooth bends that none of them shows."""
    known = np.nan_to_num(departures).reshape(len(departures), -1)
    variances = np.ma.masked_invalid(departures).var(axis=0).filled(0).ravel()
    # A hidden point counts as independent of the rest, with its usual variance.
    covariance = known.T @ known / len(known) + np.diag(variances * np.isnan(departures).mean(axis=0).ravel())
    size, width = recipe.unseen_bend
    unseen = size**2 * np.exp(-np.square(template[:, None] - template).sum(axis=2) / (2 * width**2))
    unseen += recipe.unseen_shift**2 + recipe.unseen_affine**2 * template @ template.T
    return covariance + np.kron(unseen + recipe.own_freedom**2 * np.eye(len(template)), np.eye(2))


def _ridge(features: Array, moves: Array, recipe: CascadeRecipe) -> Array:
    """(FEATURE_LENGTH + 1, 2): the weights, then the bias."""
    from scipy.linalg import cho_factor, cho_solve

    if not len(features):
        return np.zeros((FEATURE_LENGTH + 1, 2))
    mean = features.mean(axis=0)
    centred = features - mean
    gram = centred.T @ centred
    gram[np.diag_indices_from(gram)] += recipe.ridge * gram.diagonal().mean() + 1e-3
    weights = cho_solve(cho_factor(gram, check_finite=False), centred.T @ moves, check_finite=False)
    return np.vstack([weights, moves.mean(axis=0) - mean @ weights])
