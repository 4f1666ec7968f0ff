"""The exemplar-SVM baseline (Malisiewicz, Gupta and Efros, ICCV 2011).

Each query is the one positive of a linear SVM, which scores every other crop at its best shift. There are
no images known to lack the object, so the negatives are windows that miss the gallery's boxes.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pliant.alignment.grids import inner
from pliant.execution.parallel import Jobs, map_work
from pliant.execution.progress import Progress, tracked
from pliant.features import Features
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.svm import solve_svm
from pliant.retrieval.crops import Descriptors, compare_all
from pliant.retrieval.pairs import products
from pliant.retrieval.poster import REACH, hog_cells, shifted

# Shifts and sizes, in sides of the box: its quarters and four neighbours, each at an IoU of 0.25.
_MISSES = np.array(
    [(x, y, 0.5) for x in (-0.25, 0.25) for y in (-0.25, 0.25)]
    + [(0.6, 0, 1), (-0.6, 0, 1), (0, 0.6, 1), (0, -0.6, 1)]
)
_MAX_NEGATIVES = 800
_POSITIVE_COST, _NEGATIVE_COST = 0.5, 0.01
_BIAS = 3.0
_QUERIES_AT_ONCE = 16


@dataclass(frozen=True)
class ExemplarDistance:
    features: Features

    names = ("exemplar-svm",)

    @classmethod
    def of(cls, features: Features) -> "ExemplarDistance":
        return cls(features)

    def extract(self, prepared: Any, box: Array) -> Descriptors:
        sides = boxes.sides(box)
        windows = boxes.around(boxes.centres(box) + _MISSES[:, :2] * sides, _MISSES[:, 2:] * sides)
        misses = [hog_cells(self.features, prepared, window, margin=0).ravel() for window in windows]
        return {"hog": hog_cells(self.features, prepared, box), "misses": np.array(misses, np.float16)}

    def matrices(
        self, names: list[str], descriptors: Descriptors, jobs: Jobs, progress: Progress | None
    ) -> Descriptors:
        misses = np.concatenate(descriptors.pop("misses"))
        negatives = misses[np.random.default_rng(0).permutation(len(misses))[:_MAX_NEGATIVES]]
        positives = inner(descriptors["hog"], REACH["hog"]).reshape(-1, misses.shape[1])
        batches = np.array_split(positives, -(-len(positives) // _QUERIES_AT_ONCE))
        trained = tracked(
            map_work(partial(_train, negatives), batches, jobs), len(batches), "Training", progress
        )
        return compare_all(_score, {**descriptors, "svm": np.concatenate(list(trained))}, jobs, progress)


def _train(negatives: Array, positives: Array) -> Array:
    """One row of weights, then the bias, for each positive."""
    mean = negatives.mean(axis=0, dtype=np.float32)
    rows = np.full((1 + len(negatives), len(mean) + 1), _BIAS, np.float32)
    rows[1:, :-1] = negatives - mean
    labels = np.where(np.arange(len(rows)) == 0, 1, -1)
    templates = []
    for positive in positives:
        rows[0, :-1] = positive - mean
        weights, _ = solve_svm(
            rows, labels, np.where(labels > 0, _POSITIVE_COST, _NEGATIVE_COST), tolerance=0.1
        )
        weights[-1] = _BIAS * weights[-1] - weights[:-1] @ mean
        templates.append(weights)
    return np.array(templates)


def _score(queries: Descriptors, gallery: Descriptors) -> Descriptors:
    weights, biases = queries["svm"][:, :-1].copy(), queries["svm"][:, -1:]
    scores = [products(weights, np.ascontiguousarray(rows)) for rows in shifted(gallery["hog"])]
    return {"exemplar-svm": -np.max(scores, axis=0) - biases}
