"""Going on from a trained detector: what it settles, and what of it stays."""

from dataclasses import replace

from pliant.detection.detector import Detector, load
from pliant.errors import OptionError
from pliant.io.writing import PathLike


def open_start(start: Detector | PathLike | None, features: object, method: object) -> Detector | None:
    if start is None:
        return None
    detector = start if isinstance(start, Detector) else load(start)
    for name, given, own in (
        ("features", features, detector.features.name),
        ("method", method, detector.method),
    ):
        if given not in (None, own):
            raise OptionError(
                f"training goes on with the start's own {name}, {own}: leave out {name} (--{name})"
            )
    return detector


def continued(earlier: Detector, later: Detector) -> Detector:
    """The `later` detector, with the classes that only the `earlier` one has."""
    models = {model.label: model for model in earlier.models}
    for model in later.models:
        # With no photo held out, the calibration that was measured beats the one that is assumed.
        measured = model.estimate or model.label not in models or not later.second_stage
        models[model.label] = (
            model if measured else replace(model, calibration=models[model.label].calibration)
        )
    for label in set(models) - set(later.classes):
        threshold = earlier.thresholds()[label]
        models[label] = replace(
            models[label], calibration=replace(models[label].calibration, threshold=threshold)
        )
    stage = later.second_stage
    if stage and earlier.second_stage:
        kept = (
            heads.with_labels(labels)
            for heads in earlier.second_stage.heads
            if (labels := [label for label in heads.labels if label not in later.classes])
        )
        stage = replace(stage, heads=(*kept, *stage.heads))
    # A class that now came with boxes alone keeps its masks and points.
    relearned = {own.label for shapes in later.shapes for own in shapes.classes}
    staying = (shapes.staying(relearned, set(later.classes)) for shapes in earlier.shapes)
    return replace(
        later,
        models=tuple(models.values()),
        rotate=max(earlier.rotate, later.rotate),
        training_digests=earlier.training_digests | later.training_digests,
        second_stage=stage,
        shapes=(*(shapes for shapes in staying if shapes.classes), *later.shapes),
    )
