"""An image as the scanner sees it: perhaps decoded at reduced size, perhaps turned."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from pliant.errors import OptionError
from pliant.features import Features
from pliant.features.resampling import Box, Octaves
from pliant.io.depth import DEFAULT_DEPTH_RULE
from pliant.io.images import ImageLike, image_size, read_reduced
from pliant.numerics import boxes
from pliant.numerics.arrays import Array, Pixels

_ANGLE_STEP = 15
# Smaller files are decoded whole, so that a file and its pixels give exactly the same detections.
_REDUCE_ABOVE_PIXELS = 4_000_000
# In short sides: images longer than this are turned in parts, each so long, with a margin at either end.
_LONG_IMAGE, _PART_LENGTH, _PART_MARGIN = 6, 4, 1.5
_MIN_PART_PIXELS = 256


def angles_within(degrees: float) -> list[float]:
    """Evenly spaced angles from −degrees to +degrees, the smallest first."""
    if not (isinstance(degrees, Real) and 0 <= float(degrees) <= 360):
        raise OptionError(f"rotate must lie between 0 and 180 degrees, not {degrees!r}")
    degrees = min(degrees, 180)
    steps = math.ceil(degrees / _ANGLE_STEP)
    angles = [sign * degrees * step / steps for step in range(1, steps + 1) for sign in (1, -1)]
    return [0.0, *(angle for angle in angles if angle != -180)]


@dataclass(frozen=True)
class View:
    """Lengths are in pixels of the full image, each of `pixels` being `reduction` of them wide.

    An object that is turned anticlockwise by `angle` degrees stands upright in the view. The middle of the
    view shows the point `pivot` of the image. Of several that share an angle, each has its own `stretch` of
    the image's longer side. Training's views are `revisited`, so their features are worth a place in a cache.
    No template is tried with cells under `min_cell` pixels. `prepared` spares the features their own work.
    """

    features: Features
    pixels: Pixels
    reduction: float
    image_size: tuple[int, int]
    size: tuple[float, float]
    pivot: tuple[float, float]
    angle: float = 0.0
    revisited: bool = False
    stretch: tuple[float, float] = (-math.inf, math.inf)
    min_cell: float = 0.0
    prepared: Any = None

    @classmethod
    def of(
        cls, image: ImageLike, features: Features, finest_cell: float, depth_rule: str = DEFAULT_DEPTH_RULE
    ) -> "View":
        """The upright image, with enough detail for cells of `finest_cell` pixels."""
        factor = finest_cell * features.fine_ratio / features.cell_size
        if factor >= 2 and math.prod(image_size(image)) <= _REDUCE_ABOVE_PIXELS:
            factor = 1
        pixels, size, reduction = read_reduced(image, factor, depth_rule)
        return cls(features, pixels, reduction, size, size, (size[0] / 2, size[1] / 2))

    def turned(self, angle: float, around: Array | None = None) -> "View":
        """This upright view, or just the box `around`, seen so that objects at `angle` stand upright."""
        if angle == 0:
            return self
        box = np.array([0, 0, *self.image_size]) if around is None else around
        rotation = _rotation(angle)
        extent = np.maximum(np.ceil(boxes.sides(box) @ np.abs(rotation) / self.reduction), 1)
        corner = boxes.centres(box) / self.reduction - rotation @ extent / 2
        pixels = self._picture.transform(
            (int(extent[0]), int(extent[1])),
            Image.Transform.AFFINE,
            np.column_stack([rotation, corner]).ravel().tolist(),
            Image.Resampling.BILINEAR,
            fillcolor=self._typical_colour,
        )
        size, pivot = tuple(extent * self.reduction), tuple(boxes.centres(box))
        return replace(self, pixels=np.asarray(pixels), size=size, pivot=pivot, angle=angle, prepared=None)

    def turned_parts(self, angle: float) -> Iterator["View"]:
        """Turned views that cover the image. Turned whole, a long one would fill a huge square."""
        short, long = sorted(self.image_size)
        count = math.ceil(long / max(_PART_LENGTH * short, _MIN_PART_PIXELS))
        if angle % 90 == 0 or long <= _LONG_IMAGE * short or count == 1:
            yield self.turned(angle)
            return
        axis, margin = int(np.argmax(self.image_size)), _PART_MARGIN * short
        for start, stop in pairwise([-math.inf, *(long * np.arange(1, count) / count), math.inf]):
            box = np.array([0, 0, *self.image_size], float)
            box[axis::2] = max(start - margin, 0), min(stop + margin, long)
            yield replace(self.turned(angle, box), stretch=(start, stop))

    def answers_for(self, points: Array) -> Array:
        """Which (N, 2) points of the image lie in this view's `stretch`."""
        along = points[:, int(self.image_size[1] > self.image_size[0])]
        return (self.stretch[0] <= along) & (along < self.stretch[1])

    def sample(self, box: Box, rows: int, columns: int) -> Array:
        x1, y1, x2, y2 = (value / self.reduction for value in box)
        return self.features.sample(self.source, (x1, y1, x2, y2), rows, columns)

    def sample_many(self, boxes: Array, shapes: Array) -> Array:
        return self.features.sample_many(self.source, boxes / self.reduction, shapes)

    def to_image(self, points: Array) -> Array:
        if self.angle == 0:
            return points
        return (points - np.divide(self.size, 2)) @ _rotation(self.angle).T + self.pivot

    def from_image(self, points: Array) -> Array:
        return (points - self.pivot) @ _rotation(self.angle) + np.divide(self.size, 2)

    def enclosing(self, extents: Array) -> Array:
        """Width and height in the image of the ellipses with these (N, 2) extents in the view."""
        return extents if self.angle == 0 else np.sqrt(extents**2 @ _rotation(self.angle) ** 2)

    @cached_property
    def source(self) -> Any:
        return self.features.prepare(self.pixels, self.revisited) if self.prepared is None else self.prepared

    @cached_property
    def octaves(self) -> Octaves:
        return Octaves.of(self.pixels)

    @cached_property
    def _picture(self) -> Image.Image:
        return Image.fromarray(self.pixels)

    @cached_property
    def _typical_colour(self) -> tuple[int, ...]:
        return tuple(int(value) for value in np.median(self.pixels[::8, ::8], axis=(0, 1)))


def _rotation(angle: float) -> Array:
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.array([[cosine, sine], [-sine, cosine]])
