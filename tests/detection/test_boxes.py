"""From windows to one box an object: regression, voting, nested boxes and rivals."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp

from pliant.detection.box_regression import BoxRegressor, edge_shifts, shifted
from pliant.detection.class_model import Calibration, ClassModel, Suppression
from pliant.detection.correlation import Windows
from pliant.detection.locating import CANDIDATE
from pliant.detection.ranking import rank_objects
from pliant.detection.sizes import Sizes
from pliant.detection.suppression import suppress
from pliant.features import get_features
from pliant.numerics import boxes

HOG = get_features("hog")


def candidates(found, scores):
    records = np.zeros(len(scores), CANDIDATE)
    records["box"], records["score"] = found, scores
    return records


def model(label, nesting=1.0, rivals=()):
    """Its scores are log-odds."""
    rules = {"suppression": Suppression(nesting=nesting), "calibration": Calibration((1, 0), rivals)}
    return ClassModel(label, (), False, Sizes((4, 400), (1, 0)), 1, **rules)


def test_regression_is_the_ridge_solution_and_mirrors_with_the_window(rng):
    crops = rng.random((40, 2, 3, 32), np.float32)
    shifts = rng.normal(0, 0.1, (40, 4))
    regressor = BoxRegressor.fit(HOG, crops.copy(), shifts, np.zeros(40))
    rows = (crops - crops.mean(axis=0)).reshape(40, -1)
    ridge = np.sum(rows**2) / 40 * np.eye(rows.shape[1])
    weights = np.linalg.solve(rows.T @ rows + ridge, rows.T @ (shifts - shifts.mean(axis=0)))
    expected = rows @ weights + shifts.mean(axis=0)

    def predict(cells, mirrored):
        windows = Windows(np.pad(cells.ravel(), (0, 32)), 32, 6 * np.arange(40), np.full(40, 3))
        return regressor.responses(windows, mirrored) + regressor.facing(mirrored)[1]

    np.testing.assert_allclose(predict(crops, False), expected, atol=1e-4)
    x1, y1, x2, y2 = expected.T
    np.testing.assert_allclose(predict(HOG.mirror(crops), True), np.stack([-x2, y1, -x1, y2], 1), atol=1e-4)


def test_shifts_take_a_window_to_its_box(rng):
    windows = boxes.around(rng.uniform(0, 99, (20, 2)), rng.uniform(40, 90, (20, 2)))
    truths = windows + rng.uniform(-10, 10, (20, 4))
    np.testing.assert_allclose(shifted(windows, edge_shifts(windows, truths, np.zeros(20, bool))), truths)


def test_voters_give_their_weighted_mean_and_their_soft_maximum(rng):
    near, scores = np.array([50, 50, 150, 150]) + rng.uniform(-5, 5, (6, 4)), rng.uniform(0, 0.5, 6)
    voted, alone = suppress(candidates([*near, [300, 0, 400, 100]], [*scores, -1]), 0.5, temperature=0.2)
    np.testing.assert_allclose(voted["box"], np.average(near, axis=0, weights=np.exp(scores / 0.2)))
    assert voted["score"] == pytest.approx(0.2 * logsumexp(scores / 0.2))
    assert (alone["box"].tolist(), alone["score"]) == ([300, 0, 400, 100], -1)


def test_a_flat_area_cannot_vote_itself_up():
    (voted,) = suppress(candidates([[0, 0, 50, 50]] * 1000, [-1] * 1000), 0.5, temperature=0.2)
    assert voted["score"] == pytest.approx(-0.6)


@pytest.mark.parametrize("inner_score", [0.01, 1, 5])
def test_of_two_nested_boxes_one_passes_and_neighbours_stay(inner_score):
    inner, outer, neighbour, around_far = (
        [20, 20, 80, 80],
        [0, 0, 100, 100],
        [60, 20, 120, 80],
        [0, 0, 300, 300],
    )
    found = candidates([inner, outer, neighbour, around_far], [inner_score, 0, -0.1, -0.2])
    ranked = rank_objects([model("fish", nesting=0.2)], [found], (300, 300))
    assert ranked.boxes[ranked.confidences > 0.26].tolist() == [inner, neighbour, around_far]
    assert (rank_objects([model("fish")], [found], (300, 300)).confidences > 0.26).all()


def test_rivals_follow_the_formula_among_many_boxes(rng):
    found = [
        candidates(
            boxes.around(rng.uniform(0, (2000, 100), (700, 2)), rng.uniform(30, 60, (700, 2))),
            rng.normal(size=700),
        )
        for _ in range(2)
    ]
    ranked = rank_objects([model("cat", rivals=("dog",)), model("dog")], found, (2000, 100))
    cats, dogs = found
    beaten = (boxes.iou(cats["box"], dogs["box"]) > 0.5) & (dogs["score"] > cats["score"][:, None])
    expected = expit(cats["score"]) * (1 - (beaten * expit(dogs["score"])).max(axis=1))
    np.testing.assert_allclose(ranked.confidences[ranked.labels == "cat"], np.sort(expected)[::-1])
