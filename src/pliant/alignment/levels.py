"""The energy E_D + λE_P between two grids, and what is done with its minimum."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pliant.alignment.costs import match_costs
from pliant.alignment.grids import Grid, Subject, inner
from pliant.deformation.flow import warp
from pliant.numerics.arrays import Array

DATA_TERMS = {"both": (0.2, 1.0), "l1": (1.0, 0.0), "dot": (0.0, 1.0)}
"""Weights of the L1 distance, before division by √channels, and of the dot product."""


def data_costs(source: Array, target: Array, inside: Array, data_term: str) -> Array:
    """Padded costs of `source` cells against `target`, which has a margin and is `inside` its image.

    A move out of the image costs the mean of the cell's other moves: what a match by chance would.
    """
    l1, dot = DATA_TERMS[data_term]
    padded = match_costs(source, target, l1 / np.sqrt(source.shape[2]), dot)
    side = padded.shape[2]
    costs, seen = padded[..., :side], sliding_window_view(inside, (side, side))
    counts = seen.sum(axis=(2, 3), keepdims=True)
    chance = (costs * seen).sum(axis=(2, 3), keepdims=True) / np.maximum(counts, 1)
    chance[counts == 0] = chance[counts > 0].mean() if counts.any() else 0
    np.copyto(costs, chance, where=~seen, casting="same_kind")
    return padded


def chosen_costs(costs: Array, flow: Array) -> float:
    """The sum of the costs of an integer flow's moves."""
    reach = costs.shape[2] // 2
    y, x = np.indices(flow.shape[:2])
    return float(costs[y, x, flow[..., 1] + reach, flow[..., 0] + reach].sum(dtype=np.float64))


@dataclass(frozen=True)
class Level:
    """Two grids, their cells, and the padded costs between them. `target` and `inside` have a margin."""

    source_grid: Grid
    target_grid: Grid
    source: Array
    target: Array
    inside: Array
    costs: Array

    @classmethod
    def between(
        cls,
        subjects: tuple[Subject, Subject],
        grids: tuple[Grid, Grid],
        reach: int,
        data_term: str,
        *,
        whiten: bool,
    ) -> "Level":
        """Of a source and a target, whose cells may lie `reach` cells apart."""
        (surrounded, _), (others, inside) = (
            subject.cells(grid, reach, whiten=whiten, salient=False)
            for subject, grid in zip(subjects, grids, strict=True)
        )
        cells = inner(surrounded, reach)
        return cls(*grids, cells, others, inside, data_costs(cells, others, inside, data_term))

    @property
    def strengths(self) -> Array:
        """Each source cell's share of the features' energy."""
        energies = np.square(self.source).sum(axis=-1) + 1e-6
        return energies / energies.sum()


@dataclass(frozen=True)
class Mapping:
    """Cell (y, x) of `source` goes to that of `target`, moved by `flow[y, x]` cells."""

    source: Grid
    target: Grid
    flow: Array

    def apply(self, points: Array) -> Array:
        """Where (..., 2) places go. Pixel (0, 0) covers the unit square."""
        cells = (points - self.source.middle) / self.source.step + self.source.interpolate(self.flow, points)
        return self.target.middle + cells * self.target.step

    def straightened(self, shares: Array) -> "Mapping":
        """The same mapping, with the flow's weighted mean shift and stretch moved into the target grid."""
        places = self.source.offsets()
        mean_place, mean_move = np.tensordot(shares, places), np.tensordot(shares, self.flow)
        spread = places - mean_place
        stretch = (np.tensordot(shares, spread * self.flow) / np.tensordot(shares, spread**2)).clip(-0.4, 0.6)
        # Rounded, so that a few stray cells do not disturb grids that already agree.
        stretch = np.rint(25 * stretch) / 25
        shift = np.rint(2 * (mean_move - stretch * mean_place)) / 2
        target = Grid(
            self.target.middle + shift * self.target.step,
            self.target.step * (1 + stretch),
            self.target.counts,
        )
        return Mapping(self.source, target, (self.flow - shift - stretch * places) / (1 + stretch))


def smoothed(field: Array, cells: float) -> Array:
    """A (rows, columns, K) field under a Gaussian of this width."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(field, (cells, cells, 0), output=np.float64, mode="nearest")


def between_cells(level: Level, flow: Array) -> Array:
    """Refine an integer flow to fractions of a cell, by local least squares on the features."""
    source, target, reach = level.source, level.target, level.costs.shape[2] // 2
    flow = smoothed(flow, 1.0)
    for _ in range(3):
        at = flow + reach
        error = source - warp(target, at)
        seen = warp(level.inside[..., None], at)
        slopes = [warp(target, at + half) - warp(target, at - half) for half in np.eye(2) / 2]
        pull = np.stack([(slope * error).sum(axis=-1) for slope in slopes], axis=-1) * seen
        stiffness = np.stack([np.square(slope).sum(axis=-1) for slope in slopes], axis=-1) * seen + 1e-3
        flow = smoothed(stiffness * flow + pull, 1.5) / smoothed(stiffness, 1.5)
    return flow
