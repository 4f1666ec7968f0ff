import logging
from functools import partial

import numpy as np
import pytest
from PIL import Image

import pliant
from pliant.detection import pyramid
from pliant.numerics import boxes
from pliant.training.mining import is_background
from pliant.training.photos import survey
from pliant.training.recipe import HOG
from pliant.training.run import TrainingRun

train = partial(pliant.train, features="colour")
LEFT, RIGHT = ("arrow", False, "black"), ("arrow", True, "black")


def saved(detector, folder):
    detector.save(folder / "model.pliant")
    return (folder / "model.pliant").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "roots"},
        {"method": "many-roots", "flows": 2},
        {"method": "unshared"},
        {"method": "dictionary"},
        {"method": "regions", "flows": 40},
        {"method": "dpm"},
        {"features": "hog", "method": "patches", "basis": "shared", "flows": 20},
        {"basis": "shared", "flow_source": "mrf", "relearn_flows": False},
        {"method": "regions", "basis": "common", "features": "hog", "box_regression": False},
    ],
    ids=str,
)
def test_every_method_learns_saves_and_detects(arrows, tmp_path, options):
    saved(train(arrows(8), **options), tmp_path)
    assert pliant.evaluate(pliant.load(tmp_path / "model.pliant"), arrows(8)).mean_ap > 0.85


def test_the_model_depends_on_the_seed_and_not_on_the_threads(arrows, tmp_path):
    data = arrows(8)
    single, three, other = (saved(train(data, seed=s, jobs=j), tmp_path) for s, j in ((0, 1), (0, 3), (1, 1)))
    assert single == three != other


