"""One image's few runs of the network, from which cells of every size are interpolated.

Level 0 covers the image with a fixed number of cells, whatever its size in pixels. The last level shows
the image slightly enlarged, and those between are about an octave apart. A level is computed when it is
first sampled, in tiles of bounded size.
"""

import hashlib
import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pliant.features.backbones.cache import MemoryCache
from pliant.features.resampling import Box, Octaves, _taps
from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.kernels import kernel

Run = Callable[[Array], Array]
"""From packed pixels to their (rows, columns, channels) cells."""

_MARGIN = 4
_SHORT = 0.1  # the squared length below which a cell, of typical length 1, stays short
_MAX_CELLS = 340  # along the side of a square level


@dataclass(frozen=True)
class LevelLayout:
    """Where a network is run. It is saved with the model, so that later releases run it in the same places.

    The network gives a cell for each `stride` pixels, and wants a multiple of `unit` cells. Level 0 has
    `coarsest`² cells, and the last one shows the image at `enlargement` times its size. Cells come from the
    coarsest level whose own are at most `slack` times as large. A run has about `tile`² cells at most.
    With a `coarsest` of 0, the last level is the only one.
    """

    stride: int
    unit: int
    coarsest: float
    slack: float
    enlargement: float
    tile: int


class Span(NamedTuple):
    """Along one axis, the cells that one run sees, and those of them that are kept."""

    seen: slice
    kept: slice


class Levels:
    def __init__(
        self, pixels: Pixels, layout: LevelLayout, run: Run, memory: MemoryCache | None = None
    ) -> None:
        self._pixels, self._layout, self._run, self._memory = pixels, layout, run, memory
        self._size = pixels.shape[1], pixels.shape[0]
        self._side = math.sqrt(math.prod(self._size))
        finest = min(layout.enlargement * self._side / layout.stride, _MAX_CELLS)
        coarsest = layout.coarsest or finest
        steps = max(math.ceil(math.log2(finest / coarsest) - 0.3), 0)
        self._counts = np.geomspace(coarsest, finest, steps + 1).tolist()
        self._levels: dict[int, Array] = {}
        self._locks = [threading.Lock() for _ in self._counts]

    def holding(self, cells: Array) -> "Levels":
        """With a last level that has been computed already."""
        self._levels[len(self._counts) - 1] = cells
        return self

    def sample(self, box: Box, length: float, cells: Array) -> None:
        """Turn the zeros in `cells` into the cells that tile `box`, of nearly this `length`."""
        rows, columns = cells.shape[:2]
        x1, y1, x2, y2 = map(float, box)
        step_x, step_y, layout = (x2 - x1) / columns, (y2 - y1) / rows, self._layout
        wanted = self._side / math.sqrt(step_x * step_y) / layout.slack
        level = self.level(min(bisect_left(self._counts, wanted), len(self._counts) - 1))
        across, down = level.shape[1] / self._size[0], level.shape[0] / self._size[1]
        _interpolate(level, x1 * across, y1 * down, step_x * across, step_y * down, length, cells)

    def level(self, number: int) -> Array:
        with self._locks[number]:
            if number not in self._levels:
                count = self._counts[number]
                cells = self._memory.get((self._digest, count)) if self._memory else None
                if cells is None:
                    cells = self._compute(number)
                    if self._memory:
                        self._memory.put((self._digest, count), cells)
                self._levels[number] = cells
            return self._levels[number]

    def _compute(self, number: int) -> Array:
        layout = self._layout
        density = self._counts[number] / self._side
        columns, rows = (layout.unit * max(round(side * density / layout.unit), 1) for side in self._size)
        step_x, step_y = self._size[0] / columns, self._size[1] / rows

        def run(down: slice, across: slice) -> Array:
            box = across.start * step_x, down.start * step_y, across.stop * step_x, down.stop * step_y
            height, width = ((span.stop - span.start) * layout.stride for span in (down, across))
            return self._run(self._octaves.cut(box, height, width))

        whole = rows * columns <= layout.tile**2
        strips = [
            [run(down.seen, across.seen)[down.kept, across.kept] for across in _spans(columns, layout, whole)]
            for down in _spans(rows, layout, whole)
        ]
        return (
            np.ascontiguousarray(strips[0][0]) if whole else np.vstack([np.hstack(strip) for strip in strips])
        )

    @cached_property
    def _octaves(self) -> Octaves:
        return Octaves.of(self._pixels)

    @cached_property
    def _digest(self) -> tuple[tuple[int, int], bytes]:
        return self._size, hashlib.sha256(np.ascontiguousarray(self._pixels).data).digest()


def _spans(count: int, layout: LevelLayout, whole: bool) -> Iterator[Span]:
    parts = 1 if whole or count <= layout.tile else -(-count // (layout.tile - 2 * _MARGIN))
    edges = [2 * (count * part // parts // 2) for part in range(parts)] + [count]
    for start, stop in pairwise(edges):
        first = max(start - _MARGIN, 0)
        yield Span(
            slice(first, min(stop + _MARGIN, count)),
            slice(start - first, stop - first),
        )


@kernel
def _interpolate(
    level: Array, x: float, y: float, step_x: float, step_y: float, length: float, cells: Array
) -> None:
    """Each of `cells` is the mean of `level` over its footprint, as `resampling` has it for pixels.

    Means of many cells are shorter than those of few, so all are then brought to nearly one length.
    """
    rows, row_weights = _taps(y, step_y, cells.shape[0], level.shape[0])
    columns, column_weights = _taps(x, step_x, cells.shape[1], level.shape[1])
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            target = cells[row, column]
            for down in range(len(rows)):
                for across in range(len(columns)):
                    weight = np.float32(row_weights[down, row]) * np.float32(
                        column_weights[across, column] / 65536
                    )
                    if weight:
                        source = level[rows[down, row], columns[across, column]]
                        for i in range(len(source)):
                            target[i] += weight * source[i]
            square = np.float32(_SHORT)
            for i in range(len(target)):
                square += target[i] * target[i]
            scale = np.float32(length / np.sqrt(square))
            for i in range(len(target)):
                target[i] *= scale
