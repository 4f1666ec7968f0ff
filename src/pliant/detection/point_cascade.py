"""Settling points that are nearly right, by linear regression on the gradients around each.

The points give the object's pose: the similarity, perhaps mirrored, that carries a template onto them.
In that frame, each point describes its surroundings by histograms of gradients, from which a matrix of its
own tells it where to go. The whole shape is then drawn toward those that the examples had. Each level does
this a few times, with smaller surroundings than the last.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pliant.detection.header import Header
from pliant.features.resampling import Octaves
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.refinement import windows

# What follows is part of the model file's meaning.
PICTURE_SIDE, CONTEXT = 160, 2.0
"""The grey square in which points move: its pixels, and its side in longer sides of the box."""
GREY = np.array([0.3, 0.59, 0.11], np.float32)
MIN_POINTS = 3  # that give a pose
STEPS = 3  # at each level
SAMPLES, CELLS, DIRECTIONS = 15, 5, 8
"""Gradients and histograms along a side of a point's surroundings, and the bins of a histogram."""
FEATURE_LENGTH = DIRECTIONS * CELLS**2
SELECTIVITY = 0.7  # a gradient counts for a direction by how far its cosine exceeds this
FLATNESS = 0.3  # of the points' mean contrast, added to each one's before dividing by it
MIRROR_DOUBT = 1.1  # points on a line fit a mirrored template just as well

_ANGLES = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
COMPASS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).astype(np.float32)
_SHARES = (1 - abs((np.arange(SAMPLES)[:, None] + 0.5) * CELLS / SAMPLES - 0.5 - np.arange(CELLS))).clip(0)
POOLING = np.kron(_SHARES, _SHARES).astype(np.float32)


class Pose(NamedTuple):
    """A point of the template lies at `point @ axes + origin`."""

    axes: Array
    origin: Array

    @classmethod
    def fit(cls, template: Array, points: Array, seen: Array) -> "Pose":
        """By least squares, over the `seen` points."""
        own, given = template[seen], points[seen]
        own_middle, middle = own.mean(axis=0), given.mean(axis=0)
        own, given = own - own_middle, given - middle
        (a, b), (c, d) = (own.T @ given).tolist()
        sign = -1 if np.hypot(a - d, b + c) > MIRROR_DOUBT * np.hypot(a + d, b - c) else 1
        cosine, sine = a + sign * d + 1e-9, b - sign * c
        axes = np.array([[cosine, sine], [-sign * sine, sign * cosine]]) / (np.vdot(own, own) + 1e-9)
        return cls(axes, middle - own_middle @ axes)

    def place(self, points: Array) -> Array:
        return points @ self.axes + self.origin

    def undo(self, points: Array) -> Array:
        return (points - self.origin) @ self.axes.T / np.vdot(self.axes[0], self.axes[0])


@dataclass(frozen=True, eq=False)
class Cascade:
    """For K points and L levels. Lengths are those of the template, in which a usual box has the size 1."""

    template: Array  # (K, 2)
    smoothing: Array  # (2K, 2K): keeps, of a departure from the template, what is plausible
    sizes: Array  # (L,): the side of a point's surroundings
    weights: Array  # (L, K, FEATURE_LENGTH, 2)
    biases: Array  # (L, K, 2)

    def settle(self, picture: Array, points: Array, seen: Array) -> Array:
        """(K, 2) points, in pixels of the `grey_picture`. Those that are not `seen` follow the others."""
        points = np.where(seen[:, None], points, Pose.fit(self.template, points, seen).place(self.template))
        for size, weights, biases in zip(self.sizes, self.weights, self.biases, strict=True):
            for _ in range(STEPS):
                pose = Pose.fit(self.template, points, seen)
                moves = (local_features(picture, points, size * pose.axes)[:, None] @ weights)[:, 0] + biases
                departure = pose.undo(points) + moves * seen[:, None] - self.template
                points = pose.place(self.template + (departure.ravel() @ self.smoothing).reshape(-1, 2))
        return points

    @classmethod
    def restore(cls, state: dict[str, Any], count: int) -> "Cascade":
        header = Header(state, "cascade")
        sizes = header.array("sizes", None)
        return cls(
            header.array("template", count, 2),
            header.array("smoothing", 2 * count, 2 * count),
            sizes,
            header.array("weights", len(sizes), count, FEATURE_LENGTH, 2),
            header.array("biases", len(sizes), count, 2),
        )


def picture_window(box: Array) -> Array:
    return boxes.around(boxes.centres(box), np.full(2, CONTEXT * boxes.sides(box).max()))


def grey_picture(image: Octaves, box: Array) -> Array:
    colours = np.empty((PICTURE_SIDE, PICTURE_SIDE, 3), np.uint8)
    windows.cut(image, picture_window(box), colours)
    return colours.astype(np.float32) @ GREY


def local_features(picture: Array, points: Array, axes: Array) -> Array:
    """(K, FEATURE_LENGTH), of the squares around the points whose sides are the rows of `axes`."""
    responses = _responses(picture, points.astype(np.float32), (axes / SAMPLES).astype(np.float32), COMPASS)
    histograms = (responses @ POOLING).reshape(len(points), -1)
    contrasts = histograms.sum(axis=1, keepdims=True)
    return np.sqrt(histograms / (contrasts + FLATNESS * contrasts.mean() + 1))


@kernel
def _responses(picture: Array, points: Array, steps: Array, compass: Array) -> Array:
    """(K × DIRECTIONS, SAMPLES²). Beyond the picture, its edge repeats."""
    side, zero, last = SAMPLES + 2, np.float32(0), np.float32(len(picture) - 1.001)
    out = np.empty((len(points) * DIRECTIONS, SAMPLES**2), np.float32)
    patch = np.empty((side, side), np.float32)
    across, down = np.empty(SAMPLES**2, np.float32), np.empty(SAMPLES**2, np.float32)
    floors, unit = np.empty(SAMPLES**2, np.float32), np.uint32(1)
    for point in range(len(points)):
        middle_x, middle_y = points[point, 0] - np.float32(0.5), points[point, 1] - np.float32(0.5)
        for row in range(side):
            for column in range(side):
                u, v = np.float32(column - side // 2), np.float32(row - side // 2)
                x, y = (
                    middle_x + u * steps[0, 0] + v * steps[1, 0],
                    middle_y + u * steps[0, 1] + v * steps[1, 1],
                )
                x, y = min(x, last) if x > 0 else zero, min(y, last) if y > 0 else zero  # NaN too
                left, top = np.uint32(x), np.uint32(y)
                a, b = picture[top, left], picture[top, left + unit]
                c, d = picture[top + unit, left], picture[top + unit, left + unit]
                upper, lower = a + (x - np.float32(left)) * (b - a), c + (x - np.float32(left)) * (d - c)
                patch[row, column] = upper + (y - np.float32(top)) * (lower - upper)
        for row in range(SAMPLES):
            for column in range(SAMPLES):
                across[row * SAMPLES + column] = patch[row + 1, column + 2] - patch[row + 1, column]
                down[row * SAMPLES + column] = patch[row + 2, column + 1] - patch[row, column + 1]
        for i in range(SAMPLES**2):
            floors[i] = np.float32(SELECTIVITY) * np.sqrt(across[i] * across[i] + down[i] * down[i])
        for direction in range(DIRECTIONS):
            x, y, own = compass[direction, 0], compass[direction, 1], out[point * DIRECTIONS + direction]
            for i in range(SAMPLES**2):
                own[i] = max(x * across[i] + y * down[i] - floors[i], zero)
    return out
