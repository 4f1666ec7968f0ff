import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

import pliant
from pliant.detection.view import View
from pliant.features import get_features
from pliant.numerics import boxes

COLUMNS = ("boxes", "labels", "scores", "confidences", "components", "mirrored", "deformations", "angles")


@pytest.fixture(scope="module")
def detector(demo_folder):
    return pliant.load(demo_folder / "fish.pliant")


@pytest.fixture(scope="module")
def sample(demo_folder):
    return next(scene for scene in pliant.load_dataset(demo_folder / "scenes" / "test") if len(scene.boxes))


def assert_same(first, second):
    for name in COLUMNS:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def test_every_way_of_calling_gives_the_same(detector, sample, tmp_path):
    expected = detector.detect(sample.path, min_confidence=0, jobs=1)
    picture = Image.open(sample.path)
    detector.save(tmp_path / "again.pliant")
    for other in (pliant.load(tmp_path / "again.pliant"), pickle.loads(pickle.dumps(detector))):
        assert_same(other.detect(str(sample.path), min_confidence=0), expected)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(
            lambda x: detector.detect(x, min_confidence=0, jobs=3), [np.array(picture)] * 6
        ):
            assert_same(found, expected)
    assert_same(detector.detect(picture, min_confidence=0), expected)


def test_results_are_ordered_and_inside_the_image(detector, sample):
    found = detector.detect(sample.path, min_confidence=0)
    assert (np.diff(found.scores) <= 0).all()
    assert (np.diff(found.confidences) <= 0).all()
    np.testing.assert_array_equal(found.boxes, boxes.clip(found.boxes, *found.image_size))
    assert_same(detector.detect(sample.path), found[found.confidences >= detector.min_confidence])
    assert boxes.iou(found.boxes[:1], sample.boxes).max() > 0.5


def test_exact_search_agrees_on_the_objects(detector, sample):
    pruned, exact = detector.detect(sample.path), detector.detect(sample.path, exact=True)
    # Not equal, because the windows that the gate stops would have had a small vote.
    np.testing.assert_allclose(pruned.boxes, exact.boxes, atol=1)
    np.testing.assert_allclose(pruned.confidences, exact.confidences, atol=0.05)


def test_size_range_bounds_the_boxes(detector, sample):
    sizes = boxes.sizes(detector.detect(sample.path, min_confidence=0, size_range=(30, 45)).boxes)
    assert len(sizes)
    assert 30 <= sizes.min() <= sizes.max() <= 45


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 2), (20, 20), (200, 200)])
def test_a_blank_or_tiny_image_still_has_a_best_candidate(detector, shape):
    image = np.zeros((*shape, 3), np.uint8)
    assert not len(detector.detect(image))
    for exact in (False, True):
        found = detector.detect(image, min_confidence=0, exact=exact)
        assert len(found)
        assert np.isfinite(found.scores).all()


def test_a_large_photo_is_searched_at_its_own_scale(detector, sample, tmp_path):
    small = Image.open(sample.path)
    small.resize((small.width * 9, small.height * 9)).save(tmp_path / "large.jpg", quality=95)
    found = detector.detect(tmp_path / "large.jpg", size_range=(400, None))
    assert boxes.iou(found.boxes[:1] / 9, sample.boxes).max() > 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"classes": ["whale"]},
        {"classes": []},
        {"min_confidence": 2},
        {"levels_per_octave": 0},
        {"size_range": (50, 20)},
        {"size_range": (0, None)},
        {"size_range": 5},
        {"rotate": -1},
        {"jobs": 0},
        {"jobs": "two"},
        {"classes": 3},
        {"classes": [["fish"]]},
        {"min_confidence": "high"},
        {"min_confidence": {"whale": 0.5}},
        {"min_confidence": {"fish": 2}},
        {"levels_per_octave": [3]},
        {"size_range": "49"},
        {"rotate": "a little"},
        {"exact": "no"},
        {"device": 0},
    ],
)
def test_bad_options_are_refused(detector, sample, options):
    with pytest.raises(pliant.PliantError):
        detector.detect(sample.path, **options)


def test_an_endless_search_is_refused(detector):
    with pytest.raises(pliant.PliantError, match="raise the smallest size"):
        detector.detect(np.zeros((4000, 4000, 3), np.uint8), size_range=(4, None))


def test_a_damaged_model_is_named(demo_folder, tmp_path):
    for name in ("cut.pliant", "cut.mat"):
        (tmp_path / name).write_bytes((demo_folder / "fish.pliant").read_bytes()[:5000])
        with pytest.raises(pliant.PliantError, match=f"{name}: is damaged"):
            pliant.load(tmp_path / name)


@pytest.mark.parametrize("method", ["roots", "dictionary", "unshared", "dpm"])
def test_files_of_format_version_1_open_and_find_their_object(method):
    folder = Path(__file__).parent / "version_1"
    found = pliant.load(folder / f"{method}.pliant").detect(folder / "scene.png")
    assert found.labels.tolist() == ["arrow"]
    as_released = np.loadtxt(folder / f"{method}.txt", ndmin=2)
    np.testing.assert_allclose(np.column_stack([found.boxes, found.scores]), as_released, atol=0.2)


