"""A real backbone from the hub. It downloads 22 MB, so it runs only when PLIANT_TEST_HUB is set."""

import json
import os

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import pliant
from pliant.cli import main
from pliant.demo import write_scenes
from pliant.features import get_features
from pliant.io.images import read_image

pytestmark = pytest.mark.skipif(not os.environ.get("PLIANT_TEST_HUB"), reason="set PLIANT_TEST_HUB=1")


def test_train_inspect_and_evaluate(scenes, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        assert not ending.value.code
        return capsys.readouterr().out

    model = tmp_path / "fish.pliant"
    write_scenes(tmp_path / "others", 12, 2)
    run("train", scenes[0].path.parent, "-o", model, "--features", "mobilenet")
    run("inspect", model, "-o", tmp_path / "model.html")
    cpu, through_torch = (
        json.loads(run("evaluate", model, tmp_path / "others", "--json", "--device", device))["mean_ap"]
        for device in ("cpu", "torch-cpu")
    )
    assert cpu > 0.8 and through_torch == pytest.approx(cpu, abs=0.01)
    assert pliant.load(model).features.weights.source == "timm/mobilenetv3_large_100.ra_in1k"


def test_mirrored_cells_are_those_of_the_flipped_image(scenes):
    features = get_features("mobilenet").fitted([sample.path for sample in scenes[:8]])
    pixels = read_image(scenes[12].path)
    cells, flipped = (
        features.sample(features.prepare(one), (0, 0, 320, 240), 12, 16) for one in (pixels, pixels[:, ::-1])
    )
    assert np.linalg.norm(features.mirror(cells) - flipped) < 0.6 * np.linalg.norm(flipped)


def test_an_index_finds_its_own_crop_after_saving(scenes, tmp_path):
    pliant.build_index(scenes[:6], features="mobilenet").save(tmp_path / "index")
    best = pliant.load_index(tmp_path / "index").search(scenes[3].path, box=scenes[3].boxes[0])[0]
    assert best.path == scenes[3].path


def test_alignment_finds_a_small_copy_far_from_its_place():
    photo = Image.fromarray(load_sample_image("china.jpg")).crop((0, 0, 400, 400)).resize((300, 300))
    target = Image.fromarray(load_sample_image("flower.jpg")).resize((300, 300))
    target.paste(photo.resize((135, 135)), (160, 10))
    points = np.array([[130.0, 120.0], [100.0, 200.0], [200.0, 220.0]])
    found = pliant.align(photo, target, "mobilenet").transfer(points)
    np.testing.assert_allclose(found, 0.45 * points + (160, 10), atol=12)


def test_alignment_follows_a_turn():
    photo = Image.fromarray(load_sample_image("china.jpg")).crop((0, 0, 400, 400)).resize((300, 300))
    points, angle = np.array([[90.0, 110.0], [100.0, 200.0], [200.0, 220.0]]), np.radians(15)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    found = pliant.align(photo, photo.rotate(15, Image.Resampling.BILINEAR), "mobilenet").transfer(points)
    np.testing.assert_allclose(found, (points - 149.5) @ turn + 149.5, atol=5)
