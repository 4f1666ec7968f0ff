"""What a component of voc-release5 adds to its windows: a bias for small ones, and a box from its parts."""

from dataclasses import dataclass

import numpy as np

from pliant.detection.box_regression import mirror_shifts
from pliant.numerics.arrays import Array

_SECOND_OCTAVE = 15.99


@dataclass(frozen=True, eq=False)
class Correction:
    """`small_bias` is added in the first octave. `edges` (2 · parts + 1, 4) gives the edge shifts.

    Its inputs are each part's x and y from the middle of the window, in window sides, and a 1.
    """

    small_bias: float
    edges: Array

    def biases(self, cells: Array) -> Array:
        """For windows whose root cells are so many pixels wide."""
        return np.float32(self.small_bias) * (cells < _SECOND_OCTAVE)

    def shifts(self, part_places: Array, mirrored: bool) -> Array:
        inputs = part_places.reshape(-1, len(self.edges) - 1)
        return mirror_shifts(inputs @ self.edges[:-1] + self.edges[-1], mirrored)
