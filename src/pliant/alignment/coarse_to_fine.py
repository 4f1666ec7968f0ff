"""Align two images: place the source on the target, bend it on WHO cells, and refine it on HOG cells."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pliant import boxes
from pliant.alignment.costs import add_guide
from pliant.alignment.fit import Alignment, Terms
from pliant.alignment.grids import Grid, View, checked_box, inner
from pliant.alignment.levels import DATA_TERMS, Mapping, between_cells, chosen_costs, data_costs, smoothed
from pliant.alignment.solvers import (
    DEFAULT_SOLVER,
    SOLVERS,
    check_choice,
    check_smoothness,
    roughness,
    solve_flow,
)
from pliant.alignment.solvers.messages import REWEIGHTED, propagate
from pliant.arrays import Array
from pliant.deformation.flow import warp
from pliant.features import Features, get_features
from pliant.images import ImageLike, read_image

METHODS = ("coarse-to-fine", "who", "hog")
DEFAULT_SMOOTHNESS = 0.35

# Chosen on PF-WILLOW's cars and ducks.
_COARSE_CELLS, _COARSE_REACH = 18, 7
_FINE_RATIO, _FINE_REACH = 2, 6
_SCALES = 2.0 ** (np.arange(-3, 4) / 3)
_SCALE_COST = 0.03  # for each cell, per squared octave
_SHIFT_COST = 0.5  # for each cell, per squared side of the grid
_GUIDE_WEIGHT = 0.12
_CENTRE_WIDTH = 1.0
_SEARCH_SHARES = np.full(4, REWEIGHTED)


@dataclass(frozen=True)
class _Level:
    """The cells of two grids, and their costs."""

    grid: Grid
    source: Array
    target: Array
    inside: Array
    costs: Array


def align(
    source: ImageLike,
    target: ImageLike,
    features: str | Features | None = None,
    *,
    source_box: ArrayLike | None = None,
    target_box: ArrayLike | None = None,
    method: str = "coarse-to-fine",
    data_term: str = "both",
    smoothness: float = DEFAULT_SMOOTHNESS,
    solver: str = DEFAULT_SOLVER,
) -> Alignment:
    """Find where each pixel of `source` lies in `target`. They are paths, PIL images or arrays of any size.

    `features` defaults to "hog". The boxes, `x1, y1, x2, y2` in pixels, pick the objects; their surroundings
    are still used. `method` is "who" (coarse, whitened cells), "hog" (fine cells), or "coarse-to-fine",
    where the first flow guides the second. `data_term` is "l1", "dot" or "both". `smoothness` is λ: larger
    gives a stiffer flow. `solver` is one of `solve_flow`'s.
    """
    check_choice("method", method, METHODS)
    check_choice("data term", data_term, DATA_TERMS)
    check_choice("solver", solver, SOLVERS)
    smoothness, kind = check_smoothness(smoothness), get_features(features or "hog")
    pixels = read_image(source), read_image(target)
    kind = kind.fitted(pixels)
    first, second = (
        View(rgb, checked_box(box, (rgb.shape[1], rgb.shape[0]), name), kind)
        for name, rgb, box in zip(("source", "target"), pixels, (source_box, target_box), strict=True)
    )

    grid = Grid.of_squares(first.box, _COARSE_CELLS)
    level = _place(first, second, grid, data_term, smoothness, whiten=method != "hog")
    flow = solve_flow(level.costs[..., : level.costs.shape[2]], smoothness, solver)
    constraint = 0.0
    if method != "who":
        coarse = Mapping(grid, level.grid, flow).straightened(np.square(level.source).sum(axis=-1))
        grid, target_grid = grid.divided(_FINE_RATIO), coarse.target.divided(_FINE_RATIO)
        cells = inner(first.cells(grid, _FINE_REACH, whiten=False, salient=False)[0], _FINE_REACH)
        others, inside = second.cells(target_grid, _FINE_REACH, whiten=False, salient=False)
        level = _Level(target_grid, cells, others, inside, data_costs(cells, others, inside, data_term))
        guided = level.costs.copy()
        if method == "coarse-to-fine":
            guide = _FINE_RATIO * coarse.source.interpolate(smoothed(coarse.flow, 0.7), grid.centres())
            weights = np.full(cells.shape[:2], _GUIDE_WEIGHT / _FINE_RATIO**2, np.float32)
            add_guide(guided, guide.astype(np.float32), weights)
        flow = solve_flow(guided[..., : guided.shape[2]], smoothness, solver)
        constraint = chosen_costs(guided, flow) - chosen_costs(level.costs, flow)

    terms = Terms(chosen_costs(level.costs, flow), roughness(flow), smoothness, constraint)
    mapping = Mapping(grid, level.grid, between_cells(level.source, level.target, level.inside, flow))
    matched = warp(level.target, flow + level.costs.shape[2] // 2)
    cosine = np.vdot(level.source, matched) / (np.linalg.norm(level.source) * np.linalg.norm(matched) + 1e-9)
    distance = max(1 - float(cosine), 0.0) + smoothness * terms.deformation / (flow.size // 2)
    return Alignment(*pixels, mapping, terms, distance)


def _place(
    first: View, second: View, grid: Grid, data_term: str, smoothness: float, *, whiten: bool
) -> _Level:
    """Of target grids at several scales, the one where a quick solve reaches the lowest energy."""
    cells = inner(first.cells(grid, _COARSE_REACH, whiten=whiten, salient=True)[0], _COARSE_REACH)
    emphasis = np.exp(-np.square(2 * grid.offsets() / grid.counts / _CENTRE_WIDTH).sum(axis=-1) / 2)
    emphasis = (emphasis / emphasis.mean()).astype(np.float32)[..., None, None]
    stretched = Grid.tiling(second.box, grid.counts)
    same_area = grid.step * boxes.sizes(second.box) / boxes.sizes(first.box)
    candidates = [
        (stretched, 1.0),
        *((replace(stretched, step=same_area * scale), scale) for scale in _SCALES),
    ]
    scored = []
    for candidate, scale in candidates:
        others, inside = second.cells(candidate, _COARSE_REACH, whiten=whiten, salient=True)
        costs = data_costs(cells, others, inside, data_term)
        dy, dx = np.indices(costs.shape[2:], np.float32) - _COARSE_REACH
        costs = costs * emphasis + _SHIFT_COST * (dx**2 + dy**2) / _COARSE_CELLS**2
        flow, _ = propagate(costs, min(smoothness, 1e3), _SEARCH_SHARES, len(_SEARCH_SHARES) - 1)
        energy = (chosen_costs(costs, flow) + smoothness * roughness(flow)) / emphasis.size
        scored.append(
            (energy + _SCALE_COST * np.log2(scale) ** 2, _Level(candidate, cells, others, inside, costs))
        )
    return min(scored, key=lambda entry: entry[0])[1]
