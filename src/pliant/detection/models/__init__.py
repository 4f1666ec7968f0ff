"""The deformation models. A new one is a new file here, with a `Component` and its `METHODS`."""

import importlib
import pkgutil

from pliant.detection.header import Header
from pliant.detection.models.base import Component, Growth, Method
from pliant.detection.models.rigid import Rigid
from pliant.features import Features

__all__ = ["METHODS", "Component", "Growth", "Method", "Rigid", "restore_component"]

METHODS: dict[str, Method] = {
    method.name: method
    for module in pkgutil.iter_modules(__path__)
    for method in getattr(importlib.import_module(f"{__name__}.{module.name}"), "METHODS", ())
}


def restore_component(state: object, features: Features) -> Component:
    """The component whose `state()` this is."""
    header, kinds = (
        Header(state, "components"),
        {method.model.kind: method.model for method in METHODS.values()},
    )
    if (kind := header.get("kind", str)) not in kinds:
        raise ValueError(f"the field `kind` must be one of {', '.join(kinds)}, not {kind!r}")
    return kinds[kind].restore(header, features)
