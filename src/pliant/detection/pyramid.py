"""Feature pyramids, in pieces of bounded size.

A level is a grid of square cells that starts at the view's top left corner. A *place* is a cell corner
of a level, inside the view or on its edge; a template of any shape is put there by its middle, so it may
leave the image by up to half. Cells outside the view hold the features' padding.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pliant.detection.correlation import Windows, flat_cells
from pliant.detection.layout import cells_along, lay_out, pad_into
from pliant.detection.view import View
from pliant.errors import ImageError
from pliant.execution.parallel import map_work, thread_count
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

Shape = tuple[int, int]
MAX_PLACES_A_LEVEL = 25_000_000
_TILE_SIDE = 200
_PLACES_AT_ONCE = 50_000


class Tile(NamedTuple):
    """A rectangle of the level whose cells are `cell` pixels wide; half-open, in cells."""

    cell: float
    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left


class Footprint(NamedTuple):
    """What a template reads: root cells, and `ratio` times as many fine ones (or 0) with a `margin`."""

    shape: Shape
    ratio: int = 0
    margin: int = 0

    @property
    def fine_shape(self) -> Shape:
        rows, columns = self.shape
        return rows * self.ratio + 2 * self.margin, columns * self.ratio + 2 * self.margin

    @classmethod
    def covering(cls, footprints: Iterable["Footprint"]) -> "Footprint":
        shapes, ratios, margins = zip(*footprints, strict=True)
        return cls(
            (max(shape[0] for shape in shapes), max(shape[1] for shape in shapes)), max(ratios), max(margins)
        )


class Placements(NamedTuple):
    """One template's windows at some places: its root cells, and its fine cells without their margin."""

    root: Windows
    fine: Windows


def cell_sizes(smallest: float, largest: float, base: float, levels_per_octave: int) -> list[float]:
    """The sizes base · 2^(level / levels_per_octave) nearest to each end of a range, and all between."""
    first, last = (round(levels_per_octave * math.log2(size / base)) for size in (smallest, largest))
    return [base * 2 ** (level / levels_per_octave) for level in range(first, last + 1)]


def whole_level(view: View, cell: float) -> Tile:
    """Every place of a level."""
    return Tile(cell, 0, 0, cells_along(view.size[1], cell) + 1, cells_along(view.size[0], cell) + 1)


def pieces(view: View, cells: Iterable[float]) -> Iterator[list[Tile]]:
    """Every place of these levels, in groups that are small enough to hold at once."""
    group: list[Tile] = []
    places = 0
    for cell in cells:
        for tile in _tiles(view, whole_level(view, cell)):
            count = math.prod(tile.shape)
            if group and (places + count > _PLACES_AT_ONCE or group[-1].cell == cell):
                yield group
                group, places = [], 0
            group.append(tile)
            places += count
    if group:
        yield group


def _tiles(view: View, level: Tile) -> list[Tile]:
    if max(level.shape) <= _TILE_SIDE:
        return [level]
    if math.prod(level.shape) > MAX_PLACES_A_LEVEL:
        raise ImageError(
            f"objects so small cannot be searched for in an image of {view.image_size[0]}×"
            f"{view.image_size[1]} pixels: raise the smallest size, or cut the image into parts"
        )
    rows, columns = (
        np.linspace(0, side, -(-side // _TILE_SIDE) + 1).astype(int).tolist() for side in level.shape
    )
    return [
        Tile(level.cell, top, left, bottom, right)
        for top, bottom in pairwise(rows)
        for left, right in pairwise(columns)
    ]


class Pyramid:
    """The cells that a `footprint` reads from the places of some tiles, at most one a level, finest first.

    Places are numbered through the tiles, row by row. `cells` gives each one's cell size. Unless `exact`, the
    features are rounded to bytes.
    """

    def __init__(
        self, view: View, tiles: list[Tile], footprint: Footprint, jobs: int | None = 1, exact: bool = False
    ) -> None:
        self.view, self._ratio = view, footprint.ratio
        features, listed = view.features, np.array(tiles, float)
        grids, self.cells, self._places = lay_out(
            listed, *footprint.shape, *footprint[1:], *map(float, view.size)
        )
        coded = np.asarray if exact else features.quantizer.encode
        padding = coded(features.padding)
        self._flat = flat_cells(int(grids[-1]["stop"]) * features.channels, padding.dtype)

        def fill(some: Array) -> None:
            seen = some[some["shape"].all(axis=1)]
            boxes, shapes = np.array(seen["box"]), np.array(seen["shape"])
            pad_into(coded(view.sample_many(boxes, shapes)), some, padding, self._flat)

        view.source  # noqa: B018  # prepared once, before the threads share it
        for _ in map_work(fill, [grids] if thread_count(jobs) == 1 else grids[:, None], jobs):
            pass

    def __len__(self) -> int:
        return len(self.cells)

    def between(self, smallest: float, largest: float) -> slice:
        """The places whose cell size lies in this range."""
        return slice(*np.searchsorted(self.cells, [smallest * (1 - 1e-9), largest * (1 + 1e-9)]).tolist())

    def roots(self, places: Array | slice, shape: Shape) -> Windows:
        return self.placements(places, shape).root

    def placements(self, places: Array | slice, shape: Shape) -> Placements:
        which = np.arange(*places.indices(len(self))) if isinstance(places, slice) else places
        starts, strides, fine_starts, fine_strides = _corners(self._places, which, *shape, self._ratio)
        channels = self.view.features.channels
        return Placements(
            Windows(self._flat, channels, starts, strides),
            Windows(self._flat, channels, fine_starts, fine_strides),
        )

    def boxes(self, places: Array | slice, shape: Shape | Array, extent: Array) -> Array:
        """(N, 4) unclipped boxes in the image, `extent` cells wide and high, amid these windows."""
        cells = self.cells[places, None]
        middles = (self._places[:2, places].T + np.asarray(shape)[..., ::-1] % 2 / 2) * cells
        return boxes.around(self.view.to_image(middles), self.view.enclosing(extent * cells))


@kernel
def _corners(
    places: Array, which: Array, rows: int, columns: int, ratio: int
) -> tuple[Array, Array, Array, Array]:
    corners = np.empty((4, len(which)), np.int64)
    for line in range(0, 4, 2):
        scale = ratio if line else 1
        middles, strides = places[line + 2], places[line + 3]
        for i in range(len(which)):
            stride = strides[np.uint64(which[i])]
            corners[line, i] = middles[np.uint64(which[i])] - scale * (rows // 2 * stride + columns // 2)
            corners[line + 1, i] = stride
    return corners[0], corners[1], corners[2], corners[3]
