"""Finding the pictures that show one scene from a camera that moved, as frames of a video do.

Two grey thumbnails are shifted views if, at some shift, both their x and their y gradients correlate over
the part that they share. One direction alone would match any two horizons.
"""

from collections.abc import Iterator

import numpy as np

from pliant.numerics.arrays import Array, Pixels

SIDE = 48
_MAX_SHIFT = 24  # cells
_MIN_OVERLAP = 0.45
_MIN_CORRELATION = 0.75
_MIN_TEXTURE = 0.1  # Mean squared gradient. One object on a plain ground is not a scene.
_HALF_GRADIENT = 2  # Grey levels a cell. Stronger ones saturate, so that no single edge decides.
# Each image is tried against those this far before it, by name and by likeness. The nearest alone
# would not do: in a slow pan they have hardly moved.
_RANKS = np.array([1, 2, 4, 8, 16, 32])


def shifted_pairs(thumbnails: Pixels) -> Iterator[tuple[int, int, float]]:
    """(earlier, later, shift in cells) for the views of one scene among (N, SIDE, SIDE) thumbnails."""
    looks = np.stack([_appearance(thumbnail) for thumbnail in thumbnails])
    norms = np.square(looks).sum(axis=1)
    for later in range(1, len(thumbnails)):
        ranks = _RANKS[later >= _RANKS]
        distances = norms[:later] - 2 * looks[:later] @ looks[later]
        earlier = np.union1d(later - ranks, np.argpartition(distances, ranks - 1)[ranks - 1])
        correlations, shifts = _best_shifts(thumbnails[earlier], thumbnails[later])
        for match in np.flatnonzero(correlations >= _MIN_CORRELATION):
            yield int(earlier[match]), later, float(shifts[match])


def _appearance(thumbnail: Pixels) -> Array:
    """What a shift leaves nearly alone: the spread of the greys, and of the gradients."""
    greys = np.sort(thumbnail, axis=None)[SIDE // 2 :: SIDE * 3].astype(np.float32)
    slopes = np.sort(np.abs(_gradients(thumbnail)).reshape(2, -1))[:, SIDE // 2 :: SIDE * 3]
    return np.concatenate([(greys - greys.mean()) / 128, slopes.ravel()])


def _gradients(thumbnails: Pixels) -> Array:
    """(..., 2, SIDE − 2, SIDE − 2), each between −1 and 1."""
    grey = thumbnails.astype(np.float32)
    across, down = grey[..., 2:] - grey[..., :-2], grey[..., 2:, :] - grey[..., :-2, :]
    across = across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    slopes = np.stack([across, down], axis=-3) / 8
    slopes -= slopes.mean(axis=(-2, -1), keepdims=True)
    return slopes / (np.abs(slopes) + _HALF_GRADIENT)


def _best_shifts(others: Pixels, thumbnail: Pixels) -> tuple[Array, Array]:
    """For each of `others`, its best correlation with `thumbnail`, and the length of that shift."""
    from scipy.fft import irfft2, rfft2

    theirs, own = _gradients(others), _gradients(thumbnail)
    padded, shifts = (SIDE + _MAX_SHIFT,) * 2, np.arange(-_MAX_SHIFT, _MAX_SHIFT + 1)
    products = irfft2(rfft2(theirs, padded) * rfft2(own, padded).conj(), padded)[..., shifts, :][..., shifts]
    cells = np.arange(SIDE - 2) - shifts[:, None]
    shared = ((cells >= 0) & (cells < SIDE - 2)).astype(np.float32)
    areas = np.outer(shared.sum(axis=1), shared.sum(axis=1))
    energies = np.sqrt((shared @ theirs**2 @ shared.T) * (shared[::-1] @ own**2 @ shared[::-1].T))
    correlations = (products / np.maximum(energies, _MIN_TEXTURE * areas)).min(axis=1)
    correlations = (correlations * (areas >= _MIN_OVERLAP * areas.max())).reshape(len(others), -1)
    lengths = np.hypot(shifts, shifts[:, None]).ravel()
    return correlations.max(axis=1), lengths[correlations.argmax(axis=1)]
