"""The default detector as a whole."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import pliant
from pliant.demo import write_scenes
from pliant.detection.second_stage import Verdicts
from pliant.errors import OptionError, StorageError
from pliant.features import get_features
from pliant.features.resampling import Octaves
from pliant.numerics import boxes
from pliant.refinement.heads import Heads
from pliant.refinement.losses import Truth
from pliant.training.augmentation import Scene
from pliant.training.recipe import HOG, TWO_STAGES
from pliant.training.second_stage import best_box_share
from pliant.training.symmetry import find_symmetry


def assert_same(first, second):
    np.testing.assert_array_equal(first.boxes, second.boxes)
    np.testing.assert_array_equal(first.scores, second.scores)


@pytest.fixture(scope="module")
def samples(few_scenes):
    return list(few_scenes)[:6]


@pytest.fixture(scope="module")
def untaught(samples, random_mobilenet):
    return pliant.train(samples, features=random_mobilenet, jobs=1)


def test_threads_change_nothing(untaught, samples, random_mobilenet):
    threaded = pliant.train(samples, features=random_mobilenet, jobs=2)
    found = untaught.detect(samples[0].path, min_confidence=0, jobs=1)
    assert len(found)
    assert_same(threaded.detect(samples[0].path, min_confidence=0, jobs=2), found)


def test_it_is_saved_and_pickled_whole(untaught, samples, tmp_path):
    untaught.save(tmp_path / "m.pliant")
    for copy in (pliant.load(tmp_path / "m.pliant"), pickle.loads(pickle.dumps(untaught))):
        assert_same(
            copy.detect(samples[0].path, min_confidence=0), untaught.detect(samples[0].path, min_confidence=0)
        )


def test_heads_saved_without_a_box_share_keep_the_quarter_they_had(untaught):
    state = replace(untaught.second_stage.heads[0], box_share=0.8).state()
    assert Heads.restore(state).box_share == 0.8
    del state["box_share"]
    assert Heads.restore(state).box_share == 0.25


@pytest.mark.parametrize(("proposer_error", "refiner_error"), [(1, 6), (6, 1), (4, 4)])
def test_the_box_share_is_near_the_inverse_variance_weight(rng, proposer_error, refiner_error):
    objects = np.array([0, 0, 80, 80]) + 200 * np.arange(300)[:, None]
    proposed, refined = (
        objects + rng.normal(0, error, (300, 4)) for error in (proposer_error, refiner_error)
    )
    verdicts, photo = (
        Verdicts(proposed, refined, np.ones((300, 1))),
        SimpleNamespace(objects=lambda _: objects),
    )
    expected = refiner_error**2 / (proposer_error**2 + refiner_error**2)
    assert best_box_share([verdicts], [photo], ["a"], 0.35, HOG) == pytest.approx(expected, abs=0.1)
    assert best_box_share([], [], ["a"], 0.35, HOG) == pytest.approx(0.35)


def test_weights_of_another_shape_are_refused(untaught, tmp_path):
    heads = untaught.second_stage.heads[0]
    damaged = replace(heads, proposer=heads.proposer | {"head.mix": np.zeros((3, 3, 64), "f")})
    replace(untaught, second_stage=replace(untaught.second_stage, heads=(damaged,))).save(
        tmp_path / "m.pliant"
    )
    with pytest.raises(StorageError, match=r"head\.mix"):
        pliant.load(tmp_path / "m.pliant")


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (40, 30)])
def test_any_image_gives_boxes_inside_it(untaught, shape):
    found = untaught.detect(np.zeros((*shape, 3), np.uint8), min_confidence=0)
    assert np.isfinite(found.scores).all()
    np.testing.assert_array_equal(boxes.clip(found.boxes, *shape[::-1]), found.boxes)


def test_a_new_class_leaves_the_old_one_as_it_was(untaught, samples):
    crabs = [pliant.Sample(sample.path, sample.boxes, ["crab"] * len(sample.boxes)) for sample in samples]
    both = pliant.train(crabs, start=untaught)
    assert both.classes == ["fish", "crab"]
    assert_same(
        *(model.detect(samples[0].path, classes=["fish"], min_confidence=0) for model in (both, untaught))
    )
    with pytest.raises(OptionError, match="own features"):
        pliant.train(crabs, features="hog", start=untaught)


def test_photos_that_the_start_saw_give_no_estimate(untaught, samples):
    assert untaught.models[0].estimate
    assert pliant.train(samples, start=untaught).models[0].estimate is None


@pytest.fixture(scope="module")
def taught(tmp_path_factory, few_scenes):
    """With the whole schedule: after a sixth of it, shapes like fish lie at the threshold."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pliant.training.recipe.TWO_STAGES", TWO_STAGES)
        detector = pliant.train(few_scenes)
    return detector, list(write_scenes(tmp_path_factory.mktemp("new"), 10, 2))