def test_an_imported_voc_release5_model_finds_bicycles(shared_data):
    samples = [
        scene
        for scene in pliant.load_dataset(shared_data / "voc2007-bicycle", "test")
        if "bicycle" in scene.labels
    ]
    imported = pliant.load(shared_data / "voc-release5" / "bicycle_final.mat")
    assert pliant.evaluate(imported, pliant.Dataset(samples[:30])).mean_ap > 0.55


def test_an_imported_box_predictor_moves_edges_toward_its_parts_and_is_saved(shared_data, tmp_path):
    pliant.load(shared_data / "voc-release5" / "car_final.mat").save(tmp_path / "car.pliant")
    model = pliant.load(tmp_path / "car.pliant").models[0]
    original = loadmat(
        shared_data / "voc-release5" / "car_final.mat", squeeze_me=True, struct_as_record=False
    )
    predictors = original["model"].bboxpred[::2]
    for parts, correction, predictor in zip(
        model.components, model.boxing.corrections, predictors, strict=True
    ):
        # The file's coefficients: the root's x and y, each part's x and y, and a constant.
        pull = np.mean([predictor.x1[2:-1:2].sum(), predictor.x2[2:-1:2].sum()])
        assert pull > 0
        rest = sum(4 * 9**digit for digit in range(16))
        one_cell_right = rest + sum(9**digit for digit in range(0, 16, 2))
        for mirrored, sign in ((False, 1), (True, -1)):
            before, after = correction.shifts(parts.part_places(np.array([rest, one_cell_right])), mirrored)
            cells = sign * (after - before) * 2 * parts.extent[0]
            assert cells[[0, 2]].mean() == pytest.approx(pull)


def test_the_bundled_detector_finds_bicycles_and_narrows(shared_data):
    detector, test = pliant.load("voc2007-hog"), pliant.load_dataset(shared_data / "voc2007-bicycle", "test")
    assert len(detector.classes) == 20
    result = pliant.evaluate(
        detector, [scene for scene in test if "bicycle" in scene.labels][:25], classes=["bicycle"]
    )
    assert result.held_out
    assert result.mean_ap > 0.5


def test_a_threshold_for_each_class(detector, sample):
    (fish,) = detector.models
    eel = replace(fish, label="eel", calibration=replace(fish.calibration, threshold=1.0))
    both = replace(detector, models=(fish, eel))
    assert both.thresholds() == {"fish": fish.calibration.threshold, "eel": 1.0}
    assert set(both.detect(sample.path).labels) == {"fish"}
    assert set(both.detect(sample.path, min_confidence={"eel": 0.5}).labels) == {"fish", "eel"}
    assert set(both.detect(sample.path, min_confidence={"eel": 0.5, "fish": 1}).labels) == {"eel"}
    old = pliant.load(Path(__file__).parent / "version_1" / "roots.pliant")
    assert old.thresholds() == {"arrow": old.min_confidence}


def test_a_list_of_images_gives_a_list(detector, sample):
    first, second = detector.detect([sample.path, Image.open(sample.path)])
    assert_same(first, second)
    assert_same(first, detector.detect(sample.path))


def test_a_thumbnail_gives_its_objects(detector, demo_folder):
    for scene in pliant.load_dataset(demo_folder / "scenes" / "train")[:10]:
        found = detector.detect(Image.open(scene.path).resize((128, 96), Image.Resampling.LANCZOS))
        assert len(found) == len(scene.boxes)
        assert (boxes.iou(found.boxes / 0.4, scene.boxes).max(axis=0) > 0.5).all()


def test_continuous_flows_reorder_windows_and_keep_the_confidences(detector, demo_folder):
    paths = sorted((demo_folder / "scenes" / "test").glob("*.jpg"))[:15]
    plain, refined = (
        np.concatenate([found.scores for found in detector.detect(paths, continuous=continuous)])
        for continuous in (False, True)
    )
    assert len(plain) == len(refined)
    assert (plain != refined).any()
    assert abs(np.mean(refined - plain)) < 0.1  # log-odds, so no confidence moves by more than 0.025


@pytest.mark.parametrize("tall", [False, True])
def test_a_long_image_is_turned_in_parts_that_grow_with_its_length(tall):
    def parts(length):
        image = np.zeros((length, 80, 3) if tall else (80, length, 3), np.uint8)
        return list(View.of(image, get_features("hog"), 4).turned_parts(45))

    short, long = (sum(view.pixels.size for view in parts(length)) for length in (2000, 20_000))
    assert long < 12 * short
    points = np.linspace(-50, 2050, 500)[:, None].repeat(2, axis=1)
    assert (sum(view.answers_for(points) for view in parts(2000)) == 1).all()


def test_turned_objects_are_found_once_all_along_a_strip(detector, demo_folder):
    sample = next(
        scene for scene in pliant.load_dataset(demo_folder / "scenes" / "test") if len(scene.boxes) == 1
    )
    x1, y1, x2, y2 = sample.boxes[0]
    square = boxes.around(np.array([x1 + x2, y1 + y2]) / 2, np.full(2, 190.0))
    tile = Image.open(sample.path).crop(square.tolist()).rotate(30, Image.Resampling.BILINEAR)
    found = detector.detect(np.tile(tile, (1, 9, 1)), rotate=30, size_range=(60, 140))
    middles = np.column_stack([95 + 190 * np.arange(9), np.full(9, 95)])
    on_the_fish = np.linalg.norm(boxes.centres(found.boxes)[:, None] - middles, axis=2) < 30
    assert on_the_fish.sum(axis=0).tolist() == [1] * 9
