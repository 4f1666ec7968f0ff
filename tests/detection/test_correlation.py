"""The correlation kernel against NumPy's dot product, on floats and on bytes."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features

from pliant.detection.correlation import Filters, Windows, flat_cells
from pliant.features import get_features
from pliant.features.quantizer import Quantizer


def correlate(grid, filters, quantizer, corners):
    flat = flat_cells(grid.size, grid.dtype)
    flat[: grid.size] = grid.ravel()
    width = grid.shape[1]
    windows = Windows(flat, grid.shape[2], corners @ [width, 1], np.full(len(corners), width))
    return windows.correlate(Filters(filters, quantizer))


@pytest.mark.parametrize("count", [1, 2, 3, 5, 12])
@pytest.mark.parametrize("channels", [3, 32, 40])
def test_correlation_is_a_dot_product(rng, count, channels):
    quantizer = Quantizer(-rng.random(channels).round(), 1 + rng.random(channels))
    codes = rng.integers(0, 128, (9, 11, channels), np.uint8)
    # Weights that bytes hold exactly. The extremes would overflow a 16-bit sum if anything could.
    weights = rng.integers(-127, 128, (count, 4, 3, channels))
    codes[5:], weights[:, :2] = 127, -127
    grid, filters = quantizer.decode(codes), weights / quantizer.steps / 1e4
    corners = np.array([(5, 8), *zip(rng.integers(0, 6, 20), rng.integers(0, 9, 20), strict=True)])
    expected = [[np.vdot(kernel, grid[y : y + 4, x : x + 3]) for y, x in corners] for kernel in filters]
    for cells in (grid, codes):
        np.testing.assert_allclose(correlate(cells, filters, quantizer, corners), expected, atol=1e-3)


def this_processor_has(features):
    return set(filter(None, features.split(","))) <= set(get_host_cpu_features().split(","))


@pytest.mark.parametrize(
    "features", [*filter(this_processor_has, ["", "+avx2", "+avx2,+avxvnni", "+avx512f,+avx512bw"])]
)
def test_other_processors_get_the_same_products(features, tmp_path):
    chosen = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    line = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_correlation_is_a_dot_product"]
    run = subprocess.run(line, env=os.environ | chosen, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout


def test_rounding_is_within_half_a_step_and_clips(rng):
    quantizer = Quantizer(np.array([0, -1, -0.2]), np.array([0.4, 1, 2]))
    cells = rng.uniform([0, -0.9, -0.15], [0.4, 1, 2], (500, 3))
    assert (np.abs(quantizer.decode(quantizer.encode(cells)) - cells) <= 0.501 * quantizer.steps).all()
    assert quantizer.encode(np.array([[-9] * 3, [9] * 3])).tolist() == [[0] * 3, [127] * 3]
    assert not quantizer.decode(quantizer.encode(np.zeros(3))).any()


@pytest.mark.parametrize("name", ["hog", "colour"])
def test_no_cell_lies_beyond_the_rounding_range(rng, name):
    features = get_features(name)
    image = 255 * rng.integers(0, 2, (40, 40, 3), np.uint8).repeat([1] * 20 + [9] * 20, 0).repeat(5, 1)
    cells = np.vstack(
        [features.sample(features.prepare(image), (0, 0, 200, 200), 25, 25)[:, 3], features.padding]
    )
    error = np.abs(features.quantizer.decode(features.quantizer.encode(cells)) - cells)
    assert (error <= 0.501 * features.quantizer.steps).all()
