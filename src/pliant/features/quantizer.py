"""Cells in one byte a value, which processors multiply up to four times as fast as floats."""

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

# Seven bits, because AVX2 adds two products of a code and a weight in 16.
_LARGEST = 127
_CELLS_A_RUN = 16


class Quantizer:
    """Codes from 0 to 127 for each channel's values from `low` ≤ 0 to `high`. Zero is coded exactly."""

    def __init__(self, low: Array, high: Array) -> None:
        self.zeros = np.round(_LARGEST * -low / (high - low)).astype(np.float32)
        self.steps = (high / (_LARGEST - self.zeros)).astype(np.float32)
        # One cell is too short a loop to vectorise.
        self._runs = np.tile(self.zeros, _CELLS_A_RUN), np.tile(self.steps, _CELLS_A_RUN)

    def encode(self, cells: Array) -> Array:
        """Values beyond the range get its ends."""
        codes = np.empty(cells.shape, np.uint8)
        _encode(np.ascontiguousarray(cells, np.float32).reshape(-1), *self._runs, codes.reshape(-1))
        return codes

    def decode(self, codes: Array) -> Array:
        cells = np.empty(codes.shape, np.float32)
        _decode(np.ascontiguousarray(codes).reshape(-1), *self._runs, cells.reshape(-1))
        return cells

    def encode_filters(self, filters: Array) -> tuple[Array, Array, Array]:
        """Whole weights, gains and offsets: filter · cells ≈ gain × (weights · codes) + offset."""
        scaled = filters * self.steps
        gains = np.maximum(np.abs(scaled).max(axis=(1, 2, 3)), 1e-30) / _LARGEST
        weights = np.rint(scaled / gains[:, None, None, None])
        return weights.astype(np.int8), gains, -gains * (weights.sum(axis=(1, 2)) @ self.zeros)


@kernel
def _encode(values: Array, zeros: Array, steps: Array, codes: Array) -> None:
    scales, shifts = np.float32(1) / steps, zeros + np.float32(0.5)
    for start in range(0, len(values), len(steps)):
        source, target = values[start : start + len(steps)], codes[start:]
        for i in range(len(source)):
            code = np.int32(source[i] * scales[i] + shifts[i])
            target[i] = min(max(code, np.int32(0)), np.int32(_LARGEST))


@kernel
def _decode(codes: Array, zeros: Array, steps: Array, values: Array) -> None:
    for start in range(0, len(codes), len(steps)):
        source, target = codes[start : start + len(steps)], values[start:]
        for i in range(len(source)):
            target[i] = (np.float32(source[i]) - zeros[i]) * steps[i]
