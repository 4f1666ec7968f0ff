"""The quick model, the choice between models, and the loop around them, on generated scenes."""

import shutil
import time
from functools import cache, partial

import numpy as np
import pytest
from PIL import Image

import pliant
from pliant.demo import write_scenes
from pliant.features import get_features
from pliant.labelling.choosing import Findings, Scoreboard, lesson
from pliant.labelling.doubts import doubtful
from pliant.labelling.files.base import Box
from pliant.labelling.found import NOTHING, Found, actions, pooled
from pliant.labelling.learner import QuickLearner, find_similar
from pliant.labelling.loop import Loop
from pliant.labelling.quick import PhotoCells
from pliant.numerics.boxes import iou

cells_of = cache(partial(PhotoCells, features=get_features("colour")))
LEFT, RIGHT, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]
TRUTH = pliant.Sample("a.jpg", [LEFT, RIGHT], ["cat", "dog"])


def found(*rows):
    return Found(*map(np.array, zip(*rows, strict=True))) if rows else NOTHING


@pytest.mark.parametrize(
    ("rows", "count"),
    [
        ([], 4),
        ([(LEFT, "cat", 1), (RIGHT, "dog", 1)], 0),
        ([(LEFT, "dog", 1), (RIGHT, "dog", 1)], 1),
        ([([0, 0, 10, 4], "dog", 1), (RIGHT, "dog", 1)], 2),
        ([(LEFT, "cat", 1), ([0, 0, 10, 9], "cat", 1), (FAR, "dog", 1)], 4),
    ],
)
def test_actions(rows, count):
    assert actions(found(*rows), TRUTH) == count


def test_the_model_and_threshold_that_saved_most_work_are_chosen():
    good = found((LEFT, "cat", 0.9), (RIGHT, "dog", 0.8), (FAR, "cat", 0.62))
    bad = found((FAR, "cat", 0.99), ([70, 70, 80, 80], "dog", 0.99))
    search = Findings(
        {"quick": good, "full": bad}, dict.fromkeys(("quick", "full"), ("cat", "dog")), np.ones(1)
    )
    board = Scoreboard()
    assert board.choose(search)[0] == "both"
    for at in range(5):
        board.add(search, pliant.Sample(f"{at}.jpg", TRUTH.boxes, TRUTH.labels))
    model, proposals, threshold = board.choose(search)
    assert model == "quick" and actions(proposals.above(threshold), TRUTH) == 0


def test_pooling_trusts_agreement_and_doubts_a_second_box_on_an_object():
    half = [0, 0, 10, 5]
    both = pooled(found((LEFT, "cat", 0.9), (FAR, "cat", 0.8)), found((LEFT, "cat", 0.7), (half, "dog", 0.6)))
    assert both.boxes.tolist() == [LEFT, FAR, half] and np.allclose(both.confidences, [0.8, 0.4, 0.3 * 0.2])


def test_the_quick_model_fills_in_for_a_class_that_is_new():
    both = {"quick": found((LEFT, "cat", 0.9), (RIGHT, "dog", 0.8)), "given": found((FAR, "cat", 0.7))}
    offers = Findings(both, {"quick": ["cat", "dog"], "given": ["cat"]}, np.ones(1)).offers()
    assert offers["given"].boxes.tolist() == [RIGHT, FAR]


def test_doubtful_rare_and_unfamiliar_photos_teach_more():
    known, counts = np.array([[1.0, 0]]), {"cat": 99, "dog": 3}

    def worth(label, confidence, angle):
        return lesson(
            found((LEFT, label, confidence)), np.array([np.cos(angle), np.sin(angle)]), known, counts
        )

    assert worth("dog", 0.5, 1) > worth("cat", 0.5, 1) > worth("cat", 0.99, 1) > worth("cat", 0.5, 0.1)


def test_wrong_labels_are_doubted_and_right_ones_are_not(rng):
    kinds = np.repeat([0, 1, 2], 20)
    vectors = rng.normal(size=(3, 50))[kinds] + rng.normal(size=(60, 50))
    labels = np.array(["cat", "dog"])[kinds[:41] % 2]  # the last is background
    labels[3] = "dog"
    assert sorted(doubtful(vectors[:41], labels, vectors[41:])) == [(3, "cat"), (40, "")]


def test_the_quick_model_halves_the_work(tmp_path):
    scenes, learner = list(write_scenes(tmp_path, 20, 3)), QuickLearner(cells_of)
    assert learner.learn([pliant.Sample(scenes[0].path)]) and learner.model is None
    assert learner.learn(scenes[:8])
    work = sum(actions(learner.model.detect(cells_of(item.path)).above(0.55), item) for item in scenes[8:])
    assert work < sum(actions(NOTHING, item) for item in scenes[8:]) / 2


def test_two_drawn_boxes_find_their_like(tmp_path, rng):
    pixels = rng.integers(90, 130, (300, 400, 3), np.uint8)
    tiles = rng.integers(0, 255, (2, 4, 4, 3), np.uint8).repeat(10, axis=1).repeat(10, axis=2)
    corners = np.array([(x, y) for x in range(20, 350, 90) for y in range(20, 250, 95)]) + rng.integers(
        0, 15, (12, 2)
    )
    for at, (x, y) in enumerate(corners):
        pixels[y : y + 40, x : x + 40] = tiles[at % 2]
    Image.fromarray(pixels).save(tmp_path / "tiles.png")
    alike = np.hstack([corners, corners + 40])[::2]
    similar = find_similar(cells_of(tmp_path / "tiles.png"), pliant.Sample(tmp_path / "tiles.png", alike[:2]))
    assert len(similar.boxes) == 6 and iou(alike, similar.boxes).max(axis=1).min() > 0.7


def test_a_given_detector_proposes_at_once_and_a_killed_worker_comes_back(
    tmp_path, demo_folder, desk, monkeypatch
):
    monkeypatch.setattr(Loop, "_look_ahead", lambda _: False)  # it could find the dead worker first
    truth = pliant.load_dataset(demo_folder / "scenes/test")[0]
    shutil.copy(truth.path, tmp_path / "a.jpg")
    desk = desk()
    photo, deadline = desk.photo("a.jpg"), time.monotonic() + 200
    with Loop(desk.folder, pliant.load(demo_folder / "fish.pliant"), "colour") as loop:
        while not loop.propose(photo):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        proposals = loop.propose(photo)
        assert (proposals.model, desk.folder.classes) == ("given", ["fish"])
        assert actions(proposals.found.above(proposals.threshold), truth) == 0

        loop._workers._running["Searcher"].close()
        drawn = [Box(tuple(truth.boxes[0]), "fish")]
        with pytest.raises(pliant.PliantError, match="has ended"):
            loop.similar(photo, drawn, [])
        assert iou(loop.similar(photo, drawn, []).boxes, truth.boxes[:1]).max(initial=0) < 0.5
    assert [file.name for file in tmp_path.iterdir()] == ["a.jpg"]
