import numpy as np
import pytest
from PIL import Image, ImageDraw

import pliant

FLAG = np.array([[0, 0], [1, 0.25], [0.3, 0.55], [0.3, 1], [0, 1]])


def flag_scene(seed):
    """Two flags that face either way. Their points are the top, the tip and the foot."""
    random = np.random.default_rng(seed)
    picture = Image.fromarray(random.integers(60, 130, (16, 28, 3), np.uint8)).resize((224, 128))
    masks, corners = [], []
    for left in (10, 120):
        shape = FLAG if random.random() < 0.5 else FLAG * [-1, 1] + [1, 0]
        shape = shape * random.uniform(60, 75, 2) + [left, 10] + random.uniform(0, 20, 2)
        mask = Image.new("1", picture.size)
        ImageDraw.Draw(mask).polygon(shape.ravel().tolist(), 1)
        picture.paste((240, 200, 40), mask=mask)
        masks.append(np.asarray(mask))
        corners.append(shape)
    boxes = [[*shape.min(axis=0), *shape.max(axis=0)] for shape in corners]
    points = np.array(corners)[:, [0, 1, 4]]
    return pliant.Sample(np.asarray(picture), boxes, ["flag"] * 2, masks=masks, points=points)


@pytest.fixture(scope="session")
def flags():
    return [flag_scene(seed) for seed in range(12)]