def test_an_interrupted_training_resumes_to_the_same_model(arrows, tmp_path):
    data, checkpoint, stages = arrows(6), tmp_path / "run.checkpoint", []

    def interrupt(stage, done, total):
        if stage.startswith("model 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, checkpoint=checkpoint, progress=interrupt)
    resumed = train(data, checkpoint=checkpoint, progress=lambda stage, *_: stages.append(stage))
    assert not any(stage.startswith("roots") for stage in stages)
    assert not checkpoint.exists()
    assert saved(resumed, tmp_path) == saved(train(data), tmp_path)


def test_a_left_arrow_is_not_found_as_a_right_one(arrows):
    detector = train(arrows(10))
    assert not detector.models[0].mirror
    assert all(len(detector.detect(scene.path)) == 1 for scene in arrows(5))
    assert not any(len(detector.detect(scene.path)) for scene in arrows(5, kinds=[RIGHT]))


def test_a_class_seen_both_ways_shares_its_mirror(arrows):
    detector = train(arrows(10, kinds=[LEFT, RIGHT]))
    left, right = (detector.detect(scene.path) for scene in arrows(2, kinds=[LEFT, RIGHT]))
    assert left.mirrored[0] != right.mirrored[0]


def test_look_alikes_do_not_both_claim_an_object(arrows):
    kinds = [("red", False, "darkred"), ("blue", False, "darkblue")]
    detector = train(arrows(16, kinds=kinds))
    for scene in arrows(6, kinds=kinds):
        assert detector.detect(scene.path).labels.tolist() == scene.labels.tolist()
        every, narrowed = (detector.detect(scene.path, classes=c, min_confidence=0) for c in (None, ["red"]))
        np.testing.assert_allclose(narrowed.scores, every.scores[every.labels == "red"])


def test_turned_objects_are_found_with_their_angle(arrows):
    detector = train(arrows(10))
    for turn in (-45, 30):
        (scene,) = arrows(1, turn=turn)
        found = detector.detect(scene.path, rotate=60)
        assert abs(found.angles[0] - turn) < 10
        assert boxes.iou(found.boxes[:1], scene.boxes)[0, 0] > 0.5


@pytest.mark.parametrize(
    "shape",
    [{"size": (17, 14), "canvas": (64, 48)}, {"size": (144, 12)}, {"size": (159, 119)}],
    ids=["tiny", "12:1", "fills the frame"],
)
def test_five_examples_of_any_shape_are_enough(arrows, shape):
    assert pliant.evaluate(train(arrows(5, **shape)), arrows(6, **shape)).mean_ap > 0.8


def test_one_example_trains_without_an_estimate(arrows):
    detector, (other,) = train(arrows(1)), arrows(1)
    assert detector.models[0].estimate is None
    assert boxes.iou(detector.detect(other.path, min_confidence=0).boxes[:1], other.boxes)[0, 0] > 0.5


def test_bad_files_and_odd_boxes_are_skipped_and_named(arrows, caplog):
    good, (cut, empty, sliver) = arrows(6), arrows(3)
    cut.path.write_bytes(cut.path.read_bytes()[:3000])
    odd = [cut, pliant.Sample(empty.path, [[5, 5, 5, 9]], ["arrow"])]
    odd.append(pliant.Sample(sliver.path, [*sliver.boxes, [0, 0, 2, 110]], ["arrow"] * 2))
    with caplog.at_level(logging.WARNING, "pliant"):
        detector = train([*good, *odd])
    assert cut.path.name in caplog.text
    assert empty.path.name in caplog.text
    assert pliant.evaluate(detector, arrows(4)).mean_ap > 0.8


def test_ignored_boxes_are_never_background(arrows):
    path = arrows(1)[0].path
    sample = pliant.Sample(
        path, [[0, 0, 40, 40], [60, 0, 160, 100]], ["arrow", "arrow"], ignore=[False, True]
    )
    windows = np.array([[2, 2, 42, 42], [80, 20, 100, 40], [50, 0, 150, 100], [30, 30, 55, 70]])
    assert is_background(windows, survey([sample], 1, None)[0], "arrow", HOG).tolist() == [
        False,
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cnn"},
        {"features": "no such features"},
        {"classes": ["cat"]},
        {"flows": 0},
        {"cost": -1},
        {"basis": "no"},
        {"method": "roots", "flows": 7},
        {"method": "dpm", "basis": "common"},
        {"method": "unshared", "relearn_flows": False},
        {"method": ["dpm"]},
        {"features": 3},
        {"classes": 3},
        {"seed": "1"},
        {"basis": 3},
        {"mirror": "yes"},
        {"enlarge": "no"},
        {"cache_mb": "a lot"},
        {"checkpoint": 3},
        {"progress": True},
    ],
    ids=str,
)
def test_bad_options_are_refused(arrows, options):
    with pytest.raises(pliant.PliantError):
        train(arrows(2), **options)


def test_real_faces(shared_data):
    detector = train(pliant.load_dataset(shared_data / "dlib-faces" / "training.xml"))
    test = pliant.load_dataset(shared_data / "dlib-faces" / "testing.xml")
    assert pliant.evaluate(detector, test).mean_ap > 0.95


def test_forgotten_boxes_do_not_spoil_the_model(arrows, tmp_path):
    halves, samples = list(arrows(24)), []
    for number, (left, right) in enumerate(zip(halves[::2], halves[1::2], strict=True)):
        path = tmp_path / f"pair{number}.png"
        Image.fromarray(np.hstack([Image.open(left.path), Image.open(right.path)])).save(path)
        both = np.concatenate([left.boxes, right.boxes + np.array([160, 0, 160, 0])])
        labelled = both[: 1 if number % 3 else 2]
        samples.append(pliant.Sample(path, labelled, ["arrow"] * len(labelled)))
    result = pliant.evaluate(train(samples), arrows(12))
    assert result.mean_ap > 0.95
    assert result.recall > 0.9


