"""The file where pliant is not installed."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import pliant

ROOT = Path(__file__).parents[2]
BARE_PROGRAM = """
import importlib.util, json, sys
sys.path.append("packages")
assert not any(map(importlib.util.find_spec, ["pliant", "onnx", "PIL", "scipy"]))
import numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
image = numpy.fromfile("pixels", "uint8").reshape(int(sys.argv[1]), int(sys.argv[2]), 3)
print(json.dumps([values.ravel().tolist() for values in session.run(None, {"image": image})]))
"""
BEFORE_THE_SNIPPET = """
import { readFileSync } from "node:fs";
const rgbBytes = new Uint8Array(readFileSync("pixels"));
const [height, width] = process.argv.slice(2).map(Number);
"""
AFTER_THE_SNIPPET = """
const { masks, points } = await session.run({ image });
const outputs = [boxes, confidences, classes, masks, points];
console.log(JSON.stringify(outputs.map((tensor) => Array.from(tensor.data, Number))));
"""


@pytest.fixture(scope="module")
def folder(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    pliant.export(trained, folder / "model.onnx")
    return folder


def assert_same_as_here(command, folder, pixels):
    """Returns how many objects there were."""
    pixels.tofile(folder / "pixels")
    printed = subprocess.check_output([*command, *map(str, pixels.shape[:2])], cwd=folder)
    here = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"image": pixels})
    boxes, confidences, classes, masks, points = (
        np.array(values, float).reshape(own.shape)
        for values, own in zip(json.loads(printed), here, strict=True)
    )
    np.testing.assert_allclose(boxes, here[0], atol=0.5)
    np.testing.assert_allclose(confidences, here[1], atol=0.01)
    np.testing.assert_array_equal(classes, here[2])
    assert np.sum(masks != here[3]) <= 0.01 * masks.sum()
    np.testing.assert_allclose(points, here[4], atol=0.5)
    return len(boxes)


def test_with_only_onnxruntime_and_numpy(folder, outlines):
    (folder / "packages").mkdir()
    for package in map(distribution, ["numpy", "onnxruntime"]):
        for name in {file.parts[0] for file in package.files} - {".."}:
            (folder / "packages" / name).symlink_to(package.locate_file(name))
    assert assert_same_as_here([sys.executable, "-I", "-S", "-c", BARE_PROGRAM], folder, outlines[7].image)


@pytest.mark.node
def test_the_manuals_snippet_in_onnxruntime_web(folder, outlines):
    if not (shutil.which("node") and (ROOT / "node_modules" / "onnxruntime-web").exists()):
        pytest.skip("needs Node.js and `make lint-page`")
    snippet = re.search(r"```js\n(.*?)```", (ROOT / "docs" / "deploying.md").read_text("utf-8"), re.DOTALL)[1]
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    (folder / "detect.mjs").write_text(BEFORE_THE_SNIPPET + snippet + AFTER_THE_SNIPPET)
    assert assert_same_as_here(["node", "detect.mjs"], folder, outlines[7].image)
    assert not assert_same_as_here(["node", "detect.mjs"], folder, np.full((33, 47, 3), 100, np.uint8))
