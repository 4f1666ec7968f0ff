import numpy as np

from pliant.features import get_features
from pliant.features.whitening import Whitening


def correlated_maps(rng, count, side=40):
    noise = rng.normal(size=(count, side + 1, side + 1, 3))
    # Channel 1 follows channel 0 of the cell to its right and below, so the covariance is not symmetric.
    maps = noise[:, :-1, :-1] + 0.8 * noise[:, 1:, 1:][..., [2, 0, 1]] + 5
    return maps.astype(np.float32)


def test_statistics_equal_a_direct_count(rng):
    maps = correlated_maps(rng, 2, 9)
    whitening, centred = Whitening.estimate(maps, 2), maps - maps.mean(axis=(0, 1, 2))
    direct = np.einsum("nyxc,nyxd->cd", centred[:, :-1, 2:], centred[:, 1:, :-2]) / (2 * 81)
    np.testing.assert_allclose(whitening.covariances[1, 0], direct, atol=1e-5)


def test_whitened_background_is_uncorrelated(rng):
    whitening = Whitening.estimate(correlated_maps(rng, 20), radius=15)
    white = Whitening.estimate(whitening.whiten(correlated_maps(rng, 20)), radius=1).covariances
    np.testing.assert_allclose(white[0, 1], np.eye(3), atol=0.15)
    assert np.abs(white[1]).max() < 0.2


def test_discriminant_solves_the_dense_system(rng):
    whitening, cells = Whitening.estimate(correlated_maps(rng, 5), radius=4), list(np.ndindex(3, 4))
    covariance = np.zeros((12, 3, 12, 3))
    for (i, (y, x)), (j, (v, u)) in ((a, b) for a in enumerate(cells) for b in enumerate(cells)):
        block = (
            whitening.covariances[v - y, u - x + 4] if v >= y else whitening.covariances[y - v, x - u + 4].T
        )
        covariance[i, :, j] = block * (1 - abs(v - y) / 5) * (1 - abs(u - x) / 5)
    mean = rng.normal(size=(3, 4, 3)).astype(np.float32)
    dense = np.linalg.solve(covariance.reshape(36, 36) + 0.01 * np.eye(36), (mean - whitening.mean).ravel())
    np.testing.assert_allclose(whitening.discriminant(mean).ravel(), dense, atol=0.03)


def test_shipped_statistics_leave_out_truncation(rng):
    whitening = get_features("hog").whitening
    template = whitening.discriminant(rng.random((5, 6, 32), np.float32))
    assert np.isfinite(template).all()
    assert template[..., :31].any()
    assert not template[..., 31].any()
