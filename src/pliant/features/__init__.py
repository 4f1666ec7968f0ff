"""Images to grids of cells."""

import logging
from functools import cache

from pliant.errors import OptionError
from pliant.features.backbones.backbone import Backbone
from pliant.features.base import Features
from pliant.features.networks.devices import CPU, check_device
from pliant.features.networks.weights import NAMED, names_backbone
from pliant.features.saving import HOG_KINDS, restore_features, save_features

__all__ = ["Features", "get_features", "restore_features", "save_features"]

log = logging.getLogger("pliant")


def get_features(name: str | Features | None, device: str | None = None) -> Features:
    """The features of this name, or of a backbone's hub name or folder. None gives "mobilenet".

    A backbone runs on `device`, or where it is; HOG always runs on the CPU.
    """
    check_device(device or CPU)
    if name is None:
        name = "mobilenet"
    features = _named(name, device or CPU) if isinstance(name, str) else name
    if device and isinstance(features, Backbone):
        return features.on(device)
    if device not in (None, CPU):
        _say_cpu_works(features.name, device)
    return features


def _named(name: str, device: str) -> Features:
    if kind := HOG_KINDS.get(name.lower()):
        return kind()
    if names_backbone(name):
        return Backbone.named(name, device)
    known = ", ".join([*NAMED, "colour", "hog"])
    raise OptionError(f"unknown features {name!r}: choose {known}, or a backbone's hub name or folder")


@cache
def _say_cpu_works(name: str, device: str) -> None:
    log.warning("With %s features the CPU does the work: %s only runs backbones", name, device)
