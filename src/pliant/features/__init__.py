"""Images to grids of cells."""

from typing import Any

from pliant.errors import OptionError
from pliant.features.base import Features
from pliant.features.colour import ColourHog
from pliant.features.hog import Hog

__all__ = ["Features", "get_features", "restore_features"]

_KINDS: dict[str, type[Hog]] = {"hog": Hog, "colour": ColourHog, "color": ColourHog}


def get_features(name: str | Features | None) -> Features:
    """The features of this name. None gives the default, HOG with colour."""
    if name is None:
        return ColourHog()
    if not isinstance(name, str):
        return name
    if name.lower() not in _KINDS:
        raise OptionError(f"unknown features {name!r}: choose colour or hog")
    return _KINDS[name.lower()]()


def restore_features(state: dict[str, Any]) -> Features:
    """The features whose `state()` this is."""
    return _KINDS[state["name"]]()