def test_crops_and_backgrounds_find_objects_in_scenes(arrows, tmp_path):
    for name in ("crops", "backgrounds"):
        (tmp_path / "own" / name).mkdir(parents=True)
    for scene in arrows(12, size=(120, 80)):
        Image.open(scene.path).crop(scene.boxes[0].tolist()).save(
            tmp_path / "own" / "crops" / scene.path.name
        )
    for scene in arrows(6, size=(1, 1)):
        Image.open(scene.path).save(tmp_path / "own" / "backgrounds" / scene.path.name)
    data = pliant.load_dataset(tmp_path / "own" / "crops", backgrounds=tmp_path / "own" / "backgrounds")
    scenes = arrows(8, size=(100, 67), canvas=(240, 180), kinds=[(data.classes[0], False, "black")])
    result = pliant.evaluate(train(data), scenes)
    assert result.mean_ap > 0.9
    assert result.recall > 0.8


def test_flat_colours_are_not_objects(arrows):
    detector = train(arrows(6, kinds=[("arrow", False, "darkred")]))
    for colour in ((255, 0, 0), (140, 0, 0), (0, 0, 0), (255, 255, 0)):
        assert not len(detector.detect(np.full((240, 320, 3), colour, np.uint8)))


def test_a_size_range_without_any_box_is_refused(arrows):
    with pytest.raises(pliant.PliantError, match="between 5 and 10 pixels"):
        train(arrows(2), size_range=(5, 10))


def test_roots_of_one_box_each_are_still_mirrored(demo_folder):
    data = pliant.load_dataset(demo_folder / "scenes" / "train")[:3]
    assert train(data, method="many-roots", size_range=(60, 150)).models[0].mirror


def test_the_checkpoint_outlives_a_failed_save(arrows, tmp_path, monkeypatch):
    data, files = arrows(3), {"checkpoint": tmp_path / "run.checkpoint", "output": tmp_path / "m.pliant"}

    def full_disk(*_):
        raise pliant.PliantError("no space left")

    with monkeypatch.context() as patch, pytest.raises(pliant.PliantError, match="no space"):
        patch.setattr(pliant.Detector, "save", full_disk)
        train(data, method="roots", **files)
    stages = []
    train(data, method="roots", progress=lambda stage, *_: stages.append(stage), **files)
    assert set(stages) == {"reading"}
    assert pliant.load(files["output"]).classes == ["arrow"]
    assert not files["checkpoint"].exists()


def test_a_class_trains_the_same_in_any_batch(arrows, tmp_path, monkeypatch):
    """Classes of unlike shapes and sizes, in pyramids that are cut into many pieces."""
    monkeypatch.setattr(pyramid, "_TILE_SIDE", 20)
    monkeypatch.setattr(pyramid, "_PLACES_AT_ONCE", 500)
    data = [*arrows(3), *arrows(3, size=(45, 100), kinds=[("tall", False, "darkred")])]
    together = saved(train(data), tmp_path)
    monkeypatch.setattr(TrainingRun, "_batches", lambda self, models, grown: ([model] for model in models))
    assert saved(train(data), tmp_path) == together


def test_training_with_rotate_learns_one_template_from_turned_examples(arrows):
    data = [*arrows(4), *arrows(2, turn=30), *arrows(2, turn=-30)]
    detector = train(data, rotate=30, components=1, method="roots")
    assert detector.rotate == 30
    for turn in (-30, 0, 30):
        (scene,) = arrows(1, turn=turn)
        found = detector.detect(scene.path)
        assert found.angles.tolist() == [turn]
        assert boxes.iou(found.boxes, scene.boxes)[0, 0] > 0.7


def test_box_regression_tightens_the_boxes(arrows):
    data, test = arrows(10), arrows(12)

    def mean_overlap(box_regression):
        detector = train(data, method="roots", box_regression=box_regression)
        best = [detector.detect(scene.path, min_confidence=0).boxes[:1] for scene in test]
        return np.mean([boxes.iou(box, scene.boxes) for box, scene in zip(best, test, strict=True)])

    assert mean_overlap(True) > mean_overlap(False) + 0.03


def test_samples_in_memory_train_as_their_files(arrows):
    data = arrows(3)
    held = [pliant.Sample(np.asarray(Image.open(scene.path)), scene.boxes, scene.labels) for scene in data]
    first, second = (train(some, method="roots").models[0].components[0].root for some in (data, held))
    np.testing.assert_array_equal(first, second)
