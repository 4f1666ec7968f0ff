"""The locally affine fit, against least squares written out."""

import numpy as np
import pytest

from pliant.alignment import soft_matches
from pliant.alignment.grids import Grid

GRID = Grid.tiling(np.array([0, 0, 9, 7]), (9, 7))


@pytest.mark.parametrize("seed", range(3))
def test_each_cell_follows_the_weighted_least_squares_of_its_neighbours(seed):
    random, starts, width = np.random.default_rng(seed), GRID.offsets(), 2.0
    ends, weights = starts + random.normal(size=starts.shape), random.random((7, 9))
    found = soft_matches._locally_affine(starts, ends, weights, width)
    inputs = np.column_stack([starts.reshape(-1, 2), np.ones(63)])
    for row, end in zip(inputs, found.reshape(-1, 2), strict=True):
        squares = np.square(inputs - row).sum(axis=1)
        near, wider = (np.exp(-squares / (2 * one**2)) / (2 * np.pi * one**2) for one in (width, 3 * width))
        roots = np.sqrt(weights.ravel() * (near + 0.1 * wider + 1e-4 / 63))[:, None]
        affine = np.linalg.lstsq(roots * inputs, roots * ends.reshape(-1, 2), rcond=None)[0]
        np.testing.assert_allclose(end, row @ affine, atol=1e-3)


def test_of_two_equal_matches_the_one_near_the_flow_wins_and_a_taken_one_counts_little():
    likeness, places = np.zeros((2, 63), np.float32), GRID.offsets().reshape(-1, 2)
    likeness[0, [0, 62]], likeness[1, 0] = 1, 0.6
    ends, weights = soft_matches._matches(likeness, 2 * places[[0, 0]][None], GRID)
    np.testing.assert_allclose(ends[0, 0], places[0], atol=0.1)
    assert weights[0, 1] < 0.05 * weights[0, 0]
