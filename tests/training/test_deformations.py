"""Deformations pay: a noisy pattern whose halves slide up and down, against one whose cells move at random.

Both have the same mean, so a template that cannot bend has little to tell them apart by.
"""

import numpy as np
import pytest

from pliant.deformation.flow import warp
from pliant.detection.models import METHODS, Rigid
from pliant.evaluation.voc import average_precision
from pliant.features import get_features
from pliant.training.examples import Examples
from pliant.training.fitting import SvmProblem, fit
from pliant.training.options import Options
from pliant.training.recipe import HOG

FEATURES = get_features("hog")
ROOT = Rigid(FEATURES, np.zeros((4, 6, 32), np.float32), np.zeros(1, np.float32), np.array([6.0, 4.0]))


def windows(rng, count, pattern, whole):
    crops = []
    for _ in range(count):
        flow = np.zeros((8, 12, 2))
        flow[..., 1] = rng.integers(-1, 2, 2).repeat(6) if whole else rng.integers(-1, 2, (8, 12))
        cells = warp(pattern, flow)
        crops.append(0.2 + 0.05 * (cells + rng.normal(size=cells.shape)))
    codes = [FEATURES.quantizer.encode(cells) for cells in (np.zeros((count, 4, 6, 32)), np.stack(crops))]
    return Examples.of(METHODS["dictionary"].model.footprint_on(ROOT), FEATURES.quantizer, codes, 0)


def held_out_error(method, flows):
    rng, options = np.random.default_rng(0), Options(method=METHODS[method], flows=flows)
    pattern = rng.normal(size=(8, 12, 32))
    positives, negatives = windows(rng, 100, pattern, True), windows(rng, 200, pattern, False)
    component, choices = options.method.model.grow(ROOT, positives, options.growth)
    for _ in range(3):
        problem = SvmProblem(
            component, positives.chosen_by(component, choices), negatives.scored_by(component)
        )
        component, choices = fit(problem, 0.02, 2, False, HOG).component, None
    scores = (
        windows(rng, 200, pattern, True)
        .joined([windows(rng, 200, pattern, False)])
        .scored_by(component)
        .scores
    )
    return 1 - average_precision(scores, np.arange(400) < 200, 200)


@pytest.mark.parametrize("method", ["dictionary", "regions"])
def test_ten_flows_halve_the_error_of_one(method):
    assert held_out_error(method, 10) < held_out_error(method, 1) / 2
