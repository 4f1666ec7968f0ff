import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from pliant.detection import point_cascade
from pliant.detection.point_cascade import FEATURE_LENGTH, PICTURE_SIDE, Cascade
from pliant.exporting.pixels import GraphOctaves
from pliant.exporting.point_cascade import settle
from pliant.features.resampling import Octaves
from pliant.refinement import windows


@pytest.mark.parametrize(("side", "shown", "number"), [(1, 7, 1), (-1, 5, 1), (1, 2, 1), (1, 7, 0)])
def test_points_settle_as_in_detect(computed, rng, side, shown, number):
    pixels = gaussian_filter(rng.normal(128, 400, (120, 150, 3)), (4, 4, 0)).clip(0, 255).astype(np.uint8)
    template, box, seen = rng.normal(0, 0.3, (7, 2)), np.array([10.0, 30, 90, 100]), np.arange(7) < shown
    weights, biases = rng.normal(0, 0.01, (2, 7, FEATURE_LENGTH, 2)), rng.normal(0, 0.01, (2, 7, 2))
    cascade = Cascade(template, 0.8 * np.eye(14) + 0.01, np.array([0.4, 0.2]), weights, biases)
    expected = points = 60 * (template * [side, 1]) @ [[0.8, 0.6], [-0.6, 0.8]] + rng.normal(55, 2, (7, 2))
    if number and shown >= 3:
        window, picture = (
            point_cascade.picture_window(box),
            point_cascade.grey_picture(Octaves.of(pixels), box),
        )
        settled = cascade.settle(picture, PICTURE_SIDE * windows.to_window(points, window), seen)
        expected = windows.from_window(settled / PICTURE_SIDE, window)
        assert np.abs(expected - points).mean() > 1

    def build(image, own_box, own_number, own_points, own_seen):
        return [settle(GraphOctaves(image), own_box, [None, cascade], own_number, own_points, own_seen)]

    (found,) = computed(build, pixels, np.float32([box]), np.array(number), np.float32(points), seen)
    np.testing.assert_allclose(found, expected, atol=0.1)
