"""Typed fields of a model file's header. `load_archive` reports their ValueError with the file's name."""

import math
from typing import Any, TypeVar

import numpy as np

from pliant.numerics.arrays import Array

Value = TypeVar("Value")
_NAMES = {str: "text", bool: "true or false", int: "a whole number", dict: "an object", list: "a list"}


class Header:
    """One JSON object of the header."""

    def __init__(self, fields: Any, name: str) -> None:
        self.fields = _typed(fields, dict, name)

    def get(self, name: str, kind: type[Value]) -> Value:
        return _typed(self._present(name), kind, name)

    def is_null(self, name: str) -> bool:
        return self._present(name) is None

    def items(self, name: str, kind: type[Value], *counts: int) -> tuple[Value, ...]:
        """A list, whose length is one of `counts` if any are given."""
        items = self.get(name, list)
        if counts and len(items) not in counts:
            raise ValueError(f"the field `{name}` must have {counts[0]} items, not {len(items)}")
        return tuple(_typed(item, kind, f"{name}[{index}]") for index, item in enumerate(items))

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = self.get(name, float)
        if not low <= value <= high:
            raise ValueError(f"the field `{name}` must lie between {low:g} and {high:g}, not {value:g}")
        return value

    def pair(self, name: str) -> tuple[float, float]:
        first, second = self.items(name, float, 2)
        return first, second

    def array(self, name: str, *shape: int | None) -> Array:
        """None in `shape` is any length. Kernels check no bounds, so every array's shape is checked here."""
        value = self._present(name)
        if not (isinstance(value, np.ndarray) and value.dtype.kind in "fi" and np.isfinite(value).all()):
            raise ValueError(f"the field `{name}` must be an array of finite numbers")
        if value.ndim != len(shape) or any(
            n not in (None, m) for n, m in zip(shape, value.shape, strict=True)
        ):
            wanted = " × ".join("any" if length is None else str(length) for length in shape)
            raise ValueError(f"the array `{name}` must have the shape {wanted}, not {value.shape}")
        return value

    def _present(self, name: str) -> Any:
        if name not in self.fields:
            raise ValueError(f"the field `{name}` is missing")
        return self.fields[name]


def _typed(value: Any, kind: type[Value], name: str) -> Value:
    accepted = (int, float) if kind is float else (list, tuple) if kind is list else kind
    if not isinstance(value, accepted) or (kind is not bool and isinstance(value, bool)) or value != value:
        raise ValueError(f"the field `{name}` must be {_NAMES.get(kind, 'a number')}, not {value!r:.40}")
    return value  # type: ignore[return-value]
