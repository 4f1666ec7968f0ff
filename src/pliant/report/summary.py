"""The facts about a model that `train` and `inspect` print."""

from typing import Any

from pliant.detection.detector import Detector
from pliant.evaluation.results import or_none, percent

ESTIMATE_NOTE = (
    "AP, precision and recall are in percent, cross-validated on the training images. "
    "A class in too few distinct scenes has none."
)
_MEASURES = ("ap", "precision", "recall")


def describe(detector: Detector) -> dict[str, Any]:
    """JSON values. Sizes are square roots of box areas, in pixels; a root is its rows and columns."""
    classes, thresholds = {}, detector.thresholds()
    for model in detector.models:
        estimate = model.estimate and {key: or_none(float(getattr(model.estimate, key))) for key in _MEASURES}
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
        "min_confidence": float(detector.min_confidence),
        "rotate": float(detector.rotate),
        "training_images": len(detector.training_digests),
        "classes": classes,
    }


def headline(facts: dict[str, Any]) -> str:
    """One sentence from what `describe` returns."""
    images = f"{facts['training_images']} training images" if facts["training_images"] else "imported"
    return f"Method {facts['method']}, features {facts['features']}, {images}."


def class_table(facts: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """A header and a row of text for each class, from what `describe` returns."""
    rows = []
    for label, row in facts["classes"].items():
        estimate = [(row["estimate"] or {}).get(key) for key in _MEASURES]
        rows.append(
            [
                label,
                str(row["examples"]),
                *("-" if value is None else percent(value) for value in estimate),
                f"{row['min_confidence']:.2f}",
                f"{row['min_size']:.0f} px",
                str(len(row["components"])),
                "yes" if row["mirror"] else "no",
            ]
        )
    header = [
        "class",
        "examples",
        "AP",
        "precision",
        "recall",
        "threshold",
        "smallest findable",
        "components",
        "mirrored",
    ]
    return header, rows
