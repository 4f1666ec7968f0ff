"""Gradients against finite differences, and the pieces of the optimiser against their formulas."""

import numpy as np
import pytest
from scipy.ndimage import correlate

from pliant.numerics import boxes
from pliant.refinement import decoding, losses, networks
from pliant.refinement.heads import BACKBONE_WIDTHS, Heads
from pliant.refinement.optimiser import Optimiser, orthogonalise
from pliant.refinement.tape import Node, Tape


def random_maps(rng, side=96):
    pairs = zip((4, 8, 16, 32, 32), BACKBONE_WIDTHS, strict=True)
    return [
        rng.normal(size=(2, side // stride, side // stride, width)).astype("f") for stride, width in pairs
    ]


@pytest.mark.parametrize(
    ("head", "network"), [("proposer", networks.proposer), ("refiner", networks.look_again)]
)
def test_every_weights_gradient_matches_finite_differences(rng, head, network):
    weights, maps = getattr(Heads.pretrained(["a", "b"]), head), random_maps(rng)
    tape = Tape(weights, recording=True)
    pulls = [rng.normal(size=output.shape).astype("f") for output in tape.run(network, maps)]
    gradients = tape.backward([pull.copy() for pull in pulls])
    assert set(gradients) == {name for name in weights if not name.endswith(("mean", "gain"))}

    def loss(name, change):
        outputs = Tape(weights | {name: weights[name] + change}).run(network, maps)
        return sum(np.vdot(output.astype(float), pull) for output, pull in zip(outputs, pulls, strict=True))

    for name, gradient in gradients.items():
        length = np.linalg.norm(gradient)
        step = np.float32(1e-3) * gradient / length
        assert (loss(name, step) - loss(name, -step)) / 2e-3 == pytest.approx(length, rel=0.02), name


def test_depthwise_is_a_correlation_with_zeros_outside(rng):
    cells, taps = rng.normal(size=(2, 3, 7, 64)).astype("f"), rng.normal(size=(5, 5, 64)).astype("f")
    found = Tape({"taps": taps}).depthwise(Node(cells), "taps").value
    for channel in (0, 31, 63):
        expected = correlate(cells[..., channel], taps[None, ..., channel], mode="constant")
        np.testing.assert_allclose(found[..., channel], expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(64, 128), (200, 64)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(rng, shape):
    matrix = rng.normal(size=shape).astype("f")
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    middle = left.T @ orthogonalise(matrix) @ right.T
    assert np.abs(middle - np.diag(np.diag(middle))).max() < 0.01
    assert np.diag(middle).min() > 0.6 and np.diag(middle).max() < 1.25


def test_the_optimiser_solves_least_squares_and_leaves_its_start_alone(rng):
    start, goal = (
        {"hidden": np.zeros((8, 8), "f"), "bias": np.zeros(8, "f")},
        rng.normal(size=(9, 8)).astype("f"),
    )
    optimiser = Optimiser(start, 0.8)
    for pace in np.linspace(0.3, 0, 200):
        optimiser.step(
            {"hidden": optimiser.weights["hidden"] - goal[:8], "bias": optimiser.weights["bias"] - goal[8]},
            pace,
        )
    np.testing.assert_allclose(np.vstack(list(optimiser.weights.values())), goal, atol=0.02)
    assert not start["hidden"].any()


def test_following_the_proposers_gradients_finds_each_object_and_nothing_else():
    cells = decoding.anchors(128, 128)
    objects = np.array([[10, 20, 70, 60], [90, 5, 95, 120], [30, 90, 60, 120]], float)
    truth = losses.Truth(objects, np.array([0, 1, 0]), np.array([False, False, True]))
    logits, sides = np.full((1, len(cells), 2), -1, "f"), np.zeros((1, len(cells), 4), "f")
    for rate in np.linspace(1, 0.01, 300):
        to_logits, to_sides, _ = losses.proposer_gradients(logits, sides, cells, [truth], 0, 1)
        logits -= to_logits
        sides -= 0.1 * rate * np.sign(to_sides)
    found, scores = decoding.proposed_boxes(sides[0], cells), decoding.sigmoid(logits[0])
    for index in (0, 1):
        sure = scores[:, index] > 0.5
        assert sure.any() and boxes.iou(found[sure], objects[index : index + 1]).min() > 0.8
    untouched = logits[0, :, 0] == -1
    assert untouched.any() and boxes.iou(found[untouched], objects[2:]).min() > 0.2


def test_a_crops_target_is_its_best_object_unless_that_is_ignored():
    near, far = decoding.CROP_BOX + np.array([0.05, 0, 0.05, 0]), np.array([0, 0, 0.1, 0.1])

    def target(*ignore):
        return losses.crop_target(losses.Truth(np.stack([far, near]), np.array([3, 5]), np.array(ignore)))

    side = 1 / networks.CONTEXT
    assert target(True, False)[:2] == (5, pytest.approx((side - 0.05) / (side + 0.05)))
    assert target(False, True)[1] == -1
