"""The parts of a backbone that are plain NumPy."""

import os

import numpy as np
import pytest
from scipy import ndimage

from pliant.errors import OptionError
from pliant.features.backbones.cache import DiskCache, disk_cache
from pliant.features.backbones.levels import LevelLayout, Levels
from pliant.features.backbones.maps import joined, projected
from pliant.features.backbones.projection import ChannelWhitening, Projection


def ramp_network(layout, sizes):
    """A network whose cells are the mean red and green of their pixels, and a constant."""

    def run(packed):
        rows, columns = shape = tuple(side // layout.stride for side in packed.shape)
        assert rows % layout.unit == columns % layout.unit == 0
        sizes.append(shape)
        patches = packed.view(np.uint8).reshape(rows, layout.stride, columns, layout.stride, 4)
        cells = patches[..., :2].mean(axis=(1, 3))
        return np.dstack([cells, np.full(shape, 100)]).astype(np.float32)

    return run


@pytest.mark.parametrize("unit", [1, 2])
@pytest.mark.parametrize("cell", [2.0, 5.0, 14.0])
def test_cells_lie_where_they_were_asked_for_even_across_tiles(unit, cell):
    y, x = np.mgrid[:200, :250]
    layout, sizes = LevelLayout(4, unit, coarsest=12, slack=1.0, enlargement=1.3, tile=24), []
    levels = Levels(np.dstack([x, y, x]).astype(np.uint8), layout, ramp_network(layout, sizes))
    rows, columns = int(140 / cell), int(190 / cell)
    cells = np.zeros((rows, columns, 4), np.float32)
    levels.sample((31, 27, 31 + columns * cell, 27 + rows * cell), 2.0, cells)
    centres = np.stack(np.meshgrid(31 + cell * np.arange(columns), 27 + cell * np.arange(rows)), axis=-1)
    np.testing.assert_allclose(
        100 * cells[..., :2] / cells[..., 2:3], centres + cell / 2 - 0.5, atol=0.7 + cell / 15
    )
    np.testing.assert_allclose(np.linalg.norm(cells, axis=-1), 2, rtol=1e-3)
    assert max(map(max, sizes)) <= 26 and (len(sizes) > 1) == (cell < 14)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 2)])
def test_any_image_has_cells(shape):
    layout = LevelLayout(4, 2, coarsest=12, slack=1.0, enlargement=1.3, tile=24)
    levels = Levels(np.full((*shape, 3), 50, np.uint8), layout, ramp_network(layout, []))
    cells = np.zeros((3, 3, 3), np.float32)
    levels.sample((-5, -5, 20, 20), 1.0, cells)
    np.testing.assert_allclose(cells, np.broadcast_to(np.array([1, 1, 2]) / 6**0.5, (3, 3, 3)), atol=1e-3)


def test_the_projection_finds_a_hidden_mirror_permutation(rng):
    mixing, swapped = rng.normal(size=(8, 8)), [1, 0, 3, 2, 4, 5, 7, 6]
    hidden = rng.normal(size=(6, 20, 20, 8)) * rng.uniform(0.5, 3, 8) + 2
    pairs = [(cells @ mixing, cells[..., swapped] @ mixing) for cells in hidden]
    fit = Projection.fit(pairs, [5, 3], 6)
    x, y = (np.stack(side).reshape(-1, 8) @ fit.matrix + fit.offset for side in zip(*pairs, strict=True))
    np.testing.assert_allclose(x * fit.signs, y, atol=1e-3)
    np.testing.assert_allclose(np.cov(np.vstack([x, y]).T, bias=True), np.diag(fit.variances), atol=1e-3)
    assert fit.variances.sum() == pytest.approx(1) and set(fit.signs) == {-1, 1}


def test_the_discriminant_solves_the_written_out_covariance(rng):
    variances, near = np.array([2, 0.5], "f"), np.array([0.4, 0.1], "f")
    whitening, mean = ChannelWhitening(variances, near), rng.normal(size=(6, 7, 2)).astype("f")
    places = np.argwhere(np.ones((6, 7)))
    distances = np.abs(places[:, None] - places).sum(axis=2)
    for channel in range(2):
        covariance = variances[channel] * near[channel] ** distances + whitening.ridge * np.eye(42)
        expected = np.linalg.solve(covariance, mean[..., channel].ravel())
        np.testing.assert_allclose(whitening.discriminant(mean)[..., channel].ravel(), expected, atol=5e-3)


def test_the_cache_stays_within_its_limit_and_keeps_what_is_used(tmp_path):
    cache, maps = DiskCache(tmp_path, 1e6), [np.arange(10_000, dtype=np.float32)]
    (tmp_path / "notes.txt").write_text("not the cache's")
    (draft := tmp_path / ".interrupted.partial.features").write_bytes(b"half a file")
    os.utime(draft, (0, 0))
    for number in range(80):
        cache.put(str(number), maps)
        os.utime(tmp_path / f"{number}.features", (number + 1, number + 1))
        np.testing.assert_array_equal(cache.get("0")[0], maps[0])
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 1e6
    assert cache.get("1") is None and cache.get("79") and not draft.exists()
    assert (tmp_path / "notes.txt").exists()


def test_a_damaged_or_unwritable_cache_is_only_a_miss(tmp_path, caplog):
    cache = DiskCache(tmp_path, 1e6)
    cache.put("key", [np.ones(100)])
    (file := tmp_path / "key.features").write_bytes(file.read_bytes()[:500])
    assert cache.get("key") is None
    blocked = DiskCache(file / "below a file", 1e6)
    blocked.put("a", [np.ones(3)])
    blocked.put("b", [np.ones(3)])
    assert blocked.get("a") is None and len(caplog.records) == 1


def test_a_bad_cache_size_is_named(monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE_GB", "lots")
    with pytest.raises(OptionError, match="PLIANT_CACHE_GB"):
        disk_cache()


def test_the_coarse_map_is_interpolated_bilinearly_before_or_after_projection(rng):
    fine, coarse, matrix = rng.normal(size=(6, 10, 2)), rng.normal(size=(3, 5, 4)), rng.normal(size=(6, 3))
    expected = np.dstack([fine, ndimage.zoom(coarse, (2, 2, 1), order=1, mode="nearest", grid_mode=True)])
    np.testing.assert_allclose(joined([fine, coarse]), expected)
    np.testing.assert_allclose(projected([fine, coarse], matrix), expected @ matrix)
