"""Everything that is learned about one class, by job."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pliant.detection.box_regression import BoxRegressor
from pliant.detection.corrections import Correction
from pliant.detection.header import Header
from pliant.detection.models import Component, restore_component
from pliant.detection.pyramid import Footprint
from pliant.detection.sizes import Range, Sizes
from pliant.features import Features
from pliant.numerics.arrays import Array

# With these, a class of format 1 detects as it did.
_SINCE_FORMAT_2 = {"small_image": None, "gate_slope": 0.0, "nesting": 1.0, "threshold": None}


@dataclass(frozen=True, eq=False)
class Cascade:
    """Each component's gate is its root as it was trained alone.

    A window loses `slope` for each unit by which its gate scores below `threshold`. That leaves such
    windows little chance, so all but the nearest are skipped unless detection is exact.
    """

    gates: tuple[Component, ...]
    threshold: float
    slope: float = 0.0

    def penalties(self, gate_scores: Array) -> Array:
        return self.slope * np.maximum(self.threshold - gate_scores, 0)


@dataclass(frozen=True, eq=False)
class Boxing:
    """How each component's window becomes a box: by `regressors` or, in imported models, `corrections`."""

    regressors: tuple[BoxRegressor, ...] = ()
    corrections: tuple[Correction, ...] = ()


@dataclass(frozen=True)
class Suppression:
    """A box goes when more than `overlap` of it lies in a better one, and votes if there is a temperature.

    A box that holds a better one of more than `nesting` of its area shows the same object.
    """

    overlap: float = 0.5
    vote_temperature: float = 0.0
    nesting: float = 1.0


@dataclass(frozen=True)
class Calibration:
    """`curve` is the slope and intercept from a raw score to log-odds.

    `rivals` are the classes that are mistaken for this one. `threshold` is its default confidence, or None
    for the detector's.
    """

    curve: tuple[float, float] = (4.0, 1.0)
    rivals: tuple[str, ...] = ()
    threshold: float | None = None

    def log_odds(self, scores: Array) -> Array:
        return self.curve[0] * scores + self.curve[1]


@dataclass(frozen=True)
class Estimate:
    """Cross-validated on the training images: area AP, and precision and recall at the default threshold.

    `interval` holds the AP in 90% of resamplings of the scenes. Format 1 has none.
    """

    ap: float
    precision: float
    recall: float
    objects: int
    interval: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class ClassModel:
    """A mixture of `components`, each with a mirrored twin if `mirror`, learned from so many `examples`.

    A `handed` class was trained against its own mirror images. Components that bend have a `cascade`.
    """

    label: str
    components: tuple[Component, ...]
    mirror: bool
    sizes: Sizes
    examples: int
    handed: bool = False
    cascade: Cascade | None = None
    boxing: Boxing = Boxing()  # frozen
    suppression: Suppression = Suppression()
    calibration: Calibration = Calibration()
    estimate: Estimate | None = None

    def __repr__(self) -> str:
        (smallest, largest), count = self.size_range, len(self.components)
        return (
            f"<ClassModel: {self.label}, {count} component{'s' * (count != 1)}, "
            f"{smallest:.0f} to {largest:.0f} px>"
        )

    @property
    def size_range(self) -> Range:
        return self.sizes.pixels

    @property
    def footprint(self) -> Footprint:
        return Footprint.covering(component.footprint for component in self.components)

    def sizes_in(self, image_size: tuple[int, int]) -> Range:
        return self.sizes.within(image_size, _unenlarged(self.components))

    def state(self) -> dict[str, Any]:
        cascade = self.cascade or Cascade((), 0.0)
        return {
            "label": self.label,
            "components": [component.state() for component in self.components],
            "mirror": bool(self.mirror),
            "size_range": self.sizes.pixels,
            "share_range": self.sizes.shares,
            "small_image": self.sizes.small_image,
            "examples": self.examples,
            "handed": self.handed,
            "gates": [gate.state() for gate in cascade.gates],
            "gate_threshold": cascade.threshold,
            "gate_slope": cascade.slope,
            "regressors": [[fit.filters, fit.offsets, fit.growth] for fit in self.boxing.regressors],
            "corrections": list(map(asdict, self.boxing.corrections)),
            **asdict(self.suppression),
            "calibration": self.calibration.curve,
            "rivals": self.calibration.rivals,
            "threshold": self.calibration.threshold,
            "estimate": self.estimate and asdict(self.estimate),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], features: Features) -> "ClassModel":
        if not state.keys() & _SINCE_FORMAT_2:
            state = _SINCE_FORMAT_2 | {"corrections": []} | state
            if isinstance(state.get("estimate"), dict):
                state["estimate"] = {"interval": None} | state["estimate"]
        header = Header(state, "models")
        components = tuple(restore_component(part, features) for part in header.items("components", dict))
        if not components:
            raise ValueError("the field `components` is empty")
        return cls(
            header.get("label", str),
            components,
            bool(state["mirror"]) if state.get("mirror") in (0, 1) else header.get("mirror", bool),
            _read_sizes(header, _unenlarged(components)),
            header.get("examples", int),
            header.get("handed", bool),
            _read_cascade(header, components),
            _read_boxing(header, components),
            Suppression(
                header.number("overlap", 0, 1),
                header.number("vote_temperature", 0),
                header.number("nesting", 0, 1),
            ),
            Calibration(
                header.pair("calibration"),
                header.items("rivals", str),
                None if header.is_null("threshold") else header.number("threshold", 0, 1),
            ),
            None if header.is_null("estimate") else _read_estimate(Header(state["estimate"], "estimate")),
        )


