"""The data term: what it costs to match each source cell to each target cell within reach."""

import numpy as np

from pliant.alignment.solvers.messages import stride_of
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.numerics.simd import LANES, load, minimum, store


def as_planes(target: Array) -> Array:
    """(..., rows, columns, channels) cells as flat rows of one channel each, with room to overread."""
    flat = target.swapaxes(-1, -2).reshape(*target.shape[:-3], -1)
    return np.concatenate([flat, np.zeros((*flat.shape[:-1], LANES))], axis=-1, dtype=np.float32)


def match_costs(source: Array, target: Array, l1: float, dot: float) -> Array:
    """Costs l1 · |F₂ − F₁|₁ − dot · ⟨F₂, F₁⟩, padded as the message solvers want them.

    `target` has a margin of r cells around the grid of `source`: its real surroundings, so that leaving the
    grid costs what any other move does. The result is (rows, columns, 2r+1, stride).
    """
    side = len(target) - len(source) + 1
    costs = np.empty((*source.shape[:2], side, stride_of(side)), np.float32)
    fill_costs(np.ascontiguousarray(source, np.float32), as_planes(target), l1, dot, costs)
    return costs


@kernel
def fill_costs(source: Array, planes: Array, l1: float, dot: float, costs: Array) -> None:
    """`match_costs` into `costs`, for a target that is already `as_planes`."""
    rows, columns, side, stride = costs.shape
    channels, width, flat = source.shape[2], columns + side - 1, costs.reshape(-1)
    for y in range(rows):
        for x in range(columns):
            cell = source[y, x]
            for row in range(side):
                for lane in range(0, stride, LANES):
                    at = (y + row) * channels * width + x + lane
                    products = gaps = load(planes, at, LANES) * 0
                    if l1:
                        for channel in range(channels):
                            others = load(planes, at + channel * width, LANES)
                            products = products + others * cell[channel]
                            gaps = gaps - minimum(others - cell[channel], others * -1 + cell[channel])
                    else:
                        for channel in range(channels):
                            products = products + load(planes, at + channel * width, LANES) * cell[channel]
                    store(flat, ((y * columns + x) * side + row) * stride + lane, gaps * l1 - products * dot)


@kernel
def add_guide(costs: Array, guide: Array, weights: Array) -> None:
    """Add weights · |guide − u|₁ to padded costs: a (rows, columns, 2) flow as a soft constraint."""
    rows, columns, side, stride = costs.shape
    for y in range(rows):
        for x in range(columns):
            weight = weights[y, x]
            dx, dy = guide[y, x, 0] + np.float32(side // 2), guide[y, x, 1] + np.float32(side // 2)
            for row in range(side if weight else 0):
                for column in range(stride):
                    costs[y, x, row, column] += weight * (
                        abs(np.float32(column) - dx) + abs(np.float32(row) - dy)
                    )
