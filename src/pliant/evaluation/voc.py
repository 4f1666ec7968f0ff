"""PASCAL VOC's matching and average precision, on plain arrays.

A detection goes to the truth that it overlaps most, if their IoU is at least 0.5. It is a hit if it is
the best detection of that truth, false if a better one came first, and dropped if the truth is ignored.
"""

import numpy as np

from pliant.errors import OptionError
from pliant.numerics.arrays import Array
from pliant.numerics.boxes import coverage, iou

HIT, FALSE, DROPPED = 1, 0, -1
MIN_OVERLAP = 0.5


def assign(boxes: Array, truths: Array, ignore: Array, crowd: Array | None = None) -> tuple[Array, Array]:
    """`match`, and for each detection the index of the truth that it went to, or -1."""
    outcomes = np.full(len(boxes), FALSE, np.int8)
    if not len(boxes) or not len(truths):
        return outcomes, np.full(len(boxes), -1)
    crowd = np.zeros(len(truths), bool) if crowd is None else np.asarray(crowd, bool)
    overlaps = np.where(crowd, 0, iou(boxes, truths))
    near = overlaps.max(axis=1) >= MIN_OVERLAP
    partners = np.where(near, overlaps.argmax(axis=1), -1)
    _, firsts = np.unique(partners, return_index=True)
    outcomes[firsts[near[firsts]]] = HIT
    outcomes[near & np.asarray(ignore, bool)[partners]] = DROPPED
    in_crowd = (coverage(boxes, truths[crowd]) >= MIN_OVERLAP).any(axis=1)
    outcomes[in_crowd & (outcomes == FALSE)] = DROPPED
    return outcomes, partners


def match(boxes: Array, truths: Array, ignore: Array, crowd: Array | None = None) -> Array:
    """(N,) outcomes of one image's detections of one class: 1 hit, 0 false, -1 dropped.

    `boxes` is (N, 4), best first; `truths` is (M, 4); `ignore` and `crowd` are (M,) flags. A crowd is never
    hit, and drops every otherwise false detection that lies at least half inside it.
    """
    return assign(boxes, truths, ignore, crowd)[0]


def curve(scores: Array, outcomes: Array, positives: int) -> tuple[Array, Array, Array]:
    """Precision, recall and the detection's index at each rank, without the dropped detections."""
    outcomes = np.asarray(outcomes)
    order = np.argsort(-np.asarray(scores, np.float64), kind="stable")
    order = order[outcomes[order] != DROPPED]
    hits = np.cumsum(outcomes[order] == HIT)
    return hits / np.arange(1, len(hits) + 1), hits / max(positives, 1), order


def average_precision(scores: Array, outcomes: Array, positives: int, protocol: str = "voc12") -> float:
    """AP in 0..1 of detections in any order, or NaN when there are no `positives` (truths that count).

    Both protocols take the best precision at each recall or beyond. "voc12" is the area under that
    envelope; "voc07" is its mean at the recalls 0, 0.1, ..., 1.
    """
    if protocol not in ("voc07", "voc12"):
        raise OptionError(f"protocol must be voc07 or voc12, not {protocol!r}")
    if positives == 0:
        return float("nan")
    precision, recall, _ = curve(scores, outcomes, positives)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    if protocol == "voc12":
        return float(np.sum(envelope * np.diff(recall, prepend=0)))
    levels = np.arange(11) / 10  # divided, as recall is, so that exactly 0.3 counts
    return float(np.append(envelope, 0)[np.searchsorted(recall, levels)].mean())
