"""The last step for distinctive features: from a flow in whole cells to a locally affine one.

Each source cell shares itself out among the target cells near where the flow takes it, and each target cell
among the source's. Cells that agree both ways pull their neighbourhood along. Unlike the L1 smoothness of the
flow, an affine fit does not resist a turn or a change of viewpoint.
"""

import numpy as np

from pliant.alignment.grids import Grid, unit_rows
from pliant.alignment.levels import Level, smoothed
from pliant.numerics.arrays import Array

# Chosen on PF-WILLOW's cars and ducks. Lengths are in cells.
_TEMPERATURE, _REACH, _NEIGHBOURHOOD = 0.07, 3.5, 1.0
_UNLIKE, _SAME_THING = 0.3, 0.85  # cosines
_WIDER, _WIDER_SHARE, _GLOBAL_SHARE = 3, 0.1, 1e-4
_LEAST_LOGIT = -40  # smaller numbers slow a processor down


def refined(level: Level, flow: Array, surrounded: Array, stiffness: float) -> Array:
    """Refine an integer flow. `surrounded` is the level's source with a margin like its target's.

    `stiffness` is λ over its default, and widens the neighbourhoods.
    """
    starts, grid = level.source_grid.offsets(), level.target_grid.grown(level.costs.shape[2] // 2)
    width = float(np.clip(_NEIGHBOURHOOD * np.sqrt(stiffness), 0.5, max(flow.shape)))
    own = unit_rows(level.source)

    def fitted(target: Array, expected: Array) -> Array:
        return _locally_affine(starts, *_matches(own @ unit_rows(target).T, expected, grid), width)

    # Soft matches lean toward the middle of what looks alike, as they do between the source and itself.
    return fitted(level.target, starts + flow) - fitted(surrounded, starts)


def shares(source: Array, matched: Array) -> Array:
    """(rows, columns, 1) weights for `refined`. Between views of one thing, least squares is sharper."""
    cosines = (unit_rows(source) * unit_rows(matched)).sum(axis=1).reshape(*source.shape[:2], 1)
    return np.interp(smoothed(cosines, 2.0), (_UNLIKE, _SAME_THING), (1, 0))


def _matches(likeness: Array, expected: Array, target: Grid) -> tuple[Array, Array]:
    """For each source cell, the mean of its matches in the target's `offsets`, and how sure they are."""
    from scipy.spatial.distance import cdist

    places = target.offsets().reshape(-1, 2)
    misses = cdist(expected.reshape(-1, 2), places, "sqeuclidean").astype(np.float32)
    odds = np.exp(np.maximum((likeness - 1) / _TEMPERATURE - misses / (2 * _REACH**2), _LEAST_LOGIT))
    mutual = odds / odds.sum(axis=1, keepdims=True) * (odds / odds.sum(axis=0)) + 1e-20
    weights = mutual.sum(axis=1, keepdims=True)
    return (mutual @ places / weights).reshape(expected.shape), weights.reshape(expected.shape[:2])


def _locally_affine(starts: Array, ends: Array, weights: Array, width: float) -> Array:
    """Each of the (rows, columns, 2) `starts` under the affine map that best fits those near it."""
    from scipy.ndimage import gaussian_filter

    inputs = np.dstack([starts, np.ones(weights.shape)])
    moments = np.einsum("yx,yxi,yxj->yxij", weights, inputs, np.dstack([inputs, ends]))
    near, wider = (
        gaussian_filter(moments, sigma, mode="constant", axes=(0, 1)) for sigma in (width, _WIDER * width)
    )
    total = near + _WIDER_SHARE * wider + _GLOBAL_SHARE * moments.mean(axis=(0, 1))
    return np.einsum("yxi,yxij->yxj", inputs, np.linalg.solve(total[..., :3], total[..., 3:]))
