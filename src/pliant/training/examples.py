"""Windows kept for the SVM, in one byte a value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from math import prod

import numpy as np

from pliant.arrays import Array
from pliant.detection.correlation import Windows, flat_cells
from pliant.detection.models import Component
from pliant.detection.pyramid import Footprint, Placements, Pyramid
from pliant.kernels import kernel

_CHUNK = 48


@dataclass(frozen=True, eq=False)
class Examples:
    """The root cells, then the fine cells, of windows turned to the unmirrored side.

    A value is `ranges[i, 0] + codes[i] · ranges[i, 1]`. `photos` says where each window came from, and
    `scores` and `choices` what the model made of it then.
    """

    footprint: Footprint
    channels: int
    codes: Array
    ranges: Array
    photos: Array
    scores: Array
    choices: Array

    @classmethod
    def of(cls, footprint: Footprint, root: Array, fine: Array | None, photo: int) -> "Examples":
        """From (N, rows, columns, channels) crops."""
        count, channels = len(root), root.shape[3]
        values = np.hstack(
            [crop.reshape(count, prod(crop.shape[1:])) for crop in (root, fine) if crop is not None]
        )
        codes, ranges = np.empty(values.shape, np.uint8), np.empty((count, 2), np.float32)
        ranges[:, 0] = values.min(axis=1)
        ranges[:, 1] = np.maximum(values.max(axis=1) - ranges[:, 0], 1e-9) / 255
        _encode(values, ranges, codes)
        return cls(
            footprint, channels, codes, ranges, np.full(count, photo), np.zeros(count), np.zeros(count, int)
        )

    @classmethod
    def none(cls, footprint: Footprint, channels: int) -> "Examples":
        fine = np.empty((0, *footprint.fine_shape, channels), np.float32)
        return cls.of(footprint, np.empty((0, *footprint.shape, channels), np.float32), fine, 0)

    @classmethod
    def cut(
        cls, pyramid: Pyramid, places: Array, mirrored: bool, footprint: Footprint, photo: int
    ) -> "Examples":
        windows = pyramid.placements(places, footprint.shape)
        crops = [windows.root.cut(*footprint.shape)]
        if footprint.ratio:
            crops.append(windows.fine.moved(-footprint.margin, -footprint.margin).cut(*footprint.fine_shape))
        if mirrored:
            crops = [pyramid.view.features.mirror(crop) for crop in crops]
        return cls.of(footprint, crops[0], crops[1] if footprint.ratio else None, photo)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: Array | slice) -> "Examples":
        return replace(self, **{name: getattr(self, name)[which] for name in _COLUMNS})

    def joined(self, others: Sequence["Examples"]) -> "Examples":
        columns = {name: np.concatenate([getattr(one, name) for one in (self, *others)]) for name in _COLUMNS}
        return replace(self, **columns)  # type: ignore[arg-type]

    def crops(self, which: Array | None = None) -> Iterator[tuple[slice, Array, Array]]:
        """In chunks: the position within `which`, and (n, rows, columns, channels) root and fine cells."""
        for chunk, flat in self._decoded(which):
            count, roots = chunk.stop - chunk.start, prod(self.footprint.shape) * self.channels
            values = flat[: count * self.codes.shape[1]].reshape(count, -1)
            yield (
                chunk,
                values[:, :roots].reshape(count, *self.footprint.shape, self.channels),
                values[:, roots:].reshape(count, *self.footprint.fine_shape, self.channels),
            )

    def scored_by(self, component: Component) -> "Examples":
        scores, choices = np.empty(len(self)), np.empty(len(self), np.int64)
        (rows, columns), margin = self.footprint.shape, self.footprint.margin
        starts = np.arange(_CHUNK) * (self.codes.shape[1] // self.channels)
        for chunk, flat in self._decoded(None):
            root = Windows(flat, self.channels, starts, np.full(_CHUNK, columns))[: chunk.stop - chunk.start]
            strides = np.full(len(root), self.footprint.fine_shape[1])
            fine = Windows(flat, self.channels, root.starts + rows * columns, strides).moved(margin, margin)
            scores[chunk], choices[chunk] = component.score(Placements(root, fine), False)
        return replace(self, scores=scores, choices=choices)

    def _decoded(self, which: Array | None) -> Iterator[tuple[slice, Array]]:
        which = np.arange(len(self)) if which is None else np.ascontiguousarray(which)
        flat = flat_cells(_CHUNK * self.codes.shape[1])
        flat[:] = 0
        for start in range(0, len(which), _CHUNK):
            chunk = slice(start, min(start + _CHUNK, len(which)))
            _decode(self.codes, self.ranges, which[chunk], flat)
            yield chunk, flat


_COLUMNS = [field.name for field in fields(Examples)][2:]


@kernel
def _encode(values: Array, ranges: Array, codes: Array) -> None:
    for row in range(len(values)):
        source, target, low, scale = values[row], codes[row], ranges[row, 0], np.float32(1) / ranges[row, 1]
        for i in range(len(source)):
            target[i] = np.int32((source[i] - low) * scale + np.float32(0.5))


@kernel
def _decode(codes: Array, ranges: Array, which: Array, flat: Array) -> None:
    for position in range(len(which)):
        source, target = codes[which[position]], flat[position * codes.shape[1] :]
        low, step = ranges[which[position], 0], ranges[which[position], 1]
        for i in range(len(source)):
            target[i] = low + step * np.float32(source[i])
