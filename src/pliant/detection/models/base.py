"""The deformation model: one mixture component that scores a window as max over z of w · φ(x, z)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pliant.detection.correlation import Filters, Windows
from pliant.detection.pyramid import Footprint, Placements, Shape
from pliant.features import Features
from pliant.numerics.arrays import Array

# A weight whose feature is multiplied by s is regularised 1 / s² as strongly.
CHOICE_BIAS_SCALE = 2.0


@dataclass(frozen=True, eq=False)
class Component(ABC):
    """A rigid `root` (rows, columns, channels), and whatever a subclass lets move.

    The latent choice z at a window is one integer. The mirrored twin shares every weight: it scores a
    window exactly as the component scores the window's mirror image.
    """

    kind: ClassVar[str]
    features: Features
    root: Array
    biases: Array
    extent: Array
    """The width and height, in cells, of the object's box in the middle of the root."""

    @property
    def shape(self) -> Shape:
        return self.root.shape[0], self.root.shape[1]

    @property
    def side(self) -> float:
        """The size of the object's box, in cells."""
        return float(np.sqrt(self.extent[0] * self.extent[1]))

    @property
    @abstractmethod
    def footprint(self) -> Footprint: ...

    @abstractmethod
    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        """The score and the best choice at each window."""

    @abstractmethod
    def describe(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
        """Write φ of N crops of the footprint into the (N, `length`) rows of `out`."""

    @property
    @abstractmethod
    def length(self) -> int: ...

    @abstractmethod
    def with_weights(self, weights: Array, intercepts: Array) -> Self:
        """The component that scores `weights` · φ, plus the intercept of the block that φ fills."""

    def blocks(self, choices: Array) -> tuple[int, int, Array]:
        """The length of φ's shared head, how many blocks its rest may fill, and each choice's."""
        return self.length, 1, np.zeros(len(choices), np.int64)

    @property
    def floors(self) -> Array | None:
        """Lower bounds of the first weights."""
        return None

    def root_scores(self, windows: Windows, mirror: bool) -> Array:
        """(1 or 2, windows) responses of the root and, with `mirror`, of its twin, in one sweep."""
        return windows.correlate(self._root_pair if mirror else self._roots[False])

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind} | {
            f.name: getattr(self, f.name) for f in fields(self) if f.name != "features"
        }

    def __getstate__(self) -> dict[str, Any]:
        """Without the packed filters, which are many times larger."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def twins(self, filters: Array) -> tuple[Filters, Filters]:
        """Packed (count, rows, columns, channels) filters, to be indexed by `mirrored`."""
        rounding = self.features.rounding
        return Filters(filters, rounding), Filters(self.features.mirror(filters), rounding)

    @cached_property
    def _roots(self) -> tuple[Filters, Filters]:
        return self.twins(self.root[None])

    @cached_property
    def _root_pair(self) -> Filters:
        return Filters(np.stack([self.root, self.features.mirror(self.root)]), self.features.rounding)
