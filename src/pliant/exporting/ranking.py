"""`detection.ranking` in a graph."""

from collections.abc import Mapping, Sequence

from pliant.detection.class_model import ClassModel
from pliant.detection.ranking import INSIDE, WEAK_CLAIM
from pliant.detection.suppression import SAME_OBJECT
from pliant.exporting import geometry
from pliant.exporting.graph import INT, Value


def rank_objects(
    models: Sequence[ClassModel], found: Mapping[str, Value], thresholds: Mapping[str, float]
) -> tuple[Value, Value, Value]:
    """Boxes, confidences and class indices, best first, from each class's table of raw scores."""
    graph, calibrated, kept = found[models[0].label].graph, {}, []
    for model in models:
        own, (slope, intercept) = found[model.label], model.calibration.curve
        calibrated[model.label] = geometry.table(own[:, :4], slope * own[:, 4:] + intercept)
    for class_index, model in enumerate(models):
        every, threshold = calibrated[model.label], thresholds[model.label]
        own = every[every[:, 4].op("Sigmoid") >= threshold]
        claims = []
        if rivals := [calibrated[label] for label in model.calibration.rivals if label in calibrated]:
            others = graph.concatenate(rivals)
            claims.append(_best_claims(own, others, geometry.iou(own, others) > SAME_OBJECT))
        if (nesting := model.suppression.nesting) < 1:
            others = every[every[:, 4] > WEAK_CLAIM]
            areas = geometry.areas(others)
            inside = geometry.intersections(own, others) > INSIDE * areas
            claims.append(
                _best_claims(own, others, inside & (areas > nesting * geometry.areas(own)[:, None]))
            )
        confidences = own[:, 4].op("Sigmoid")
        if claims:
            confidences = confidences * (1 - graph.op("Max", *claims))
        table = geometry.table(own[:, :4], confidences[:, None]).pad([0, 0], [0, 1], class_index)
        kept.append(table[confidences >= threshold])
    ranked = graph.concatenate(kept)
    ranked = ranked[ranked[:, 4].best()]
    return ranked[:, :4], ranked[:, 4], ranked[:, 5].astype(INT)


def _best_claims(own: Value, others: Value, meet: Value) -> Value:
    """For each box, the highest probability of the others that meet it and beat it."""
    return geometry.highest(others[:, 4].op("Sigmoid"), meet & (others[:, 4] > own[:, 4:]))
