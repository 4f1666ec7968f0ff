"""HOG as `Features`: the paper's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pliant.arrays import Array, Pixels
from pliant.errors import OptionError
from pliant.features.glyphs import draw_glyphs
from pliant.features.gradients import CHANNELS, HIGHEST, gradient_histograms
from pliant.features.resampling import Box, Octaves, pack
from pliant.features.rounding import Rounding
from pliant.features.whitening import Whitening, shipped_whitening
from pliant.images import ImageLike, read_image

_MIRRORED = [*((9 - np.arange(18)) % 18), *(18 + -np.arange(9) % 9), 29, 30, 27, 28, 31]


class Hog:
    """31 channels of gradient directions, and one that marks the outside of the image."""

    name = "hog"
    channels = CHANNELS
    cell_size = 8
    fine_ratio = 2
    smoothness = 0.35
    levels_per_octave = 5
    template_cells = (30, 78)
    context_cells = 0
    rounding = Rounding(np.zeros(channels), HIGHEST)

    def __init__(self) -> None:
        self.padding = np.zeros(self.channels, np.float32)
        self.padding[CHANNELS - 1] = 1
        self._mirrored = np.array([*_MIRRORED, *range(CHANNELS, self.channels)])

    @property
    def whitening(self) -> Whitening:
        return shipped_whitening(self.channels)

    def fitted(self, images: Sequence[ImageLike], jobs: int = 1) -> "Hog":
        return self

    def prepare(self, pixels: Pixels, keep: bool = True) -> Octaves:
        return Octaves(pixels)

    def sample(self, source: Octaves, box: Box, rows: int, columns: int) -> Array:
        x1, y1, x2, y2 = box
        step_x, step_y = (x2 - x1) / columns, (y2 - y1) / rows
        # Cells of half the size see all that an enlarged image would show, in a quarter of the pixels.
        cell = self.cell_size if min(step_x, step_y) > 0.999 * self.cell_size else self.cell_size // 2
        with_border = (x1 - step_x, y1 - step_y, x2 + step_x, y2 + step_y)
        cells = np.empty((rows, columns, self.channels), np.float32)
        gradient_histograms(source.cut(with_border, (rows + 2) * cell, (columns + 2) * cell), cell, cells)
        return cells

    def mirror(self, cells: Array) -> Array:
        return np.take(cells[..., ::-1, :], self._mirrored, axis=-1)

    def render(self, weights: Array) -> Pixels:
        return draw_glyphs(weights[..., :9] + weights[..., 9:18] + weights[..., 18:27])

    def state(self) -> dict[str, Any]:
        return {"name": self.name}


def hog(image: ImageLike, cell_size: int = 8) -> Array:
    """HOG features of a path, PIL image or RGB array, as (rows, columns, 32) float32.

    The image is covered by the nearest whole number of cells, and the outer ones are dropped: cell
    (0, 0) starts at pixel (`cell_size`, `cell_size`). Channels are 18 signed directions, 9 unsigned
    ones, 4 energies, and truncation, which is 0 inside an image.
    """
    if not isinstance(cell_size, int | np.integer) or cell_size < 2:
        raise OptionError(f"cell_size must be a whole number of pixels, at least 2, not {cell_size!r}")
    pixels = read_image(image)
    down, across = (int(side / cell_size + 0.5) for side in pixels.shape[:2])
    cells = np.empty((max(down - 2, 0), max(across - 2, 0), CHANNELS), np.float32)
    if cells.size:
        packed = pack(pixels)[: down * cell_size, : across * cell_size]
        missing = (0, down * cell_size - packed.shape[0]), (0, across * cell_size - packed.shape[1])
        gradient_histograms(np.pad(packed, missing, mode="edge"), int(cell_size), cells)
    return cells