def found_share(found, objects):
    return np.mean(boxes.iou(objects, found.boxes).max(axis=1, initial=0) > 0.5)


@pytest.mark.hub
def test_it_finds_objects_and_boxes_them_tighter_than_templates(taught, few_scenes):
    def tightness(detector):
        found = detector.detect([sample.path for sample in taught[1]])
        pairs = zip(taught[1], found, strict=True)
        return np.concatenate(
            [boxes.iou(sample.boxes, some.boxes).max(axis=1, initial=0) for sample, some in pairs]
        ).mean()

    assert pliant.evaluate(*taught).mean_ap > 0.9
    assert tightness(taught[0]) > tightness(pliant.train(few_scenes, box_regression=False))


@pytest.mark.hub
def test_it_finds_objects_in_a_mosaic_a_thumbnail_and_a_turned_photo(taught):
    detector, sample = taught[0], max(taught[1], key=lambda sample: len(sample.boxes))
    picture = Image.open(sample.path)
    width, height = picture.size
    mosaic = np.tile(np.asarray(picture), (1, 6, 1))
    objects = np.concatenate([sample.boxes + [width * at, 0] * 2 for at in range(6)])
    assert found_share(found := detector.detect(mosaic), objects) == 1
    assert len(found) <= 6 * len(detector.detect(picture))
    assert found_share(detector.detect(picture.reduce(2)), sample.boxes / 2) > 0.7
    upside_down = np.array([width, height] * 2) - sample.boxes[:, [2, 3, 0, 1]]
    assert found_share(detector.detect(picture.rotate(180), rotate=180), upside_down) > 0.7


@pytest.mark.hub
@pytest.mark.parametrize("spread", [0, 360])
def test_only_a_subject_without_an_up_is_turned(rng, spread):
    arrow, scenes = Image.new("RGB", (100, 100)), []
    ImageDraw.Draw(arrow).polygon(
        [(50, 20), (75, 55), (58, 55), (58, 80), (42, 80), (42, 55), (25, 55)], "orange"
    )
    for number in range(40):
        pixels = np.asarray(arrow.rotate(rng.uniform(-5, 5 + spread)))
        truth = Truth(np.array([[20.0, 20, 80, 80]]), np.zeros(1, int), np.zeros(1, bool))
        scenes.append(Scene(number, Octaves.of(pixels), np.full(2, 100.0), 1, truth))
    chances = find_symmetry(get_features(None).network, scenes, True, HOG).chances
    assert chances == ((0.5, 0.5, 0.5) if spread else (0.5, 0, 0))


@pytest.mark.hub
def test_it_finds_faces_in_photos_that_are_cropped_to_them(shared_data):
    faces = pliant.load_dataset(shared_data / "dlib-faces" / "training.xml")
    detector = pliant.train(faces)
    for sample in faces:
        for box in sample.boxes:
            window = boxes.around(boxes.centres(box), 1.2 * boxes.sides(box)).round()
            found = detector.detect(Image.open(sample.path).crop(tuple(window)))
            assert found_share(found, box[None] - np.tile(window[:2], 2)) == 1
