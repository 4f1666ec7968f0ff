"""Flow fields as colours: hue is the direction, saturation the length."""

import numpy as np

from pliant.numerics.arrays import Array


def colour_flow(flow: Array, limit: float | None = None) -> Array:
    """Turn a (rows, columns, 2) flow, x first, into a (rows, columns, 3) RGB uint8 picture.

    No motion is white. Right is red, down yellow-green, left cyan and up violet. Moves of length
    `limit` or more are fully saturated; the default is the longest move.
    """
    dx, dy = np.moveaxis(np.asarray(flow, np.float32), -1, 0)
    lengths = np.hypot(dx, dy)
    if limit is None:
        limit = float(lengths.max(initial=0))
    saturation = np.minimum(lengths / max(limit, 1e-9), 1)
    sixths = np.arctan2(dy, dx) * np.float32(3 / np.pi)
    # A primary stays full within a sixth of a turn of its own hue, and is gone at two sixths.
    away = np.abs((sixths[..., None] - np.array([0, 2, 4], np.float32) + 3) % 6 - 3)
    return np.rint(255 * (1 - saturation[..., None] * np.clip(away - 1, 0, 1))).astype(np.uint8)
