"""The detector that users hold, and its file."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.detections import Detections
from pliant.detection.scanning import Search, Settings
from pliant.detection.sizes import SizeRange, check_size_range, wanted_sizes
from pliant.detection.suppression import log_share_left, suppress
from pliant.detection.view import View, angles_within
from pliant.detection.voc_release5 import read_voc_release5
from pliant.errors import OptionError
from pliant.features import Features, get_features, restore_features
from pliant.io.images import ImageLike
from pliant.io.storage import PathLike, load_archive, save_archive
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

FORMAT_VERSION = 1
MAX_LEVELS_PER_OCTAVE = 40
_BUNDLED = Path(__file__).parent.parent / "bundled"


@dataclass(frozen=True, eq=False)
class Detector:
    """Trained models of one or more classes. It never changes, so threads and processes may share it.

    `min_confidence` and `rotate` are the defaults of `detect`. `training_digests` identify the image files
    that it was trained on.
    """

    features: Features
    method: str
    models: tuple[ClassModel, ...]
    min_confidence: float = 0.5
    rotate: float = 0.0
    training_digests: frozenset[str] = field(default_factory=frozenset)

    def __repr__(self) -> str:
        return f"<Detector of {', '.join(self.classes)}: {self.method} on {self.features.name}>"

    @property
    def classes(self) -> list[str]:
        return [model.label for model in self.models]

    def detect(
        self,
        image: ImageLike,
        *,
        classes: Iterable[str] | None = None,
        min_confidence: float | None = None,
        exact: bool = False,
        levels_per_octave: int | None = None,
        size_range: SizeRange | None = None,
        rotate: float | None = None,
        continuous: bool = False,
        device: str = "cpu",
        jobs: int | None = None,
    ) -> Detections:
        """Find objects in a path, a PIL image or an RGB array.

        `classes` narrows the search. `min_confidence=0` gives every candidate left after suppression.
        `exact` scores every window with the full model. `size_range` bounds the square root of the box
        area, in pixels, and either end may be None. `rotate` also tries turns of up to so many degrees.
        `continuous` refines each candidate's flow within the span of the bases, which raises its score.
        `device="cuda"` runs a backbone and the scoring on a GPU.
        `jobs` is the number of threads; the result does not depend on it.
        """
        wanted = choose_classes(classes, self.classes, "the model")
        threshold = self.min_confidence if min_confidence is None else min_confidence
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise OptionError(f"min_confidence must lie between 0 and 1, not {threshold!r}")
        levels = self.features.levels_per_octave if levels_per_octave is None else levels_per_octave
        if levels not in range(1, MAX_LEVELS_PER_OCTAVE + 1):
            raise OptionError(f"levels_per_octave must be a whole number from 1 to {MAX_LEVELS_PER_OCTAVE}")
        sizes = check_size_range(size_range)
        angles = angles_within(self.rotate if rotate is None else rotate)

        # Rivals are searched too, so that narrowing the classes changes nothing about the ones that remain.
        searched = {
            *wanted,
            *(rival for model in self.models if model.label in wanted for rival in model.rivals),
        }
        models = [model for model in self.models if model.label in searched]
        view = View.of(image, get_features(self.features, device), finest_cell(self.models, sizes))
        found = find_objects(view, models, angles, Settings(levels, sizes, exact, continuous), jobs, device)
        # More angles than the confidences were calibrated for give background more chances.
        chances = max(len(angles) / len(angles_within(self.rotate)), 1)
        detections = rank_objects(models, found, view.image_size, chances)
        return detections[(detections.confidences >= threshold) & np.isin(detections.labels, wanted)]

    def save(self, path: PathLike) -> None:
        """Write the model file, atomically."""
        content = {
            "features": self.features.state(),
            "method": self.method,
            "models": [model.state() for model in self.models],
            "min_confidence": self.min_confidence,
            "rotate": self.rotate,
            "training_digests": sorted(self.training_digests),
        }
        save_archive(path, "model", FORMAT_VERSION, content)


def load(path: PathLike) -> Detector:
    """Read a model file, or a bundled model by its name, or a `.mat` model of voc-release5."""
    if Path(path).suffix.lower() == ".mat":
        hog = get_features("hog")
        return Detector(hog, "dpm", (read_voc_release5(path, hog),))
    bundled = {file.stem: file for file in _BUNDLED.glob("*.pliant")}
    if isinstance(path, str) and path in bundled and not Path(path).is_file():
        path = bundled[path]

    def build(content: dict[str, Any]) -> Detector:
        features = restore_features(content["features"])
        models = tuple(ClassModel.restore(state, features) for state in content["models"])
        digests = frozenset(content["training_digests"])
        return Detector(
            features, content["method"], models, content["min_confidence"], content["rotate"], digests
        )

    return load_archive(path, "model", FORMAT_VERSION, build)


def find_objects(
    view: View,
    models: Sequence[ClassModel],
    angles: Sequence[float],
    settings: Settings,
    jobs: int | None = 1,
    device: str = "cpu",
) -> list[Array]:
    """For each model, the candidates left after suppression, with raw scores."""
    search: Callable[..., Search] = Search
    if device != "cpu":
        from pliant.detection.device import DeviceSearch

        search = partial(DeviceSearch, device=device)
    by_angle = [search(view.turned(angle), models, settings).candidates(jobs) for angle in angles]
    density = settings.levels_per_octave / view.features.levels_per_octave
    found = []
    for model, candidates in zip(models, zip(*by_angle, strict=True), strict=True):
        sized = _within(np.concatenate(candidates), settings.size_range)
        found.append(
            _within(suppress(sized, model.overlap, model.vote_temperature, density), settings.size_range)
        )
    return found


def rank_objects(
    models: Sequence[ClassModel], found: Sequence[Array], image_size: tuple[int, int], chances: float = 1
) -> Detections:
    """Calibrate the candidates of each model, let rivals take their share, and merge them."""
    records = np.concatenate(found)
    labels = np.repeat([model.label for model in models], list(map(len, found)))
    own = np.concatenate([model.log_odds(some["score"]) for model, some in zip(models, found, strict=True)])
    own -= math.log(chances)
    scores = own.copy()
    for model in models:
        if model.rivals:
            mine, theirs = labels == model.label, np.isin(labels, model.rivals)
            left = log_share_left(records["box"][mine], own[mine], records["box"][theirs], own[theirs])
            # The log-odds of p · share.
            scores[mine] += left - np.log1p(np.exp(np.minimum(own[mine], 30)) * -np.expm1(left))
    order = np.argsort(-scores, kind="stable")
    records, scores = records[order], scores[order]
    return Detections(
        boxes=np.array(records["box"]),
        labels=labels[order],
        scores=scores,
        confidences=np.exp(-np.logaddexp(0, -scores)),
        components=np.array(records["component"]),
        mirrored=np.array(records["mirrored"]),
        deformations=np.array(records["choice"]),
        angles=np.array(records["angle"]),
        image_size=image_size,
    )


def finest_cell(models: Iterable[ClassModel], size_range: SizeRange = (None, None)) -> float:
    """The smallest cell, in pixels, that any of these models will ask for."""
    return min(
        wanted_sizes(model.size_range, size_range)[0] / one.side / one.features.fine_ratio
        for model in models
        for one in model.components
    )


def check_detector(detector: object) -> None:
    if not hasattr(detector, "detect"):
        raise OptionError(
            f"expected a Detector from pliant.load or pliant.train, not {type(detector).__name__}"
        )


def choose_classes(classes: Iterable[str] | None, known: Sequence[str], owner: str) -> list[str]:
    """The `known` classes that were asked for, or an error that lists them."""
    wanted = list(known if classes is None else [classes] if np.isscalar(classes) else classes)
    unknown = [label for label in wanted if label not in known]
    if unknown or not wanted:
        cause = f"has no class {unknown[0]!r}" if unknown else "needs at least one class"
        raise OptionError(f"{owner} {cause}; its classes are {', '.join(known)}")
    return [label for label in known if label in wanted]


def _within(candidates: Array, size_range: SizeRange) -> Array:
    if size_range == (None, None):
        return candidates
    sizes = boxes.sizes(candidates["box"])
    return candidates[(sizes >= (size_range[0] or 0)) & (sizes <= (size_range[1] or math.inf))]
