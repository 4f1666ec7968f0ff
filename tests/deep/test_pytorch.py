"""Networks in timm's and transformers' classes, with random weights. `pytest -m deep` needs that extra."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from pliant.errors import OptionError, PliantError
from pliant.features import get_features, networks, restore_features
from pliant.features.networks.onnx_runtime import OnnxNetwork
from pliant.features.networks.weights import NAMED, Weights
from pliant.io.images import read_image

pytestmark = pytest.mark.deep
KINDS = ["dinov2", "dinov2_with_registers", "vit", "resnet"]


@pytest.fixture
def torch():
    module = import_module("torch")
    module.manual_seed(0)
    return module


@pytest.fixture
def save_tiny(torch, tmp_path):
    """Save a very small network of one of transformers' kinds, with some settings changed afterwards."""
    import transformers

    def save(kind="dinov2", **changes):
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
        if kind == "resnet":
            sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 24], "depths": [1, 2, 1, 1]}
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
        model.save_pretrained(tmp_path)
        config = tmp_path / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | changes))
        return str(tmp_path)

    return save


@pytest.fixture
def save_timm(torch, tmp_path):
    import timm
    from safetensors.torch import save_file

    def save(architecture):
        model = timm.create_model(architecture).eval()
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                for values in (module.weight, module.bias, module.running_mean, module.running_var):
                    values.data.uniform_(0.5, 1)
        save_file(model.state_dict(), tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture}))
        return model, Weights.named(str(tmp_path))

    return save


def in_float32(weights):
    from pliant.features.networks.pytorch import TorchNetwork

    return TorchNetwork(weights, "cpu", import_module("torch").float32)


def cells_of(features, pixels):
    return features.sample(features.prepare(pixels, keep=False), (30.0, 20.0, 190.0, 140.0), 6, 8)


def assert_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape and ours.dtype == np.float32
        assert np.linalg.norm(ours - theirs) < tolerance * np.linalg.norm(theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_same_cells_after_saving(kind, save_tiny, few_scenes, torch):
    pixels, threads = read_image(few_scenes[0].path), torch.get_num_threads()
    features = get_features(save_tiny(kind)).fitted([pixels])
    cells = cells_of(features, pixels)
    assert cells.shape == (6, 8, features.channels) and cells.dtype == np.float32 and cells.std() > 0.05
    assert features.network.strides == ((4, 8, 16, 32) if kind == "resnet" else (8,))
    np.testing.assert_array_equal(cells_of(restore_features(features.state()), pixels), cells)
    assert torch.get_num_threads() == threads


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [*KINDS, "mobilenet"])
def test_a_gpu_gives_the_cells_of_the_cpu(kind, save_tiny, random_mobilenet, few_scenes, torch):
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    pixels = read_image(few_scenes[0].path)
    features = get_features(random_mobilenet if kind == "mobilenet" else save_tiny(kind)).fitted([pixels])
    assert_close([cells_of(get_features(features, "cuda"), pixels)], [cells_of(features, pixels)], 0.1)


def test_an_absent_gpu_is_named(random_mobilenet):
    with pytest.raises(OptionError, match="not present"):
        get_features(random_mobilenet, "cuda:99")


@pytest.mark.parametrize("architecture", ["resnet18", "resnet50", "mobilenetv3_large_100", "efficientnet_b0"])
def test_the_templates_read_the_last_two_features_of_timm(architecture, save_timm, torch, rng):
    from pliant.features.backbones.maps import template_stages

    (model, weights), pixels = save_timm(architecture), rng.integers(0, 256, (2, 64, 96, 3), np.uint8)
    images = ((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(0, 3, 1, 2)
    with torch.no_grad():
        expected = model.forward_intermediates(
            torch.tensor(images).float(), indices=2, intermediates_only=True
        )
    has_graph = architecture in ("resnet18", "mobilenetv3_large_100")
    for network in [in_float32(weights), *([OnnxNetwork(weights)] if has_graph else [])]:
        maps = network.maps(pixels)
        found = [maps[stage] for stage in template_stages(network)]
        assert_close(found, [cells.permute(0, 2, 3, 1).numpy() for cells in expected], 1e-3)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_timm_runs_resnet18_only_with_bfloat16(bfloat16, save_timm, monkeypatch):
    monkeypatch.setattr(networks, "has_bfloat16", lambda: bfloat16)
    assert isinstance(networks.load_network(save_timm("resnet18")[1]), OnnxNetwork) != bfloat16


@pytest.mark.hub
@pytest.mark.parametrize("name", NAMED)
def test_each_graph_equals_its_class_in_timm_or_transformers(name, rng):
    ours, theirs = OnnxNetwork(NAMED[name]), in_float32(NAMED[name])
    assert (ours.strides, ours.widths) == (theirs.strides, theirs.widths)
    pixels = rng.integers(0, 256, (2, 4 * ours.strides[-1], 7 * ours.strides[-1], 3), np.uint8)
    assert_close(ours.maps(pixels), theirs.maps(pixels), 1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.3, 0.2, 0.1]},
        {"do_normalize": False},
        {"do_rescale": False},
    ],
)
def test_a_vit_sees_the_colours_that_its_preprocessor_names(settings, save_tiny, torch, rng):
    folder, pixels = Path(save_tiny("vit")), rng.integers(0, 256, (1, 32, 48, 3), np.uint8)
    earlier = Weights.named(str(folder))
    before = in_float32(earlier).maps(pixels)
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    network, images = (
        in_float32(Weights.named(str(folder))),
        pixels / (255 if "do_rescale" not in settings else 1),
    )
    if "do_normalize" not in settings:
        images = (images - settings.get("image_mean", 0.5)) / settings.get("image_std", 0.5)
    with torch.no_grad():
        tokens = network.model(
            torch.tensor(images).float().permute(0, 3, 1, 2), interpolate_pos_encoding=True
        )[0]
    assert_close(network.maps(pixels), [tokens[:, 1:].reshape(1, 4, 6, -1).numpy()], 1e-4)
    # A model that was trained without the file goes on seeing what it was trained on.
    np.testing.assert_array_equal(in_float32(earlier).maps(pixels), before)
    features = get_features(str(folder))
    assert restore_features(json.loads(json.dumps(features.state()))).weights == features.weights


def test_code_beside_the_weights_is_never_run(save_tiny, tmp_path):
    folder = save_tiny(auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})
    Path(folder, "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert get_features(folder).cell_size == 8 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"model_type": "bert"}, "of type 'bert'"), ({"num_hidden_layers": 2}, r"it has no .*layers?\.1")],
)
def test_a_folder_that_cannot_be_used_says_why(save_tiny, settings, cause):
    with pytest.raises(PliantError, match=cause):
        get_features(save_tiny(**settings))
