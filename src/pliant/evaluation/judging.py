"""One image's detections, set against its labels."""

from typing import NamedTuple

import numpy as np

from pliant.datasets import Sample
from pliant.detection.detections import Detections
from pliant.evaluation import voc
from pliant.evaluation.coco import MAX_DETECTIONS
from pliant.evaluation.results import Mistake
from pliant.evaluation.shapes import Shapes, judge_shapes
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import iou, sizes

MISTAKES_KEPT = 24
_MISTAKES_AN_IMAGE = 3  # so that one half-labelled image does not fill the list
_TOUCHING = 0.1


class Verdicts(NamedTuple):
    """One class in one image, best first. `boxes` holds only those that the protocol needs later."""

    scores: Array
    confidences: Array
    outcomes: Array
    boxes: Array


class Judgement(NamedTuple):
    verdicts: dict[str, Verdicts]
    shapes: dict[str, Shapes]
    misses: list[Mistake]
    false_positives: list[Mistake]


def judge(sample: Sample, found: Detections, thresholds: dict[str, float], protocol: str) -> Judgement:
    """Match each class, and explain the worst mistakes that are made at its threshold."""
    verdicts, shapes, misses, false_positives = {}, {}, [], []
    boxes_kept = MAX_DETECTIONS if protocol == "coco" else 0
    for label, threshold in thresholds.items():
        ranked = np.flatnonzero(found.labels == label)
        ranked = ranked[np.argsort(-found.scores[ranked], kind="stable")]
        boxes, confidences = found.boxes[ranked], found.confidences[ranked]
        own = sample.labels == label
        truths = sample.boxes[own]
        outcomes, partners = voc.assign(boxes, truths, sample.ignore[own], sample.crowd[own])
        verdicts[label] = Verdicts(found.scores[ranked], confidences, outcomes, boxes[:boxes_kept].copy())
        hits = (outcomes == voc.HIT) & (confidences >= threshold)
        shapes[label] = judge_shapes(
            sample, own, found[ranked[:MAX_DETECTIONS]], found[ranked[hits]], partners[hits]
        )

        best = np.full(len(truths), -1.0)
        best[partners[outcomes == voc.HIT]] = confidences[outcomes == voc.HIT]
        for truth in np.flatnonzero((best < threshold) & ~sample.ignore[own]):
            reason = "not found at any threshold" if best[truth] < 0 else "found below the threshold"
            confidence = max(float(best[truth]), 0)
            misses.append(Mistake(sample.image, label, truths[truth], confidence, reason, truths[:0]))
        wrong = np.flatnonzero((outcomes == voc.FALSE) & (confidences >= threshold))
        for index in wrong[:_MISTAKES_AN_IMAGE]:
            box = boxes[index].copy()
            overlaps = iou(box[None], sample.boxes)[0]
            reason = _why_false(overlaps, label, sample)
            labelled = sample.boxes[own | (overlaps >= voc.MIN_OVERLAP)]
            false_positives.append(
                Mistake(sample.image, label, box, float(confidences[index]), reason, labelled)
            )
    return Judgement(
        verdicts,
        shapes,
        worst_misses(misses, _MISTAKES_AN_IMAGE),
        most_confident(false_positives, _MISTAKES_AN_IMAGE),
    )


def worst_misses(misses: list[Mistake], count: int = MISTAKES_KEPT) -> list[Mistake]:
    """The least confident first and, among equals, the largest: those have the least excuse."""
    return sorted(misses, key=lambda miss: (miss.confidence, -float(sizes(miss.box))))[:count]


def most_confident(false_positives: list[Mistake], count: int = MISTAKES_KEPT) -> list[Mistake]:
    return sorted(false_positives, key=lambda mistake: -mistake.confidence)[:count]


def _why_false(overlaps: Array, label: str, sample: Sample) -> str:
    own = overlaps[sample.labels == label].max(initial=0)
    if own >= voc.MIN_OVERLAP:
        return "a second box on one object"
    if overlaps.max(initial=0) >= voc.MIN_OVERLAP:
        return f"labelled {sample.labels[overlaps.argmax()]}"
    return f"poorly placed: IoU {own:.2f}" if own >= _TOUCHING else "no label here"
