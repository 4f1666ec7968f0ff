"""The quick model: one small network over the cells of a window, which learns a photo in seconds.

A window is a box with a margin, sampled as a square grid of cells whatever its shape. The network gives
each class's log-odds, and the shifts that would put the box on its object. Windows of the labelled shapes
slide over the photo; the best are shifted, sampled again and scored again.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from pliant.features import Features
from pliant.io.images import image_size, read_reduced
from pliant.labelling.found import Found, suppressed
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement.decoding import distinct, sigmoid

SPAN = 0.75  # of a window's side, which the box takes
SHIFT_UNIT = 0.2
MIN_PIXELS = 1_000_000  # that a larger photo keeps
MAX_PLACES = 12_000
CANDIDATES = 400


class PhotoCells:
    """A photo that is ready to be sampled. Boxes are in pixels of the whole photo."""

    def __init__(self, path: Path, features: Features) -> None:
        factor = math.sqrt(math.prod(image_size(path)) / MIN_PIXELS)
        pixels, self.size, self._reduction = read_reduced(path, factor)
        if (factor := int(factor / self._reduction)) > 1:  # only a JPEG is decoded smaller
            pixels, self._reduction = (
                np.asarray(Image.fromarray(pixels).reduce(factor)),
                self._reduction * factor,
            )
        self._features, self._source = features, features.prepare(pixels, False)
        # A network's cell sees far around it; HOG needs more of them.
        self.side = 4 if features.distinctive else 8

    def windows(self, places: Array) -> Array:
        """(N, D) the feature vectors of (N, 4) boxes."""
        wide = boxes.around(boxes.centres(places), np.maximum(boxes.sides(places), 2) / SPAN)
        shapes = np.full((len(places), 2), self.side)
        cells = self._features.sample_many(self._source, wide / self._reduction, shapes)
        return cells.reshape(len(places), self.side**2 * self._features.channels)

    def look(self) -> Array:
        """A unit vector that is much the same for photos that look alike."""
        cells = self.windows(boxes.around(np.array([self.size]) / 2, SPAN * np.array([self.size]))).ravel()
        return (cells - cells.mean()) / max(float(np.linalg.norm(cells - cells.mean())), 1e-6)

    def mirrored(self, vectors: Array) -> Array:
        grids = vectors.reshape(len(vectors), self.side, self.side, self._features.channels)
        return self._features.mirror(grids).reshape(vectors.shape)

    def slide(self, shape: Array) -> tuple[Array, Array]:
        """The boxes of one (width, height) all over the photo, and their feature vectors."""
        step, stride = shape / (SPAN * 4), self.side // 4
        counts = np.maximum(np.round((self.size - shape) / step).astype(int) + 1, 1)
        counts += 2 * (counts > 1)  # an object may leave the photo
        first = (self.size - (counts - 1) * step) / 2
        x1, y1, x2, y2 = np.concatenate([first - 2 * step, first + (counts + 1) * step]) / self._reduction
        columns, rows = (counts + 3) * stride
        cells = self._features.sample(self._source, (x1, y1, x2, y2), rows, columns)
        vectors = sliding_window_view(cells, (self.side, self.side, cells.shape[2]))[::stride, ::stride]
        middles = first + step * np.stack(np.meshgrid(*map(np.arange, counts)), axis=2).reshape(-1, 2)
        return boxes.around(middles, shape), vectors.reshape(len(middles), -1)


@dataclass(frozen=True, eq=False)
class QuickModel:
    """`weights` are two layers with their biases; the outputs are four shifts, then the `classes`.

    `shapes` are the widths and heights of the windows that slide, over the square root of the photo's area.
    """

    classes: tuple[str, ...]
    weights: tuple[Array, ...]
    shapes: Array

    def __call__(self, vectors: Array) -> tuple[Array, Array]:
        first, first_bias, second, second_bias = self.weights
        outputs = np.maximum(vectors @ first + first_bias, 0) @ second + second_bias
        return outputs[:, :4], outputs[:, 4:]

    def candidates(self, cells: PhotoCells) -> tuple[Array, Array]:
        """The best sliding boxes, and the same after their first shift."""
        parts: list[Any] = []
        for shape in self.shapes * math.sqrt(math.prod(cells.size)):
            places, vectors = cells.slide(shape)
            shifts, scores = self(vectors)
            parts.append((places, shifts, scores.max(axis=1)))
        places, shifts, scores = map(np.concatenate, zip(*parts, strict=True))
        best = np.argsort(-scores)[: 3 * CANDIDATES]
        moved = shifted(places[best], shifts[best], cells.size)
        kept = distinct(moved, scores[best], 0.65)[:CANDIDATES]
        return places[best][kept], moved[kept]

    def detect(self, cells: PhotoCells) -> Found:
        places = self.candidates(cells)[1]
        places = shifted(places, self._both_ways(cells, places)[0], cells.size)
        shifts, scores = self._both_ways(cells, places)
        confidences = sigmoid(scores.max(axis=1))
        labels = np.array(self.classes)[scores.argmax(axis=1)]
        return suppressed(Found(shifted(places, shifts / 2, cells.size), labels, confidences))

    def _both_ways(self, cells: PhotoCells, places: Array) -> tuple[Array, Array]:
        vectors = cells.windows(places)
        (shifts, scores), (other_shifts, other_scores) = self(vectors), self(cells.mirrored(vectors))
        return (shifts + other_shifts * [-1, 1, 1, 1]) / 2, (scores + other_scores) / 2


def shifts_to(places: Array, targets: Array) -> Array:
    sides = np.maximum(boxes.sides(places), 1)
    moves = (boxes.centres(targets) - boxes.centres(places)) / sides
    return np.hstack([moves, np.log(np.maximum(boxes.sides(targets), 1) / sides)]) / SHIFT_UNIT


def shifted(places: Array, shifts: Array, size: tuple[int, int]) -> Array:
    sides, shifts = boxes.sides(places), np.clip(shifts * SHIFT_UNIT, -1, 1)
    moved = boxes.around(boxes.centres(places) + shifts[:, :2] * sides, sides * np.exp(shifts[:, 2:]))
    return boxes.clip(moved, *size)


def window_shapes(shapes: Array) -> Array:
    """Few (width, height) shapes that lie near most of these, and some a little larger and smaller."""
    shapes = shapes[:: len(shapes) // 300 + 1]
    logs = np.log(np.concatenate([shapes, shapes * 0.7, shapes * 1.4]))
    worth = np.repeat([1, 0.15, 0.15], len(shapes))
    near = np.abs(logs[:, None] - logs).max(axis=2) < 0.38
    costs = (SPAN * 4) ** 2 / np.exp(logs.sum(axis=1))
    chosen: list[int] = []
    while len(chosen) < 24:
        gains = (near @ worth) * (costs <= MAX_PLACES - costs[chosen].sum())
        if not gains.any():
            break
        chosen.append(int(np.argmax(gains / (costs + MAX_PLACES / 4))))
        worth = worth * ~near[chosen[-1]]
    # Objects too small for any affordable window get the smallest one that is.
    return np.exp(logs[chosen]) if chosen else np.full((1, 2), SPAN * 4 / math.sqrt(MAX_PLACES))
