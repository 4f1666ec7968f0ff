"""How well masks and points agree with the labelled ones."""

from typing import Any, NamedTuple

import numpy as np

from pliant.datasets import Sample
from pliant.detection.detections import Detections
from pliant.detection.masks import MaskPatch
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import sizes

Rle = dict[str, Any]


class Shapes(NamedTuple):
    """One class in one image. `mask_ious` and `point_errors` are of the objects found at the threshold."""

    found_masks: list[Rle] | None
    true_masks: list[Rle]
    unmasked: Array
    mask_ious: list[float]
    point_errors: list[float]


def judge_shapes(sample: Sample, own: Array, ranked: Detections, hits: Detections, partners: Array) -> Shapes:
    """`own` marks the class's objects in `sample`; `partners` says which of them each of `hits` found."""
    from pycocotools import mask as coco

    found_masks, true_masks, ious, errors = None, [], [], []
    unmasked = np.ones(int(own.sum()), bool)
    if ranked.mask_grids is not None and (sample.has_masks or not len(sample.boxes)):
        masks = sample.masks
        if masks is not None:
            true_masks = [coco.encode(np.asfortranarray(masks[index])) for index in np.flatnonzero(own)]
            unmasked = np.array([coco.area(rle) == 0 for rle in true_masks], bool)
        for at, box in zip(np.flatnonzero(unmasked), sample.boxes[own][unmasked], strict=True):
            # Its box stands in, so that a detection on it counts neither way.
            true_masks[at] = MaskPatch.from_grid(np.ones((1, 1)), box, ranked.image_size).rle(
                ranked.image_size
            )
        found_masks = ranked.rles()
        pairs = zip(hits.rles(), partners, strict=True)
        ious = [float(coco.iou([rle], [true_masks[at]], [0])[0, 0]) for rle, at in pairs if not unmasked[at]]
    if (
        hits.points is not None
        and sample.points is not None
        and hits.points.shape[1] == sample.points.shape[1]
    ):
        errors = point_errors(hits.points, sample.points[own][partners], sizes(sample.boxes[own][partners]))
    return Shapes(found_masks, true_masks, unmasked, ious, errors)


def point_errors(found: Array, truth: Array, object_sizes: Array) -> list[float]:
    """Each object's mean distance to its labelled points, of (N, K, 2), in units of its size.

    A labelled point that was not given counts 1. An object without labelled points is left out.
    """
    labelled = np.isfinite(truth.sum(axis=2))
    distances = np.nan_to_num(np.linalg.norm(found - truth, axis=2) / object_sizes[:, None], nan=1)
    return [float(row[known].mean()) for row, known in zip(distances, labelled, strict=True) if known.any()]
