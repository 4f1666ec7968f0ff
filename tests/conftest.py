import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants as hub

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime themselves


def pytest_itemcollected(item):
    if "shared_data" in item.fixturenames:
        item.add_marker("photos")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only tests marked `hub` find real weights, and none uses the user's caches. Fixtures included."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLIANT_CACHE", folder)
        for name in ("PLIANT_CACHE_GB", "PLIANT_BACKBONE"):
            patch.delenv(name, raising=False)
        if not item.get_closest_marker("hub"):
            for name, value in (("HF_HUB_CACHE", folder), ("HF_HUB_OFFLINE", "1")):
                patch.setenv(name, value)
                patch.setattr(hub, name, value)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else failing_if_skipped(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failing_if_skipped((yield))


def failing_if_skipped(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI skips only what needs a GPU. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("PLIANT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("real data is absent: set PLIANT_TEST_DATA")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """What `pliant demo` writes: fish.pliant, scenes/train, scenes/test and pictures. Do not change it."""
    from pliant.demo import run_demo

    folder = tmp_path_factory.mktemp("demo")
    run_demo(folder)
    return folder


@pytest.fixture(scope="session")
def random_mobilenet(tmp_path_factory):
    """A folder to give as `features`: mobilenet's graph with seeded weights, and no download."""
    from safetensors.numpy import save_file

    from pliant.features.networks.weights import GRAPHS

    folder, random, tensors = tmp_path_factory.mktemp("mobilenet"), np.random.RandomState(0), {}
    for name, shape in sorted(json.loads((GRAPHS / "mobilenet.json").read_text())["shapes"].items()):
        if len(shape) == 4:  # He's scale keeps the maps from fading with depth
            values = random.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
        else:
            values = np.full(shape, name.endswith(("weight", "running_var")))
        tensors[name] = values.astype(np.float32)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": "mobilenetv3_large_100"}))
    return str(folder)


@pytest.fixture(scope="session")
def few_scenes(tmp_path_factory):
    from pliant.demo import write_scenes

    return write_scenes(tmp_path_factory.mktemp("scenes"), 16, 1)


@pytest.fixture(scope="session", autouse=True)
def brief_heads():
    """A sixth of the second stage's schedule, which is enough for generated scenes."""
    from pliant.training import recipe

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "TWO_STAGES", replace(recipe.TWO_STAGES, rounds=4, crops_a_round=400))
        yield
