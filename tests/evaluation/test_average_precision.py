from fractions import Fraction

import numpy as np
import pytest

from pliant.evaluation.voc import average_precision, match


def overlap(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def literal_match(boxes, truths, ignore):
    taken, outcomes = set(), []
    for box in boxes:
        best = max(range(len(truths)), key=lambda index: overlap(box, truths[index]), default=None)
        if best is None or overlap(box, truths[best]) < 0.5:
            outcomes.append(0)
        else:
            outcomes.append(-1 if ignore[best] else int(best not in taken))
            taken.add(best)
    return outcomes


def literal_ap(scores, outcomes, positives, protocol):
    ranked = [outcome for _, outcome in sorted(zip(-scores, outcomes, strict=True)) if outcome >= 0]
    points = [(Fraction(int(hits), positives), hits / rank) for rank, hits in enumerate(np.cumsum(ranked), 1)]
    steps = range(11) if protocol == "voc07" else range(1, positives + 1)
    levels = [Fraction(step, steps[-1]) for step in steps]
    return np.mean([max((p for recall, p in points if recall >= level), default=0) for level in levels])


def random_boxes(rng, count):
    corners = rng.integers(0, 6, (count, 2))
    return np.hstack([corners, corners + rng.integers(3, 9, (count, 2))]).astype(float)


def test_matching_equals_the_literal_rule(rng):
    for _ in range(300):
        boxes, truths = random_boxes(rng, rng.integers(12)), random_boxes(rng, rng.integers(5))
        ignore = rng.random(len(truths)) < 0.3
        assert match(boxes, truths, ignore).tolist() == literal_match(boxes, truths, ignore)


def test_a_crowd_drops_what_lies_in_it_but_takes_no_hit():
    truths = np.array([[0, 0, 100, 100], [0, 0, 90, 80.0]])
    boxes = np.array([[0, 0, 100, 100], [10, 10, 20, 20], [95, 95, 130, 130.0]])
    crowd = np.array([True, False])
    assert match(boxes, truths, crowd, crowd).tolist() == [1, -1, 0]


@pytest.mark.parametrize("protocol", ["voc07", "voc12"])
def test_ap_equals_the_literal_formula(rng, protocol):
    for _ in range(200):
        outcomes = rng.integers(-1, 2, rng.integers(40))
        scores, positives = rng.normal(size=len(outcomes)), int(np.sum(outcomes == 1) + rng.integers(1, 4))
        expected = literal_ap(scores, outcomes, positives, protocol)
        assert average_precision(scores, outcomes, positives, protocol) == pytest.approx(expected)


def test_a_recall_of_exactly_three_tenths_counts():
    assert average_precision(np.arange(3.0), np.ones(3), 10, "voc07") == pytest.approx(4 / 11)


def test_ap_without_positives_is_undefined():
    assert np.isnan(average_precision(np.ones(1), np.zeros(1), 0))
