"""Dot products of filters with windows of cells: the hot loop of detection and training.

It is a matrix product whose left operand is read in place. A row of a window is contiguous in a
(rows, columns, channels) grid, so a window is a start and a row stride in one flat array, and any set of
windows, dense or scattered, from any levels of a pyramid, costs the same for each window.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pliant import simd
from pliant.arrays import Array
from pliant.kernels import kernel
from pliant.simd import LANES

# Windows × filters whose sums stay in registers together: 32 with AVX-512, else 16.
_SINGLE, _PAIR, _WIDE = (8, 1), (6, 2), (4 if LANES == 16 else 2, 5)

# glibc keeps up to twice the largest block that was ever freed. Below that, each image's pyramid would go
# back to the system and be faulted in again, which also makes threads wait for one another.
np.empty(31 << 20, np.uint8)


def flat_cells(length: int) -> Array:
    """An uninitialised array that starts on a cache line and may be read one vector beyond `length`."""
    buffer = np.empty(length + 32, np.float32)
    cells = buffer[-buffer.ctypes.data % 64 // 4 :][: length + 16]
    cells[length:] = 0
    return cells


class Filters:
    """(count, rows, columns, channels) filters, packed for `Windows.correlate`."""

    def __init__(self, filters: Array) -> None:
        self.count, self.rows, columns, channels = filters.shape
        self.together = self.count if self.count <= 2 else _PAIR[1] if self.count <= 4 else _WIDE[1]
        self.steps = -(-columns * channels // LANES)
        padded = np.zeros(
            (-(-self.count // self.together) * self.together, self.rows, self.steps * LANES), "f"
        )
        padded[: self.count, :, : columns * channels] = filters.reshape(self.count, self.rows, -1)
        self.packed = flat_cells(padded.size)
        interleaved = padded.reshape(-1, self.together, self.rows * self.steps, LANES).swapaxes(1, 2)
        self.packed[: padded.size] = interleaved.ravel()


@dataclass(frozen=True)
class Windows:
    """Top left corners in `flat_cells`. `starts` and the row `strides` count cells."""

    cells: Array
    channels: int
    starts: Array
    strides: Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Array | slice) -> "Windows":
        return Windows(self.cells, self.channels, self.starts[which], self.strides[which])

    def moved(self, down: int, across: int) -> "Windows":
        return Windows(self.cells, self.channels, self.starts + (down * self.strides + across), self.strides)

    def correlate(self, filters: Filters) -> Array:
        """(filters, windows) dot products."""
        scores = np.empty((-(-filters.count // filters.together) * filters.together, len(self)), np.float32)
        _correlate(
            self.cells, self.channels, self.starts, self.strides,
            filters.packed, filters.together, filters.rows, filters.steps, scores,
        )  # fmt: skip
        return scores[: filters.count]

    def cut(self, rows: int, columns: int) -> Array:
        """(windows, rows, columns, channels) copies of the cells."""
        crops = np.empty((len(self), rows, columns * self.channels), np.float32)
        _cut(self.cells, self.channels, self.starts, self.strides, crops)
        return crops.reshape(len(self), rows, columns, self.channels)


def _tile(windows: int, filters: int) -> Any:
    """Unrolled code for `out[filter · 8 + window]` of so many windows and filters."""

    @intrinsic
    def tile(_: Any, cells: Any, places: Any, packed: Any, rows: Any, steps: Any, out: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            cells_, places_, packed_, rows_, steps_, out_ = values
            index = rows_.type

            def element(array_type: Any, array: Any, at: int) -> Any:
                return builder.gep(context.make_array(array_type)(context, builder, array).data, [index(at)])

            def vector(array_type: Any, array: Any, at: Any) -> Any:
                return builder.load(
                    simd.vector_pointer(context, builder, array_type, array, at, LANES), align=4
                )

            zero = ir.VectorType(simd.FLOAT, LANES)(None)
            sums = {pair: cgutils.alloca_once_value(builder, zero) for pair in np.ndindex(filters, windows)}
            place = [builder.load(element(places, places_, i)) for i in range(2 * windows)]
            with cgutils.for_range(builder, rows_) as row:
                firsts = [
                    builder.add(place[2 * i], builder.mul(row.index, place[2 * i + 1]))
                    for i in range(windows)
                ]
                with cgutils.for_range(builder, steps_) as step:
                    along = builder.mul(step.index, index(LANES))
                    at = builder.mul(
                        builder.add(builder.mul(row.index, steps_), step.index), index(filters * LANES)
                    )
                    weights = [
                        vector(packed, packed_, builder.add(at, index(k * LANES))) for k in range(filters)
                    ]
                    for i, first in enumerate(firsts):
                        features = vector(cells, cells_, builder.add(first, along))
                        for k, weight in enumerate(weights):
                            product = builder.fmul(features, weight, flags=("contract",))
                            total = builder.fadd(builder.load(sums[k, i]), product, flags=("contract",))
                            builder.store(total, sums[k, i])
            for (k, i), total in sums.items():
                builder.store(simd.sum_lanes(builder, builder.load(total)), element(out, out_, k * 8 + i))
            return context.get_dummy_value()

        return types.void(cells, places, packed, types.intp, types.intp, out), generate

    return tile


_single_tile, _pair_tile, _wide_tile = _tile(*_SINGLE), _tile(*_PAIR), _tile(*_WIDE)


@kernel
def _correlate(
    cells: Array,
    channels: int,
    starts: Array,
    strides: Array,
    packed: Array,
    together: int,
    rows: int,
    steps: int,
    scores: Array,
) -> None:
    batch = _SINGLE[0] if together == 1 else _PAIR[0] if together == 2 else _WIDE[0]
    places, out = np.empty(16, np.int64), np.empty(8 * together, np.float32)
    for first_filter in range(0, len(scores), together):
        weights = packed[first_filter * rows * steps * LANES :]
        for first in range(0, len(starts), batch):
            for i in range(batch):
                window = min(first + i, len(starts) - 1)
                places[2 * i], places[2 * i + 1] = starts[window] * channels, strides[window] * channels
            if together == 1:
                _single_tile(cells, places, weights, rows, steps, out)
            elif together == 2:
                _pair_tile(cells, places, weights, rows, steps, out)
            else:
                _wide_tile(cells, places, weights, rows, steps, out)
            for k in range(together):
                for i in range(min(batch, len(starts) - first)):
                    scores[first_filter + k, first + i] = out[k * 8 + i]


@kernel
def _cut(cells: Array, channels: int, starts: Array, strides: Array, crops: Array) -> None:
    for window in range(len(starts)):
        for row in range(crops.shape[1]):
            source, target = cells[(starts[window] + row * strides[window]) * channels :], crops[window, row]
            for i in range(len(target)):
                target[i] = source[i]
