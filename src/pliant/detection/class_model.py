"""Everything that is learned about one class."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from pliant.detection.box_regression import BoxRegressor
from pliant.detection.corrections import Correction
from pliant.detection.models import Component, Rigid, restore_component
from pliant.detection.pyramid import Footprint
from pliant.detection.sizes import Range
from pliant.features import Features
from pliant.numerics.arrays import Array


@dataclass(frozen=True)
class Estimate:
    """Cross-validated on the training images: area AP, and precision and recall at the default threshold."""

    ap: float
    precision: float
    recall: float
    objects: int


@dataclass(frozen=True, eq=False)
class ClassModel:
    """A mixture of `components`, each with a mirrored twin if `mirror`.

    A `handed` class was trained against its own mirror images.
    Unless detection is exact, a component is scored only where its gate, the root as it was trained
    alone, reaches `gate_threshold`; with no `gates`, every window is scored.
    Sizes are square roots of box areas: `size_range` in pixels, `share_range` as fractions of the image's.
    A box is suppressed when more than `overlap` of it lies in a better one, and votes for it if there
    is a `vote_temperature`. `calibration` is the slope and
    intercept from a raw score to log-odds. `rivals` are the classes that are mistaken for this one.
    Only imported models have `corrections`.
    """

    label: str
    components: tuple[Component, ...]
    mirror: bool
    size_range: Range
    share_range: Range
    examples: int
    overlap: float = 0.5
    vote_temperature: float = 0.0
    handed: bool = False
    gates: tuple[Rigid, ...] = ()
    gate_threshold: float = -2.0
    regressors: tuple[BoxRegressor, ...] = ()
    calibration: tuple[float, float] = (4.0, 1.0)
    rivals: tuple[str, ...] = ()
    estimate: Estimate | None = None
    corrections: tuple[Correction, ...] = ()

    @property
    def footprint(self) -> Footprint:
        return Footprint.covering(component.footprint for component in self.components)

    def gate(self, number: int) -> Rigid:
        gate = (self.gates or self.components)[number]
        assert isinstance(gate, Rigid)
        return gate

    def sizes_in(self, image_size: tuple[int, int]) -> Range:
        """The sizes to look for: those trained on, and the same shares of an image of another resolution."""
        smallest, largest = (share * math.sqrt(math.prod(image_size)) for share in self.share_range)
        unenlarged = min(one.side * one.features.cell_size for one in self.components)
        return min(self.size_range[0], max(smallest, unenlarged)), max(self.size_range[1], largest)

    def log_odds(self, scores: Array) -> Array:
        return self.calibration[0] * scores + self.calibration[1]

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "components": [component.state() for component in self.components],
            "gates": [gate.state() for gate in self.gates],
            "regressors": [[one.filters, one.offsets, one.growth] for one in self.regressors],
            "estimate": self.estimate and asdict(self.estimate),
            "corrections": list(map(asdict, self.corrections)),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], features: Features) -> "ClassModel":
        plain: Any = {
            name: tuple(value) if isinstance(value, list) else value for name, value in state.items()
        }
        built = {
            "components": tuple(restore_component(one, features) for one in state["components"]),
            "gates": tuple(restore_component(one, features) for one in state["gates"]),
            "regressors": tuple(BoxRegressor(features, *arrays) for arrays in state["regressors"]),
            "estimate": state["estimate"] and Estimate(**state["estimate"]),
            "corrections": tuple(Correction(**one) for one in state.get("corrections", ())),
        }
        return cls(**(plain | built))
