"""The three jobs that run beside the person: searching photos, and training the quick and the full model.

The loop gives each a process of its own. They hand each other models as bytes, which the loop never opens.
"""

import math
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

import pliant
from pliant.datasets.sample import Sample
from pliant.detection.detector import Detector
from pliant.errors import ImageError, PliantError
from pliant.features import get_features, restore_features
from pliant.labelling.choosing import Findings
from pliant.labelling.doubts import Doubt
from pliant.labelling.found import MIN_CONFIDENCE, Found
from pliant.labelling.learner import QuickLearner, find_similar
from pliant.labelling.quick import PhotoCells, QuickModel
from pliant.numerics.arrays import Array

MAX_PROPOSALS = 400
AFRESH_GROWTH = 1.3


class Searcher:
    """Holds the latest `models`. `features` is a name or None, and `state` theirs if they were fitted."""

    def __init__(
        self, features: str | None, photos: Sequence[Path], state: bytes, models: dict[str, bytes]
    ) -> None:
        self._name, self._notice = features, ""
        try:
            self._state = state or _fitted(features, photos)
        except PliantError as error:
            if features or isinstance(error, ImageError):
                raise
            self._name, self._state = "colour", _fitted("colour", photos)
            self._notice = (
                f"No pretrained network: going on with colour features, which are less accurate.\n{error}"
            )
        self._cells_of = _cells_cache(self._state, 8)
        self._quick: QuickModel | None = None
        self._detectors: dict[str, Detector] = {}
        for model, content in models.items():
            self.use(model, content)
        _warm_up(self._cells_of, photos[:1])

    def describe(self) -> tuple[str | None, bytes, str]:
        """The name of the features in use, their state, and a notice if they are not those asked for."""
        return self._name, self._state, self._notice

    def use(self, model: str, content: bytes) -> None:
        if model == "quick":
            self._quick = pickle.loads(content)
        else:
            self._detectors[model] = pickle.loads(content)

    def save(self, path: Path) -> None:
        self._detectors["full"].save(path)

    def search(self, photo: Path) -> Findings:
        cells, found, classes = self._cells_of(photo), {}, {}
        if self._quick:
            found["quick"], classes["quick"] = self._quick.detect(cells), list(self._quick.classes)
        for model, detector in self._detectors.items():
            some = detector.detect(photo, min_confidence=MIN_CONFIDENCE)[:MAX_PROPOSALS]
            found[model], classes[model] = Found(some.boxes, some.labels, some.confidences), detector.classes
        return Findings(found, classes, cells.look())

    def similar(self, drawn: Sample) -> Found:
        assert drawn.path
        return find_similar(self._cells_of(drawn.path), drawn)


class QuickTrainer:
    def __init__(self, state: bytes) -> None:
        self._cells_of = _cells_cache(state, 12)
        self._learner = QuickLearner(self._cells_of)

    def warm_up(self, photos: Sequence[Path]) -> None:
        _warm_up(self._cells_of, photos)

    def train(self, samples: Sequence[Sample]) -> tuple[bytes, Array, bool]:
        """The model, the looks of its photos, and whether it has seen them all."""
        done = self._learner.learn(samples)
        return (
            pickle.dumps(self._learner.model),
            np.array([item.look for item in self._learner.lessons]),
            done,
        )

    def doubts(self) -> list[Doubt]:
        return self._learner.doubts()


class FullTrainer:
    """Goes on from its last detector, which is quick, and starts afresh as the photos grow.

    Only photos that a detector has never seen can estimate its AP.
    """

    def __init__(self, features: str | None, models: dict[str, bytes]) -> None:
        given = pickle.loads(models["given"]) if "given" in models else None
        self._given = given if given and features in (None, given.features.name) else None
        self._features, self._afresh_at = features, 0
        self._last: Detector | None = None

    def train(self, samples: Sequence[Sample], classes: Sequence[str]) -> tuple[bytes, dict[str, float]]:
        """The detector, and the estimated AP of the classes that have one. `classes` are the folder's."""
        labelled = {label for sample in samples for label in sample.labels[~sample.ignore].tolist()}
        # A detector keeps its classes, so one that knows a class that has gone is no start.
        start = self._given if self._given and set(self._given.classes) <= set(classes) else None
        allowed = labelled.union(start.classes if start else ())
        if self._last and len(samples) < self._afresh_at and set(self._last.classes) <= allowed:
            start = self._last
        else:
            self._afresh_at = math.ceil(AFRESH_GROWTH * len(samples)) + 1
        self._last = pliant.train(samples, features=None if start else self._features, start=start)
        models = (model for model in self._last.models if model.label in labelled)
        estimates = {model.label: model.estimate.ap for model in models if model.estimate}
        return pickle.dumps(self._last), estimates


def _fitted(name: str | None, photos: Sequence[Path]) -> bytes:
    return pickle.dumps(get_features(name).fitted(photos).state())


def _cells_cache(state: bytes, kept: int) -> Callable[[Path], PhotoCells]:
    return lru_cache(kept)(partial(PhotoCells, features=restore_features(pickle.loads(state))))


def _warm_up(cells_of: Callable[[Path], PhotoCells], photos: Sequence[Path]) -> None:
    """Load the network and the kernels while the person draws the first boxes."""
    for photo in photos:
        with suppress(ImageError):
            cells_of(photo).look()