def _unenlarged(components: tuple[Component, ...]) -> float:
    return min(component.side * component.features.cell_size for component in components)


def _read_sizes(header: Header, unenlarged: float) -> Sizes:
    pixels, shares = header.pair("size_range"), header.pair("share_range")
    if not 0 < pixels[0] <= pixels[1] or pixels[0] == np.inf or not 0 <= min(shares) <= max(shares) < np.inf:
        raise ValueError(
            "the fields `size_range` and `share_range` must each hold a smallest and a largest size"
        )
    if not header.is_null("small_image"):
        return Sizes(pixels, shares, header.number("small_image", 0))
    # Format 1 tells the size of the training photos only through its two ranges. They disagree when the
    # user kept the images from being enlarged.
    sides = [size / share if share else np.inf for size, share in zip(pixels, shares, strict=True)]
    not_enlarged = np.isclose(pixels[0], unenlarged) and sides[0] > 1.1 * sides[1]
    return Sizes(pixels, shares, 0.0 if not_enlarged else 0.8 * min(sides))


def _read_cascade(header: Header, components: tuple[Component, ...]) -> Cascade | None:
    count = len(components) if any(component.bends for component in components) else 0
    gates = tuple(
        restore_component(gate, components[0].features) for gate in header.items("gates", dict, count)
    )
    if any(gate.shape != component.shape for gate, component in zip(gates, components, strict=False)):
        raise ValueError("the field `gates` must hold roots of the components' shapes")
    cascade = Cascade(gates, header.number("gate_threshold"), header.number("gate_slope", 0))
    return cascade if gates else None


def _read_boxing(header: Header, components: tuple[Component, ...]) -> Boxing:
    regressors, corrections = [], []
    for component, arrays in zip(
        components, header.items("regressors", list, len(components), 0), strict=False
    ):
        names = "regressors: filters", "regressors: offsets", "regressors: growth"
        fit, shapes = (
            Header(dict(zip(names, arrays, strict=False)), ""),
            ((4, *component.root.shape), (4,), (2,)),
        )
        checked = (fit.array(name, *shape) for name, shape in zip(names, shapes, strict=True))
        regressors.append(BoxRegressor(component.features, *checked))
    for state in header.items("corrections", dict, len(components), 0):
        fit = Header(state, "corrections")
        corrections.append(Correction(fit.number("small_bias"), fit.array("edges", None, 4)))
    return Boxing(tuple(regressors), tuple(corrections))


def _read_estimate(header: Header) -> Estimate:
    measures = header.number("ap"), header.number("precision"), header.number("recall")
    return Estimate(
        *measures, header.get("objects", int), None if header.is_null("interval") else header.pair("interval")
    )
