"""From scored windows to boxes in the image, for all templates at once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pliant.detection.box_regression import shifted, slant
from pliant.detection.class_model import ClassModel
from pliant.detection.pyramid import Pyramid
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

CANDIDATE = np.dtype(
    [
        ("box", "f8", 4),
        ("score", "f8"),
        ("component", "i8"),
        ("mirrored", "?"),
        ("choice", "i8"),
        ("angle", "f8"),
    ]
)


class Scored(NamedTuple):
    """Parallel arrays, in the order of the templates. `shifts` (N, 4) are the box regressors' responses."""

    templates: Array
    places: Array
    scores: Array
    choices: Array
    shifts: Array


class Templates:
    """The components of some models and their mirrored twins, numbered in order."""

    def __init__(self, models: Sequence[ClassModel]) -> None:
        self.keys = [
            (class_index, component_index, twin)
            for class_index, model in enumerate(models)
            for component_index in range(len(model.components))
            for twin in range(1 + model.mirror)
        ]
        self.number = {key: at for at, key in enumerate(self.keys)}
        self.components = [
            models[class_index].components[component_index] for class_index, component_index, _ in self.keys
        ]
        self._owners, self._numbers, self._twins = np.array(self.keys).T
        self._shapes = np.array([component.shape for component in self.components])
        self._extents = np.array([component.extent for component in self.components])
        self._offsets, self._growths = np.zeros((2, len(self.keys), 4))
        for at, (class_index, component_index, twin) in enumerate(self.keys):
            for regressor in models[class_index].boxing.regressors[component_index : component_index + 1]:
                self._offsets[at] = regressor.facing(bool(twin))[1]
                self._growths[at] = np.concatenate([-regressor.growth, regressor.growth]) / 2

    def locate(self, pyramid: Pyramid, scored: Scored) -> list[Array]:
        """For each model, the `CANDIDATE` records of its windows."""
        view, at = pyramid.view, scored.templates
        windows = pyramid.boxes(scored.places, self._shapes[at], self._extents[at])
        found = boxes.clip(windows, *view.image_size)
        # The corners of a turned view lie outside the image.
        visible = boxes.areas(found) > (0.25 * boxes.areas(windows) if view.angle else 0)
        shifts = slant(view.angle) * self._growths[at] if view.angle else scored.shifts + self._offsets[at]
        found = boxes.clip(shifted(found, shifts), *view.image_size)
        records = np.empty(len(at), CANDIDATE)
        records["box"], records["score"], records["choice"] = found, scored.scores, scored.choices
        records["component"], records["mirrored"] = self._numbers[at], self._twins[at]
        records["angle"] = view.angle
        kept = visible & view.answers_for(boxes.centres(windows)) & (boxes.areas(found) > 0)
        return np.split(
            records[kept], np.searchsorted(self._owners[at][kept], 1 + np.arange(self._owners[-1]))
        )


templates_of = lru_cache(maxsize=8)(Templates)
