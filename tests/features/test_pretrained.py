"""The named backbones with their real weights: `pytest -m hub` downloads 157 MB."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import pliant
from pliant.cli import main
from pliant.demo import write_scenes
from pliant.features import get_features
from pliant.features.networks.weights import NAMED, Weights
from pliant.io.images import read_image

pytestmark = pytest.mark.hub
VERSION_1 = Path(__file__).with_name("version_1")


def test_train_inspect_and_evaluate_with_no_options(few_scenes, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        assert not ending.value.code
        return capsys.readouterr().out

    model = tmp_path / "fish.pliant"
    write_scenes(tmp_path / "others", 12, 2)
    run("train", few_scenes[0].path.parent, "-o", model)
    run("inspect", model, "-o", tmp_path / "model.html")
    assert json.loads(run("evaluate", model, tmp_path / "others", "--json"))["mean_ap"] > 0.8
    assert pliant.load(model).features.weights.source == "timm/mobilenetv3_large_100.ra_in1k"


def test_mirrored_cells_are_those_of_the_flipped_image(few_scenes):
    features = get_features("mobilenet").fitted([sample.path for sample in few_scenes[:8]])
    pixels = read_image(few_scenes[12].path)
    cells, flipped = (
        features.sample(features.prepare(side), (0, 0, 320, 240), 12, 16)
        for side in (pixels, pixels[:, ::-1])
    )
    assert np.linalg.norm(features.mirror(cells) - flipped) < 0.6 * np.linalg.norm(flipped)


def test_an_index_finds_its_own_crop_after_saving(few_scenes, tmp_path):
    pliant.build_index(few_scenes[:6], features="mobilenet").save(tmp_path / "index")
    best = pliant.load_index(tmp_path / "index").search(few_scenes[3].path, box=few_scenes[3].boxes[0])[0]
    assert best.path == few_scenes[3].path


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


def test_a_model_of_format_1_detects_as_it_did():
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    found = pliant.load(VERSION_1 / "mobilenet.pliant").detect(VERSION_1 / "scene.jpg")
    # The expected values were computed in bfloat16, which has 8 bits.
    np.testing.assert_allclose(found.boxes, expected["boxes"], atol=1)
    np.testing.assert_allclose(found.confidences, expected["confidences"], atol=0.01)


def test_an_index_of_format_1_ranks_as_it_did():
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    matches = pliant.load_index(VERSION_1 / "mobilenet.index").search(
        VERSION_1 / "scene.jpg", expected["query"]
    )
    assert [match.position for match in matches] == expected["positions"]
    np.testing.assert_allclose([match.distance for match in matches], expected["distances"], atol=0.01)


@pytest.mark.parametrize("name", NAMED)
def test_a_named_backbone_tells_a_photo_from_another(name):
    china, flower = (load_sample_image(file)[:224, :224] for file in ("china.jpg", "flower.jpg"))
    network = get_features(name).network
    maps = network.maps(np.stack([china, np.roll(china, 3, axis=1), flower]))[-1].mean(axis=(1, 2))
    assert np.linalg.norm(maps[0] - maps[1]) < 0.5 * np.linalg.norm(maps[0] - maps[2])


def test_training_offline_reads_the_folder_in_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PLIANT_BACKBONE", str(NAMED["mobilenet"].folder()))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert Weights.named("mobilenet") == NAMED["mobilenet"]
