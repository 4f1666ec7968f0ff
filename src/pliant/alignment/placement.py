"""The coarse level: at which scale the source lies on the target.

Smoothness resists stretching, so the scale is searched instead. Each image is bent onto the other at
several scales, and the pair of flows wins that has low energies and brings the source back to itself.
Distinctive features need no such search: see `voting`.
"""

from dataclasses import dataclass, replace

import numpy as np

from pliant.alignment import voting
from pliant.alignment.grids import Grid, Subject, inner
from pliant.alignment.levels import Level, Mapping, chosen_costs, data_costs
from pliant.alignment.solvers import roughness
from pliant.alignment.solvers.messages import REWEIGHTED, propagate
from pliant.numerics import boxes

# Chosen on PF-WILLOW's cars and ducks. Costs are for each cell.
_CELLS, _REACH, _VOTED_REACH = 18, 7, 3
_SCALES = 2.0 ** (np.arange(-3, 4) / 3)
_SCALE_COST = 0.03  # per squared octave
_SHIFT_COST = 0.5  # per squared side of the grid
_ROUND_TRIP_COST = 0.6  # per side of the grid
_SHARES = np.full(4, REWEIGHTED)
_RIGID = 1e3  # a smoothness that allows no bending, yet fits in float32


@dataclass(frozen=True)
class _Trial:
    level: Level
    mapping: Mapping
    energy: float


def place(first: Subject, second: Subject, data_term: str, smoothness: float, *, whiten: bool) -> Level:
    """The costs between a grid on `first` and the best of several on `second`."""
    if first.features.distinctive:
        grid = Grid.of_squares(first.box, voting.CELLS // 2)
        grids = grid, voting.voted_grid(first, second, grid)
        return Level.between((first, second), grids, _VOTED_REACH, data_term, whiten=whiten)
    forward = _trials(first, second, data_term, smoothness, whiten)
    backward = _trials(second, first, data_term, smoothness, whiten)
    grid, weights = forward[0].level.source_grid, forward[0].level.strengths
    start = grid.centres()
    there = np.stack([trial.mapping.apply(start) for trial in forward])
    scores = []
    for back in backward:
        missed = np.linalg.norm((back.mapping.apply(there) - start) / grid.step, axis=-1) / _CELLS
        scores.append(back.energy + _ROUND_TRIP_COST * np.tensordot(missed, weights))
    return forward[int(np.argmin(np.min(scores, axis=0) + [trial.energy for trial in forward]))].level


def _trials(first: Subject, second: Subject, data_term: str, smoothness: float, whiten: bool) -> list[_Trial]:
    grid = Grid.of_squares(first.box, _CELLS)
    cells = inner(first.cells(grid, _REACH, whiten=whiten, salient=True)[0], _REACH)
    # The object is more likely in the middle, and near the same place in both.
    emphasis = np.exp(-2 * np.square(grid.offsets() / grid.counts).sum(axis=-1))
    emphasis = (emphasis / emphasis.mean()).astype(np.float32)[..., None, None]
    stretched = Grid.tiling(second.box, grid.counts)
    same_share = grid.step * boxes.sizes(second.box) / boxes.sizes(first.box)
    scaled = [(replace(stretched, step=same_share * scale), scale) for scale in _SCALES]
    trials = []
    for target, scale in [(stretched, 1.0), *scaled]:
        others, inside = second.cells(target, _REACH, whiten=whiten, salient=True)
        costs = data_costs(cells, others, inside, data_term)
        dy, dx = np.indices(costs.shape[2:], np.float32) - _REACH
        costs = costs * emphasis + _SHIFT_COST * (dx**2 + dy**2) / _CELLS**2
        flow, _ = propagate(costs, min(smoothness, _RIGID), _SHARES, len(_SHARES) - 1)
        energy = (chosen_costs(costs, flow) + smoothness * roughness(flow)) / emphasis.size
        level = Level(grid, target, cells, others, inside, costs)
        trials.append(_Trial(level, Mapping(grid, target, flow), energy + _SCALE_COST * np.log2(scale) ** 2))
    return trials
