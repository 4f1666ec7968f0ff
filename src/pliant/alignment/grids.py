"""Grids of cells laid over an image, and the features that alignment compares on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pliant.errors import OptionError
from pliant.features import Features
from pliant.numerics import boxes
from pliant.numerics.arrays import Array, Pixels

_MAX_OVERHANG = 100  # box sizes: a box that is larger than its image by more is a mistake
_SALIENCY_CELLS, _BORDER_CELLS, _NEAREST_BORDER_CELLS = 20, 2, 11


@dataclass(frozen=True)
class Grid:
    """`counts` cells of `step` pixels around the point `middle`. Each is an array of x and y."""

    middle: Array
    step: Array
    counts: Array

    @classmethod
    def tiling(cls, box: Array, counts: ArrayLike) -> "Grid":
        return cls(boxes.centres(box), boxes.sides(box) / counts, np.broadcast_to(counts, 2))

    @classmethod
    def of_squares(cls, box: Array, cells: int) -> "Grid":
        """About `cells` × `cells` nearly square cells that tile `box`."""
        counts = np.rint(boxes.sides(box) / boxes.sizes(box) * cells)
        return cls.tiling(box, counts.clip(cells // 4, 3 * cells).astype(int))

    @property
    def box(self) -> Array:
        return boxes.around(self.middle, self.step * self.counts)

    def grown(self, margin: int) -> "Grid":
        return Grid(self.middle, self.step, self.counts + 2 * margin)

    def divided(self, parts: int) -> "Grid":
        return Grid(self.middle, self.step / parts, self.counts * parts)

    def offsets(self) -> Array:
        """(rows, columns, 2) places of the cells' centres, in cells from the middle."""
        return np.stack(np.meshgrid(*map(np.arange, self.counts)), axis=-1) - (self.counts - 1) / 2

    def centres(self) -> Array:
        """(rows, columns, 2) places of the cells' centres, in pixels."""
        return self.middle + self.offsets() * self.step

    def interpolate(self, values: Array, points: Array) -> Array:
        """Bilinear samples of (rows, columns, K) `values` at (..., 2) pixel places; edges repeat."""
        from scipy.ndimage import map_coordinates

        places = np.moveaxis((points - self.middle) / self.step + (self.counts - 1) / 2, -1, 0)[::-1]
        planes = np.moveaxis(values, -1, 0)
        return np.stack([map_coordinates(plane, places, float, 1, "nearest") for plane in planes], axis=-1)

    def sample(self, features: Features, prepared: object) -> Array:
        x1, y1, x2, y2 = self.box.tolist()
        return features.sample(prepared, (x1, y1, x2, y2), int(self.counts[1]), int(self.counts[0]))


def checked_box(box: ArrayLike | None, size: tuple[int, int], name: str) -> Array:
    """`box` as four floats, or the whole of an image of this (width, height). It may overhang the image."""
    whole = np.array([0, 0, *size], np.float64)
    if box is None:
        return whole
    try:
        corners = np.array(box, np.float64).reshape(4)
    except (TypeError, ValueError):
        raise OptionError(f"{name}: a box is four numbers, x1, y1, x2, y2, not {box!r}") from None
    shown = f"{name}: the box {', '.join(f'{value:g}' for value in corners)}"
    if not np.isfinite(corners).all() or boxes.sides(corners).min() < 1e-3:
        raise OptionError(f"{shown} must be finite, with x1 < x2 and y1 < y2")
    if boxes.areas(boxes.clip(corners, *size)) == 0 or boxes.sides(corners).max() > _MAX_OVERHANG * max(size):
        raise OptionError(f"{shown} lies outside the {size[0]}×{size[1]} image")
    return corners


def inner(cells: Array, margin: int) -> Array:
    """(..., rows, columns, channels) cells without their margin."""
    return cells[..., margin : cells.shape[-3] - margin, margin : cells.shape[-2] - margin, :]


def to_unit_cells(cells: Array, reference: Array) -> Array:
    """`cells`, scaled so that those of `reference` would have a mean squared length of 1."""
    power = float(np.square(reference).sum()) * cells.shape[-1] / max(reference.size, 1)
    return (cells / np.sqrt(power + 1e-9)).astype(np.float32)


def unit_rows(cells: Array) -> Array:
    """A grid's cells as the rows of a matrix, each of length 1."""
    rows = cells.reshape(-1, cells.shape[-1])
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


class Subject:
    """The part `box` of an image, ready to be sampled on any grid."""

    def __init__(self, pixels: Pixels, box: Array, features: Features) -> None:
        self.size = np.array(pixels.shape[1::-1])
        self.box, self.features = box, features
        self.prepared = features.prepare(pixels, keep=False)

    def cells(self, grid: Grid, margin: int, *, whiten: bool, salient: bool) -> tuple[Array, Array]:
        """Centred cells of the grid and a margin, of mean squared length 1, and which lie in the image.

        The others are zero.
        """
        grid = grid.grown(margin)
        centres, whitening = grid.centres(), self.features.whitening
        inside: Any = ((centres > 0) & (centres < self.size)).all(axis=-1)
        cells = np.where(inside[..., None], grid.sample(self.features, self.prepared), whitening.mean)
        cells = whitening.whiten(cells) * inside[..., None] if whiten else cells - whitening.mean
        if salient:
            coarse, saliency = self._saliency
            cells = cells * coarse.interpolate(saliency, centres)
        return to_unit_cells(cells, cells[inside]), inside

    @cached_property
    def _saliency(self) -> tuple[Grid, Array]:
        """How unlike the box's border each place is. Else sky would match sky at the object's expense."""
        from scipy.ndimage import gaussian_filter

        grid = Grid.of_squares(self.box, _SALIENCY_CELLS)
        cells = gaussian_filter(grid.sample(self.features, self.prepared), (0.6, 0.6, 0))
        border = cells[(np.abs(grid.offsets()) > grid.counts / 2 - _BORDER_CELLS).any(axis=-1)]
        squares = np.square(cells).sum(axis=-1, keepdims=True) + np.square(border).sum(axis=-1)
        nearest = np.sort(squares - 2 * cells @ border.T)[..., 1 : 1 + _NEAREST_BORDER_CELLS]
        distances = np.sqrt(nearest.clip(1e-4)).mean(axis=-1)
        return grid, gaussian_filter(distances, 1.0)[..., None]
