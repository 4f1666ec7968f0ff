from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw

import pliant
from pliant.detection import scanning
from pliant.exporting.graph import Graph
from pliant.features.networks.onnx_runtime import open_session

OUTLINES = {
    "sail": np.array([[0, 0], [1, 0.8], [0, 1]]),
    "wedge": np.array([[0, 0.6], [1.3, 0], [1.3, 0.6]]),
}


def scene(seed):
    """One of each outline, facing either way, with its corners as points."""
    random = np.random.default_rng(seed)
    picture = Image.fromarray(random.integers(60, 130, (16, 28, 3), np.uint8)).resize((230, 130))
    masks, corners = [], []
    for outline, left in zip(OUTLINES.values(), random.permutation([5, 115]), strict=True):
        shape = outline if random.random() < 0.5 else outline * [-1, 1] + [outline[:, 0].max(), 0]
        corners.append(shape * random.uniform(60, 72, 2) + [left, 15] + random.uniform(0, 15, 2))
        mask = Image.new("1", picture.size)
        ImageDraw.Draw(mask).polygon(corners[-1].ravel().tolist(), 1)
        picture.paste((240, 200, 40), mask=mask)
        masks.append(np.asarray(mask))
    boxes = [[*shape.min(axis=0), *shape.max(axis=0)] for shape in corners]
    return pliant.Sample(np.asarray(picture), boxes, list(OUTLINES), masks=masks, points=np.array(corners))


@pytest.fixture(scope="session")
def outlines():
    return [scene(seed) for seed in range(12)]


@pytest.fixture(scope="session")
def trained(outlines, random_mobilenet):
    return pliant.train(outlines[:6], features=random_mobilenet, jobs=1)


@pytest.fixture
def unrounded(monkeypatch):
    """The scanner keeps its gates, but reads floats as the file does, and not bytes."""
    pyramid = partial(scanning.Pyramid, exact=True)
    monkeypatch.setattr(scanning, "Pyramid", lambda *arguments: pyramid(*arguments[:4]))


@pytest.fixture
def computed():
    """What `build` makes of these arrays in a graph."""

    def compute(build, *arrays):
        graph = Graph()
        inputs = [graph.input(f"in{at}", array.dtype.type, array.shape) for at, array in enumerate(arrays)]
        outputs = {f"out{at}": (value, None) for at, value in enumerate(build(*inputs))}
        return open_session(graph.model(outputs))(*arrays)

    return compute
