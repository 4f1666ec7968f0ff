"""Detectors that are trained on masks and points return them."""

import copy
from dataclasses import replace

import numpy as np
import pytest

import pliant
from pliant.detection.shapes import ShapeModel, with_shapes
from pliant.detection.view import View
from pliant.numerics.boxes import iou
from pliant.training.options import Options
from pliant.training.photos import survey
from pliant.training.shape_recipe import ShapeRecipe
from pliant.training.shapes import ShapeTraining


@pytest.fixture(scope="module")
def with_head(flags, random_mobilenet):
    return pliant.train(flags[:4], features=random_mobilenet, jobs=1)


@pytest.fixture(scope="module")
def with_means(flags):
    return pliant.train(flags[:8], features="hog", method="roots", jobs=1)


@pytest.fixture(params=["with_head", "with_means"])
def detector(request):
    return request.getfixturevalue(request.param)


def test_masks_and_points_fit_objects_that_face_either_way(detector, flags):
    """One mean for both ways would overlap by under 0.5, and miss each point by 30 pixels."""
    overlaps, errors = [], []
    for sample in flags[8:]:
        found = detector.detect(sample.image, min_confidence=0)
        for box, mask, points in zip(sample.boxes, sample.masks, sample.points, strict=True):
            at = np.flatnonzero(iou(box[None], found.boxes)[0] > 0.5)[0]
            overlaps.append((found.mask(at) & mask).sum() / (found.mask(at) | mask).sum())
            errors.append(np.linalg.norm(found.points[at] - points, axis=1).mean())
    assert np.mean(overlaps) > 0.7
    assert np.mean(errors) < 8


def test_saving_and_threads_change_nothing(detector, flags, tmp_path):
    detector.save(tmp_path / "flags.pliant")
    first = detector.detect(flags[8].image, min_confidence=0, jobs=1)
    second = pliant.load(tmp_path / "flags.pliant").detect(flags[8].image, min_confidence=0, jobs=3)
    np.testing.assert_array_equal(first.mask_grids, second.mask_grids)
    np.testing.assert_array_equal(first.points, second.points)


def test_finding_nothing_gives_empty_arrays(detector, flags):
    found = detector.detect(np.zeros((128, 224, 3), np.uint8), min_confidence=1)
    assert (found.masks.shape, found.points.shape) == ((0, 128, 224), (0, 3, 2))


def test_arrays_of_the_wrong_shape_are_named(with_head):
    state = with_head.shapes[0].state()
    names = ["masks", "points", "shown", "reach", "flip", "smoothing", "head.mix", "x.classes"]
    for name in names:
        damaged = copy.deepcopy(state)
        owner = damaged["weights"] if "." in name else damaged["classes"][0]
        owner[name] = owner[name][..., 1:]
        with pytest.raises(ValueError, match=f"`{name}`"):
            ShapeModel.restore(damaged, True)


def test_a_head_saved_without_its_crop_keeps_the_crop_that_it_had(with_head, flags):
    state = with_head.shapes[0].state()
    for name in ("crop_side", "overhang", "point_offset"):
        del state[name]
    del state["classes"][0]["cascade"]
    model = ShapeModel.restore(state, True)
    assert (model.crop_side, model.look_count(model.classes[0]), model.point_offset) == (160, 2, 0)
    found = replace(with_head, shapes=(model,)).detect(flags[8].image, min_confidence=0)
    assert found.mask_grids.shape[1:] == (64, 64)
    assert not found.mask_margins.any()


def test_a_mask_passes_the_edge_of_a_box_that_is_too_small(with_head, flags):
    sample = flags[8]
    found, view = (
        with_head.detect(sample.image, min_confidence=0)[0],
        View.of(sample.image, with_head.features, 0),
    )
    box = sample.boxes[0] + [3, 3, -3, -3]
    mask = with_shapes(replace(found, boxes=box[None]), with_head.shapes, view, np.ones(1, bool), 1).mask(0)
    left, top, right, bottom = box.round().astype(int)
    mask[top:bottom, left:right] = False
    assert (mask & sample.masks[0]).sum() > max(50, 0.6 * mask.sum())


def test_going_on_with_boxes_alone_keeps_them(with_means, flags):
    plain = [pliant.Sample(sample.image, sample.boxes, ["flag", "banner"]) for sample in flags[:4]]
    found = pliant.train(plain, start=with_means, jobs=1).detect(flags[8].image, min_confidence=0)
    flag, banner = found[found.labels == "flag"], found[found.labels == "banner"]
    assert flag.mask(0).any()
    assert np.isfinite(flag.points).all()
    assert len(banner)
    assert not banner.masks.any()
    assert np.isnan(banner.points).all()


def test_partial_labels_train_the_same_on_any_threads(with_head, flags):
    samples = []
    for sample in flags[:3]:
        masks, points = sample.masks.copy(), sample.points.copy()
        masks[0], points[1], points[:, 2] = False, np.nan, np.nan
        boxes = [[0, 0, 0, 0], *sample.boxes]  # skipped, which must not shift the others
        masks, points = np.concatenate([masks[:1], masks]), np.concatenate([points[1:], points])
        samples.append(pliant.Sample(sample.image, boxes, ["flag"] * 3, masks=masks, points=points))
    recipe, photos = replace(ShapeRecipe(), min_steps=12), survey(samples, 1, None)
    first, second = (
        ShapeTraining(with_head, pliant.Dataset(samples), photos, 0, Options(), threads, None, recipe).run(())
        for threads in (1, 3)
    )
    for name, value in first[0].weights.items():
        assert np.isfinite(value).all()
        np.testing.assert_array_equal(value, second[0].weights[name])
    found = replace(with_head, shapes=first).detect(flags[0].image)
    assert np.isfinite(found.points[0]).all(axis=1).tolist() == [True, True, False]


def test_uneven_numbers_of_points_are_refused(flags):
    other = pliant.Sample(flags[1].image, flags[1].boxes, points=flags[1].points[:, :2])
    with pytest.raises(pliant.PliantError, match="2 or 3 points"):
        pliant.train([flags[0], other], features="hog")
