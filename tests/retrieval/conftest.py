import numpy as np
import pytest
from PIL import Image, ImageDraw

ANIMAL = np.array(
    [(0, 3), (2, 0), (3.5, 4), (9, 4), (10, 10), (8.7, 10), (8, 7), (4, 7), (3.5, 10), (2.5, 10), (2, 3)]
)


def animal(seed):
    """A jittered outline on noise. Even seeds face left, odd ones right."""
    rng = np.random.default_rng(seed)
    picture = Image.fromarray(rng.integers(150, 200, (12, 12, 3), np.uint8)).resize((120, 120))
    ImageDraw.Draw(picture).polygon(
        (10 + 10 * ANIMAL + rng.normal(0, 3, ANIMAL.shape)).ravel().tolist(), "navy"
    )
    return np.array(picture)[:, :: -1 if seed % 2 else 1]


@pytest.fixture(scope="session")
def animals():
    return [animal(seed) for seed in range(12)]


@pytest.fixture
def folder(animals, tmp_path):
    (tmp_path / "photos").mkdir()
    for number, pixels in enumerate(animals):
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{number:02}.png")
    return tmp_path / "photos"
