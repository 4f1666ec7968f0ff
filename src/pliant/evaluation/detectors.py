"""Run a detector over labelled images and score it."""

import logging
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pliant.datasets import Dataset, Sample
from pliant.datasets.duplicates import content_digest
from pliant.datasets.given import Data, as_dataset
from pliant.detection.detector import Detector, check_detector, choose_classes
from pliant.detection.options import check_detect_options
from pliant.errors import DatasetError, ImageError, OptionError
from pliant.evaluation import voc
from pliant.evaluation.coco import coco_precisions
from pliant.evaluation.judging import Judgement, Verdicts, judge, most_confident, worst_misses
from pliant.evaluation.results import PROTOCOLS, ClassScore, Curve, Evaluation, mean_of_known
from pliant.execution.parallel import Jobs, map_work
from pliant.execution.progress import Progress, tracked
from pliant.numerics.arrays import Array

log = logging.getLogger("pliant")


class _Image(NamedTuple):
    sample: Sample
    seen: bool
    judgement: Judgement


def evaluate(
    detector: Detector,
    data: Data,
    protocol: str = "voc12",
    *,
    jobs: Jobs = None,
    progress: Progress | None = None,
    **detect_options: Any,
) -> Evaluation:
    """Score a detector on labelled images.

    Parameters
    ----------
    detector : Detector
    data : Dataset, list of Sample, or path
        Of a dataset with splits, test is used, or else val. Unreadable images are skipped with a warning.
        Images that the detector was trained on are counted, and the result says so.
    protocol : {"voc12", "voc07", "coco"}
        The kind of average precision.
    jobs : int or dask.distributed.Client, optional
    progress : callable, optional
        Called as `progress(stage, done, total)`.
    **detect_options
        For `Detector.detect`. AP ranks every candidate; `min_confidence` only moves the thresholds at which
        precision, recall, counts and mistakes hold.

    Returns
    -------
    Evaluation
        With `mean_ap`, `ap[label]`, `precision`, `recall`, `held_out`, and in `classes[label]` also
        `count_error`, and `mask_ap`, `mask_iou` and `point_error` where model and labels have them.

    Examples
    --------
    >>> result = pliant.evaluate(pliant.load(demo / "fish.pliant"), demo / "scenes/test")
    >>> result.held_out, result.ap["fish"] > 0.8
    (True, True)
    """
    if protocol not in list(PROTOCOLS):
        raise OptionError(f"unknown protocol {protocol!r}: choose {', '.join(PROTOCOLS)}")
    check_detector(detector)
    check_detect_options(detect_options)
    thresholds = detector.thresholds(detect_options.pop("min_confidence", None))
    data = as_dataset(data).for_evaluation()
    classes = _classes(detector, data, detect_options.get("classes"))
    detect_options["classes"] = classes
    thresholds = {label: thresholds[label] for label in classes}

    work = partial(_judge_image, detector, thresholds, protocol, detect_options)
    results = tracked(map_work(work, data, jobs), len(data), "Evaluating", progress)
    images, skipped = [], []
    for sample, result in zip(data, results, strict=True):
        if isinstance(result, str):
            log.warning("%s; skipped", result)
            skipped.append(result)
        else:
            images.append(_Image(sample, *result))
    if not images:
        raise DatasetError(f"{data.source or 'the dataset'}: none of its {len(data)} images can be read")

    scores = {label: _score_class(label, images, protocol, thresholds[label]) for label in classes}
    unseen = [image for image in images if not image.seen]
    if len(unseen) == len(images):
        unseen_aps = [score.ap for score in scores.values()]
    else:
        unseen_aps = [
            _score_class(label, unseen, protocol, thresholds[label]).ap for label in classes if unseen
        ]
    evaluation = Evaluation(
        protocol,
        scores,
        images=len(images),
        seen_in_training=len(images) - len(unseen),
        unseen_mean_ap=mean_of_known(unseen_aps),
        split=data.split_name,
        skipped=skipped,
        misses=worst_misses([miss for image in images for miss in image.judgement.misses]),
        false_positives=most_confident(
            [false for image in images for false in image.judgement.false_positives]
        ),
    )
    if evaluation.caveat:
        log.warning("%s", evaluation.caveat)
    return evaluation


