"""Backbones through ONNX Runtime, on the shipped graph with random weights."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

import pliant
from pliant.errors import OptionError, StorageError
from pliant.features import get_features, networks, restore_features
from pliant.features.networks.onnx_runtime import OnnxNetwork, network_graph, open_session
from pliant.features.networks.weights import GRAPHS, NAMED
from pliant.io.images import read_image

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from pliant.cli import main
main(sys.argv[1:])
"""


def cells_of(features, pixels):
    return features.sample(features.prepare(pixels, keep=False), (30.0, 20.0, 190.0, 140.0), 6, 8)


def altered(backbone, folder, **settings):
    shutil.copytree(backbone, folder)
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return str(folder)


@pytest.fixture
def pixels(few_scenes):
    return read_image(few_scenes[0].path)


@pytest.mark.parametrize("name", NAMED)
def test_a_shipped_graph_holds_standard_operators_and_no_weights(name):
    model = onnx.load(GRAPHS / f"{name}.onnx", load_external_data=False)
    assert not any(weight.raw_data for weight in model.graph.initializer) and model.ByteSize() < 100_000
    assert {node.domain for node in model.graph.node} == {""}


def test_maps_have_their_strides_and_depend_on_neither_batch_nor_thread(random_mobilenet, rng):
    features = get_features(random_mobilenet)
    network, images = features.network, rng.integers(0, 256, (4, 64, 96, 3), np.uint8)
    maps = network.maps(images)
    assert (network.strides, network.widths) == ((4, 8, 16, 32, 32), (24, 40, 112, 160, 960))
    assert [cells.shape for cells in maps] == [
        (4, 64 // stride, 96 // stride, width)
        for stride, width in zip(network.strides, network.widths, strict=True)
    ]
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate([each[-1] for each in pool.map(network.maps, images[:, None])])
    assert np.linalg.norm(alone - maps[-1]) < 1e-4 * np.linalg.norm(alone - alone[::-1])
    onnx.checker.check_model(whole := network_graph(features.weights))
    np.testing.assert_array_equal(open_session(whole)(images)[2], maps[2])


def test_cells_are_the_same_after_saving_or_pickling(random_mobilenet, pixels):
    features = get_features(random_mobilenet).fitted([pixels])
    cells = cells_of(features, pixels)
    assert cells.shape == (6, 8, features.channels) and cells.dtype == np.float32 and cells.std() > 0.05
    for same in (restore_features(features.state()), pickle.loads(pickle.dumps(features))):
        np.testing.assert_array_equal(cells_of(same, pixels), cells)
    np.testing.assert_array_equal(features.mirror(features.mirror(cells)), cells)


def test_only_training_fills_the_cache_and_the_model_depends_on_neither_it_nor_threads(
    random_mobilenet, few_scenes, tmp_path, monkeypatch
):
    def train(name, jobs):
        detector = pliant.train(few_scenes[:4], features=random_mobilenet, box_regression=False, jobs=jobs)
        detector.save(tmp_path / name)
        return detector

    cache = Path(os.environ["PLIANT_CACHE"], "features")
    detector, files = train("first", 1), set(cache.iterdir())
    detector.detect(few_scenes[5].path)
    pliant.evaluate(detector, few_scenes[6:8])
    pliant.align(few_scenes[8].path, few_scenes[9].path, random_mobilenet)
    pliant.build_index(few_scenes[10:12], features=random_mobilenet)
    assert files and set(cache.iterdir()) == files
    with monkeypatch.context() as patch:
        patch.setattr(OnnxNetwork, "maps", None)
        kept = restore_features(detector.features.state()).fitted([])
        kept.prepare(read_image(few_scenes[0].path), keep=True).level(0)
    monkeypatch.setenv("PLIANT_CACHE_GB", "0")
    train("second", 2)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_other_weights_are_refused_and_moved_ones_are_found(random_mobilenet, pixels, tmp_path, monkeypatch):
    features = get_features(folder := altered(random_mobilenet, tmp_path / "backbone")).fitted([pixels])
    expected = cells_of(features, pixels)
    networks._load.cache_clear()
    Path(folder, "model.safetensors").unlink()
    with pytest.raises(StorageError, match="PLIANT_BACKBONE"):
        cells_of(features, pixels)
    save_file({"other": np.ones(1)}, Path(folder, "model.safetensors"))
    with pytest.raises(StorageError, match="other weights"):
        cells_of(features, pixels)
    monkeypatch.setenv("PLIANT_BACKBONE", random_mobilenet)
    np.testing.assert_array_equal(cells_of(features, pixels), expected)


def test_other_settings_are_refused_unless_the_model_recorded_none(
    random_mobilenet, pixels, tmp_path, monkeypatch
):
    features = get_features(altered(random_mobilenet, tmp_path / "gone")).fitted([pixels])
    expected, state = cells_of(features, pixels), features.state()
    shutil.rmtree(tmp_path / "gone")
    networks._load.cache_clear()
    other = altered(random_mobilenet, tmp_path / "other", pretrained_cfg={"mean": [0, 0, 0]})
    monkeypatch.setenv("PLIANT_BACKBONE", other)
    with pytest.raises(StorageError, match=r"PLIANT_BACKBONE does not help: .*other settings"):
        cells_of(features, pixels)
    monkeypatch.setenv("PLIANT_BACKBONE", random_mobilenet)
    del state["weights"]["settings"], state["weights"]["colours"]
    np.testing.assert_array_equal(cells_of(restore_features(state), pixels), expected)


def test_bad_names_and_files_say_why(random_mobilenet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, cause in (("dino", "dinov2-small"), ("", "unknown features"), ("./absent", "no such folder")):
        with pytest.raises(OptionError, match=cause):
            get_features(name)
    with pytest.raises(OptionError, match="unknown device"):
        get_features("hog", "gpu")
    with pytest.raises(StorageError, match=r"model\.safetensors"):
        get_features(str(tmp_path))
    file = Path(folder := altered(random_mobilenet, tmp_path / "a"), "model.safetensors")
    tensors = load_file(file)
    save_file(tensors | {"bn1.bias": np.ones(3)}, file)
    with pytest.raises(StorageError, match=r"bn1\.bias has the shape \(3,\)"):
        get_features(folder)
    del tensors["bn1.bias"]
    save_file(tensors, file)
    with pytest.raises(StorageError, match=r"it has no 'bn1\.bias'"):
        get_features(folder)
    file.write_bytes(b"cut short")
    with pytest.raises(StorageError, match="damaged"):
        get_features(folder)


def test_offline_the_default_names_both_ways_out(few_scenes):
    with pytest.raises(OptionError, match=r"mobilenetv3.*PLIANT_BACKBONE.*--features colour"):
        pliant.train(few_scenes)


def test_with_hog_a_gpu_says_once_that_the_cpu_works(caplog):
    assert get_features(get_features("hog", "cuda:7"), "cuda:7").name == "hog"
    assert ["the CPU does the work" in message for message in caplog.messages] == [True]


def test_without_the_extra_a_gpu_gives_the_install_command(random_mobilenet, few_scenes, tmp_path):
    arguments = [few_scenes[0].path.parent, "-o", tmp_path / "model.pliant", "--features", random_mobilenet]
    command = [sys.executable, "-c", WITHOUT_TORCH, "train", *arguments, "--device", "cuda"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[deep]"' in " ".join(done.stderr.split())


def test_mobilenet_imports_no_pytorch_and_starts_no_telemetry(random_mobilenet, tmp_path):
    code = "import sys, pliant.features as f; f.get_features(sys.argv[1]); sys.exit('torch' in sys.modules)"
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    environment = {
        name: value for name, value in os.environ.items() if name not in ("ORT_DISABLE_TELEMETRY", "CI")
    }
    subprocess.run([sys.executable, "-c", code, random_mobilenet], env=environment | home, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))  # where it would keep its identifier and its queue


def test_a_cell_keeps_its_colour_wherever_it_moves(random_mobilenet):
    features, cells = get_features(random_mobilenet), np.random.default_rng(1).normal(size=(6, 8, 128))
    bent = np.roll(cells, 1, axis=1)
    bent[0, 0] = bent[0, 1]
    before, after = (features.render(template)[20::20, ::20].astype(int) for template in (cells, bent))
    assert abs(np.roll(before, 1, axis=1) - after).max() < 20 < before.std()


def test_alignment_takes_a_backbone(random_mobilenet, pixels):
    points = np.array([[100.0, 100.0], [200.0, 150.0]])
    np.testing.assert_allclose(
        pliant.align(pixels, pixels, random_mobilenet).transfer(points), points, atol=0.5
    )


def test_an_index_skips_an_unreadable_image_that_the_pca_wanted(random_mobilenet, few_scenes, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"not an image")
    (tmp_path / "b.jpg").write_bytes(few_scenes[0].path.read_bytes())
    assert len(pliant.build_index(tmp_path, features=random_mobilenet)) == 1


def test_files_of_format_1_open_without_their_weights():
    folder = Path(__file__).with_name("version_1")
    detector, index = pliant.load(folder / "mobilenet.pliant"), pliant.load_index(folder / "mobilenet.index")
    assert detector.features.weights == index.distance.features.weights == NAMED["mobilenet"]
    assert list(detector.classes) == ["fish"] and len(index) == 5
