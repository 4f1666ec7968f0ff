"""Cutting any box out of an image at any size.

A target pixel is the mean of the source over its footprint, or over one source pixel if that is more
(which is bilinear interpolation). Beyond the image, the edge repeats. Pixels are packed as R, G, B and a
spare byte in one uint32, so that one integer multiplication weights all three colours.
"""

import math

import numpy as np

from pliant.arrays import Array, Pixels
from pliant.kernels import kernel

Box = tuple[float, float, float, float]


class Octaves:
    """An image and its repeated halvings, so that a small target never reads many pixels."""

    def __init__(self, pixels: Pixels) -> None:
        self.height, self.width = pixels.shape[:2]
        self._octaves = {0: pack(pixels)}

    def cut(self, box: Box, height: int, width: int) -> Array:
        """The (height, width) packed pixels that tile `box`."""
        x1, y1, x2, y2 = map(float, box)
        step_x, step_y = (x2 - x1) / width, (y2 - y1) / height
        octave = max(math.floor(math.log2(min(step_x, step_y)) + 1e-6), 0)
        x1, y1, step_x, step_y = (value / 2**octave for value in (x1, y1, step_x, step_y))
        return _resample(self._octave(octave), x1, y1, step_x, step_y, int(height), int(width))

    def _octave(self, number: int) -> Array:
        # Threads that race here compute the same pixels, so no lock is needed.
        if number not in self._octaves:
            larger = self._octave(number - 1)
            height, width = ((side + 1) // 2 for side in larger.shape)
            self._octaves[number] = _resample(larger, 0.0, 0.0, 2.0, 2.0, height, width)
        return self._octaves[number]


def pack(pixels: Pixels) -> Array:
    """RGB pixels as one uint32 each."""
    packed = np.empty(pixels.shape[:2], np.uint32)
    # One array type, whether or not the caller's is writable, spares a second compilation.
    colours = np.ascontiguousarray(pixels).reshape(-1)
    colours.flags.writeable = False
    _pack(colours, packed.reshape(-1))
    return packed


@kernel
def _pack(colours: Array, packed: Array) -> None:
    for i in range(len(packed)):
        red, green, blue = colours[3 * i], colours[3 * i + 1], colours[3 * i + 2]
        packed[i] = np.uint32(red) | np.uint32(green) << 8 | np.uint32(blue) << 16


@kernel
def _taps(start: float, step: float, count: int, limit: int) -> tuple[Array, Array]:
    """Source indices and weights that sum to 256, each (taps, count), with taps a multiple of 3."""
    span = max(step, 1.0)
    taps = 3 * ((math.ceil(span - 1e-6) + 3) // 3)
    indices = np.empty((taps, count), np.uint32)
    weights = np.empty((taps, count), np.uint16)
    for i in range(count):
        low = start + (i + 0.5) * step - span / 2
        first = math.floor(low)
        given = 0
        for tap in range(taps):
            covered = int(min((first + tap + 1 - low) / span, 1.0) * 256 + 0.5)
            indices[tap, i] = min(max(first + tap, 0), limit - 1)
            weights[tap, i] = covered - given
            given = covered
    return indices, weights


@kernel
def _resample(
    source: Array, x: float, y: float, step_x: float, step_y: float, height: int, width: int
) -> Array:
    rows, row_weights = _taps(y, step_y, height, source.shape[0])
    columns, column_weights = _taps(x, step_x, width, source.shape[1])
    left, right = columns[0, 0], columns[-1, -1] + 1
    target = np.empty((height, width), np.uint32)
    source_bytes, target_bytes = source.view(np.uint8), target.view(np.uint8)
    # Each colour gets 16 bits of a uint64, so weighted sums never carry into the next one.
    blended, sums = np.empty(source.shape[1], np.uint64), np.empty(width, np.uint64)
    blended_lanes, sum_lanes = blended.view(np.uint16)[4 * left : 4 * right], sums.view(np.uint16)
    for row in range(height):
        for i in range(len(blended_lanes)):
            blended_lanes[i] = 128
        for tap in range(0, len(rows), 3):
            a = source_bytes[rows[tap, row], 4 * left : 4 * right]
            b = source_bytes[rows[tap + 1, row], 4 * left : 4 * right]
            c = source_bytes[rows[tap + 2, row], 4 * left : 4 * right]
            wa, wb, wc = row_weights[tap, row], row_weights[tap + 1, row], row_weights[tap + 2, row]
            shift = np.uint16(8 if tap + 3 == len(rows) else 0)
            for i in range(len(blended_lanes)):
                blended_lanes[i] = np.uint16(blended_lanes[i] + a[i] * wa + b[i] * wb + c[i] * wc) >> shift
        for i in range(len(sum_lanes)):
            sum_lanes[i] = 128
        for tap in range(0, len(columns), 3):
            for i in range(width):
                sums[i] += (
                    blended[columns[tap, i]] * column_weights[tap, i]
                    + blended[columns[tap + 1, i]] * column_weights[tap + 1, i]
                    + blended[columns[tap + 2, i]] * column_weights[tap + 2, i]
                )
        out = target_bytes[row]
        for i in range(len(out)):
            out[i] = sum_lanes[i] >> 8
    return target
