"""What a user may choose about training."""

from dataclasses import dataclass
from numbers import Integral, Real

from pliant.deformation.shared import SharedBasis
from pliant.detection.detector import check_switches
from pliant.detection.models import METHODS, Growth, Method
from pliant.detection.models.base import FLOW_OPTIONS
from pliant.detection.sizes import SizeRange
from pliant.detection.view import angles_within
from pliant.errors import OptionError
from pliant.training.recipe import HOG, Recipe

FLOW_SOURCES = ("blocks", "mrf")
_LIMITS = {"seed": (0, 2**32 - 1), "components": (1, 100), "flows": (1, 100), "bases": (1, 100)}


def find_method(name: object) -> Method:
    if not (isinstance(name, str) and name in METHODS):
        raise OptionError(f"unknown method {name!r}: choose {', '.join(METHODS)}")
    return METHODS[name]


@dataclass(frozen=True)
class Options:
    """The `recipe`, and the arguments of `train` that shape the model; None means "from the data"."""

    recipe: Recipe = HOG
    method: Method = METHODS[HOG.method]
    seed: int = 0
    components: int | None = None
    flows: int | None = None
    bases: int = 5
    basis: SharedBasis | str = "own"
    flow_source: str = "blocks"
    relearn_flows: bool = True
    mirror: bool | None = None
    rotate: float = 0
    box_regression: bool = True
    cost: float | None = None
    size_range: SizeRange = (None, None)
    enlarge: bool = True
    cache_mb: float = 600

    def __post_init__(self) -> None:
        if not (isinstance(self.flow_source, str) and self.flow_source in FLOW_SOURCES):
            raise OptionError(f"unknown flow source {self.flow_source!r}: choose {' or '.join(FLOW_SOURCES)}")
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            from_data = value is None and name in ("components", "flows")
            if not from_data and not (isinstance(value, Integral) and low <= int(value) <= high):
                raise OptionError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
        if self.cost is not None and not (isinstance(self.cost, Real) and 0 < float(self.cost) <= 1000):
            raise OptionError(f"cost must be above 0 and at most 1000, not {self.cost!r}")
        if not (isinstance(self.cache_mb, Real) and 1 <= float(self.cache_mb) < 2**40):
            raise OptionError(f"cache_mb must be a number of at least 1, not {self.cache_mb!r}")
        check_switches(
            relearn_flows=self.relearn_flows, box_regression=self.box_regression, enlarge=self.enlarge
        )
        if self.mirror is not None:
            check_switches(mirror=self.mirror)
        angles_within(self.rotate)
        for name in FLOW_OPTIONS:
            if name not in self.method.options and getattr(self, name) != getattr(Options, name):
                users = " or ".join(method.name for method in METHODS.values() if name in method.options)
                raise OptionError(
                    f"the method {self.method.name} cannot use {name} (--{name.replace('_', '-')}): "
                    f"leave it out, or choose the method {users}"
                )

    @property
    def angles(self) -> list[float]:
        return angles_within(self.rotate)

    @property
    def growth(self) -> Growth:
        basis = None if isinstance(self.basis, str) else self.basis
        return Growth(self.flows, self.recipe.flows, self.bases, basis, self.flow_source, self.seed)

    @property
    def roots_a_shape(self) -> int:
        return (self.flows or self.recipe.flows) if self.method.root_per_flow else 1

    @property
    def of_roots(self) -> str:
        """All that the first stage depends on, as text."""
        shapes = self.roots_a_shape, self.components, self.size_range, self.enlarge, self.box_regression
        return repr((self.recipe, shapes, self.seed, self.mirror, self.rotate, self.cost, self.cache_mb))
