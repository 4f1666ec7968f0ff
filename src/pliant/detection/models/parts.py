"""The deformable part model of Felzenszwalb et al.: a root, and fine parts that move on their own.

A part that moves by (dx, dy) fine cells from its anchor pays `costs` · (dx², dx, dy², dy). Moves are at
most `REACH` cells, so the distance transform is a bounded one. φ is each part's (−dx², −dx, −dy², −dy), the
root cells, then the cells under each part. A choice lists the parts' moves as the digits of one number.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pliant.detection.correlation import Filters, Windows
from pliant.detection.header import Header
from pliant.detection.models.base import Component, Crops, Growth, Method, Portrait
from pliant.detection.pyramid import Placements, Shape
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

REACH = 4
MAX_PARTS = 9  # 81⁹ choices still fit an int64
_SPAN = 2 * REACH + 1
_STEPS = np.arange(-REACH, REACH + 1, dtype=np.float32)
_MOVE_SCALE, _MIN_QUADRATIC_COST = 0.3, 0.001
_PARTS, _PART_SIDE, _FIRST_COST = 8, 3, 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Parts(Component):
    """`parts` (P, rows, columns, channels); `anchors` (P, 2), the x, y of their top left in fine cells."""

    kind = "parts"
    explanation = "The root finds candidates, and the outlined parts then move to where they score best."
    reach = REACH
    parts: Array
    anchors: Array
    costs: Array

    @classmethod
    def grow(cls, root: Component, positives: Crops, growth: Growth) -> tuple[Self, None]:
        """Parts cut from the enlarged root, one after another where the most positive energy is left."""
        ratio, enlarged = root.features.fine_ratio, enlarged_root(root)
        rows, columns = (min(_PART_SIDE * ratio, side) for side in enlarged.shape[:2])
        energy = (np.maximum(enlarged, 0) ** 2).sum(axis=2)
        anchors = []
        for _ in range(_PARTS):
            covered = np.lib.stride_tricks.sliding_window_view(energy, (rows, columns)).sum(axis=(2, 3))
            y, x = np.unravel_index(covered.argmax(), covered.shape)
            anchors.append((x, y))
            # Not 0, so that a small root's last parts still spread out.
            energy[y : y + rows, x : x + columns] *= 0.1
        parts = np.stack([enlarged[y : y + rows, x : x + columns] for x, y in anchors])
        costs = first_costs(_PARTS)
        return cls(root.features, root.root, root.biases, root.extent, parts, np.array(anchors), costs), None

    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        scores = placements.root.correlate(self._roots[mirrored])[0] + self.biases[0]
        choices = np.zeros(len(scores), np.int64)
        if len(scores):
            responses, rows = self._responses(placements.fine, mirrored)
            for part, (pairs, penalties) in enumerate(zip(responses, self._penalties, strict=True)):
                _add_best_moves(pairs, rows, penalties, mirrored, _SPAN ** (2 * part), scores, choices)
        return scores, choices

    def moves(self, choices: Array) -> Array:
        """(N, P, 2) dx, dy of the parts, before any mirroring."""
        span = 2 * self.reach + 1
        digits = choices[:, None] // span ** np.arange(2 * len(self.parts)) % span
        return digits.reshape(len(choices), len(self.parts), 2) - self.reach

    def part_places(self, choices: Array) -> Array:
        middles = self.anchors + self.moves(choices) + np.divide(self.parts.shape[2:0:-1], 2)
        return middles / (self.features.fine_ratio * self.extent) - 0.5

    @property
    def outlines(self) -> Array:
        """(P, 4) boxes of the parts at their anchors."""
        return np.hstack([self.anchors, self.anchors + self.parts.shape[2:0:-1]])

    @cached_property
    def fine(self) -> Array:
        """The parts at their anchors, as one template."""
        rows, columns = (side * self.features.fine_ratio for side in self.shape)
        template = np.zeros((rows, columns, self.root.shape[2]), np.float32)
        for part, (left, top, right, bottom) in zip(self.parts, self.outlines, strict=True):
            template[top:bottom, left:right] += part
        return template

    def portrait(self) -> Portrait:
        return Portrait({"Parts": self.fine}, self.outlines)

    def feature_vector(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
        strains, head = self._strains(choices), self.costs.size + self.root.size
        out[:, : self.costs.size] = -_MOVE_SCALE * np.stack([strains**2, strains], -1).reshape(len(out), -1)
        out[:, self.costs.size : head] = root.reshape(len(root), -1)
        count, rows, columns, channels = fine.shape
        x, y = np.moveaxis(self.anchors + self.moves(choices) + self.reach, -1, 0)
        starts = ((np.arange(count)[:, None] * rows + y) * columns + x).ravel()
        under_parts = Windows(fine.reshape(-1), channels, starts, np.full(len(starts), columns))
        out[:, head:] = under_parts.cut(*self.parts.shape[1:3]).reshape(count, -1)

    @property
    def length(self) -> int:
        return self.costs.size + self.root.size + self.parts.size

    @property
    def lower_bounds(self) -> Array:
        return np.tile([_MIN_QUADRATIC_COST / _MOVE_SCALE, -np.inf], 2 * len(self.parts))

    def with_weights(self, weights: Array, intercepts: Array) -> Self:
        costs, root, parts = np.split(weights, [self.costs.size, self.costs.size + self.root.size])
        return replace(
            self,
            root=root.reshape(self.root.shape),
            biases=intercepts,
            parts=parts.reshape(self.parts.shape),
            costs=_MOVE_SCALE * costs.reshape(self.costs.shape),
        )

    @classmethod
    def _read(cls, header: Header, fine_shape: Shape, channels: int) -> dict[str, Any]:
        return cls._read_parts(header, fine_shape, channels) | {"biases": header.array("biases", 1)}

    @staticmethod
    def _read_parts(header: Header, fine_shape: Shape, channels: int) -> dict[str, Any]:
        parts = header.array("parts", None, None, None, channels)
        anchors, costs = header.array("anchors", len(parts), 2), header.array("costs", len(parts), 4)
        if anchors.min() < 0 or (anchors + parts.shape[2:0:-1] > fine_shape[::-1]).any():
            raise ValueError("the field `anchors` puts a part outside its template")
        return {"parts": parts, "anchors": anchors, "costs": costs}

    def _strains(self, choices: Array) -> Array:
        """(N, P, 2) moves that the parts pay for."""
        return self.moves(choices)

    def _responses(self, fine: Windows, mirrored: bool) -> tuple[Array, Array]:
        """(P, 2, pairs) responses at the `_reachable` pairs of cells, and the first of each window's rows.

        Neighbouring windows want the same responses, so each is computed once.
        """
        corners, span = fine.moved(-self.reach, -self.reach), 2 * self.reach + 1
        first = int(corners.starts.min())
        slots = np.zeros(int((corners.starts + span * corners.strides).max()) - first, np.int32)
        starts, strides, rows = _reachable(corners.starts - first, corners.strides, span, slots)
        responses = Windows(fine.cells, fine.channels, starts + first, strides).correlate(
            self._parts[mirrored]
        )
        return responses.reshape(len(self.parts), 2, -1), rows

    @cached_property
    def _parts(self) -> tuple[Filters, Filters]:
        """Each part at a cell and at the next: one filter alone would spend its time loading cells."""

        def paired(parts: Array, anchors: Array) -> Filters:
            both = [np.pad(part, ((0, 0), (shift, 1 - shift), (0, 0))) for part in parts for shift in (0, 1)]
            return Filters(np.stack(both), self.features.quantizer, anchors)

        width = self.shape[1] * self.features.fine_ratio - self.parts.shape[2]
        mirrored = self.features.mirror(self.parts), self.anchors * [-1, 1] + [width, 0]
        return paired(self.parts, self.anchors), paired(*mirrored)

    @cached_property
    def _penalties(self) -> Array:
        """(P, 2, span) costs of each dx and each dy."""
        return (self.costs.reshape(-1, 2, 2) @ np.stack([_STEPS**2, _STEPS])).astype(np.float32)


METHODS = (Method("dpm", Parts),)


def enlarged_root(root: Component) -> Array:
    """A fine template that scores about as the root does."""
    from scipy.ndimage import zoom

    ratio = root.features.fine_ratio
    return zoom(root.root, (ratio, ratio, 1), order=1, mode="nearest", grid_mode=True) / ratio**2


def first_costs(parts: int) -> Array:
    return np.tile(np.array([_FIRST_COST, 0, _FIRST_COST, 0], np.float32), (parts, 1))


@kernel
def _reachable(corners: Array, strides: Array, span: int, slots: Array) -> tuple[Array, Array, Array]:
    """The start and stride of the pairs of cells that cover the span × span squares.

    The pairs along a row of a square are consecutive. (windows, span) gives each row's first.
    """
    count = 0
    for window in range(len(corners)):
        for row in range(span):
            line = slots[corners[window] + row * strides[window] :]
            for column in range(0, span, 2):
                count += line[column] == 0
                line[column] = strides[window]
    starts, their_strides = np.empty(count, np.int64), np.empty(count, np.int64)
    count = 0
    for parity in range(2):
        for cell in range(parity, len(slots), 2):
            if slots[cell]:
                starts[count], their_strides[count], slots[cell] = cell, slots[cell], count
                count += 1
    rows = np.empty((len(corners), span), np.uint32)
    for window in range(len(corners)):
        for row in range(span):
            rows[window, row] = slots[corners[window] + row * strides[window]]
    return starts, their_strides, rows


@kernel
def _add_best_moves(
    pairs: Array, rows: Array, penalties: Array, mirrored: bool, digit: int, scores: Array, choices: Array
) -> None:
    """The distance transform: along rows, from every pair at once, then down each window."""
    count = pairs.shape[1] - REACH
    along, columns = np.full(count, -np.inf, np.float32), np.zeros(count, np.int32)
    for column in range(_SPAN):
        step = _SPAN - 1 - column if mirrored else column
        responses, penalty = pairs[step % 2, step // 2 :], penalties[0, column]
        for i in range(count):
            value = responses[i] - penalty
            columns[i] = np.int32(column) if value > along[i] else columns[i]
            along[i] = max(value, along[i])
    for window in range(len(rows)):
        best, move = np.float32(-np.inf), 0
        for row in range(_SPAN):
            value = along[rows[window, row]] - penalties[1, row]
            move = row if value > best else move
            best = max(value, best)
        scores[window] += best
        choices[window] += digit * (move * _SPAN + columns[rows[window, move]])
