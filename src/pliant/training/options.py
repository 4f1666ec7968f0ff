"""What a user may choose about training."""

from dataclasses import dataclass
from numbers import Integral

from pliant.detection.detector import SizeRange
from pliant.detection.view import angles_within
from pliant.errors import OptionError

METHODS = ("dictionary", "roots", "many-roots", "unshared", "dpm")


@dataclass(frozen=True)
class Options:
    """The arguments of `train` that shape the model; None means "from the data"."""

    method: str
    seed: int
    components: int | None
    flows: int | None
    bases: int
    mirror: bool | None
    rotate: float
    box_regression: bool
    cost: float | None
    size_range: SizeRange
    cache_mb: float

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise OptionError(f"unknown method {self.method!r}: choose {', '.join(METHODS)}")
        limits = {"seed": (0, 2**32 - 1), "components": (1, 100), "flows": (1, 100), "bases": (1, 100)}
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            from_data = value is None and name in ("components", "flows")
            if not from_data and not (isinstance(value, Integral) and low <= int(value) <= high):
                raise OptionError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
        if self.cost is not None and not 0 < self.cost <= 1000:
            raise OptionError(f"cost must be above 0 and at most 1000, not {self.cost}")
        if not self.cache_mb >= 1:
            raise OptionError(f"cache_mb must be at least 1, not {self.cache_mb}")
        angles_within(self.rotate)

    @property
    def angles(self) -> list[float]:
        return angles_within(self.rotate)
