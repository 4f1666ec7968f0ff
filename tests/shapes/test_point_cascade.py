from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.linalg import orthogonal_procrustes
from scipy.ndimage import gaussian_filter

import pliant
from pliant.detection.point_cascade import PICTURE_SIDE, Cascade, Pose
from pliant.training.shape_cascade import Marked, learn_cascade
from pliant.training.shape_examples import point_offset
from pliant.training.shape_recipe import CascadeRecipe

CORNERS = np.array([[-35, -30], [30, -35], [40, 10], [5, 5], [0, 40], [-30, 25]])
RECIPE = CascadeRecipe(trials=240)


def turning(angle):
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def polygon(rng, drawn=True):
    """Bent, at any angle, and seen from either side."""
    corners = (CORNERS + rng.normal(0, 2, CORNERS.shape)) * [rng.choice([-1, 1]), 1]
    corners = corners @ turning(rng.uniform(0, 7)) + PICTURE_SIDE / 2
    picture = Image.new("L", (4 * PICTURE_SIDE,) * 2)
    ImageDraw.Draw(picture).polygon((4 * corners).ravel().tolist(), 150 * drawn)
    clutter = gaussian_filter(rng.normal(50, 60, (PICTURE_SIDE,) * 2), 2)
    return Marked((picture.reduce(4) + clutter).astype(np.float32), corners, 80)


@pytest.mark.parametrize("side", [1, -1])
def test_a_pose_is_the_least_squares_similarity(rng, side):
    template, seen = rng.normal(size=(9, 2)), np.arange(9) > 1
    points = 30 * template * [side, 1] @ turning(2) + rng.normal(50, 3, (9, 2))
    own, given = (some[seen] - some[seen].mean(axis=0) for some in (template, points))
    rotation, total = orthogonal_procrustes(own, given)
    pose = Pose.fit(template, np.where(seen[:, None], points, np.nan), seen)
    expected = own @ rotation * total / np.sum(own**2) + points[seen].mean(axis=0)
    np.testing.assert_allclose(pose.place(template)[seen], expected)
    np.testing.assert_allclose(pose.undo(pose.place(template)), template)


def test_it_settles_on_corners_though_some_are_hidden(rng):
    examples = [polygon(rng) for _ in range(24)]
    for at, example in enumerate(examples):
        example.points[[5, at % 12 if at % 12 < 5 else 5]] = np.nan
    cascade = Cascade.restore(vars(learn_cascade(examples[:16], None, 0, RECIPE)), 6)
    errors = []
    for example in examples[16:]:
        start = example.points + rng.normal(0, 2.5, (6, 2))
        settled = cascade.settle(example.picture, start, example.seen)
        errors.append([np.linalg.norm(some - example.points, axis=1) for some in (start, settled)])
    before, after = np.nanmean(errors, axis=(0, 2))
    assert after < 0.5 * before


def test_points_that_nothing_marks_are_left_to_the_head(rng):
    examples = [polygon(rng, drawn=False) for _ in range(12)]
    loose = [own._replace(points=own.points + rng.normal(0, 6, (6, 2))) for own in examples]
    assert learn_cascade(loose, None, 0, RECIPE) is None


@pytest.mark.parametrize("points", [np.full((4, 2), 80.0), np.outer([40.0, 60, 90, 120], [1, 1]), np.eye(2)])
def test_degenerate_shapes_on_a_flat_picture_stay_finite(points):
    example = Marked(np.zeros((PICTURE_SIDE,) * 2, np.float32), points, 80)
    cascade = learn_cascade([example] * 4, None, 0, replace(RECIPE, trials=20))
    assert cascade is None or Cascade.restore(vars(cascade), len(points))


def test_whole_numbers_name_the_middles_of_pixels():
    def offset(points):
        return point_offset([pliant.Sample(np.zeros((9, 9, 3), np.uint8), [[0, 0, 9, 9]], points=[points])])

    assert offset([[1, 2], [np.nan, np.nan]]) == 0.5
    assert offset([[1, 2], [3, 4.25]]) == 0
