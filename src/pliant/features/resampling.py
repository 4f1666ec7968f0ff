"""Cutting any box out of an image at any size.

A target pixel is the mean of the source over its footprint, or over one source pixel if that is more
(which is bilinear interpolation). Beyond the image, the edge repeats. Pixels are packed as R, G, B and a
spare byte in one uint32, so that one integer multiplication weights all three colours.
"""

import math
from typing import NamedTuple

import numpy as np

from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.kernels import kernel

Box = tuple[float, float, float, float]


class Octaves(NamedTuple):
    """An image and its repeated halvings, so that a small target never reads many pixels.

    They lie end to end in `pixels`. A row of `layout` has one's start, height and width.
    """

    pixels: Array
    layout: Array

    @classmethod
    def of(cls, pixels: Pixels) -> "Octaves":
        return cls(*_halvings(_colours(pixels), *pixels.shape[:2]))

    def cut(self, box: Box, height: int, width: int) -> Array:
        """The (height, width) packed pixels that tile `box`."""
        return cut_box(*self, np.array(box, float), int(height), int(width))


def pack(pixels: Pixels) -> Array:
    """RGB pixels as one uint32 each."""
    packed = np.empty(pixels.shape[:2], np.uint32)
    _pack(_colours(pixels), packed.reshape(-1))
    return packed


def unpack(packed: Array) -> Pixels:
    """Packed pixels as RGB."""
    pixels = np.empty((*packed.shape, 3), np.uint8)
    for colour in range(3):  # three long loops are far faster than one of three bytes for each pixel
        pixels[..., colour] = packed.view(np.uint8)[..., colour::4]
    return pixels


def _colours(pixels: Pixels) -> Array:
    # One array type, whether or not the caller's is writable, spares a second compilation.
    colours = np.ascontiguousarray(pixels).reshape(-1)
    colours.flags.writeable = False
    return colours


@kernel
def cut_box(pixels: Array, layout: Array, box: Array, height: int, width: int) -> Array:
    """`Octaves.cut`, for other kernels."""
    step_x, step_y = (box[2] - box[0]) / width, (box[3] - box[1]) / height
    octave = min(max(math.floor(math.log2(min(step_x, step_y)) + 1e-6), 0), len(layout) - 1)
    scale, target = 0.5**octave, np.empty((height, width), np.uint32)
    source = _octave(pixels, layout, octave)
    _resample(source, box[0] * scale, box[1] * scale, step_x * scale, step_y * scale, target)
    return target


@kernel
def _halvings(colours: Array, height: int, width: int) -> tuple[Array, Array]:
    layout, count, end = np.empty((32, 3), np.int64), 0, 0
    while not count or layout[count - 1, 1] * layout[count - 1, 2] > 1:
        layout[count, 0], layout[count, 1], layout[count, 2] = end, height, width
        count, end, height, width = count + 1, end + height * width, (height + 1) // 2, (width + 1) // 2
    pixels = np.empty(end, np.uint32)
    _pack(colours, pixels[: len(colours) // 3])
    for number in range(1, count):
        _resample(_octave(pixels, layout, number - 1), 0.0, 0.0, 2.0, 2.0, _octave(pixels, layout, number))
    return pixels, layout[:count]


@kernel
def _octave(pixels: Array, layout: Array, number: int) -> Array:
    start, height, width = layout[number, 0], layout[number, 1], layout[number, 2]
    return pixels[start : start + height * width].reshape(height, width)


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
def _resample(source: Array, x: float, y: float, step_x: float, step_y: float, target: Array) -> None:
    height, width = target.shape
    rows, row_weights = _taps(y, step_y, height, source.shape[0])
    columns, column_weights = _taps(x, step_x, width, source.shape[1])
    left, right = columns[0, 0], columns[-1, -1] + 1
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
