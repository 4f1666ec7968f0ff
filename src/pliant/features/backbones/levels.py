"""One image's few runs of the network, from which cells of every size are interpolated.

Level 0 covers the image with a fixed number of cells, whatever its size in pixels, and each next level is
finer by a fixed factor. A level is computed when it is first sampled, in tiles of bounded size.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pliant.arrays import Array, Pixels
from pliant.features.backbones.cache import MemoryCache
from pliant.features.resampling import Box, Octaves, _taps
from pliant.kernels import kernel

Run = Callable[[Array, tuple[int, int]], Array]
"""From packed pixels to their (rows, columns, channels) cells."""

_MARGIN = 4
_MOST_CELLS = 340  # along the side of a square level


@dataclass(frozen=True)
class Layout:
    """Where a network is run. It is saved with the model, so that later releases run it in the same places.

    `stride` and `patches` are the network's. Level 0 has `coarsest`² cells, and each next one `factor` times
    as many along a side. Cells come from the coarsest level whose own are at most `slack` times as large,
    but finer levels than 0 enlarge the image by at most `enlargement`. A run has about `tile`² cells at most.
    """

    stride: int
    patches: bool
    coarsest: float
    factor: float
    slack: float
    enlargement: float
    tile: int


class Span(NamedTuple):
    """Along one axis, the cells that one run sees, and those of them that are kept."""

    seen: slice
    kept: slice


class Levels:
    def __init__(self, pixels: Pixels, layout: Layout, run: Run, memory: MemoryCache | None = None) -> None:
        self._pixels, self._layout, self._run, self._memory = pixels, layout, run, memory
        self._size = pixels.shape[1], pixels.shape[0]
        self._side = math.sqrt(math.prod(self._size))
        most = min(layout.enlargement * self._side / layout.stride, _MOST_CELLS)
        self.finest = max(math.floor(math.log(most / layout.coarsest, layout.factor)), 0)
        self._levels: dict[int, Array] = {}
        self._locks = [threading.Lock() for _ in range(self.finest + 1)]

    def sample(self, box: Box, rows: int, columns: int, channels: int) -> Array:
        """The cells that tile `box`, with zeros after the level's own channels."""
        x1, y1, x2, y2 = map(float, box)
        step_x, step_y, layout = (x2 - x1) / columns, (y2 - y1) / rows, self._layout
        wanted = self._side / math.sqrt(step_x * step_y) / layout.slack
        level = self.level(
            min(max(math.ceil(math.log(wanted / layout.coarsest, layout.factor)), 0), self.finest)
        )
        corner = 0.0 if layout.patches else 0.5
        across, down = ((level.shape[1 - axis] - 2 * corner) / self._size[axis] for axis in (0, 1))
        cells = np.zeros((rows, columns, channels), np.float32)
        _interpolate(level, x1 * across + corner, y1 * down + corner, step_x * across, step_y * down, cells)
        return cells

    def level(self, number: int) -> Array:
        with self._locks[number]:
            if number not in self._levels:
                cells = self._memory.get((self._digest, number)) if self._memory else None
                if cells is None:
                    cells = self._compute(number)
                    if self._memory:
                        self._memory.put((self._digest, number), cells)
                self._levels[number] = cells
            return self._levels[number]

    def _compute(self, number: int) -> Array:
        layout = self._layout
        density = layout.coarsest * layout.factor**number / self._side
        # A convolutional network's outer cells lie on the image's edges. An odd count puts those of its
        # second map there too, so that a flipped image has the same grids.
        unit, extra = (1, 0) if layout.patches else (2, 1)
        columns, rows = (unit * max(round(side * density / unit), 1) + extra for side in self._size)
        step_x, step_y = self._size[0] / (columns - extra), self._size[1] / (rows - extra)
        inset = extra * (1 - 1 / layout.stride) / 2

        def run(down: slice, across: slice) -> Array:
            shape = down.stop - down.start, across.stop - across.start
            first, last = inset - extra / 2, -inset - extra / 2
            box = (
                *((across.start + first) * step_x, (down.start + first) * step_y),
                *((across.stop + last) * step_x, (down.stop + last) * step_y),
            )
            height, width = ((count - extra) * layout.stride + extra for count in shape)
            return self._run(self._octaves.cut(box, height, width), shape)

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
        return Octaves(self._pixels)

    @cached_property
    def _digest(self) -> tuple[tuple[int, int], bytes]:
        return self._size, hashlib.sha256(np.ascontiguousarray(self._pixels)).digest()


def _spans(count: int, layout: Layout, whole: bool) -> Iterator[Span]:
    parts = 1 if whole or count <= layout.tile else -(-count // (layout.tile - 2 * _MARGIN))
    edges = [2 * (count * part // parts // 2) for part in range(parts)] + [count]
    for start, stop in pairwise(edges):
        first = max(start - _MARGIN, 0)
        yield Span(
            slice(first, min(stop + _MARGIN + (not layout.patches), count)),
            slice(start - first, stop - first),
        )


@kernel
def _interpolate(level: Array, x: float, y: float, step_x: float, step_y: float, cells: Array) -> None:
    """Add to each of `cells` the mean of `level` over its footprint, as `resampling` does with pixels."""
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
