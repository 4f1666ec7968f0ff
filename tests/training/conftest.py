import itertools

import numpy as np
import pytest
from PIL import Image, ImageDraw

import pliant

ARROW = np.array([(0, 0.5), (0.4, 0), (0.4, 0.3), (1, 0.3), (1, 0.7), (0.4, 0.7), (0.4, 1)])


def draw_arrows(folder, count, seed, size=(60, 40), canvas=(160, 120), kinds=None, turn=0):
    """Scenes of one arrow in clutter. `kinds` lists (label, points right, colour), taken in turn."""
    rng, samples = np.random.default_rng(seed), []
    kinds = itertools.cycle(kinds or [("arrow", False, "black")])
    for number, (label, flipped, colour) in zip(range(count), kinds, strict=False):
        picture = Image.fromarray(rng.integers(150, 220, (*canvas[::-1], 3), dtype=np.uint8))
        pen = ImageDraw.Draw(picture)
        for _ in range(5):
            pen.line(
                (rng.random((2, 2)) * canvas).ravel().tolist(), tuple(rng.integers(60, 255, 3).tolist()), 2
            )
        points = (ARROW - 0.5) * [-1 if flipped else 1, 1] * size * rng.uniform(0.85, 1)
        cosine, sine = np.cos(np.radians(turn)), np.sin(np.radians(turn))
        points = points @ [[cosine, -sine], [sine, cosine]]
        points += rng.uniform(-points.min(axis=0), canvas - points.max(axis=0))
        pen.polygon(points.ravel().tolist(), colour)
        path = folder / f"{seed}-{number}.png"
        picture.save(path)
        samples.append(pliant.Sample(path, [[*points.min(axis=0), *points.max(axis=0)]], [label]))
    return pliant.Dataset(samples)


@pytest.fixture
def arrows(tmp_path):
    seeds = itertools.count()
    return lambda count, **options: draw_arrows(tmp_path, count, next(seeds), **options)
