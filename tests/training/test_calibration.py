"""Calibration, on held-out scores whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit

from pliant.detection.class_model import ClassModel
from pliant.detection.locating import CANDIDATE
from pliant.detection.sizes import Sizes
from pliant.training.calibration import calibrate
from pliant.training.photos import Photo
from pliant.training.recipe import HOG

CURVES = {"easy": (8.0, 4.0), "hard": (3.0, 0.0)}


def held_out(rng, scenes, count=200):
    """Each photo has ten candidates a class, apart from each other. One is an object with its probability."""
    photos, found = [], {label: {} for label in CURVES}
    for number in range(count):
        truths, labels = [], []
        for row, (label, (slope, intercept)) in enumerate(CURVES.items()):
            records = np.zeros(10, CANDIDATE)
            records["box"] = np.arange(10)[:, None] * [20, 0, 20, 0] + [0, 20 * row, 10, 20 * row + 10]
            records["score"] = -np.sort(-rng.normal(-0.5, 0.5, 10))
            real = rng.random(10) < expit(slope * records["score"] + intercept)
            truths, labels = [*truths, *records["box"][real]], labels + [label] * real.sum()
            found[label][number] = records
        flags = np.zeros(len(labels), bool)
        truths = np.reshape(truths, (-1, 4))
        photos.append(
            Photo(number, "", (200, 40), "", number % scenes, truths, np.array(labels), flags, flags)
        )
    return [
        (ClassModel(label, (), False, Sizes((4, 40), (1, 0)), 1), found[label]) for label in CURVES
    ], photos


def test_each_class_gets_its_curve_and_the_threshold_of_its_best_f1(rng):
    trained, photos = held_out(rng, scenes=200)
    models, _ = calibrate(trained, photos, HOG)
    scores = np.sort(rng.normal(-0.5, 0.5, 100_000))[::-1]
    for model, (slope, intercept) in zip(models, CURVES.values(), strict=True):
        true, confidences = expit(slope * scores + intercept), expit(model.calibration.log_odds(scores))
        assert np.abs(confidences - true).mean() < 0.02
        f1 = 2 * np.cumsum(true) / (np.arange(1, len(true) + 1) + true.sum())
        shown = np.sum(confidences >= model.calibration.threshold)
        assert f1[shown] > f1.max() - 0.005
        assert model.estimate.precision == pytest.approx(true[:shown].mean(), abs=0.04)
        assert model.estimate.recall == pytest.approx(true[:shown].sum() / true.sum(), abs=0.04)
    assert models[0].calibration.threshold > models[1].calibration.threshold + 0.1


def test_too_few_scenes_give_no_estimate_and_the_reason(rng, caplog):
    models, _ = calibrate(*held_out(rng, scenes=2, count=24), HOG)
    assert [model.estimate for model in models] == [None, None]
    assert "3 distinct scenes has no accuracy estimate: 'easy' is in 2" in caplog.text
    assert "near-duplicates" in caplog.text


def test_the_interval_is_as_wide_as_the_spread_between_samples(rng):
    estimates = [calibrate(*held_out(rng, scenes=20, count=20), HOG)[0][1].estimate for _ in range(30)]
    spread = np.std([estimate.ap for estimate in estimates])
    width = np.mean([np.ptp(estimate.interval) for estimate in estimates])
    assert width == pytest.approx(2 * 1.645 * spread, rel=0.3)  # 30 samples give a deviation to about 13%
    assert all(estimate.interval[0] < estimate.ap < estimate.interval[1] for estimate in estimates)
