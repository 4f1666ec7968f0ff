"""The detector that users hold, and its file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, overload

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.detections import Detections
from pliant.detection.header import Header
from pliant.detection.ranking import rank_objects
from pliant.detection.scanning import ScanSettings, find_objects
from pliant.detection.second_stage import SecondStage
from pliant.detection.shapes import ShapeModel, with_shapes
from pliant.detection.sizes import SizeRange, check_size_range, wanted_sizes
from pliant.detection.view import View, angles_within
from pliant.detection.voc_release5 import read_voc_release5
from pliant.errors import OptionError
from pliant.execution.parallel import map_work
from pliant.features import Features, get_features, restore_features, save_features
from pliant.io.depth import DEFAULT_DEPTH_RULE, DEPTH_RULES
from pliant.io.images import ImageLike, image_size
from pliant.io.storage import load_archive, save_archive
from pliant.io.writing import PathLike, as_path

Confidence = float | Mapping[str, float]
"""A threshold, or one for each class that it names."""
Images = list[ImageLike] | tuple[ImageLike, ...]

FORMAT_VERSION = 2
MAX_LEVELS_PER_OCTAVE = 40
_BUNDLED = Path(__file__).parent.parent / "bundled"


@dataclass(frozen=True, eq=False)
class Detector:
    """Trained models of one or more classes. It never changes, so threads and processes may share it.

    Attributes
    ----------
    features : Features
        What images are turned into; see `features.name`.
    method : str
        The deformation model.
    models : tuple of ClassModel
        One a class, with `label`, `size_range`, `mirror`, `estimate` and `components`.
    min_confidence : float
        The best single threshold for all classes. `thresholds()` gives each class's own.
    rotate : float
        The default of `detect`, in degrees.
    training_digests : frozenset of str
        They identify the image files that it was trained on.
    depth_rule : str
        How images of more than 8 bits become its pixels.
    second_stage : SecondStage or None
        The learned heads that propose further boxes and judge all of them.
    shapes : tuple of ShapeModel
        What gives detections their masks and points; empty if the labels had none.

    Examples
    --------
    >>> detector = pliant.load(demo / "fish.pliant")
    >>> detector.classes
    ['fish']
    >>> found = detector.detect(demo / "scenes" / "test" / "scene-000.jpg")
    >>> found.boxes.shape == (len(found), 4)
    True
    """

    features: Features
    method: str
    models: tuple[ClassModel, ...]
    min_confidence: float = 0.5
    rotate: float = 0.0
    training_digests: frozenset[str] = field(default_factory=frozenset)
    depth_rule: str = DEFAULT_DEPTH_RULE
    second_stage: SecondStage | None = None
    shapes: tuple[ShapeModel, ...] = ()

    def __repr__(self) -> str:
        return f"<Detector of {', '.join(self.classes)}: {self.method} on {self.features.name}>"

    @property
    def classes(self) -> list[str]:
        return [model.label for model in self.models]

    def thresholds(self, min_confidence: Confidence | None = None) -> dict[str, float]:
        """The confidence that each class needs: what `min_confidence` gives it, or else its default."""
        own = {model.label: model.calibration.threshold for model in self.models}
        if isinstance(min_confidence, Mapping):
            choose_classes(list(min_confidence) or None, self.classes, "the model")
            own |= min_confidence
        elif min_confidence is not None:
            own = dict.fromkeys(own, min_confidence)
        for value in own.values():
            if not (value is None or (isinstance(value, Real) and 0 <= float(value) <= 1)):
                raise OptionError(f"min_confidence must lie between 0 and 1, not {value!r}")
        return {label: float(self.min_confidence if value is None else value) for label, value in own.items()}

    @overload
    def detect(self, image: ImageLike, **options: Any) -> Detections: ...
    @overload
    def detect(self, image: Images, **options: Any) -> list[Detections]: ...
    def detect(  # type: ignore[misc]  # the overloads spare the list of options
        self,
        image: ImageLike | Images,
        *,
        classes: Iterable[str] | None = None,
        min_confidence: Confidence | None = None,
        exact: bool = False,
        levels_per_octave: int | None = None,
        size_range: SizeRange | None = None,
        rotate: float | None = None,
        continuous: bool = False,
        device: str = "cpu",
        jobs: int | None = None,
    ) -> Detections | list[Detections]:
        """Find objects in an image.

        Parameters
        ----------
        image : path, PIL image or (H, W, 3) uint8 RGB array, or a list of them
        classes : iterable of str, optional
            The classes to report. All by default.
        min_confidence : float or dict, optional
            The threshold, or one for each class named. By default each class has its own.
            0 gives every candidate left after suppression.
        exact : bool
            Score every window with the full model, in floats. It is much slower.
        levels_per_octave : int, optional
            Scales to try for each doubling of size.
        size_range : (float or None, float or None), optional
            Bounds on the square root of the box's area, in pixels.
        rotate : float, optional
            Also try turns of up to so many degrees.
        continuous : bool
            Rank the windows by flows refined within the span of the bases.
        device : str
            "cuda" runs a backbone on a GPU.
        jobs : int, optional
            Threads. The result does not depend on them.

        Returns
        -------
        Detections
            Parallel arrays, best first; `boxes` is (N, 4) x1, y1, x2, y2. If the training labels had
            `masks` or `points`, so have they. A list of images gives a list.
        """
        wanted = choose_classes(classes, self.classes, "the model")
        thresholds = self.thresholds(min_confidence)
        levels = self.features.levels_per_octave if levels_per_octave is None else levels_per_octave
        if not (isinstance(levels, Integral | float) and levels in range(1, MAX_LEVELS_PER_OCTAVE + 1)):
            raise OptionError(f"levels_per_octave must be a whole number from 1 to {MAX_LEVELS_PER_OCTAVE}")
        check_switches(exact=exact, continuous=continuous)
        if not isinstance(device, str):
            raise OptionError(f"device must be a name such as 'cpu' or 'cuda', not {device!r}")
        sizes = check_size_range(size_range)
        angles = angles_within(self.rotate if rotate is None else rotate)

        # Rivals are searched too, so that narrowing the classes changes nothing about the ones that remain.
        searched = {
            *wanted,
            *(rival for model in self.models if model.label in wanted for rival in model.calibration.rivals),
        }
        stage = self.second_stage
        models = [model for model in self.models if stage or model.label in searched]
        features, settings = (
            get_features(self.features, device),
            ScanSettings(int(levels), sizes, exact, continuous),
        )
        # More angles than the confidences were calibrated for give background more chances.
        chances = max(len(angles) / len(angles_within(self.rotate)), 1)

        def search(threads: int | None, picture: ImageLike) -> Detections:
            cell = stage.finest_cell(image_size(picture), sizes) if stage else finest_cell(self.models, sizes)
            view = View.of(picture, features, cell, self.depth_rule)
            find = partial(stage.find, learned_turn=self.rotate) if stage else find_objects
            found = rank_objects(
                models, find(view, models, angles, settings, jobs=threads), view.image_size, chances
            )
            needed = [thresholds[label] if label in wanted else np.inf for label in found.labels.tolist()]
            found = replace(found[found.confidences >= np.array(needed)], classes=tuple(self.classes))
            if not self.shapes:
                return found
            usual = np.array(list(map(self.thresholds().get, found.labels.tolist())))
            return with_shapes(found, self.shapes, view, found.confidences >= usual, threads)

        if not isinstance(image, list | tuple):
            return search(jobs, image)
        return (
            [search(jobs, image[0])] if len(image) == 1 else list(map_work(partial(search, 1), image, jobs))
        )

    def save(self, path: PathLike) -> None:
        """Write the model file, atomically."""
        content: dict[str, Any] = {
            "features": save_features(self.features),
            "method": self.method,
            "models": [model.state() for model in self.models],
            "min_confidence": self.min_confidence,
            "rotate": self.rotate,
            "depth_rule": self.depth_rule,
            "training_digests": sorted(self.training_digests),
            "second_stage": self.second_stage and self.second_stage.state(),
        }
        if self.shapes:
            content["shapes"] = [shapes.state() for shapes in self.shapes]
        save_archive(path, "model", FORMAT_VERSION, content)


def load(path: PathLike) -> Detector:
    """Open a detector.

    Parameters
    ----------
    path : str or Path
        A file from `Detector.save`, the name of a bundled model, or a `.mat` model of voc-release5.

    Returns
    -------
    Detector

    Examples
    --------
    >>> pliant.load(demo / "fish.pliant").classes
    ['fish']
    """
    if as_path(path).suffix.lower() == ".mat":
        hog = get_features("hog")
        return Detector(hog, "dpm", (read_voc_release5(path, hog),))
    bundled = {file.stem: file for file in _BUNDLED.glob("*.pliant")}
    if isinstance(path, str) and path in bundled and not Path(path).is_file():
        path = bundled[path]

    def build(content: dict[str, Any]) -> Detector:
        header = Header(content, "content")
        features = restore_features(header.get("features", dict))
        models = tuple(ClassModel.restore(state, features) for state in header.items("models", dict))
        if not models:
            raise ValueError("the field `models` is empty")
        # Format 1 had one rule. A bundled model saw only 8-bit photos, so any rule suits it.
        depth_rule = content.get("depth_rule", DEFAULT_DEPTH_RULE if path in bundled.values() else "fixed")
        if depth_rule not in tuple(DEPTH_RULES):
            raise ValueError(f"the field `depth_rule` must be {' or '.join(DEPTH_RULES)}, not {depth_rule!r}")
        stage = (
            None if "depth_rule" not in content or header.is_null("second_stage") else content["second_stage"]
        )
        shapes = header.items("shapes", dict) if "shapes" in content else ()
        return Detector(
            features,
            header.get("method", str),
            models,
            header.number("min_confidence", 0, 1),
            header.number("rotate", 0, 360),
            frozenset(header.items("training_digests", str)),
            depth_rule,
            None
            if stage is None
            else SecondStage.restore(stage, features, [model.label for model in models]),
            tuple(ShapeModel.restore(state, stage is not None) for state in shapes),
        )

    return load_archive(path, "model", FORMAT_VERSION, build)


def finest_cell(models: Iterable[ClassModel], size_range: SizeRange = (None, None)) -> float:
    """The smallest cell, in pixels, that any of these models will ask for."""
    return min(
        wanted_sizes(model.size_range, size_range)[0] / component.side / component.features.fine_ratio
        for model in models
        for component in model.components
    )


def check_detector(detector: object) -> None:
    if not hasattr(detector, "detect"):
        raise OptionError(
            f"expected a Detector from pliant.load or pliant.train, not {type(detector).__name__}"
        )


def choose_classes(classes: Iterable[str] | None, known: Sequence[str], owner: str) -> list[str]:
    """The `known` classes that were asked for, or an error that lists them."""
    alone = isinstance(classes, str) or not isinstance(classes, Iterable)
    wanted: list[Any] = list(known if classes is None else [classes] if alone else classes)
    unknown = [label for label in wanted if not isinstance(label, str) or label not in known]
    if unknown or not wanted:
        cause = f"has no class {unknown[0]!r}" if unknown else "needs at least one class"
        raise OptionError(f"{owner} {cause}; its classes are {', '.join(known)}")
    return [label for label in known if label in wanted]


def check_switches(**switches: object) -> None:
    for name, value in switches.items():
        if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
            raise OptionError(f"{name} must be True or False, not {value!r}")
