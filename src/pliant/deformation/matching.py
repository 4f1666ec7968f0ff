"""Flows by block matching (section 4 of the paper)."""

import numpy as np

from pliant.numerics.arrays import Array


def move_products(template: Array, examples: Array, reach: int = 2) -> Array:
    """[example, y, x, dy + reach, dx + reach]: each cell of `template` times the example's cell at that move.

    `examples` is (N, rows, columns, channels). Cells outside it count as zero.
    """
    padded = np.pad(examples, ((0, 0), (reach, reach), (reach, reach), (0, 0)))
    around = np.lib.stride_tricks.sliding_window_view(padded, (2 * reach + 1,) * 2, axis=(1, 2))
    return np.einsum("nyxcij,yxc->nyxij", around, template)


def match_blocks(template: Array, examples: Array, *, block: int = 5, reach: int = 2) -> Array:
    """Integer flows (N, rows, columns, 2) from `template` to each of the examples.

    Each cell moves, by at most `reach` cells, to where the dot product of the `block` × `block` cells
    around it is highest. Ties go to the shortest move.
    """
    from scipy.ndimage import uniform_filter

    products = move_products(template, examples, reach).reshape(*examples.shape[:3], -1)
    moves = np.indices((2 * reach + 1,) * 2)[::-1].reshape(2, -1).T - reach
    order = np.argsort(np.hypot(*moves.T), kind="stable")
    return moves[order][
        uniform_filter(products[..., order], (1, block, block, 1), mode="constant").argmax(axis=3)
    ]
