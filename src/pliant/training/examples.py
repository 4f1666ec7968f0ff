"""Windows kept for the SVM, in one byte a value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from math import prod

import numpy as np

from pliant.detection.correlation import Windows, flat_cells
from pliant.detection.models import Component
from pliant.detection.pyramid import Footprint, Placements, Pyramid
from pliant.features.quantizer import Quantizer
from pliant.numerics.arrays import Array

_DECODED_AT_ONCE, _SCORED_AT_ONCE = 16, 256


@dataclass(frozen=True, eq=False)
class Examples:
    """The `codes` of the root cells, then of the fine cells, of windows turned to the unmirrored side.

    `photos` says where each window came from, and `scores` and `choices` what the model made of it then.
    """

    footprint: Footprint
    quantizer: Quantizer
    codes: Array
    photos: Array
    scores: Array
    choices: Array

    @classmethod
    def of(cls, footprint: Footprint, quantizer: Quantizer, crops: Sequence[Array], photo: int) -> "Examples":
        """From the (N, rows, columns, channels) codes of the root and, if it has them, the fine cells."""
        count = len(crops[0])
        codes = np.hstack([crop.reshape(count, prod(crop.shape[1:])) for crop in crops])
        return cls(footprint, quantizer, codes, np.full(count, photo), np.zeros(count), np.zeros(count, int))

    @classmethod
    def none(cls, footprint: Footprint, quantizer: Quantizer) -> "Examples":
        shapes = footprint.shape, footprint.fine_shape
        crops = [np.empty((0, *shape, len(quantizer.steps)), np.uint8) for shape in shapes]
        return cls.of(footprint, quantizer, crops, 0)

    @classmethod
    def cut(
        cls, pyramid: Pyramid, places: Array, mirrored: bool, footprint: Footprint, photo: int
    ) -> "Examples":
        windows, features = pyramid.placements(places, footprint.shape), pyramid.view.features
        crops, quantizer = [windows.root.cut(*footprint.shape)], features.quantizer
        if footprint.ratio:
            crops.append(windows.fine.moved(-footprint.margin, -footprint.margin).cut(*footprint.fine_shape))
        if mirrored:
            crops = [quantizer.encode(features.mirror(quantizer.decode(crop))) for crop in crops]
        return cls.of(footprint, quantizer, crops, photo)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: Array | slice) -> "Examples":
        return replace(self, **{name: getattr(self, name)[which] for name in _COLUMNS})

    def joined(self, others: Sequence["Examples"]) -> "Examples":
        columns = {
            name: np.concatenate([getattr(some, name) for some in (self, *others)]) for name in _COLUMNS
        }
        return replace(self, **columns)  # type: ignore[arg-type]

    def crops(self, which: Array | None = None) -> Iterator[tuple[slice, Array, Array]]:
        """In chunks: the position within `which`, and (n, rows, columns, channels) root and fine cells."""
        which, channels = np.arange(len(self)) if which is None else which, len(self.quantizer.steps)
        roots = prod(self.footprint.shape) * channels
        for chunk in _chunks(len(which), _DECODED_AT_ONCE):
            values = self.quantizer.decode(self.codes[which[chunk]])
            yield (
                chunk,
                values[:, :roots].reshape(len(values), *self.footprint.shape, channels),
                values[:, roots:].reshape(len(values), *self.footprint.fine_shape, channels),
            )

    def chosen_by(self, component: Component, choices: Array | None) -> "Examples":
        """With these choices, or else with the component's best."""
        return self.scored_by(component) if choices is None else replace(self, choices=choices)

    def scored_by(self, component: Component) -> "Examples":
        scores, choices = np.empty(len(self)), np.empty(len(self), np.int64)
        (rows, columns), margin = self.footprint.shape, self.footprint.margin
        length, channels = self.codes.shape[1], len(self.quantizer.steps)
        flat = flat_cells(_SCORED_AT_ONCE * length, np.uint8)
        for chunk in _chunks(len(self), _SCORED_AT_ONCE):
            count = chunk.stop - chunk.start
            flat[: count * length] = self.codes[chunk].ravel()
            root = Windows(flat, channels, np.arange(count) * (length // channels), np.full(count, columns))
            strides = np.full(count, self.footprint.fine_shape[1])
            fine = Windows(flat, channels, root.starts + rows * columns, strides).moved(margin, margin)
            scores[chunk], choices[chunk] = component.score(Placements(root, fine), False)
        return replace(self, scores=scores, choices=choices)


_COLUMNS = [field.name for field in fields(Examples)][2:]


def _chunks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
