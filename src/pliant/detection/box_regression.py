"""Moving a window's edges onto the object's, by ridge regression from the window's root cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pliant.detection.correlation import Filters, Windows
from pliant.features import Features
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

_MIRRORED_EDGES, _MIRRORED_SIGNS = [2, 1, 0, 3], np.array([-1, 1, -1, 1], np.float32)
_RIDGE = 1.0
_MAX_SHIFT = 0.4


def edge_shifts(windows: Array, truths: Array, mirrored: Array) -> Array:
    """(N, 4) moves of x1, y1, x2, y2 in window sides, as the unmirrored template sees them."""
    return mirror_shifts((truths - windows) / np.tile(boxes.sides(windows), 2), mirrored[:, None])


def shifted(windows: Array, shifts: Array) -> Array:
    """(N, 4) `windows` with their edges moved by these fractions of their sides, within reason."""
    return windows + np.clip(shifts, -_MAX_SHIFT, _MAX_SHIFT) * np.tile(boxes.sides(windows), 2)


def slant(angle: float) -> float:
    """0 when a window's edges follow the image's, 1 at 45°, where its enclosing box is least certain."""
    return abs(float(np.sin(np.radians(2 * angle))))


@dataclass(frozen=True, eq=False)
class BoxRegressor:
    """`filters` (4, rows, columns, channels) and `offsets` (4,) give the edge shifts of an upright window.

    A turned window's box instead grows by the fraction `growth` (2,) of its sides times its slant.
    """

    features: Features
    filters: Array
    offsets: Array
    growth: Array

    @classmethod
    def fit(cls, features: Features, crops: Array, shifts: Array, angles: Array) -> "BoxRegressor":
        """From (N, rows, columns, channels) root cells, their `edge_shifts` and their views' angles."""
        slants = np.array([slant(angle) for angle in angles])
        growth = slants @ (shifts[:, 2:] - shifts[:, :2]) / (slants @ slants + 1)
        filters, offsets = np.zeros((4, *crops.shape[1:]), np.float32), np.zeros(4, np.float32)
        if (upright := angles == 0).sum() > 1:
            rows, targets = crops[upright].reshape(upright.sum(), -1), shifts[upright].astype(np.float32)
            mean = rows.mean(axis=0)
            rows -= mean
            gram = rows @ rows.T
            gram[np.diag_indices(len(gram))] += _RIDGE * np.trace(gram) / len(gram) + 1e-6
            weights = np.linalg.solve(gram, targets - targets.mean(axis=0)).T @ rows
            filters, offsets = weights.reshape(filters.shape), targets.mean(axis=0) - weights @ mean
        return cls(features, filters, offsets, growth.astype(np.float32))

    def responses(self, cells: Windows, mirrored: bool) -> Array:
        """(N, 4) edge shifts of upright windows, but for the offsets."""
        return cells.correlate(self._packed[mirrored]).T

    def facing(self, mirrored: bool) -> tuple[Array, Array]:
        """The filters and offsets that give the shifts of the template's windows, or of its twin's."""
        filters = self.features.mirror(self.filters) if mirrored else self.filters
        by_edge = mirror_shifts(filters.reshape(4, -1).T, mirrored).T
        return by_edge.reshape(filters.shape), mirror_shifts(self.offsets[None], mirrored)[0]

    @cached_property
    def _packed(self) -> tuple[Filters, Filters]:
        quantizer = self.features.quantizer
        return Filters(self.facing(False)[0], quantizer), Filters(self.facing(True)[0], quantizer)


def mirror_shifts(shifts: Array, mirrored: Array | bool) -> Array:
    return np.where(mirrored, shifts[:, _MIRRORED_EDGES] * _MIRRORED_SIGNS, shifts)
