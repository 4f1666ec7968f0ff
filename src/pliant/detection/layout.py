"""Where each level of a pyramid lies in its one flat array, and the padding around it."""

import numpy as np
from numba.extending import register_jitable

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

# The rows and columns from `first` to `end` of a level, which lie from `start` to `stop` in the flat array.
# Of them, `shape` are inside the view, where they tile `box`.
_GRID = np.dtype(
    [
        *[("cell", "f8"), ("first", "i8", 2), ("end", "i8", 2), ("start", "i8"), ("stop", "i8")],
        *[("shape", "i8", 2), ("box", "f8", 4)],
    ]
)


@register_jitable
def cells_along(size: float, cell: float) -> int:
    return max(round(size / cell), 1)


@kernel
def lay_out(
    tiles: Array, rows: int, columns: int, ratio: int, margin: int, width: float, height: float
) -> tuple[Array, Array, Array]:
    """The `_GRID` records that a footprint reads from the tiles, and each place's cell size and table.

    The table's rows are column, row, then the start and stride of the root cells and of the fine cells.
    """
    grids, owners, count = np.empty(2 * len(tiles), _GRID), np.empty((len(tiles), 2), np.int64), 0
    # A level serves its own roots and the fine templates of the level an octave above.
    uses = (1, 0), (max(ratio, 1), margin)
    total = 0
    for at, tile in enumerate(tiles):
        total += int((tile[3] - tile[1]) * (tile[4] - tile[2]))
        for use, (scale, extra) in enumerate(uses):
            owner, cell = 0, tile[0] / scale
            while owner < count and abs(grids[owner].cell - cell) > 1e-6 * cell:
                owner += 1
            grid, new = grids[owner], owner == count
            owners[at, use], count, grid.cell = owner, count + new, cell if new else grid.cell
            for axis, side in enumerate((rows, columns)):
                first = (int(tile[1 + axis]) - side // 2) * scale - extra
                end = (int(tile[3 + axis]) - 1 + side - side // 2) * scale + extra
                grid.first[axis] = first if new else min(first, grid.first[axis])
                grid.end[axis] = end if new else max(end, grid.end[axis])

    stop = 0
    for grid in grids[:count]:
        grid.start = stop
        grid.stop = stop = stop + (grid.end[0] - grid.first[0]) * (grid.end[1] - grid.first[1])
        for axis, size in enumerate((height, width)):
            first, end = max(grid.first[axis], 0), min(grid.end[axis], cells_along(size, grid.cell))
            grid.shape[axis] = max(end - first, 0)
            grid.box[1 - axis], grid.box[3 - axis] = first * grid.cell, end * grid.cell

    cells, places = np.empty(total), np.empty((6, total), np.int64)
    for use, (scale, _) in enumerate(uses):
        place = 0
        for at, tile in enumerate(tiles):
            grid = grids[owners[at, use]]
            stride = grid.end[1] - grid.first[1]
            origin = grid.start - grid.first[0] * stride - grid.first[1]
            for row in range(int(tile[1]), int(tile[3])):
                for column in range(int(tile[2]), int(tile[4])):
                    cells[place], places[0, place], places[1, place] = tile[0], column, row
                    places[2 + 2 * use, place] = origin + scale * (row * stride + column)
                    places[3 + 2 * use, place] = stride
                    place += 1
    return grids[:count], cells, places


@kernel
def pad_into(inside: Array, grids: Array, padding: Array, flat: Array) -> None:
    """Lay the (cells, channels) that lie `inside` the view into their grids, with padding around them."""
    channels, source = len(padding), inside.reshape(-1)
    for grid in grids:
        target = flat[grid.start * channels : grid.stop * channels].reshape(grid.end[0] - grid.first[0], -1)
        blank = np.empty(target.shape[1], flat.dtype)
        for cell in range(len(blank) // channels):
            for channel in range(channels):
                blank[cell * channels + channel] = padding[channel]
        top, left, length = (
            max(-grid.first[0], 0),
            max(-grid.first[1], 0) * channels,
            grid.shape[1] * channels,
        )
        for row in range(len(target)):
            out = target[row]
            for i in range(len(out)):
                out[i] = blank[i]
            if top <= row < top + grid.shape[0]:
                middle = out[left:]
                for i in range(length):
                    middle[i] = source[i]
                source = source[length:]
