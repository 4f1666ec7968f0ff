"""Scoring through PyTorch against scoring with the CPU's kernels."""

from dataclasses import replace

import numpy as np
import pytest

import pliant
from pliant.detection.correlation import Windows
from pliant.numerics import boxes

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def detector(demo_folder, scenes):
    """Three classes that differ in their model, their shapes and their mirroring."""
    fish = pliant.load(demo_folder / "fish.pliant")
    rigid = pliant.train(scenes[:6], method="roots", components=2, mirror=False, box_regression=False)
    ungated = replace(fish.models[0], label="ungated", gates=(), mirror=True, size_range=(90, 140))
    return replace(fish, models=(*fish.models, replace(rigid.models[0], label="rigid"), ungated))


def on_both(detector, scenes, device, **options):
    options |= {"min_confidence": 0, "size_range": (60, None)}
    return (detector.detect(scenes[9].path, device=one, **options) for one in ("cpu", device))


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"rotate": 15}, {"classes": ["rigid"]}])
def test_the_best_detections_match_the_cpu(detector, scenes, device, options):
    expected, found = on_both(detector, scenes, device, **options)
    for label in set(expected.labels):
        ours, theirs = (one[one.labels == label][0] for one in (expected, found))
        assert boxes.iou(ours.boxes, theirs.boxes) > 0.9
        assert theirs.confidences == pytest.approx(ours.confidences, abs=0.01)


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"rotate": 15}])
def test_all_detections_match_when_the_cpu_does_not_round_its_weights(detector, scenes, monkeypatch, options):
    correlate = Windows.correlate

    def in_floats(windows, filters):
        if windows.cells.dtype == np.uint8:
            cells = detector.features.rounding.decode(windows.cells)
            windows = replace(windows, cells=np.pad(cells, (0, 16)))
        return correlate(windows, filters)

    monkeypatch.setattr(Windows, "correlate", in_floats)
    expected, found = on_both(detector, scenes, "torch-cpu", **options)
    for name in ("labels", "components", "mirrored", "deformations", "angles"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    # Weak windows on a plain background tie, and either may be kept.
    same = (abs(found.scores - expected.scores) < 1e-3) & (abs(found.boxes - expected.boxes) < 1e-2).all(1)
    assert same[expected.confidences > 0.2].all() and same.mean() >= 0.9


def test_an_image_smaller_than_a_template(detector, device):
    assert len(detector.detect(np.zeros((5, 7, 3), np.uint8), min_confidence=0, device=device)) >= 1


def test_part_models_are_scored_on_the_cpu(scenes, device):
    parts = pliant.train(scenes[:3], method="dpm", size_range=(60, 150))
    expected, found = (parts.detect(scenes[9].path, min_confidence=0, device=one) for one in ("cpu", device))
    np.testing.assert_array_equal(found.scores, expected.scores)
