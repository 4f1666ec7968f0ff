"""Features in a model or index file. A file holds no code, and loading one imports none."""

import sys
from typing import Any

import numpy as np

from pliant.errors import StorageError
from pliant.features.backbones.backbone import Backbone
from pliant.features.base import Features
from pliant.features.colour import ColourHog
from pliant.features.hog import Hog

HOG_KINDS = {"hog": Hog, "colour": ColourHog, "color": ColourHog}


def save_features(features: Features) -> dict[str, Any]:
    """What `restore_features` needs. A user's own features are refused if they would not come back."""
    kind = type(features)
    if kind in (Hog, ColourHog, Backbone):
        return features.state()
    saved = {"class": [kind.__module__, kind.__qualname__], "state": features.state()}
    try:
        if not np.array_equal(_probe(restore_features(saved)), _probe(features)):
            raise ValueError("it gives other cells")
    except (StorageError, LookupError, TypeError, ValueError) as error:
        raise StorageError(
            f"cannot save the features {kind.__qualname__}: define the class at the top level of a module, "
            f"with a class method restore(state) that rebuilds them from their state() ({error})"
        ) from error
    return saved


def restore_features(saved: dict[str, Any]) -> Features:
    if "weights" in saved:
        return Backbone.restore(saved)
    if "class" not in saved:
        if saved["name"] not in HOG_KINDS:
            raise ValueError(f"it does not say which class its features {saved['name']!r} are of")
        return HOG_KINDS[saved["name"]]()
    module, name = saved["class"]
    kind = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if not (isinstance(kind, type) and hasattr(kind, "restore") and hasattr(kind, "sample_many")):
        raise StorageError(
            f"the features are of the class {module}.{name}: import or define it before loading"
        )
    return kind.restore(saved["state"])


def _probe(features: Features) -> Any:
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    return features.sample(features.prepare(pixels, keep=False), (0, 0, 64, 64), 4, 4)
