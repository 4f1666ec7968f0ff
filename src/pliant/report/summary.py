"""The facts about a model that `train` and `inspect` print."""

from typing import Any

import numpy as np

from pliant.detection.class_model import Estimate
from pliant.detection.detector import Detector
from pliant.evaluation.results import or_none, percent

ESTIMATE_NOTE = (
    "AP, precision and recall are in percent, on training images that were held out. "
    "A class in too few distinct scenes has none."
)
_MEASURES = ("ap", "precision", "recall")


def describe(detector: Detector) -> dict[str, Any]:
    """JSON values. Sizes are square roots of box areas, in pixels; a root is its rows and columns."""
    classes, thresholds = {}, detector.thresholds()
    for model in detector.models:
        estimate = model.estimate and {
            **{key: or_none(float(getattr(model.estimate, key))) for key in _MEASURES},
            "interval": model.estimate.interval and list(model.estimate.interval),
        }
        classes[model.label] = {
            "examples": int(model.examples),
            "estimate": estimate,
            "min_confidence": thresholds[model.label],
            "min_size": float(model.size_range[0]),
            "max_size": float(model.size_range[1]),
            "mirror": bool(model.mirror),
            "components": [
                {
                    "kind": component.kind,
                    "root": list(component.shape),
                    "deformations": component.deformation_count,
                }
                for component in model.components
            ],
        }
    return {
        "method": detector.method,
        "features": detector.features.name,
        "second_stage": detector.second_stage is not None,
        "min_confidence": float(detector.min_confidence),
        "rotate": float(detector.rotate),
        "training_images": len(detector.training_digests),
        "estimate": _mean_estimate([model.estimate for model in detector.models if model.estimate]),
        "classes": classes,
    }


def headline(facts: dict[str, Any]) -> str:
    """One sentence from what `describe` returns."""
    images = f"{facts['training_images']} training images" if facts["training_images"] else "imported"
    stages = " with a second stage" if facts["second_stage"] else ""
    return f"Method {facts['method']}{stages}, features {facts['features']}, {images}."


def class_table(facts: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """A header and a row of text for each class, and for their mean, from what `describe` returns."""
    header = ["class", "examples", "AP", "90% interval", "precision", "recall", "threshold"]
    header += ["smallest findable", "components", "mirrored"]
    rows = [
        [
            label,
            str(own["examples"]),
            *_estimate_cells(own["estimate"] or {}),
            f"{own['min_confidence']:.2f}",
            f"{own['min_size']:.0f} px",
            str(len(own["components"])),
            "yes" if own["mirror"] else "no",
        ]
        for label, own in facts["classes"].items()
    ]
    if len(rows) > 1 and facts["estimate"]:
        rows.append(["mean", "", *_estimate_cells(facts["estimate"]), "", "", "", ""])
    return header, rows


def _estimate_cells(estimate: dict[str, Any]) -> list[str]:
    ap, precision, recall = (
        "-" if estimate.get(key) is None else percent(estimate[key]) for key in _MEASURES
    )
    interval = estimate.get("interval")
    return [ap, f"{100 * interval[0]:.0f} to {100 * interval[1]:.0f}" if interval else "-", precision, recall]


def _mean_estimate(estimates: list[Estimate]) -> dict[str, Any] | None:
    """The classes' errors are taken to be independent, so they add in squares."""
    if not estimates:
        return None
    mean: dict[str, Any] = {
        key: float(np.mean([getattr(own, key) for own in estimates])) for key in _MEASURES
    }
    errors = [np.subtract(own.interval, own.ap) for own in estimates if own.interval]
    if len(errors) < len(estimates):
        return mean | {"interval": None}
    below, above = np.linalg.norm(errors, axis=0) / len(errors)
    return mean | {"interval": [float(mean["ap"] - below), float(mean["ap"] + above)]}
