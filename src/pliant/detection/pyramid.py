"""Feature pyramids, in pieces of bounded size.

A level is a grid of square cells that starts at the view's top left corner. A *place* is a cell corner
of a level, inside the view or on its edge; a template of any shape is put there by its middle, so it may
leave the image by up to half. Cells outside the view hold the features' padding.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pliant import boxes
from pliant.arrays import Array
from pliant.detection.correlation import Windows, flat_cells
from pliant.detection.view import View
from pliant.errors import ImageError
from pliant.kernels import kernel
from pliant.parallel import map_work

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
    return Tile(cell, 0, 0, max(round(view.size[1] / cell), 1) + 1, max(round(view.size[0] / cell), 1) + 1)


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
        self.view, self._tiles, self._ratio = view, tiles, footprint.ratio
        self._coded = np.asarray if exact else view.features.rounding.encode
        self._padding = self._coded(view.features.padding)
        uses = [(1, 0), (footprint.ratio, footprint.margin)] if footprint.ratio else [(1, 0)]
        # A level serves its own roots and the fine templates of the level an octave above.
        grids: dict[int, Tile] = {}
        for tile in tiles:
            for ratio, margin in uses:
                needed = _cells_read(tile, footprint.shape, ratio, margin)
                key = _key(needed.cell)
                grids[key] = _union(grids[key], needed) if key in grids else needed
        ends = np.cumsum([math.prod(grid.shape) for grid in grids.values()]).tolist()
        starts = dict(zip(grids, [0, *ends], strict=False))
        self._flat = flat_cells(ends[-1] * view.features.channels, self._padding.dtype)
        view.source  # noqa: B018  # prepared once, before the threads share it
        for _ in map_work(lambda key: self._fill(grids[key], starts[key]), grids, jobs):
            pass

        table = np.empty((len(tiles), 8), np.int64)
        for line, tile in zip(table, tiles, strict=True):
            line[:4] = tile[1:]
            for at, ratio in ((4, 1), (6, footprint.ratio or 1)):
                grid, start = grids[_key(tile.cell / ratio)], starts[_key(tile.cell / ratio)]
                line[at : at + 2] = start - grid.top * grid.shape[1] - grid.left, grid.shape[1]
        counts = [math.prod(tile.shape) for tile in tiles]
        self.cells = np.repeat([tile.cell for tile in tiles], counts)
        self._places = np.empty((6, len(self.cells)), np.int64)
        _list_places(table, footprint.ratio or 1, self._places)

    def __len__(self) -> int:
        return len(self.cells)

    def between(self, smallest: float, largest: float) -> slice:
        """The places whose cell size lies in this range."""
        return slice(*np.searchsorted(self.cells, [smallest * (1 - 1e-9), largest * (1 + 1e-9)]).tolist())

    def squares(self, places: slice, shape: Shape) -> tuple[Array, Array, Array, Array]:
        """Cover the whole tiles in `places` with rectangles of places of this shape.

        Returns the first place of each rectangle, and for each place its rectangle, row and column there.
        """
        firsts, squares, down, across = [], [], [], []
        start = covered = 0
        for rows, columns in (tile.shape for tile in self._tiles):
            if places.start <= start < places.stop:
                row, column = np.divmod(np.arange(rows), shape[0]), np.divmod(np.arange(columns), shape[1])
                corners = np.arange(0, rows, shape[0])[:, None] * columns + np.arange(0, columns, shape[1])
                firsts.append(start + corners.ravel())
                squares.append((covered + row[0][:, None] * corners.shape[1] + column[0]).ravel())
                down.append(np.repeat(row[1], columns))
                across.append(np.tile(column[1], rows))
                covered += corners.size
            start += rows * columns
        return np.concatenate(firsts), np.concatenate(squares), np.concatenate(down), np.concatenate(across)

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

    def _fill(self, grid: Tile, start: int) -> None:
        features, level = self.view.features, whole_level(self.view, grid.cell)
        top, left = max(grid.top, 0), max(grid.left, 0)
        bottom, right = min(grid.bottom, level.bottom - 1), min(grid.right, level.right - 1)
        if bottom > top and right > left:
            box = (left * grid.cell, top * grid.cell, right * grid.cell, bottom * grid.cell)
            inside = self.view.sample(box, bottom - top, right - left).reshape(bottom - top, -1)
        else:
            inside = np.empty((0, 0), np.float32)
        target = self._flat[start * features.channels :][: math.prod(grid.shape) * features.channels]
        _pad(
            self._coded(inside),
            top - grid.top,
            left - grid.left,
            self._padding,
            target.reshape(grid.shape[0], -1),
        )


@lru_cache(maxsize=1024)
def _key(cell: float) -> int:
    return round(math.log2(cell) * 1e6)


def _cells_read(tile: Tile, shape: Shape, ratio: int, margin: int) -> Tile:
    rows, columns = shape
    return Tile(
        tile.cell / ratio,
        (tile.top - rows // 2) * ratio - margin,
        (tile.left - columns // 2) * ratio - margin,
        (tile.bottom - 1 + rows - rows // 2) * ratio + margin,
        (tile.right - 1 + columns - columns // 2) * ratio + margin,
    )


def _union(a: Tile, b: Tile) -> Tile:
    return Tile(
        a.cell, min(a.top, b.top), min(a.left, b.left), max(a.bottom, b.bottom), max(a.right, b.right)
    )


@kernel
def _pad(inside: Array, top: int, left: int, padding: Array, target: Array) -> None:
    channels = len(padding)
    blank = np.empty(target.shape[1], target.dtype)
    for cell in range(len(blank) // channels):
        for channel in range(channels):
            blank[cell * channels + channel] = padding[channel]
    for row in range(len(target)):
        out = target[row]
        if top <= row < top + len(inside):
            source, middle, after = (
                inside[row - top],
                out[left * channels :],
                out[left * channels + inside.shape[1] :],
            )
            for i in range(left * channels):
                out[i] = blank[i]
            for i in range(len(source)):
                middle[i] = source[i]
            for i in range(len(after)):
                after[i] = blank[i]
        else:
            for i in range(len(out)):
                out[i] = blank[i]


@kernel
def _list_places(table: Array, ratio: int, places: Array) -> None:
    """Rows of `places`: column, row, then the start and stride of the root cells and of the fine cells."""
    at = 0
    for tile in table:
        for row in range(tile[0], tile[2]):
            for column in range(tile[1], tile[3]):
                places[0, at], places[1, at] = column, row
                places[2, at], places[3, at] = tile[4] + row * tile[5] + column, tile[5]
                places[4, at], places[5, at] = tile[6] + ratio * (row * tile[7] + column), tile[7]
                at += 1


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
