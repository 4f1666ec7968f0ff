"""Templates as pictures: a stroke along each edge direction that a cell rewards."""

import numpy as np

from pliant.numerics.arrays import Array, Pixels

GLYPH_SIZE = 20


def draw_glyphs(strengths: Array) -> Pixels:
    """White strokes on black for the positive ones of (rows, columns, directions) gradient weights."""
    rows, columns, count = strengths.shape
    y, x = np.mgrid[:GLYPH_SIZE, :GLYPH_SIZE] - (GLYPH_SIZE - 1) / 2
    angles = (np.arange(count) * np.pi / count)[:, None, None]
    off_edge = np.abs(x * np.cos(angles) + y * np.sin(angles))
    strokes = np.clip(1.4 - off_edge, 0, 1) * np.clip(GLYPH_SIZE / 2 - np.hypot(x, y), 0, 1)
    glyphs = (np.maximum(strengths, 0)[..., None, None] * strokes).max(axis=2)
    picture = glyphs.transpose(0, 2, 1, 3).reshape(rows * GLYPH_SIZE, columns * GLYPH_SIZE)
    brightest = max(float(np.quantile(strengths, 0.995)), 1e-12)
    return np.repeat((255 * np.minimum(picture / brightest, 1)).astype(np.uint8)[..., None], 3, axis=2)
