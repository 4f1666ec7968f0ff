"""HOG as `Features`: the paper's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pliant.errors import OptionError
from pliant.features.glyphs import draw_glyphs
from pliant.features.gradients import CHANNELS, HIGHEST, gradient_histograms
from pliant.features.quantizer import Quantizer
from pliant.features.resampling import Box, Octaves, cut_box, pack
from pliant.features.whitening import Whitening, shipped_whitening
from pliant.io.images import ImageLike, read_image
from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.kernels import kernel

_MIRRORED = [*((9 - np.arange(18)) % 18), *(18 + -np.arange(9) % 9), 29, 30, 27, 28, 31]


class Hog:
    """31 channels of gradient directions, and one that marks the outside of the image."""

    name = "hog"
    legend = "A stroke marks an edge that a cell rewards: the brighter, the more."
    channels = CHANNELS
    cell_size = 8
    fine_ratio = 2
    smoothness = 0.35
    distinctive = False
    levels_per_octave = 5
    quantizer = Quantizer(np.zeros(channels), HIGHEST)

    def __init__(self) -> None:
        self.padding = np.zeros(self.channels, np.float32)
        self.padding[CHANNELS - 1] = 1
        self._mirrored = np.array([*_MIRRORED, *range(CHANNELS, self.channels)])

    @property
    def whitening(self) -> Whitening:
        return shipped_whitening(self.channels)

    def fitted(self, images: Sequence[ImageLike], jobs: int = 1) -> "Hog":
        return self

    def detailed(self, cells: int) -> "Hog":
        return self

    def prepare(self, pixels: Pixels, keep: bool = True) -> Octaves:
        return Octaves.of(pixels)

    def sample(self, source: Octaves, box: Box, rows: int, columns: int) -> Array:
        cells = self.sample_many(source, np.array([box], float), np.array([[rows, columns]], np.int64))
        return cells.reshape(rows, columns, self.channels)

    def sample_many(self, source: Octaves, boxes: Array, shapes: Array) -> Array:
        return _sample(*source, boxes, shapes, self.cell_size, self.channels)

    def mirror(self, cells: Array) -> Array:
        return np.take(cells[..., ::-1, :], self._mirrored, axis=-1)

    def render(self, weights: Array) -> Pixels:
        return draw_glyphs(weights[..., :9] + weights[..., 9:18] + weights[..., 18:27])

    def state(self) -> dict[str, Any]:
        return {"name": self.name}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Hog":
        return cls()


def hog(image: ImageLike, cell_size: int = 8) -> Array:
    """Felzenszwalb's HOG features of an image.

    Parameters
    ----------
    image : path, PIL image or (H, W, 3) array
    cell_size : int
        Pixels along a cell, at least 2.

    Returns
    -------
    cells : (rows, columns, 32) float32 array
        18 signed directions, 9 unsigned ones, 4 energies, and truncation, which is 0 inside an image.
        The image is covered by the nearest whole number of cells, and the outer ones are dropped: cell
        (0, 0) starts at pixel (`cell_size`, `cell_size`).

    Examples
    --------
    >>> pliant.hog(np.zeros((48, 64, 3), np.uint8)).shape
    (4, 6, 32)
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


@kernel
def _sample(
    pixels: Array, layout: Array, boxes: Array, shapes: Array, cell_size: int, channels: int
) -> Array:
    """All levels in one call, because threads that each took the GIL for every level would queue for it."""
    total = 0
    for shape in shapes:
        total += shape[0] * shape[1]
    cells, with_border, start = np.empty((total, channels), np.float32), np.empty(4), 0
    for number in range(len(boxes)):
        box, rows, columns = boxes[number], shapes[number, 0], shapes[number, 1]
        steps = (box[2] - box[0]) / columns, (box[3] - box[1]) / rows
        for axis in range(2):
            with_border[axis], with_border[axis + 2] = box[axis] - steps[axis], box[axis + 2] + steps[axis]
        # Cells of half the size see all that an enlarged image would show, in a quarter of the pixels.
        cell = cell_size if min(steps) > 0.999 * cell_size else cell_size // 2
        packed = cut_box(pixels, layout, with_border, (rows + 2) * cell, (columns + 2) * cell)
        gradient_histograms(
            packed, cell, cells[start : start + rows * columns].reshape(rows, columns, channels)
        )
        start += rows * columns
    return cells
