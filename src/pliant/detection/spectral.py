"""Every fine template of a class at every place, by tiled Fourier transforms: the exact scorer.

The ratio² fine cells under a root cell count as its channels, so only the wanted positions are computed.
The pyramid is cut into overlapping squares. At each frequency, all squares meet all templates in one
matrix product. The transforms are matrix products too, which at this size beats an FFT.
"""

from functools import cache
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.correlation import Windows
from pliant.detection.models.alternatives import Alternatives
from pliant.detection.pyramid import Pyramid
from pliant.numerics.arrays import Array
from pliant.numerics.blas import one_blas_thread
from pliant.numerics.kernels import kernel

_SIDE = 32
_HALF = _SIDE // 2 + 1
_FEWEST_CELLS, _LONGEST_SIDE, _MOST_TEMPLATES = 1500, 16, 120
_spectra: WeakKeyDictionary[ClassModel, Array] = WeakKeyDictionary()


def pays_off(model: ClassModel) -> bool:
    if not all(isinstance(component, Alternatives) for component in model.components):
        return False
    templates = (1 + model.mirror) * sum(len(component.biases) for component in model.components)
    shape = model.footprint.shape
    return (
        max(shape) <= _LONGEST_SIDE
        and templates * prod(shape) >= _FEWEST_CELLS
        and templates <= _MOST_TEMPLATES
    )


def fine_responses(pyramid: Pyramid, model: ClassModel, places: slice) -> list[Array]:
    """(m, places) dot products of the deformed templates of each component, then of its twin."""
    (rows, columns), ratio, _ = model.footprint
    valid = _SIDE - rows + 1, _SIDE - columns + 1
    firsts, squares, down, across = pyramid.squares(places, valid)
    corners = pyramid.placements(firsts, (rows, columns)).fine
    with one_blas_thread():
        if model not in _spectra:
            _spectra[model] = _template_spectra(model)
        responses = _multiply_and_invert(_square_spectra(corners, ratio), _spectra[model], valid)
    responses = np.take(responses, (down * valid[1] + across) * len(corners) + squares, axis=0).T
    counts = np.repeat([len(component.biases) for component in model.components], 1 + model.mirror)
    return np.split(responses, np.cumsum(counts)[:-1])


def _square_spectra(corners: Windows, ratio: int) -> Array:
    """(y frequency, x frequency × real and imaginary, squares × channels)."""
    cells = np.empty((_SIDE, _SIDE, ratio, ratio * corners.channels), np.float32)
    spectra = np.empty((_HALF, 2 * _SIDE, len(corners), cells[0, 0].size), np.float32)
    for square, (start, stride) in enumerate(zip(corners.starts, corners.strides, strict=True)):
        _gather(corners.cells, corners.channels, start, stride, cells)
        _forward(cells, spectra[:, :, square])
    return spectra


def _template_spectra(model: ClassModel) -> Array:
    """(y frequency, x frequency, channels, real and imaginary × templates)."""
    (rows, columns), ratio, _ = model.footprint
    squares = []
    for component in model.components:
        assert isinstance(component, Alternatives)
        (height, width), deformed = component.shape, component.deformed()
        top, left = rows // 2 - height // 2, columns // 2 - width // 2
        for templates in (deformed, component.features.mirror(deformed))[: 1 + model.mirror]:
            stacked = templates.reshape(len(templates), height, ratio, width, -1).transpose(1, 3, 0, 2, 4)
            margins = ((top, _SIDE - top - height), (left, _SIDE - left - width), (0, 0), (0, 0), (0, 0))
            squares.append(np.pad(stacked, margins))
    cells = np.concatenate(squares, axis=2)
    return np.ascontiguousarray(_forward(cells).reshape(_HALF, _SIDE, 2 * cells.shape[2], -1).swapaxes(2, 3))


def _forward(cells: Array, out: Array | None = None) -> Array:
    """(y, x, ...) values to (y frequency, x frequency × real and imaginary, ...)."""
    down, across = _transforms()
    return np.matmul(across, (down @ cells.reshape(_SIDE, -1)).reshape(_HALF, 2 * _SIDE, -1), out=out)


def _multiply_and_invert(squares: Array, templates: Array, valid: tuple[int, int]) -> Array:
    """(valid rows × valid columns × squares, templates). The inverse transform is a scaled transpose."""
    down, across = _transforms()
    count, channels, template_count = squares.shape[2], squares.shape[3], templates.shape[3] // 2
    back_across = across.T.reshape(2, _SIDE, -1)[:, : valid[1]].reshape(2 * valid[1], -1)
    along_rows = np.empty((_HALF, 2 * valid[1], count * template_count), np.float32)
    products = np.empty((_SIDE, 2 * count, 2 * template_count), np.float32)
    combined = np.empty((_SIDE, 2, count, template_count), np.float32)
    for frequency in range(_HALF):
        np.matmul(squares[frequency].reshape(_SIDE, -1, channels), templates[frequency], out=products)
        _times_conjugate(products.reshape(_SIDE, 2, count, 2, -1), combined)
        np.matmul(back_across, combined.reshape(2 * _SIDE, -1), out=along_rows[frequency])
    # The frequencies that a real transform leaves out are the conjugates of the inner ones.
    counted = np.repeat([1, *[2] * (_HALF - 2), 1], 2).astype(np.float32) / _SIDE**2
    return ((down.T[: valid[0]] * counted) @ along_rows.reshape(2 * _HALF, -1)).reshape(-1, template_count)


@cache
def _transforms() -> tuple[Array, Array]:
    """The DFT of real columns, and of complex rows, as real matrices."""
    waves = np.fft.fft(np.eye(_SIDE))
    down = np.stack([waves.real, waves.imag], axis=1)[:_HALF].reshape(2 * _HALF, _SIDE)
    across = np.stack([np.hstack([waves.real, -waves.imag]), np.hstack([waves.imag, waves.real])], axis=1)
    return down.astype(np.float32), across.reshape(2 * _SIDE, 2 * _SIDE).astype(np.float32)


@kernel
def _gather(flat: Array, channels: int, start: int, stride: int, cells: Array) -> None:
    """A square may overhang its level. What it reads there reaches no valid response."""
    ratio, length = cells.shape[2:]
    for y in range(_SIDE):
        for row in range(ratio):
            for x in range(_SIDE):
                at = min((start + (y * ratio + row) * stride + x * ratio) * channels, len(flat) - length)
                for i in range(length):
                    cells[y, x, row, i] = flat[np.uint64(at + i)]


@kernel
def _times_conjugate(products: Array, combined: Array) -> None:
    for frequency in range(len(products)):
        real, imaginary, out = products[frequency, 0], products[frequency, 1], combined[frequency]
        for square in range(products.shape[2]):
            for k in range(products.shape[4]):
                out[0, square, k] = real[square, 0, k] + imaginary[square, 1, k]
                out[1, square, k] = imaginary[square, 0, k] - real[square, 1, k]
