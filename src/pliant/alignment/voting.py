"""Where the source lies on the target, for features whose cells can be recognised anywhere in an image.

Each source cell is matched to the target's most similar one, and counts if that match leads back to it.
Pairs of matches propose a shift and a scale, all matches vote on them, and least squares refines the winner.
"""

import numpy as np

from pliant.alignment.grids import Grid, Subject, unit_rows
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

CELLS = 40
"""Along a side of a square box."""
# Chosen on PF-WILLOW's cars and ducks. Lengths are in sizes of a box.
_ROUND_TRIP, _VOTE_REACH, _FIT_REACH, _SHORTEST_BASE, _EVEN_SCALE = 0.05, 0.06, 0.08, 0.1, 0.03
_PROPOSALS, _FITS, _MAX_SCALE = 600, 5, 4.0


def voted_grid(first: Subject, second: Subject, grid: Grid) -> Grid:
    """The grid on `second` that shows what `grid` does on `first`."""
    (own, starts), (others, places) = _unit_cells(first), _unit_cells(second)
    likeness = own @ others.T
    best = likeness.argmax(axis=1)
    returns = starts[likeness.argmax(axis=0)[best]]
    weights = likeness.max(axis=1).clip(0) ** 2 * _near(returns - starts, _ROUND_TRIP) + 1e-9
    scale, shift = _elect(starts, places[best], weights / weights.sum())

    source_size, target_size = boxes.sizes(first.box), boxes.sizes(second.box)
    middle = (grid.middle - boxes.centres(first.box)) / source_size * scale + shift
    step = grid.step * scale * target_size / source_size
    return Grid(boxes.centres(second.box) + middle * target_size, step, grid.counts)


def _unit_cells(subject: Subject) -> tuple[Array, Array]:
    """Cells of length 1, and their places from the box's middle."""
    grid = Grid.of_squares(subject.box, CELLS)
    cells = subject.cells(grid, 0, whiten=False, salient=False)[0]
    places = (grid.centres() - grid.middle).reshape(-1, 2) / boxes.sizes(subject.box)
    return unit_rows(cells), places


def _elect(starts: Array, ends: Array, weights: Array) -> tuple[Array, Array]:
    """The scale and shift, each as x and y, that take most of the weighted `starts` to their `ends`."""
    first, second = np.random.default_rng(0).choice(len(weights), (2, _PROPOSALS), p=weights)
    bases, images = starts[first] - starts[second], ends[first] - ends[second]
    # Matches that lie close together propose a shift alone.
    lengths = np.square(bases).sum(axis=1)
    scales = np.where(lengths > _SHORTEST_BASE**2, (bases * images).sum(axis=1) / (lengths + 1e-9), 1)
    scales = scales.clip(1 / _MAX_SCALE, _MAX_SCALE)[:, None]
    shifts = (ends[first] + ends[second] - scales * (starts[first] + starts[second])) / 2
    voters = weights >= np.quantile(weights, 0.6)
    misses = (scales[:, None] * starts[voters] + shifts[:, None] - ends[voters]) / np.sqrt(scales[:, None])
    winner = (_near(misses, _VOTE_REACH) @ weights[voters]).argmax()

    even, scale, shift = scales[winner], scales[winner], shifts[winner]
    for _ in range(_FITS):
        shares = weights * _near((scale * starts + shift - ends) / np.sqrt(even), _FIT_REACH) + 1e-30
        shares /= shares.sum()
        spread = starts - shares @ starts
        scale = (shares @ (spread * ends) + _EVEN_SCALE**2 * even) / (shares @ spread**2 + _EVEN_SCALE**2)
        scale = scale.clip(even / 2, even * 2)
        shift = shares @ (ends - scale * starts)
    return scale, shift


def _near(offsets: Array, reach: float) -> Array:
    return np.exp(-np.square(offsets).sum(axis=-1) / (2 * reach**2))
