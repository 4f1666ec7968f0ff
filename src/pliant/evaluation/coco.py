"""COCO's average precision, as pycocotools computes it."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.boxes import sides

MAX_DETECTIONS = 100


def coco_precisions(images: Iterable[tuple[Any, Array, Any, Array, Array]], kind: str = "bbox") -> Array:
    """(10,) AP of one class at IoU 0.50, 0.55, ..., 0.95; NaN when no truth counts.

    Each image is its detections' boxes and scores, best first, then its truths' boxes, ignore flags and
    crowd flags. Of the `kind` "segm", run-length masks take the place of boxes.
    """
    from pycocotools.cocoeval import COCOeval

    key, convert = ("bbox", _corner_and_sides) if kind == "bbox" else ("segmentation", list)
    detections: list[dict[str, Any]] = []
    truths: list[dict[str, Any]] = []
    count = 0
    for count, (regions, scores, true_regions, ignore, crowd) in enumerate(images, 1):
        for region, score in zip(convert(regions[:MAX_DETECTIONS]), scores.tolist(), strict=False):
            detections.append({"image_id": count, key: region, "area": 1, "score": score})
        for region, ignored, crowded in zip(convert(true_regions), ignore, crowd, strict=True):
            # pycocotools ignores a truth only if it is a crowd or its area is out of range.
            area = -1 if ignored else 1
            truths.append({"image_id": count, key: region, "area": area, "iscrowd": int(crowded)})
    with redirect_stdout(io.StringIO()):
        scorer = COCOeval(_as_coco(truths, count), _as_coco(detections, count), kind)
        scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [MAX_DETECTIONS]
        scorer.evaluate()
        scorer.accumulate()
    precisions = scorer.eval["precision"][:, :, 0, 0, 0].mean(axis=1)
    return np.where(precisions < 0, np.nan, precisions)


def _corner_and_sides(boxes: Any) -> list[Any]:
    return np.hstack([boxes[:, :2], sides(boxes.astype(np.float64))]).tolist()


def _as_coco(annotations: list[dict[str, Any]], images: int) -> Any:
    from pycocotools.coco import COCO

    coco = COCO()
    coco.dataset = {
        "images": [{"id": number, "height": 0, "width": 0} for number in range(1, images + 1)],
        "categories": [{"id": 1}],
        "annotations": [{**entry, "id": n, "category_id": 1} for n, entry in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
