"""A root and the best of m fine templates, each with a bias.

In `Dictionary` they are one template under m flows (Eq. 6). In `Unshared`, the paper's third baseline,
they have nothing in common. φ is the choice's indicator, the root cells, then the fine cells.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pliant.deformation.flow import bilinear_taps, gather_cells, spread, warp
from pliant.detection.correlation import Filters, Windows
from pliant.detection.header import Header
from pliant.detection.models.base import (
    CHOICE_BIAS_SCALE,
    FLOW_OPTIONS,
    Component,
    Crops,
    Growth,
    Method,
    Portrait,
    discriminant,
)
from pliant.detection.models.continuous import climb_gains
from pliant.detection.models.flows import build_dictionary, flows_from, flows_from_mean
from pliant.detection.pyramid import Placements, Shape
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel


@dataclass(frozen=True, eq=False, repr=False)
class Alternatives(Component):
    fine: Array

    @abstractmethod
    def deformed(self) -> Array:
        """The (m, rows, columns, channels) fine templates that compete."""

    @abstractmethod
    def _fine_features(self, fine: Array, choices: Array, out: Array) -> None: ...

    @property
    def deformation_count(self) -> int:
        return len(self.biases)

    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        scores = placements.root.correlate(self._roots[mirrored])[0]
        choices = np.zeros(len(scores), np.int64)
        add_best(placements.fine.correlate(self._fine[mirrored]), self.biases, 1, scores, choices)
        return scores, choices

    def feature_vector(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
        count = len(self.biases)
        out[:, :count] = CHOICE_BIAS_SCALE * (choices[:, None] == np.arange(count))
        out[:, count : self._head] = root.reshape(len(root), -1)
        self._fine_features(fine.reshape(len(fine), -1), choices, out[:, self._head :])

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

    def window_filters(self) -> Array:
        return (self.root + self.deformed())[None]

    @property
    def _head(self) -> int:
        return len(self.biases) + self.root.size

    @cached_property
    def _fine(self) -> tuple[Filters, Filters]:
        return self.twins(self.deformed())


@dataclass(frozen=True, eq=False, repr=False)
class Dictionary(Alternatives):
    """`fine` is one template. Its m `flows` vary along the k `bases`; each is (rows, columns, 2)."""

    kind = "dictionary"
    explanation = "The root finds candidates, and the fine template scores them under each deformation."
    flows: Array
    bases: Array

    @classmethod
    def grow(cls, root: Component, positives: Crops, growth: Growth) -> tuple[Self, Array]:
        flows, choices, bases = build_dictionary(flows_from_mean(root.features, positives, growth), growth)
        aligned = sum(
            warp(cells, flows[choice])
            for chunk, _, fine in positives.crops()
            for cells, choice in zip(fine, choices[chunk], strict=True)
        )
        fine, bias = discriminant(root.features, np.divide(aligned, len(positives)))
        biases = np.full(len(flows), root.biases[0] + bias, np.float32)
        return cls(root.features, root.root, biases, root.extent, fine, flows, bases), choices

    def relearned(self, positives: Crops, growth: Growth) -> tuple[Self, Array]:
        """A new dictionary, from the flows that take the trained template to each positive."""
        matched = flows_from(self.features, self.fine, positives, growth)
        flows, choices, bases = build_dictionary(matched, growth)
        biases = np.full(len(flows), self.biases.mean(), np.float32)
        return replace(self, flows=flows, bases=bases, biases=biases), choices

    def continuous_gains(self, fine: Windows, choices: Array, mirrored: bool) -> Array:
        return climb_gains(
            self.features, self.fine, self.flows, self.bases, fine, self.flows[choices], mirrored
        )

    def portrait(self) -> Portrait:
        return Portrait({"Fine template": self.fine}, flows=self.flows, biases=self.biases, bases=self.bases)

    @classmethod
    def _read(cls, header: Header, fine_shape: Shape, channels: int) -> dict[str, Any]:
        flows = header.array("flows", None, *fine_shape, 2)
        return {
            "biases": header.array("biases", max(len(flows), 1)),
            "fine": header.array("fine", *fine_shape, channels),
            "flows": flows,
            "bases": header.array("bases", None, *fine_shape, 2),
        }

    def deformed(self) -> Array:
        return np.stack([spread(self.fine, flow) for flow in self.flows])

    def _fine_features(self, fine: Array, choices: Array, out: Array) -> None:
        indices, weights = self._taps
        for cells, choice, row in zip(fine, choices.tolist(), out, strict=True):
            gather_cells(cells, indices[choice], weights[choice], row)

    @cached_property
    def _taps(self) -> tuple[Array, Array]:
        return bilinear_taps(self.flows, self.fine.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Unshared(Alternatives):
    """`fine` is (m, rows, columns, channels)."""

    kind = "unshared"
    explanation = "The root finds candidates, and the best of the fine templates scores them."

    @classmethod
    def grow(cls, root: Component, positives: Crops, growth: Growth) -> tuple[Self, Array]:
        shared, choices = Dictionary.grow(root, positives, growth)
        return cls(root.features, root.root, shared.biases, root.extent, shared.deformed()), choices

    def portrait(self) -> Portrait:
        return Portrait({f"Fine template {index}": fine for index, fine in enumerate(self.fine)})

    @classmethod
    def _read(cls, header: Header, fine_shape: Shape, channels: int) -> dict[str, Any]:
        fine = header.array("fine", None, *fine_shape, channels)
        return {"biases": header.array("biases", max(len(fine), 1)), "fine": fine}

    def deformed(self) -> Array:
        return self.fine

    def blocks(self, choices: Array) -> tuple[int, int, Array]:
        return self._head, len(self.fine), choices

    def _fine_features(self, fine: Array, choices: Array, out: Array) -> None:
        out[:] = fine


METHODS = (
    Method("dictionary", Dictionary, FLOW_OPTIONS),
    Method("unshared", Unshared, ("flows", "bases", "basis", "flow_source")),
)


@kernel
def add_best(responses: Array, biases: Array, digit: int, scores: Array, choices: Array) -> None:
    """Add the best of the (m, N) responses to each score, and `digit` times its index to each choice."""
    for window in range(len(scores)):
        best, choice = np.float32(-np.inf), 0
        for option in range(len(biases)):
            value = responses[option, window] + biases[option]
            choice = option if value > best else choice
            best = max(value, best)
        scores[window] += best
        choices[window] += digit * choice
