"""The deformation models."""

from typing import Any

from pliant.detection.models.alternatives import Dictionary, Unshared
from pliant.detection.models.base import Component
from pliant.detection.models.parts import Parts
from pliant.detection.models.rigid import Rigid
from pliant.features import Features

__all__ = ["Component", "Dictionary", "Parts", "Rigid", "Unshared", "restore_component"]

_KINDS: dict[str, Any] = {model.kind: model for model in (Rigid, Dictionary, Unshared, Parts)}


def restore_component(state: dict[str, Any], features: Features) -> Any:
    """The component whose `state()` this is."""
    return _KINDS[state["kind"]](features, **{name: value for name, value in state.items() if name != "kind"})
