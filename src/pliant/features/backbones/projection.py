"""What a backbone learns from the user's images: a PCA whose axes mirror simply, and their statistics.

A network's channels have no mirror permutation. But take the cells x of an image, and the cells y of the
flipped image, flipped back. Along the eigenvectors of their correlation, y is about x or about −x. With
axes chosen among those, mirroring is a flip and a change of some signs: orthogonal, and its own inverse.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pliant.features.whitening import Whitening
from pliant.numerics.arrays import Array

_WHITENING_POWER = 0.25  # 0.5 would give every axis the same variance
_CANDIDATE_AXES = 1.5
_RIDGE = 1.0  # in mean variances of a channel


@dataclass(frozen=True, eq=False)
class Projection:
    """Cells are `maps @ matrix + offset`, of mean 0 and mean squared length 1. `signs` mirror them.

    `variances` and `correlations` are each channel's own, the latter between neighbouring cells.
    """

    matrix: Array
    offset: Array
    signs: Array
    variances: Array
    correlations: Array

    @classmethod
    def fit(cls, pairs: Iterable[tuple[Array, Array]], widths: Sequence[int], count: int) -> "Projection":
        """At most `count` axes, from (rows, columns, channels) x, y that join maps of these `widths`."""
        total = sum(widths)
        mean, (squares, crossed, steps) = np.zeros(total), np.zeros((3, total, total))
        cells = neighbours = 0
        for pair in pairs:
            x, y = (side.reshape(-1, total) for side in pair)
            even, odd, step = (x + y) / 2, (x - y) / 2, np.diff(pair[0], axis=1).reshape(-1, total)
            even_squares, odd_squares = even.T @ even, odd.T @ odd
            mean += even.sum(axis=0)
            squares += even_squares + odd_squares
            crossed += even_squares - odd_squares
            steps += step.T @ step
            cells, neighbours = cells + len(x), neighbours + len(step)
        mean /= cells
        # Each map gets the same say, whatever the size of its values.
        spreads = np.split(np.diag(squares) / cells - mean**2, np.cumsum(widths)[:-1])
        balance = np.concatenate([np.full(len(some), max(some.sum(), 1e-6) ** -0.5) for some in spreads])
        covariance, agreement = (
            (moments / cells - np.outer(mean, mean)) * np.outer(balance, balance)
            for moments in (squares, crossed)
        )
        axes, variances, signs = _mirrored_axes(covariance, agreement, count)
        gains = variances**-_WHITENING_POWER
        gains /= np.sqrt(variances @ gains**2)
        matrix, variances = balance[:, None] * axes * gains, variances * gains**2
        correlations = 1 - ((steps @ matrix) * matrix).sum(axis=0) / max(neighbours, 1) / (2 * variances)
        arrays = matrix, -mean @ matrix, signs, variances, correlations.clip(0, 0.9)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _mirrored_axes(covariance: Array, agreement: Array, count: int) -> tuple[Array, Array, Array]:
    """The uncorrelated axes of most variance among those that mirroring keeps or negates; and which."""
    values, vectors = np.linalg.eigh(covariance)
    kept = slice(-int(_CANDIDATE_AXES * count), None)
    # The floor keeps blank images from blowing up rounding errors.
    values, vectors = np.maximum(values[kept], 1e-5), vectors[:, kept]
    white = vectors / np.sqrt(values)
    parities, turns = np.linalg.eigh(white.T @ agreement @ white)
    axes, variances, signs = [], [], []
    for sign, own in ((1, turns[:, parities >= 0]), (-1, turns[:, parities < 0])):
        explained, within = np.linalg.eigh(own.T * values @ own)
        axes.append(white @ own @ within * np.sqrt(explained))
        variances.append(explained)
        signs.append(np.full(len(explained), sign))
    order = np.argsort(-np.concatenate(variances), kind="stable")[:count]
    return np.hstack(axes)[:, order], np.concatenate(variances)[order], np.concatenate(signs)[order]


class ChannelWhitening(Whitening):
    """For uncorrelated channels of mean 0, each with a correlation that falls geometrically with distance."""

    def __init__(self, variances: Array, correlations: Array) -> None:
        ridge = _RIDGE * float(variances.mean())
        super().__init__(np.zeros(len(variances)), np.diag(variances)[None, None], ridge)
        self._variances, self._correlations = variances, correlations

    def _convolve(self, cells: Array, power: float) -> Array:
        from scipy import fft

        rows, columns = cells.shape[-3:-1]
        size, near = (rows + min(rows, 8), columns + min(columns, 8)), self._correlations
        down, across = (
            (1 - near**2) / (1 + near**2 - 2 * near * np.cos(2 * np.pi * frequencies[:, None], dtype="f"))
            for frequencies in (fft.fftfreq(size[0]), fft.rfftfreq(size[1]))
        )
        gains = (self._variances * down[:, None] * across + self.ridge) ** power * self.varies
        result = fft.irfft2(fft.rfft2(cells.astype(np.float32), size, (-3, -2)) * gains, size, (-3, -2))
        return np.ascontiguousarray(result[..., :rows, :columns, :])
