"""Images to grids of cells."""

from typing import Any

from pliant.errors import OptionError
from pliant.features.backbones.backbone import Backbone
from pliant.features.backbones.devices import CPU, torch_device
from pliant.features.backbones.weights import HUB_NAMES, names_backbone
from pliant.features.base import Features
from pliant.features.colour import ColourHog
from pliant.features.hog import Hog

__all__ = ["Features", "get_features", "restore_features"]

_KINDS: dict[str, type[Hog]] = {"hog": Hog, "colour": ColourHog, "color": ColourHog}


def get_features(name: str | Features | None, device: str | None = None) -> Features:
    """The features of this name, or of a backbone's hub name or folder. None gives HOG with colour.

    A backbone runs on `device`, or where it is; HOG always runs on the CPU.
    """
    torch_device(device or CPU)
    if name is None:
        return ColourHog()
    if not isinstance(name, str):
        return name.on(device) if device and isinstance(name, Backbone) else name
    if name.lower() in _KINDS:
        return _KINDS[name.lower()]()
    if names_backbone(name):
        return Backbone.named(name, device or CPU)
    known = ", ".join(["colour", "hog", *HUB_NAMES])
    raise OptionError(f"unknown features {name!r}: choose {known}, or a backbone's hub name or folder")


def restore_features(state: dict[str, Any]) -> Features:
    """The features whose `state()` this is."""
    return Backbone.restore(state) if "weights" in state else _KINDS[state["name"]]()
