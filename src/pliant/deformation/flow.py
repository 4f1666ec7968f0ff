"""A flow as the sparse matrix D of the paper's Eq. 4.

`D x` samples the features x at cell + flow, bilinearly, clamped at the border. `Dᵀ w` spreads each cell
of the template w onto the same four places. Either way the score is wᵀ D x.
"""

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel


def bilinear_taps(flow: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The rows of D for a (..., rows, columns, 2) flow into a grid of `shape`.

    Returns flat cell indices and their weights, each (..., rows · columns, 4).
    """
    rows, columns = flow.shape[-3:-1]
    flows = np.ascontiguousarray(flow, np.float64).reshape(-1, rows, columns, 2)
    size = (len(flows), rows * columns, 4)
    indices, weights = np.empty(size, np.int64), np.empty(size, np.float32)
    for own_flow, own_indices, own_weights in zip(flows, indices, weights, strict=True):
        fill_taps(own_flow, shape[0], shape[1], own_indices, own_weights)
    return indices.reshape(*flow.shape[:-3], *size[1:]), weights.reshape(*flow.shape[:-3], *size[1:])


def warp(cells: Array, flow: Array) -> Array:
    """D x: (rows, columns, channels) `cells` sampled at cell + flow, on the flow's grid."""
    warped = np.empty((*flow.shape[:2], cells.shape[2]), np.float32)
    gather_cells(_flat(cells), *bilinear_taps(flow, cells.shape), warped.reshape(-1))
    return warped


def spread(template: Array, flow: Array) -> Array:
    """Dᵀ w: the (rows, columns, channels) template with each cell moved by its flow."""
    deformed = np.zeros(template.shape, np.float32)
    scatter_cells(_flat(template), *bilinear_taps(flow, template.shape), deformed.reshape(-1))
    return deformed


def _flat(cells: Array) -> Array:
    return np.ascontiguousarray(cells, np.float32).reshape(-1)


@kernel
def fill_taps(flow: Array, height: int, width: int, indices: Array, weights: Array) -> None:
    """`bilinear_taps` of one flow, for other kernels."""
    for row in range(flow.shape[0]):
        for column in range(flow.shape[1]):
            x = min(max(column + flow[row, column, 0], 0), width - 1)
            y = min(max(row + flow[row, column, 1], 0), height - 1)
            left, top, cell = int(x), int(y), row * flow.shape[1] + column
            for tap in range(4):
                down, across = tap >> 1, tap & 1
                indices[cell, tap] = min(top + down, height - 1) * width + min(left + across, width - 1)
                weights[cell, tap] = (y - top if down else 1 - y + top) * (
                    x - left if across else 1 - x + left
                )


@kernel
def gather_cells(cells: Array, indices: Array, weights: Array, out: Array) -> None:
    """out = D cells, on flat arrays."""
    channels = len(out) // len(indices)
    for cell in range(len(indices)):
        target = out[cell * channels : (cell + 1) * channels]
        a, b = cells[indices[cell, 0] * channels :], cells[indices[cell, 1] * channels :]
        c, d = cells[indices[cell, 2] * channels :], cells[indices[cell, 3] * channels :]
        wa, wb, wc, wd = weights[cell, 0], weights[cell, 1], weights[cell, 2], weights[cell, 3]
        for i in range(channels):
            target[i] = wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@kernel
def scatter_cells(cells: Array, indices: Array, weights: Array, out: Array) -> None:
    """out += Dᵀ cells, on flat arrays."""
    channels = len(cells) // len(indices)
    for cell in range(len(indices)):
        source = cells[cell * channels : (cell + 1) * channels]
        for tap in range(4):
            target, weight = out[indices[cell, tap] * channels :], weights[cell, tap]
            for i in range(channels):
                target[i] += weight * source[i]
