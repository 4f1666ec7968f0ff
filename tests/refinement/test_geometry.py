import itertools

import numpy as np
import pytest

from pliant.features.resampling import Octaves
from pliant.numerics import boxes
from pliant.refinement import decoding, windows
from pliant.refinement.heads import Heads
from pliant.refinement.scale import WorkingScale


def random_boxes(rng, count):
    return boxes.around(rng.uniform(0, 100, (count, 2)), rng.uniform(10, 50, (count, 2)))


def test_suppression_and_crowding_match_their_definitions(rng):
    found, scores = random_boxes(rng, 80), rng.random(80)
    overlaps, kept = boxes.iou(found, found), []
    for index in np.argsort(-scores):
        kept += [index] if all(overlaps[index, other] <= 0.4 for other in kept) else []
    assert decoding.distinct(found, scores, 0.4).tolist() == kept

    squares = np.triu(overlaps, 1) ** 2
    expected = (squares - squares.max(axis=0)[:, None]).max(axis=0)
    np.testing.assert_allclose(decoding.crowding(found), expected, atol=1e-9)


@pytest.mark.parametrize(
    "turn", [windows.Turn(*flips) for flips in itertools.product([False, True], repeat=3)]
)
def test_boxes_go_where_their_pixels_go(turn):
    pixels, box, window = (
        np.zeros((60, 80, 3), np.uint8),
        np.array([[10.0, 20, 30, 26]]),
        np.array([-10.0, 0, 54, 32]),
    )
    pixels[20:26, 10:30] = 255
    out = np.empty((64, 64, 3), np.uint8)
    windows.cut(Octaves.of(pixels), window, out, turn)
    rows, columns = np.nonzero(out[..., 0] > 128)
    moved = turn.boxes(windows.to_window(box, window))
    np.testing.assert_allclose(64 * moved[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    np.testing.assert_allclose(windows.from_window(turn.inverse.boxes(moved), window), box)
    assert np.sum(out == windows.OUTSIDE) == 10 * 64 * 3


def test_an_unfamiliar_image_is_searched_by_pixels_and_by_shares():
    scale = WorkingScale(500, 1, (400, 600), (14, 200))
    assert scale.zooms((500, 500)) == [1]
    zooms = scale.zooms((6000, 6000))
    assert (zooms[0], zooms[-1]) == pytest.approx((500 / 600, 500 / 6000))
    assert (np.divide(zooms[:-1], zooms[1:]) <= 2.5).all()
    assert scale.zooms((500, 500), (5, None))[0] * 5 == pytest.approx(14)
    assert max(scale.zooms((6000, 6000), (1000, None))) < 0.1


def test_a_class_keeps_its_weights_when_others_come_and_go(rng):
    heads = Heads.pretrained(["a", "b"])
    heads.refiner["classes"][:] = rng.normal(size=heads.refiner["classes"].shape)
    changed = heads.with_labels(["b", "c"])
    np.testing.assert_array_equal(changed.refiner["classes"][:, 0], heads.refiner["classes"][:, 1])
    np.testing.assert_array_equal(
        changed.refiner["classes"][:, 1], Heads.pretrained(["c"]).refiner["classes"][:, 0]
    )
