"""Flows by block matching (section 4 of the paper)."""

import numpy as np

from pliant.arrays import Array


def match_blocks(template: Array, examples: Array, *, block: int = 5, reach: int = 2) -> Array:
    """Integer flows (N, rows, columns, 2) from `template` to each of the (N, rows, columns, channels) examples.

    Each cell moves, by at most `reach` cells, to where the dot product of the `block` × `block` cells
    around it is highest. Cells outside the grids count as zero, and ties go to the shortest move.
    """
    from scipy.ndimage import uniform_filter

    rows, columns = template.shape[:2]
    padded = np.pad(examples, ((0, 0), (reach, reach), (reach, reach), (0, 0)))
    steps = range(-reach, reach + 1)
    moves = np.array(sorted(((dx, dy) for dy in steps for dx in steps), key=lambda move: np.hypot(*move)))
    products = np.stack(
        [
            np.einsum("nyxc,yxc->nyx", padded[:, top : top + rows, left : left + columns], template)
            for left, top in moves + reach
        ]
    )
    return moves[uniform_filter(products, (1, 1, block, block), mode="constant").argmax(axis=0)]
