"""What a user may choose about training."""

from dataclasses import dataclass
from numbers import Integral, Real

from pliant.deformation.shared import SharedBasis
from pliant.detection.sizes import SizeRange
from pliant.detection.view import angles_within
from pliant.errors import OptionError

METHODS = ("dictionary", "roots", "many-roots", "unshared", "dpm")
FLOWS = 10
FLOW_SOURCES = ("blocks", "mrf")


@dataclass(frozen=True)
class Options:
    """The arguments of `train` that shape the model; None means "from the data"."""

    method: str = "dictionary"
    seed: int = 0
    components: int | None = None
    flows: int | None = None
    bases: int = 5
    basis: SharedBasis | None = None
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
        if self.method not in METHODS:
            raise OptionError(f"unknown method {self.method!r}: choose {', '.join(METHODS)}")
        if self.flow_source not in FLOW_SOURCES:
            raise OptionError(f"unknown flow source {self.flow_source!r}: choose {' or '.join(FLOW_SOURCES)}")
        limits = {"seed": (0, 2**32 - 1), "components": (1, 100), "flows": (1, 100), "bases": (1, 100)}
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            from_data = value is None and name in ("components", "flows")
            if not from_data and not (isinstance(value, Integral) and low <= int(value) <= high):
                raise OptionError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
        if self.cost is not None and not (isinstance(self.cost, Real) and 0 < float(self.cost) <= 1000):
            raise OptionError(f"cost must be above 0 and at most 1000, not {self.cost!r}")
        if not self.cache_mb >= 1:
            raise OptionError(f"cache_mb must be at least 1, not {self.cache_mb}")
        if self.mirror not in (None, True, False):
            raise OptionError(f"mirror must be True, False or None, not {self.mirror!r}")
        angles_within(self.rotate)

    @property
    def angles(self) -> list[float]:
        return angles_within(self.rotate)

    @property
    def deforms(self) -> bool:
        return self.method not in ("roots", "many-roots")

    @property
    def of_roots(self) -> str:
        """All that the first stage depends on, as text."""
        many = (self.flows or FLOWS) if self.method == "many-roots" else 1
        sizes = self.size_range, self.enlarge
        return repr(
            (
                many,
                self.box_regression,
                self.seed,
                self.components,
                self.mirror,
                self.rotate,
                self.cost,
                sizes,
            )
        )
