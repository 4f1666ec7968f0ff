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
from pliant.errors import DatasetError, ImageError, OptionError
from pliant.evaluation import voc
from pliant.evaluation.coco import coco_precisions
from pliant.evaluation.judging import Judgement, Verdicts, judge, most_confident, worst_misses
from pliant.evaluation.results import PROTOCOLS, ClassScore, Curve, Evaluation, mean_of_known
from pliant.execution.parallel import Jobs, map_work
from pliant.execution.progress import Progress, tracked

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
    """Measure average precision under "voc12", "voc07" or "coco", on the test split of `data`, or else val.

    `detect_options` go to `Detector.detect`. AP ranks every candidate by its score; `min_confidence` only
    moves the threshold at which precision, recall and mistakes are counted. Unreadable images are skipped
    with a warning. Images that the detector was trained on are counted, and the result says so.
    """
    if protocol not in PROTOCOLS:
        raise OptionError(f"unknown protocol {protocol!r}: choose {', '.join(PROTOCOLS)}")
    check_detector(detector)
    threshold = detect_options.pop("min_confidence", None)
    threshold = float(detector.min_confidence if threshold is None else threshold)
    if not 0 <= threshold <= 1:
        raise OptionError(f"min_confidence must lie in 0..1, not {threshold}")
    data = as_dataset(data).for_evaluation()
    classes = _classes(detector, data, detect_options.get("classes"))
    detect_options["classes"] = classes

    work = partial(_judge_image, detector, threshold, protocol, detect_options)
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

    scores = {label: _score_class(label, images, protocol, threshold) for label in classes}
    unseen = [image for image in images if not image.seen]
    if len(unseen) == len(images):
        unseen_aps = [score.ap for score in scores.values()]
    else:
        unseen_aps = [_score_class(label, unseen, protocol, threshold).ap for label in classes if unseen]
    evaluation = Evaluation(
        protocol,
        scores,
        threshold,
        images=len(images),
        seen_in_training=len(images) - len(unseen),
        unseen_mean_ap=mean_of_known(unseen_aps),
        split=data.split_name,
        skipped=skipped,
        misses=worst_misses([miss for image in images for miss in image.judgement.misses]),
        false_positives=most_confident([one for image in images for one in image.judgement.false_positives]),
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
    detector: Detector, threshold: float, protocol: str, options: dict[str, Any], sample: Sample
) -> tuple[bool, Judgement] | str:
    """Whether the image was trained on, and its judgement; or why it cannot be read."""
    try:
        seen = content_digest(sample.path) in detector.training_digests
        found = detector.detect(sample.path, min_confidence=0, jobs=1, **options)
    except ImageError as error:
        return str(error)
    return seen, judge(sample, found, options["classes"], threshold, protocol)


def _score_class(label: str, images: list[_Image], protocol: str, threshold: float) -> ClassScore:
    verdicts = [image.judgement.verdicts[label] for image in images]
    truths = [_truths(image.sample, label) for image in images]
    objects = sum(int(np.sum(~ignore)) for _, ignore, _ in truths)
    scores, confidences, outcomes, _ = Verdicts(*map(np.concatenate, zip(*verdicts, strict=True)))
    precision, recall, order = voc.curve(scores, outcomes, objects)
    kept = outcomes[confidences >= threshold]
    counts = objects, int(np.sum(kept == voc.HIT)), int(np.sum(kept == voc.FALSE))
    curve = Curve(precision, recall, confidences[order])
    if protocol != "coco":
        return ClassScore(label, voc.average_precision(scores, outcomes, objects, protocol), *counts, curve)
    aps = np.full(10, math.nan)
    if objects:
        aps = coco_precisions((v.boxes, v.scores, *truth) for v, truth in zip(verdicts, truths, strict=True))
    return ClassScore(label, float(aps.mean()), *counts, curve, float(aps[0]), float(aps[5]))


def _truths(sample: Sample, label: str) -> tuple[Any, Any, Any]:
    own = sample.labels == label
    return sample.boxes[own], sample.ignore[own], sample.crowd[own]
