"""The deformation model: one mixture component that scores a window as max over z of w · φ(x, z)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from pliant.deformation.shared import SharedBasis
from pliant.detection.correlation import Filters, Windows
from pliant.detection.header import Header
from pliant.detection.pyramid import Footprint, Placements, Shape
from pliant.features import Features
from pliant.numerics.arrays import Array

# A weight whose feature is multiplied by s is regularised 1 / s² as strongly.
CHOICE_BIAS_SCALE = 2.0
FLOW_OPTIONS = ("flows", "bases", "basis", "flow_source", "relearn_flows")


class Method(NamedTuple):
    """A value of `train`'s `method`: its model, and which of the `FLOW_OPTIONS` it can use."""

    name: str
    model: type["Component"]
    options: tuple[str, ...] = ()
    root_per_flow: bool = False


class Growth(NamedTuple):
    """The options of `train` that shape a dictionary. Without `flows`, there are at most `usual_flows`."""

    flows: int | None
    usual_flows: int
    bases: int
    basis: SharedBasis | None
    flow_source: str
    seed: int


class Crops(Protocol):
    """The windows of a component's positives."""

    def __len__(self) -> int: ...

    def crops(self) -> Iterator[tuple[slice, Array, Array]]:
        """In chunks: their positions, and (n, rows, columns, channels) root and fine cells."""


class Portrait(NamedTuple):
    """What a component has learned beyond its root, for drawing.

    `templates` are (rows, columns, channels), by name. The last of them has the `outlines`, boxes in its
    cells, and is moved by the `flows`, which have `biases` and vary along `bases`.
    """

    templates: dict[str, Array]
    outlines: Array = np.empty((0, 4), int)
    flows: Array = np.empty((0, 0, 0, 2))
    biases: Array = np.empty(0)
    bases: Array = np.empty((0, 0, 0, 2))


@dataclass(frozen=True, eq=False)
class Component(ABC):
    """A rigid `root` (rows, columns, channels), and whatever a subclass lets move.

    The latent choice z at a window is one integer. The mirrored twin shares every weight: it scores a
    window exactly as the component scores the window's mirror image.
    """

    kind: ClassVar[str]
    explanation: ClassVar[str] = ""
    """A sentence on how the model scores, for its page."""
    bends: ClassVar[bool] = True
    """Whether it reads fine cells, and so is grown from a trained root and scored behind a gate."""
    reach: ClassVar[int] = 0
    """The fine cells that it reads beyond its window."""
    gate_share: ClassVar[float] = 1.0
    """Of the recipe's windows that pass a gate, the share that it wants."""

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
    def footprint(self) -> Footprint:
        return self.footprint_on(self)

    @property
    def deformation_count(self) -> int:
        """How many deformations it lists; 0 if it has no list."""
        return 0

    @classmethod
    def footprint_on(cls, root: "Component") -> Footprint:
        """What a model of this kind reads when it is grown from `root`."""
        return Footprint(root.shape, cls.bends * root.features.fine_ratio, cls.reach)

    @classmethod
    @abstractmethod
    def grow(cls, root: "Component", positives: Crops, growth: Growth) -> tuple[Self, Array | None]:
        """The first model on a trained root, and the positives' choices, or None for their best ones."""

    def relearned(self, positives: Crops, growth: Growth) -> tuple[Self, Array | None]:
        """As `grow`, but from this trained model. Only methods that take `relearn_flows` are asked."""
        return self, None

    @abstractmethod
    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        """The score and the best choice at each window."""

    @abstractmethod
    def feature_vector(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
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
    def lower_bounds(self) -> Array | None:
        """Lower bounds of the first weights."""
        return None

    def continuous_gains(self, fine: Windows, choices: Array, mirrored: bool) -> Array:
        """How much each window's score rises when deformations between the listed ones are allowed."""
        return np.zeros(len(choices))

    def listed_deformations(self, choices: Array) -> Array:
        """Which of its `deformation_count` deformations each choice is most like."""
        return choices if self.deformation_count else np.zeros_like(choices)

    def reported_choices(self, choices: Array) -> Array:
        """What detections give as their `deformations`."""
        return choices

    def part_places(self, choices: Array) -> Array:
        """(N, parts, 2) x, y of any free parts from the middle of the window, in window sides."""
        return np.empty((len(choices), 0, 2))

    def portrait(self) -> Portrait:
        return Portrait({})

    def window_filters(self) -> Array | None:
        """(groups, options, rows, columns, channels) filters, for features with cells of one size.

        With the `biases` in the same order, the score is the sum of each group's best response. None if
        the model is no such set.
        """
        return None

    def root_scores(self, windows: Windows, mirror: bool) -> Array:
        """(1 or 2, windows) responses of the root and, with `mirror`, of its twin, in one sweep."""
        return windows.correlate(self._root_pair if mirror else self._roots[False])

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind} | {
            f.name: getattr(self, f.name) for f in fields(self) if f.name != "features"
        }

    @classmethod
    def restore(cls, header: Header, features: Features) -> Self:
        root, extent = header.array("root", None, None, features.channels), header.array("extent", 2)
        if not root.size or extent.min() <= 0:
            raise ValueError("the fields `root` and `extent` must not be empty")
        fine_shape = root.shape[0] * features.fine_ratio, root.shape[1] * features.fine_ratio
        return cls(features, root, extent=extent, **cls._read(header, fine_shape, features.channels))

    @classmethod
    def _read(cls, header: Header, fine_shape: Shape, channels: int) -> dict[str, Any]:
        """The biases, and the fields of the subclass."""
        return {"biases": header.array("biases", 1)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.shape[1]}×{self.shape[0]} cells, {self.length} weights>"

    def __getstate__(self) -> dict[str, Any]:
        """Without the packed filters, which are many times larger."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def twins(self, filters: Array) -> tuple[Filters, Filters]:
        """Packed (count, rows, columns, channels) filters, to be indexed by `mirrored`."""
        quantizer = self.features.quantizer
        return Filters(filters, quantizer), Filters(self.features.mirror(filters), quantizer)

    @cached_property
    def _roots(self) -> tuple[Filters, Filters]:
        return self.twins(self.root[None])

    @cached_property
    def _root_pair(self) -> Filters:
        return Filters(np.stack([self.root, self.features.mirror(self.root)]), self.features.quantizer)


def discriminant(features: Features, mean: Array) -> tuple[Array, float]:
    """The LDA template and bias, scaled so that `mean` scores 1 and mean background −2."""
    template = features.whitening.discriminant(mean)
    background = float(template.sum(axis=(0, 1)) @ features.whitening.mean)
    scale = 3 / max(float(np.vdot(template, mean)) - background, 1e-6)
    return template * np.float32(scale), -2 - scale * background