def _classes(detector: Detector, data: Dataset, wanted: Any) -> list[str]:
    classes = choose_classes(wanted, detector.classes, "the model")
    counted = {label for sample in data for label in sample.labels[~sample.ignore].tolist()}
    if not counted.intersection(classes):
        raise DatasetError(
            f"{data.source or 'the dataset'}: has no boxes of the model's classes ({', '.join(classes)}); "
            f"it has {', '.join(sorted(counted)) or 'no boxes'}"
        )
    if absent := [label for label in classes if label not in counted]:
        log.info("No objects of %s here: left out of the mean AP", ", ".join(absent))
    return classes


def _judge_image(
    detector: Detector, thresholds: dict[str, float], protocol: str, options: dict[str, Any], sample: Sample
) -> tuple[bool, Judgement] | str:
    """Whether the image was trained on, and its judgement; or why it cannot be read."""
    try:
        seen = content_digest(sample.image) in detector.training_digests
        found = detector.detect(sample.image, min_confidence=0, jobs=1, **options)
    except ImageError as error:
        return str(error)
    return seen, judge(sample, found, thresholds, protocol)


def _score_class(label: str, images: list[_Image], protocol: str, threshold: float) -> ClassScore:
    verdicts = [image.judgement.verdicts[label] for image in images]
    truths = [_truths(image.sample, label) for image in images]
    labelled = np.array([np.sum(~ignore) for _, ignore, _ in truths])
    counted = [np.sum(v.outcomes[v.confidences >= threshold] != voc.DROPPED) for v in verdicts]
    objects = int(labelled.sum())
    scores, confidences, outcomes, _ = Verdicts(*map(np.concatenate, zip(*verdicts, strict=True)))
    precision, recall, order = voc.curve(scores, outcomes, objects)
    kept = outcomes[confidences >= threshold]
    if protocol == "coco":
        pairs = ((own.boxes, own.scores, *truth) for own, truth in zip(verdicts, truths, strict=True))
        aps = coco_precisions(pairs) if objects else np.full(10, math.nan)
        measures = {"ap": float(aps.mean()), "ap50": float(aps[0]), "ap75": float(aps[5])}
    else:
        measures = {"ap": voc.average_precision(scores, outcomes, objects, protocol)}
    return ClassScore(
        label,
        objects=objects,
        found=int(np.sum(kept == voc.HIT)),
        false=int(np.sum(kept == voc.FALSE)),
        curve=Curve(precision, recall, confidences[order]),
        threshold=threshold,
        count_error=float(np.abs(labelled - counted).mean()),
        **measures,
        **_score_shapes(label, images, protocol),
    )


def _score_shapes(label: str, images: list[_Image], protocol: str) -> dict[str, float]:
    shapes = [image.judgement.shapes[label] for image in images]
    measures = {"point_error": mean_of_known(error for some in shapes for error in some.point_errors)}
    if not all(some.unmasked.all() for some in shapes):
        masked = []
        for image, some in zip(images, shapes, strict=True):
            if some.found_masks is not None:
                _, ignore, crowd = _truths(image.sample, label)
                scores = image.judgement.verdicts[label].scores
                masked.append((some.found_masks, scores, some.true_masks, ignore | some.unmasked, crowd))
        aps = coco_precisions(masked, "segm")
        measures["mask_ap"] = float(aps.mean() if protocol == "coco" else aps[0])
        measures["mask_iou"] = mean_of_known(value for some in shapes for value in some.mask_ious)
    return measures


def _truths(sample: Sample, label: str) -> tuple[Array, Array, Array]:
    own = sample.labels == label
    return sample.boxes[own], sample.ignore[own], sample.crowd[own]
