"""Cutting what the heads see out of an image: any window, turned, recoloured, and grey beyond the edge."""

from typing import NamedTuple

import numpy as np

from pliant.features.resampling import Octaves
from pliant.numerics import boxes
from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.kernels import kernel

OUTSIDE = 118
SAME_COLOURS = np.eye(3, 4, dtype=np.float32)


class Turn(NamedTuple):
    """One of the eight symmetries of a square: the flips come first, then the swap of x and y."""

    flip_x: bool = False
    flip_y: bool = False
    swap: bool = False

    def points(self, points: Array) -> Array:
        """Where (..., 2) points of the unit square go."""
        flipped = np.where([self.flip_x, self.flip_y], 1 - points, points)
        return flipped[..., ::-1] if self.swap else flipped

    def boxes(self, found: Array) -> Array:
        return np.sort(self.points(found.reshape(-1, 2, 2)), axis=1).reshape(-1, 4)

    def pixels(self, pixels: Array) -> Array:
        flipped = pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return flipped.swapaxes(0, 1) if self.swap else flipped

    @property
    def inverse(self) -> "Turn":
        return Turn(self.flip_y, self.flip_x, True) if self.swap else self


UPRIGHT = Turn()


def cut(
    image: Octaves,
    window: Array,
    out: Pixels,
    turn: Turn = UPRIGHT,
    colours: Array = SAME_COLOURS,
    kept: Array | None = None,
) -> None:
    """Fill the RGB picture `out`, with grey outside `kept`. `colours` is a (3, 4) affine map of RGB."""
    rows, columns = out.shape[1::-1] if turn.swap else out.shape[:2]
    packed = image.cut(tuple(window), rows, columns)
    height, width = image.layout[0, 1:].tolist()
    x1, y1, x2, y2 = window.tolist()
    across, down = columns / (x2 - x1), rows / (y2 - y1)
    left, top, right, bottom = (
        (0, 0, width, height) if kept is None else boxes.clip(kept, width, height).tolist()
    )
    left, right = (max(round((edge - x1) * across), 0) for edge in (left, right))
    top, bottom = (max(round((edge - y1) * down), 0) for edge in (top, bottom))
    if colours is not SAME_COLOURS:
        _recolour(packed.reshape(-1), colours)
    packed[:top] = packed[bottom:] = packed[:, :left] = packed[:, right:] = OUTSIDE * 0x010101
    _unpack(np.ascontiguousarray(turn.pixels(packed)).reshape(-1), out.reshape(-1))


def to_window(found: Array, window: Array) -> Array:
    """(..., 2K) coordinates, x and y in turn, as shares of the sides of the (..., 4) window."""
    count = found.shape[-1] // 2
    return (found - np.tile(window[..., :2], count)) / np.tile(window[..., 2:] - window[..., :2], count)


def from_window(found: Array, window: Array) -> Array:
    count = found.shape[-1] // 2
    return found * np.tile(window[..., 2:] - window[..., :2], count) + np.tile(window[..., :2], count)


@kernel
def _recolour(packed: Array, colours: Array) -> None:
    (a, b, c, d), (e, f, g, h), (j, k, m, n) = colours[0], colours[1], colours[2]
    low, high = np.float32(0), np.float32(255)
    for i in range(len(packed)):
        value = np.int32(packed[i])
        red, green = np.float32(np.int32(value & 255)), np.float32(np.int32(value >> 8 & 255))
        blue = np.float32(np.int32(value >> 16 & 255))
        packed[i] = (
            np.int32(min(max(a * red + b * green + c * blue + d, low), high))
            | np.int32(min(max(e * red + f * green + g * blue + h, low), high)) << 8
            | np.int32(min(max(j * red + k * green + m * blue + n, low), high)) << 16
        )


@kernel
def _unpack(packed: Array, out: Array) -> None:
    for i in range(len(packed)):
        out[3 * i], out[3 * i + 1], out[3 * i + 2] = (
            packed[i] & 255,
            packed[i] >> 8 & 255,
            packed[i] >> 16 & 255,
        )
