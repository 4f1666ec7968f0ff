"""Backbones from local folders, with tiny networks of random weights."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import pliant
from pliant.errors import OptionError, PliantError, StorageError
from pliant.features import get_features, restore_features
from pliant.io.images import read_image

torch = pytest.importorskip("torch")

from pliant.features.backbones.loading import _attend_in_blocks  # noqa: E402
from safetensors.torch import save_file  # noqa: E402

from pliant.features.backbones import convnets, networks  # noqa: E402

BOX = (30.0, 20.0, 190.0, 140.0)


@pytest.fixture(scope="module")
def tiny(save_tiny, tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


def cells_of(features, pixels, keep=False):
    return features.sample(features.prepare(pixels, keep), BOX, 6, 8)


@pytest.mark.parametrize("kind", ["dinov2", "dinov2_with_registers", "vit", "resnet"])
def test_each_kind_gives_the_same_cells_after_saving_and_on_any_device(
    kind, device, save_tiny, scenes, tmp_path
):
    pixels = read_image(scenes[0].path)
    features = get_features(save_tiny(tmp_path / kind, kind)).fitted([pixels])
    cells = cells_of(features, pixels)
    assert cells.shape == (6, 8, features.channels) and cells.dtype == np.float32 and cells.std() > 0.05
    for same in (restore_features(features.state()), pickle.loads(pickle.dumps(features))):
        np.testing.assert_array_equal(cells_of(same, pixels), cells)
    moved = get_features(get_features(features, device))
    assert moved.device == device
    runs = [cells_of(moved, pixels) for _ in range(6)]  # a GPU replays the later ones
    assert np.linalg.norm(runs[0] - cells) < 0.1 * np.linalg.norm(cells)
    np.testing.assert_allclose(runs[-1], runs[0], atol=1e-2)
    np.testing.assert_array_equal(features.mirror(features.mirror(cells)), cells)


def test_the_network_runs_once_for_a_file_and_arrays_are_not_cached(tiny, scenes, cache_folder, monkeypatch):
    detector = pliant.train(scenes[:4], features=tiny, method="roots", jobs=1)
    files = set(cache_folder.iterdir())
    from_array = detector.detect(read_image(scenes[5].path), min_confidence=0)
    assert set(cache_folder.iterdir()) == files
    detector.detect(scenes[5].path)
    monkeypatch.setattr(networks.Network, "_maps", None)
    np.testing.assert_array_equal(detector.detect(scenes[5].path, min_confidence=0).scores, from_array.scores)


def test_the_model_depends_on_neither_threads_nor_the_cache(tiny, scenes, tmp_path, monkeypatch):
    threads = torch.get_num_threads()
    pliant.train(scenes[:4], features=tiny, jobs=1).save(tmp_path / "one")
    monkeypatch.setenv("PLIANT_CACHE_GB", "0")
    pliant.train(scenes[:4], features=tiny, jobs=2).save(tmp_path / "two")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
    assert torch.get_num_threads() == threads


def test_other_weights_are_refused_and_moved_ones_are_found(save_tiny, scenes, tmp_path, monkeypatch):
    pixels, folder = read_image(scenes[0].path), tmp_path / "backbone"
    features = get_features(save_tiny(folder)).fitted([pixels])
    expected = cells_of(features, pixels)
    shutil.move(folder, tmp_path / "moved")
    networks._loaded.cache_clear()
    with pytest.raises(StorageError, match="PLIANT_BACKBONE"):
        cells_of(features, pixels)
    save_tiny(folder, seed=1)
    with pytest.raises(StorageError, match="other weights"):
        cells_of(features, pixels)
    monkeypatch.setenv("PLIANT_BACKBONE", str(tmp_path / "moved"))
    np.testing.assert_array_equal(cells_of(features, pixels), expected)


def altered(tiny, folder, **settings):
    shutil.copytree(tiny, folder)
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return str(folder)


def test_other_settings_are_refused_unless_the_model_recorded_none(tiny, scenes, tmp_path, monkeypatch):
    pixels = read_image(scenes[0].path)
    features = get_features(altered(tiny, tmp_path / "gone")).fitted([pixels])
    expected, state = cells_of(features, pixels), features.state()
    shutil.rmtree(tmp_path / "gone")
    networks._loaded.cache_clear()
    monkeypatch.setenv("PLIANT_BACKBONE", altered(tiny, tmp_path / "other", layer_norm_eps=1.0))
    with pytest.raises(StorageError, match=r"PLIANT_BACKBONE does not help: .*other settings"):
        cells_of(features, pixels)
    monkeypatch.setenv("PLIANT_BACKBONE", tiny)
    del state["weights"]["settings"]
    np.testing.assert_array_equal(cells_of(restore_features(state), pixels), expected)


def test_a_cell_keeps_its_colour_wherever_it_moves(tiny):
    features, cells = get_features(tiny), np.random.default_rng(1).normal(size=(6, 8, 128))
    bent = np.roll(cells, 1, axis=1)
    bent[0, 0] = bent[0, 1]
    before, after = (features.render(one)[20::20, ::20].astype(int) for one in (cells, bent))
    assert abs(np.roll(before, 1, axis=1) - after).max() < 20 < before.std()


def test_code_beside_the_weights_is_never_run(tiny, tmp_path):
    folder = altered(tiny, tmp_path / "a", auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})
    Path(folder, "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert get_features(folder).cell_size == 8 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"model_type": "bert"}, "of type 'bert'"), ({"num_hidden_layers": 2}, "it has no encoder.layer.1")],
)
def test_a_folder_that_cannot_be_used_says_why(tiny, tmp_path, settings, cause):
    with pytest.raises(PliantError, match=cause):
        get_features(altered(tiny, tmp_path / "a", **settings))


def test_bad_names_and_files_say_why(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OptionError, match="dinov2-small"):
        get_features("dino")
    with pytest.raises(OptionError, match="unknown features"):
        get_features("")
    with pytest.raises(OptionError, match="no such folder"):
        get_features("./absent")
    with pytest.raises(StorageError, match=r"model\.safetensors"):
        get_features(str(tmp_path))
    Path(folder := altered(tiny, tmp_path / "a"), "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(StorageError, match="damaged"):
        get_features(folder)
    with pytest.raises(OptionError, match="unknown device"):
        get_features(tiny, "gpu")
    with pytest.raises(OptionError, match="not present"):
        get_features(tiny, "cuda:99")


def test_alignment_takes_a_backbone(tiny, scenes):
    pixels, points = read_image(scenes[0].path), np.array([[100.0, 100.0], [200.0, 150.0]])
    np.testing.assert_allclose(pliant.align(pixels, pixels, tiny).transfer(points), points, atol=0.5)


def with_random_norms(model):
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for values in (module.weight, module.bias, module.running_mean, module.running_var):
                values.data.uniform_(0.5, 1)
    return model.eval()


def assert_same_maps(architecture, tensors, image, expected):
    layers = convnets.fold(tensors, "cpu", torch.float32)
    for ours, theirs in zip(convnets.network_for(architecture)(layers, image), expected, strict=True):
        assert (ours - theirs).norm() < 1e-3 * theirs.norm()


@torch.no_grad()
@pytest.mark.parametrize("block", ["basic", "bottleneck"])
def test_resnet_equals_that_of_transformers(block):
    transformers, tensors = pytest.importorskip("transformers"), {}
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [2, 1, 2, 1]}
    model = with_random_norms(transformers.ResNetModel(transformers.ResNetConfig(layer_type=block, **sizes)))
    for key, tensor in model.state_dict().items():
        *path, kind, name = key.split(".")
        is_norm = kind == "normalization"
        stage = f"layer{int(path[2]) + 1}.{path[4]}." if path[0] == "encoder" else ""
        if path[-1] == "shortcut":
            tensors[f"{stage}downsample.{int(is_norm)}.{name}"] = tensor
        else:
            tensors[f"{stage}{'bn' if is_norm else 'conv'}{int(path[-1]) + 1 if stage else 1}.{name}"] = (
                tensor
            )
    image = torch.randn(1, 3, 65, 97)
    assert_same_maps("resnet18", tensors, image, model(image, output_hidden_states=True).hidden_states[-2:])


@torch.no_grad()
@pytest.mark.parametrize("architecture", ["resnet18", "resnet50", "mobilenetv3_large_100", "efficientnet_b0"])
def test_against_timm(architecture, scenes, tmp_path):
    model, image = (
        with_random_norms(pytest.importorskip("timm").create_model(architecture)),
        torch.randn(1, 3, 65, 97),
    )
    if convnets.network_for(architecture):
        expected = model.forward_intermediates(image, indices=2, intermediates_only=True)
        assert_same_maps(architecture, model.state_dict(), image, expected)
    else:
        save_file(model.state_dict(), tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture}))
        features = get_features(str(tmp_path)).fitted([scenes[0].path])
        assert features.projection.matrix.shape == (112 + 320, 127)
        assert np.isfinite(cells_of(features, read_image(scenes[0].path))).all()


def test_attention_in_blocks_equals_pytorchs():
    queries, keys, values = torch.randn(3, 1, 700, 2, 8, generator=torch.manual_seed(0)).transpose(2, 3)
    expected = torch.nn.functional.scaled_dot_product_attention(queries, keys, values, scale=0.3)
    found, _ = _attend_in_blocks(None, queries, keys, values, None, scaling=0.3)
    torch.testing.assert_close(found, expected.transpose(1, 2))


def test_an_index_skips_an_unreadable_image_that_the_pca_wanted(tiny, scenes, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").write_bytes(b"not an image")
    (tmp_path / "photos" / "b.jpg").write_bytes(scenes[0].path.read_bytes())
    assert len(pliant.build_index(tmp_path / "photos", features=tiny)) == 1
