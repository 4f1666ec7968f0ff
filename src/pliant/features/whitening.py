"""Whitened features (WHO; Hariharan, Malik and Ramanan, 2012).

Background cells have one mean, and one channel covariance for each offset between two cells. The
covariance Σ of a template is therefore a convolution, and so is any power of it: in the Fourier domain
it is one small Hermitian matrix for each frequency. Cells outside the template count as the mean.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pliant.io.storage import load_archive
from pliant.numerics.arrays import Array

STATISTICS_FILE = Path(__file__).with_name("background.statistics")
_RIDGE = 0.01


class Whitening:
    """`mean` is (channels,). `covariances[dy, dx + radius]` is E[x(p) x(p + (dx, dy))ᵀ] for dy ≥ 0."""

    def __init__(self, mean: Array, covariances: Array, ridge: float = _RIDGE) -> None:
        self.mean = mean.astype(np.float32)
        self.covariances = covariances
        self.ridge = ridge
        # A channel that never varies in the background, such as truncation, is left out.
        self.varies = np.diagonal(covariances[0, len(covariances) - 1]) > 0

    @classmethod
    def estimate(cls, maps: Iterable[Array], radius: int = 19, ridge: float = _RIDGE) -> "Whitening":
        """Statistics of (rows, columns, channels) feature maps, out to `radius` cells."""
        maps = list(maps)
        channels = maps[0].shape[2]
        mean = np.concatenate([cells.reshape(-1, channels) for cells in maps]).mean(axis=0, dtype=np.float64)
        products = np.zeros((radius + 1, 2 * radius + 1, channels, channels))
        for cells in maps:
            # With a zero margin on each row, an offset in the plane is an offset in the flat array.
            flat = (
                np.pad(cells - mean, ((0, 0), (0, radius), (0, 0))).astype(np.float32).reshape(-1, channels)
            )
            for dy, column in np.ndindex(products.shape[:2]):
                shift = dy * (cells.shape[1] + radius) + column - radius
                if abs(shift) < len(flat):
                    product = flat[: len(flat) - abs(shift)].T @ flat[abs(shift) :]
                    products[dy, column] += product if shift >= 0 else product.T
        return cls(mean, products / sum(cells.shape[0] * cells.shape[1] for cells in maps), ridge)

    def whiten(self, cells: Array) -> Array:
        """Σ^(−1/2) (cells − mean), for (..., rows, columns, channels) cells."""
        return self._convolve(cells - self.mean, -0.5)

    def discriminant(self, positive_mean: Array) -> Array:
        """The LDA template Σ⁻¹ (positive_mean − mean), by preconditioned conjugate gradients."""
        from scipy.sparse.linalg import LinearOperator, cg

        shape, size = positive_mean.shape, positive_mean.size
        covariance, rough_inverse = (
            LinearOperator(
                (size, size), lambda v, p=power: self._convolve(v.reshape(shape), p).ravel(), dtype="f"
            )
            for power in (1.0, -1.0)
        )
        difference = (positive_mean - self.mean) * self.varies
        template, _ = cg(covariance, difference.ravel(), rtol=1e-3, maxiter=50, M=rough_inverse)
        return template.reshape(shape).astype(np.float32)

    def score_moments(self, template: Array) -> tuple[float, float]:
        """The mean and standard deviation of a template's score on background."""
        variance = np.vdot(template, self._convolve(template, 1.0)) - self.ridge * np.vdot(template, template)
        return float(template.sum(axis=(0, 1)) @ self.mean), float(np.sqrt(max(variance, 0)))

    def state(self) -> dict[str, Any]:
        """The arguments that rebuild these statistics."""
        return {"mean": self.mean, "covariances": self.covariances, "ridge": self.ridge}

    def _convolve(self, cells: Array, power: float) -> Array:
        from scipy import fft

        rows, columns, channels = cells.shape[-3:]
        # Room for the cells and as much again, so that opposite edges do not meet; few sizes, to share work.
        size = max(16 * -(-(max(rows, columns) + min(max(rows, columns), len(self.covariances))) // 16), 16)
        spectrum = fft.rfft2(
            cells.reshape(-1, rows, columns, channels).astype(np.float32), (size, size), (1, 2)
        )
        filtered = _operator(self, size, power) @ spectrum.transpose(1, 2, 3, 0)
        result = fft.irfft2(filtered.transpose(3, 0, 1, 2), (size, size), (1, 2))
        return np.ascontiguousarray(result[:, :rows, :columns]).reshape(cells.shape)


@lru_cache(maxsize=4)
def _eigensystem(whitening: Whitening, size: int) -> tuple[Array, Array]:
    from scipy import fft

    radius = len(whitening.covariances) - 1
    reach = min(radius, size // 2 - 1)
    offsets = np.arange(-reach, reach + 1)
    # A triangular taper keeps the truncated covariance positive semi-definite.
    taper = 1 - np.abs(offsets) / (reach + 1)
    blocks = whitening.covariances[: reach + 1, radius - reach : radius + reach + 1].astype(np.float32)
    blocks *= np.outer(taper[reach:], taper)[..., None, None]
    wrapped = np.zeros((size, size, *blocks.shape[2:]), np.float32)
    wrapped[-offsets[reach:, None], -offsets] = blocks
    wrapped[offsets[reach:, None], offsets] = blocks.swapaxes(2, 3)
    values, vectors = np.linalg.eigh(fft.rfft2(wrapped, axes=(0, 1)))
    return np.maximum(values, 0) + np.float32(whitening.ridge), vectors


@lru_cache(maxsize=8)
def _operator(whitening: Whitening, size: int, power: float) -> Array:
    values, vectors = _eigensystem(whitening, size)
    vectors = vectors * whitening.varies[:, None]
    return (vectors * values[..., None, :] ** power) @ vectors.conj().swapaxes(2, 3)


@cache
def shipped_whitening(channels: int) -> Whitening:
    """The statistics of the first `channels` channels of HOG with colour."""

    def first_channels(state: dict[str, Any]) -> Whitening:
        return Whitening(state["mean"][:channels], state["covariances"][..., :channels, :channels])

    return load_archive(STATISTICS_FILE, "statistics", 1, first_channels)
