"""A root template alone: the paper's first two baselines, and the gate of every other model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pliant.detection.models.base import Component, Crops, Growth, Method
from pliant.detection.pyramid import Placements
from pliant.numerics.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class Rigid(Component):
    kind = "rigid"
    bends = False

    @classmethod
    def grow(cls, root: Component, positives: Crops, growth: Growth) -> tuple[Self, None]:
        return cls(root.features, root.root, root.biases, root.extent), None

    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        scores = placements.root.correlate(self._roots[mirrored])[0] + self.biases[0]
        return scores, np.zeros(len(scores), np.int64)

    def feature_vector(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
        out[:] = root.reshape(out.shape)

    @property
    def length(self) -> int:
        return self.root.size

    def with_weights(self, weights: Array, intercepts: Array) -> Self:
        return replace(self, root=weights.reshape(self.root.shape), biases=intercepts)

    def window_filters(self) -> Array:
        return self.root[None, None]


METHODS = Method("roots", Rigid), Method("many-roots", Rigid, ("flows",), root_per_flow=True)
