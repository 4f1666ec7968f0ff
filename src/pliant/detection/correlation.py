"""Dot products of filters with windows of cells: the hot loop of detection and training.

It is a matrix product whose left operand is read in place. A row of a window is contiguous in a
(rows, columns, channels) grid, so a window is a start and a row stride in one flat array, and any set of
windows, dense or scattered, from any levels of a pyramid, costs the same for each window. Cells are floats,
or the bytes of a `Quantizer`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pliant.features.quantizer import Quantizer
from pliant.numerics import simd
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.numerics.simd import LANES

# Windows × filters whose sums stay in registers together: 32 with AVX-512, else 16.
_SINGLE, _PAIR, _WIDE = (8, 1), (8 if LANES == 16 else 4, 2), (4 if LANES == 16 else 2, 5)
_CACHE_LINE, _SPARE_BYTES = 64, 1024

# glibc keeps up to twice the largest block that was ever freed. Below that, each image's pyramid would go
# back to the system and be faulted in again, which also makes threads wait for one another.
np.empty(31 << 20, np.uint8)


def flat_cells(length: int, dtype: Any = np.float32) -> Array:
    """Uninitialised. It starts on a cache line, and may be read a cell and a vector beyond `length`."""
    size = length * np.dtype(dtype).itemsize + _SPARE_BYTES
    buffer = np.empty(size + _CACHE_LINE, np.uint8)
    cells = buffer[-buffer.ctypes.data % _CACHE_LINE :][:size].view(dtype)
    cells[length:] = 0
    return cells


class Filters:
    """(count, rows, columns, channels) filters, packed on first use for floats or for bytes.

    With `corners` they come in pairs, and each pair lies at its own x, y from a window's corner.
    """

    def __init__(self, filters: Array, quantizer: Quantizer, corners: Array | None = None) -> None:
        self._filters, self._quantizer, self.count = filters, quantizer, len(filters)
        in_pairs = self.count <= 4 or corners is not None
        self._together = min(self.count, _PAIR[1]) if in_pairs else _WIDE[1]
        self.corners = np.zeros((self.count, 2), np.int64) if corners is None else corners.astype(np.int64)

    @cached_property
    def for_floats(self) -> tuple[Array, int, int, int, Array]:
        return *self._packed(self._filters.astype(np.float32)), np.tile(
            np.array([1, 0], np.float32), (self.count, 1)
        )

    @cached_property
    def for_bytes(self) -> tuple[Array, int, int, int, Array]:
        weights, *lines = self._quantizer.encode_filters(self._filters)
        return *self._packed(weights), np.column_stack(lines).astype(np.float32)

    def _packed(self, weights: Array) -> tuple[Array, int, int, int]:
        """The interleaved weights, how many filters go together, their rows, and the vectors in a row."""
        count, rows, columns, channels = weights.shape
        vector, together = 4 * LANES // weights.itemsize, self._together
        steps = -(-columns * channels // vector)
        padded = np.zeros((-(-count // together) * together, rows, steps * vector), weights.dtype)
        padded[:count, :, : columns * channels] = weights.reshape(count, rows, -1)
        packed = flat_cells(padded.size, weights.dtype)
        packed[: padded.size] = padded.reshape(-1, together, rows * steps, vector).swapaxes(1, 2).ravel()
        return packed, together, rows, steps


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
        scores = np.empty((filters.count, len(self)), np.float32)
        packed = filters.for_bytes if self.cells.itemsize == 1 else filters.for_floats
        _correlate(self.cells, self.channels, self.starts, self.strides, filters.corners, *packed, scores)
        return scores

    def cut(self, rows: int, columns: int) -> Array:
        """(windows, rows, columns, channels) copies of the cells."""
        crops = np.empty((len(self), rows, columns * self.channels), self.cells.dtype)
        _cut(self.cells, self.channels, self.starts, self.strides, crops)
        return crops.reshape(len(self), rows, columns, self.channels)


def _tile(windows: int, filters: int) -> Any:
    """Unrolled code for `out[filter · windows + window]` of so many windows and filters."""

    @intrinsic
    def tile(_: Any, cells: Any, places: Any, packed: Any, rows: Any, steps: Any, out: Any) -> Any:
        lane = simd.FLOAT if cells.dtype == types.float32 else simd.WHOLE
        width = 32 * LANES // cells.dtype.bitwidth

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            cells_, places_, packed_, rows_, steps_, out_ = values
            index = rows_.type

            def vector(array_type: Any, array: Any, at: Any) -> Any:
                pointer = simd.vector_pointer(context, builder, array_type, array, at, LANES, lane)
                return builder.load(pointer, align=1)

            zero = ir.VectorType(lane, LANES)(None)
            sums = {pair: cgutils.alloca_once_value(builder, zero) for pair in np.ndindex(filters, windows)}
            table = context.make_array(places)(context, builder, places_).data
            place = [builder.load(builder.gep(table, [index(i)])) for i in range(2 * windows)]
            with cgutils.for_range(builder, rows_) as row:
                firsts = [
                    builder.add(place[2 * i], builder.mul(row.index, place[2 * i + 1]))
                    for i in range(windows)
                ]
                with cgutils.for_range(builder, steps_) as step:
                    along = builder.mul(step.index, index(width))
                    at = builder.mul(
                        builder.add(builder.mul(row.index, steps_), step.index), index(filters * width)
                    )
                    weights = [
                        vector(packed, packed_, builder.add(at, index(k * width))) for k in range(filters)
                    ]
                    for i, first in enumerate(firsts):
                        features = vector(cells, cells_, builder.add(first, along))
                        for k, weight in enumerate(weights):
                            total = simd.add_products(builder, builder.load(sums[k, i]), features, weight)
                            builder.store(total, sums[k, i])
            finished = [builder.load(total) for total in sums.values()]
            for start in range(0, len(finished), LANES):
                totals = simd.totals(builder, finished[start : start + LANES])
                if lane != simd.FLOAT:
                    totals = builder.sitofp(totals, ir.VectorType(simd.FLOAT, LANES))
                builder.store(
                    totals, simd.vector_pointer(context, builder, out, out_, index(start), LANES), 4
                )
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
    corners: Array,
    packed: Array,
    together: int,
    rows: int,
    steps: int,
    lines: Array,
    scores: Array,
) -> None:
    """Each filter's products are multiplied by the first number of its `lines`, and added to the second."""
    batch = _SINGLE[0] if together == 1 else _PAIR[0] if together == 2 else _WIDE[0]
    places, out = np.empty(16, np.int64), np.empty(32, np.float32)
    for first_filter in range(0, len(scores), together):
        weights = packed[first_filter * rows * steps * (4 * LANES // packed.itemsize) :]
        x, y = corners[first_filter // together, 0], corners[first_filter // together, 1]
        for first in range(0, len(starts), batch):
            for i in range(batch):
                window = np.uint64(min(first + i, len(starts) - 1))
                places[2 * i] = (starts[window] + y * strides[window] + x) * channels
                places[2 * i + 1] = strides[window] * channels
            if together == 1:
                _single_tile(cells, places, weights, rows, steps, out)
            elif together == 2:
                _pair_tile(cells, places, weights, rows, steps, out)
            else:
                _wide_tile(cells, places, weights, rows, steps, out)
            for k in range(min(together, len(scores) - first_filter)):
                number = np.uint64(first_filter + k)
                gain, offset = lines[number, 0], lines[number, 1]
                if first + 8 <= len(starts):  # what lies beyond the batch is written again by the next
                    simd.store(
                        scores, number * len(starts) + first, simd.load(out, k * batch, 8) * gain + offset
                    )
                else:
                    for i in range(min(batch, len(starts) - first)):
                        scores[number, first + i] = out[k * batch + i] * gain + offset


@kernel
def _cut(cells: Array, channels: int, starts: Array, strides: Array, crops: Array) -> None:
    for window in range(len(starts)):
        for row in range(crops.shape[1]):
            source, target = cells[(starts[window] + row * strides[window]) * channels :], crops[window, row]
            for i in range(len(target)):
                target[i] = source[i]
