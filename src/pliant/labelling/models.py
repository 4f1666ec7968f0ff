"""The three jobs that run beside the person: searching photos, and training the quick and the full model.

The loop gives each a process of its own. They hand each other models as bytes, which the loop never opens.
"""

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
from pliant.labelling.choosing import Search
from pliant.labelling.doubts import Doubt
from pliant.labelling.found import MIN_CONFIDENCE, Found
from pliant.labelling.learner import Learner, find_similar
from pliant.labelling.quick import QuickModel, Scene
from pliant.numerics.arrays import Array

MAX_PROPOSALS = 400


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
        self._scene_of = _scenes(self._state, 8)
        self._quick: QuickModel | None = None
        self._detectors: dict[str, Detector] = {}
        for model, content in models.items():
            self.use(model, content)
        _warm_up(self._scene_of, photos[:1])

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

    def search(self, photo: Path) -> Search:
        scene, found, classes = self._scene_of(photo), {}, {}
        if self._quick:
            found["quick"], classes["quick"] = self._quick.detect(scene), list(self._quick.classes)
        for model, detector in self._detectors.items():
            some = detector.detect(photo, min_confidence=MIN_CONFIDENCE)[:MAX_PROPOSALS]
            found[model], classes[model] = Found(some.boxes, some.labels, some.confidences), detector.classes
        return Search(found, classes, scene.look())

    def similar(self, drawn: Sample) -> Found:
        assert drawn.path
        return find_similar(self._scene_of(drawn.path), drawn)


class QuickTrainer:
    def __init__(self, state: bytes) -> None:
        self._scene_of = _scenes(state, 12)
        self._learner = Learner(self._scene_of)

    def warm_up(self, photos: Sequence[Path]) -> None:
        _warm_up(self._scene_of, photos)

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
    def __init__(self, features: str | None, models: dict[str, bytes]) -> None:
        last = models.get("full") or models.get("given")
        self._features, self._last = features, pickle.loads(last) if last else None

    def train(self, samples: Sequence[Sample]) -> tuple[bytes, dict[str, float]]:
        """The detector, and the estimated AP of the classes that have one."""
        self._last = pliant.train(pliant.Dataset(samples), features=self._features)
        estimates = {model.label: model.estimate.ap for model in self._last.models if model.estimate}
        return pickle.dumps(self._last), estimates


def _fitted(name: str | None, photos: Sequence[Path]) -> bytes:
    return pickle.dumps(get_features(name).fitted(photos).state())


def _scenes(state: bytes, kept: int) -> Callable[[Path], Scene]:
    return lru_cache(kept)(partial(Scene, features=restore_features(pickle.loads(state))))


def _warm_up(scene_of: Callable[[Path], Scene], photos: Sequence[Path]) -> None:
    """Load the network and the kernels while the person draws the first boxes."""
    for photo in photos:
        with suppress(ImageError):
            scene_of(photo).look()
