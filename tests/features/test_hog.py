import numpy as np
import pytest
from PIL import Image

import pliant
from pliant.features import get_features
from pliant.features.resampling import Octaves


def literal_hog(image, cell):
    blocks = [int(side / cell + 0.5) for side in image.shape[:2]]
    height, width = blocks[0] * cell, blocks[1] * cell
    pixels = np.pad(image, ((0, cell), (0, cell), (0, 0)), mode="edge")[:height, :width].astype(float)
    votes = np.zeros((blocks[0] + 2, blocks[1] + 2, 18))
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            dxs, dys = pixels[y, x + 1] - pixels[y, x - 1], pixels[y + 1, x] - pixels[y - 1, x]
            colour = np.argmax(dxs**2 + dys**2)
            dx, dy = dxs[colour], dys[colour]
            direction = round(np.degrees(np.arctan2(dy, dx)) / 20) % 18
            if dx == 0 and dy:  # a tie, which alternates along the row
                direction = 4 + (x - 1) % 2 if dy > 0 else 14 - (x - 1) % 2
            down, across = (y + 0.5) / cell + 0.5, (x + 0.5) / cell + 0.5
            for row in (int(down), int(down) + 1):
                for column in (int(across), int(across) + 1):
                    weight = (1 - abs(down - row)) * (1 - abs(across - column))
                    votes[row, column, direction] += weight * np.hypot(dx, dy)
    signed = votes[1:-1, 1:-1]
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = (unsigned**2).sum(axis=2)
    cells = np.zeros((blocks[0] - 2, blocks[1] - 2, 32))
    for y, x in np.ndindex(cells.shape[:2]):
        for block, (top, left) in enumerate([(y + 1, x + 1), (y, x + 1), (y + 1, x), (y, x)]):
            norm = np.sqrt(energy[top : top + 2, left : left + 2].sum() + 1e-4)
            clipped = np.minimum(signed[y + 1, x + 1] / norm, 0.2)
            cells[y, x, :18] += clipped / 2
            cells[y, x, 18:27] += np.minimum(unsigned[y + 1, x + 1] / norm, 0.2) / 2
            cells[y, x, 27 + block] = 0.2357 * clipped.sum()
    return cells


@pytest.mark.parametrize(("shape", "cell"), [((40, 48), 8), ((45, 35), 8), ((21, 30), 4), ((27, 24), 5)])
@pytest.mark.parametrize("contrast", [4, 256])
def test_hog_equals_the_literal_version(rng, shape, cell, contrast):
    image = rng.integers(0, contrast, (*shape, 3), dtype=np.uint8)
    cells = pliant.hog(image, cell)
    assert cells.dtype == np.float32
    np.testing.assert_allclose(cells, literal_hog(image, cell), atol=2e-5)


def test_blank_and_tiny_images():
    assert not pliant.hog(np.full((40, 40, 3), 7, np.uint8)).any()
    assert pliant.hog(np.zeros((3, 100, 3), np.uint8)).shape == (0, 11, 32)
    with pytest.raises(pliant.PliantError, match="cell_size"):
        pliant.hog(np.zeros((40, 40, 3), np.uint8), 0)


@pytest.mark.parametrize("name", ["hog", "colour"])
def test_mirrored_cells_are_the_cells_of_the_mirrored_image(rng, name):
    features, image = get_features(name), rng.integers(0, 256, (64, 80, 3), dtype=np.uint8)
    plain, flipped = (
        features.sample(features.prepare(pixels), (0, 0, 80, 64), 8, 10) for pixels in (image, image[:, ::-1])
    )
    np.testing.assert_allclose(features.mirror(plain), flipped, atol=0.005)
    np.testing.assert_array_equal(features.mirror(features.mirror(plain)), plain)


def test_colour_tells_apart_what_hog_cannot():
    features = get_features("colour")
    red, green = (
        features.sample(features.prepare(np.full((32, 32, 3), colour, np.uint8)), (0, 0, 32, 32), 4, 4)
        for colour in ((200, 40, 40), (40, 200, 40))
    )
    np.testing.assert_array_equal(red[..., :32], green[..., :32])
    assert np.abs(red - green).max() > 0.3


@pytest.mark.parametrize("size", [(96, 64), (70, 50), (30, 20), (11, 60), (200, 150)])
def test_resampling_agrees_with_pillow(rng, size):
    smooth = Image.fromarray(rng.integers(0, 256, (4, 6, 3), dtype=np.uint8)).resize((120, 90), Image.BICUBIC)
    box = (10.5, 8.25, 106.5, 72.25)
    cut = Octaves.of(np.asarray(smooth)).cut(box, size[1], size[0]).view(np.uint8).reshape(*size[::-1], 4)
    assert np.abs(cut[..., :3] - np.asarray(smooth.resize(size, Image.BILINEAR, box), int)).mean() < 2.5


def test_resampling_repeats_the_edge(rng):
    image = rng.integers(0, 256, (9, 7, 3), dtype=np.uint8)
    cut = Octaves.of(image).cut((-3, -2, 11, 10), 12, 14).view(np.uint8).reshape(12, 14, 4)[..., :3]
    np.testing.assert_array_equal(cut, np.pad(image, ((2, 1), (3, 4), (0, 0)), mode="edge"))
