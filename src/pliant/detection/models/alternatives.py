"""A root and the best of m fine templates, each with a bias.

In `Dictionary` they are one template under m flows (Eq. 6). In `Unshared`, the paper's third baseline,
they have nothing in common. φ is the choice's indicator, the root cells, then the fine cells.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pliant.deformation.flow import bilinear_taps, gather_cells, spread
from pliant.detection.correlation import Filters
from pliant.detection.models.base import CHOICE_BIAS_SCALE, Component
from pliant.detection.pyramid import Footprint, Placements
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel


@dataclass(frozen=True, eq=False)
class Alternatives(Component):
    fine: Array

    @abstractmethod
    def deformed(self) -> Array:
        """The (m, rows, columns, channels) fine templates that compete."""

    @abstractmethod
    def _describe_fine(self, fine: Array, choices: Array, out: Array) -> None: ...

    @property
    def footprint(self) -> Footprint:
        return Footprint(self.shape, self.features.fine_ratio)

    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        roots = placements.root.correlate(self._roots[mirrored])[0]
        return self.combine(roots, placements.fine.correlate(self._fine[mirrored]))

    def combine(self, roots: Array, fine: Array) -> tuple[Array, Array]:
        """Scores and choices from the (N,) responses of the root and the (m, N) ones of `deformed()`."""
        scores, choices = roots.copy(), np.empty(len(roots), np.int64)
        _add_best(fine, self.biases, scores, choices)
        return scores, choices

    def describe(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
        count = len(self.biases)
        out[:, :count] = CHOICE_BIAS_SCALE * (choices[:, None] == np.arange(count))
        out[:, count : self._head] = root.reshape(len(root), -1)
        self._describe_fine(fine.reshape(len(fine), -1), choices, out[:, self._head :])

    @property
    def length(self) -> int:
        return self._head + self.root.size * self.features.fine_ratio**2

    def with_weights(self, weights: Array, intercepts: Array) -> Self:
        biases, root, fine = np.split(weights, [len(self.biases), self._head])
        return replace(
            self,
            root=root.reshape(self.root.shape),
            biases=biases * CHOICE_BIAS_SCALE + intercepts,
            fine=fine.reshape(self.fine.shape),
        )

    @property
    def _head(self) -> int:
        return len(self.biases) + self.root.size

    @cached_property
    def _fine(self) -> tuple[Filters, Filters]:
        return self.twins(self.deformed())


@dataclass(frozen=True, eq=False)
class Dictionary(Alternatives):
    """`fine` is one template. Its m `flows` vary along the k `bases`; each is (rows, columns, 2)."""

    kind = "dictionary"
    flows: Array
    bases: Array

    def deformed(self) -> Array:
        return np.stack([spread(self.fine, flow) for flow in self.flows])

    def _describe_fine(self, fine: Array, choices: Array, out: Array) -> None:
        indices, weights = self._taps
        for cells, choice, row in zip(fine, choices.tolist(), out, strict=True):
            gather_cells(cells, indices[choice], weights[choice], row)

    @cached_property
    def _taps(self) -> tuple[Array, Array]:
        return bilinear_taps(self.flows, self.fine.shape)


@dataclass(frozen=True, eq=False)
class Unshared(Alternatives):
    """`fine` is (m, rows, columns, channels)."""

    kind = "unshared"

    def deformed(self) -> Array:
        return self.fine

    def blocks(self, choices: Array) -> tuple[int, int, Array]:
        return self._head, len(self.fine), choices

    def _describe_fine(self, fine: Array, choices: Array, out: Array) -> None:
        out[:] = fine


@kernel
def _add_best(responses: Array, biases: Array, scores: Array, choices: Array) -> None:
    for window in range(len(scores)):
        best, choice = np.float32(-np.inf), 0
        for option in range(len(biases)):
            value = responses[option, window] + biases[option]
            choice = option if value > best else choice
            best = max(value, best)
        scores[window] += best
        choices[window] = choice
