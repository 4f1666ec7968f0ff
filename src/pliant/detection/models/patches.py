"""A fine template in patches, which a dictionary of flows moves together and which then slide on their own.

    score = root · x + max_f (bias_f + Σ_p max_d (w_p · x(anchor_p + d) − cost_p(d − flow_f(p))))

A patch moves by whole cells, d, so it stays sharp, and every flow reads the same responses: a flow only says
where each patch is cheap. φ is that of `Parts`, with the moves counted from the flow, and then the flow's
indicator. A choice is the flow, plus m times the choice of `Parts`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pliant.detection.correlation import Windows
from pliant.detection.header import Header
from pliant.detection.models.base import (
    CHOICE_BIAS_SCALE,
    FLOW_OPTIONS,
    Component,
    Crops,
    Growth,
    Method,
    Portrait,
)
from pliant.detection.models.continuous import climb_gains
from pliant.detection.models.flows import build_dictionary, flows_from, flows_from_mean
from pliant.detection.models.parts import Parts, enlarged_root, first_costs
from pliant.detection.pyramid import Placements, Shape
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.numerics.simd import LANES, load, minimum, store

_REACH = 2
_SPAN = 2 * _REACH + 1
_PATCHES = 12  # 25¹² choices for each of 100 flows still fit an int64
_MIN_PATCH_SIDE = 2


@dataclass(frozen=True, eq=False, repr=False)
class Patches(Parts):
    """The `parts` cover the template. Its m `flows` vary along the k `bases`; each is (rows, columns, 2)."""

    kind = "patches"
    explanation = (
        "The root finds candidates, and the fine template scores them. A deformation moves its outlined "
        "patches together, and each then slides to where it scores best."
    )
    reach = _REACH
    gate_share = 1 / 3
    flows: Array
    bases: Array

    @classmethod
    def grow(cls, root: Component, positives: Crops, growth: Growth) -> tuple[Self, None]:
        fine = enlarged_root(root)
        (rows, columns), anchors = _lay_out(fine.shape[:2])
        parts = np.stack([fine[y : y + rows, x : x + columns] for x, y in anchors])
        flows, _, bases = build_dictionary(flows_from_mean(root.features, positives, growth), growth)
        biases, costs = np.full(len(flows), root.biases[0], np.float32), first_costs(len(parts))
        return cls(root.features, root.root, biases, root.extent, parts, anchors, costs, flows, bases), None

    def relearned(self, positives: Crops, growth: Growth) -> tuple[Self, None]:
        flows, _, bases = build_dictionary(flows_from(self.features, self.fine, positives, growth), growth)
        biases = np.full(len(flows), self.biases.mean(), np.float32)
        return replace(self, flows=flows, bases=bases, biases=biases), None

    @property
    def deformation_count(self) -> int:
        return len(self.flows)

    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        scores = placements.root.correlate(self._roots[mirrored])[0]
        choices = np.zeros(len(scores), np.int64)
        if len(scores):
            responses, rows = self._responses(placements.fine, mirrored)
            _add_best_flow(responses, rows, self._flow_penalties, self.biases, mirrored, scores, choices)
        return scores, choices

    def moves(self, choices: Array) -> Array:
        return super().moves(choices // len(self.flows))

    def listed_deformations(self, choices: Array) -> Array:
        return choices % len(self.flows)

    reported_choices = listed_deformations

    def feature_vector(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
        count = len(self.flows)
        super().feature_vector(root, fine, choices, out[:, :-count])
        out[:, -count:] = CHOICE_BIAS_SCALE * (self.listed_deformations(choices)[:, None] == np.arange(count))

    @property
    def length(self) -> int:
        return super().length + len(self.flows)

    def with_weights(self, weights: Array, intercepts: Array) -> Self:
        count = len(self.flows)
        return super().with_weights(weights[:-count], CHOICE_BIAS_SCALE * weights[-count:] + intercepts)

    def continuous_gains(self, fine: Windows, choices: Array, mirrored: bool) -> Array:
        starts, moves = np.zeros((len(choices), *self.flows.shape[1:])), self.moves(choices)
        for patch, (left, top, right, bottom) in enumerate(self.outlines):
            starts[:, top:bottom, left:right] = moves[:, patch, None, None]
        return climb_gains(self.features, self.fine, self.flows, self.bases, fine, starts, mirrored)

    def portrait(self) -> Portrait:
        return Portrait({"Fine template": self.fine}, self.outlines, self.flows, self.biases, self.bases)

    @classmethod
    def _read(cls, header: Header, fine_shape: Shape, channels: int) -> dict[str, Any]:
        flows = header.array("flows", None, *fine_shape, 2)
        return cls._read_parts(header, fine_shape, channels) | {
            "biases": header.array("biases", max(len(flows), 1)),
            "flows": flows,
            "bases": header.array("bases", None, *fine_shape, 2),
        }

    def _strains(self, choices: Array) -> Array:
        return self.moves(choices) - self._rests[self.listed_deformations(choices)]

    @cached_property
    def _rests(self) -> Array:
        """(m, P, 2) mean move of each patch under each flow."""
        patches = (self.flows[:, top:bottom, left:right] for left, top, right, bottom in self.outlines)
        return np.stack([flows.mean(axis=(1, 2)) for flows in patches], axis=1)

    @cached_property
    def _flow_penalties(self) -> Array:
        """(P, span, span, m) costs of each dy and dx under each flow, padded to whole vectors."""
        strains = np.arange(-_REACH, _REACH + 1)[:, None] - self._rests.transpose(2, 1, 0)[:, :, None]
        quadratic, linear = self.costs.T.reshape(2, 2, -1, 1, 1).swapaxes(0, 1)
        across, down = quadratic * strains**2 + linear * strains
        padding = (0, 0), (0, 0), (0, 0), (0, -len(self.flows) % LANES)
        return np.ascontiguousarray(np.pad(down[:, :, None] + across[:, None], padding), np.float32)


METHODS = (Method("patches", Patches, FLOW_OPTIONS),)


def _lay_out(shape: tuple[int, ...]) -> tuple[list[int], Array]:
    """The rows and columns of equal, nearly square patches that just cover the shape, and their x, y."""
    rows, columns = (max(side // _MIN_PATCH_SIDE, 1) for side in shape)
    down = min(max(round(math.sqrt(_PATCHES * shape[0] / shape[1])), 1), rows, _PATCHES)
    counts = down, min(_PATCHES // down, columns)
    sides = [-(-side // count) for side, count in zip(shape, counts, strict=True)]
    ys, xs = (np.linspace(0, shape[axis] - sides[axis], counts[axis]).round().astype(int) for axis in (0, 1))
    return sides, np.array([(x, y) for y in ys for x in xs])


@kernel
def _add_best_flow(
    responses: Array,
    rows: Array,
    penalties: Array,
    biases: Array,
    mirrored: bool,
    scores: Array,
    choices: Array,
) -> None:
    """All flows at once, one in each lane of a vector; then the moves of the best flow alone."""
    patches, lanes, flat = len(responses), penalties.shape[3], penalties.reshape(-1)
    own, totals = np.empty((patches, _SPAN, _SPAN), np.float32), np.empty(lanes, np.float32)
    for window in range(len(rows)):
        for patch in range(patches):
            for row in range(_SPAN):
                first = np.uint64(rows[window, row])
                for step in range(_SPAN):
                    column = np.uint64(_SPAN - 1 - step if mirrored else step)
                    own[patch, row, column] = responses[patch, step % 2, first + np.uint64(step // 2)]
        for lane in range(0, lanes, LANES):
            total = load(flat, lane, LANES) * 0
            for patch in range(patches):
                at = patch * _SPAN * _SPAN * lanes + lane
                least = load(flat, at, LANES) - own[patch, 0, 0]
                for row in range(_SPAN):
                    for step in range(_SPAN):
                        penalty = load(flat, at + (row * _SPAN + step) * lanes, LANES)
                        least = minimum(least, penalty - own[patch, row, step])
                total = total - least
            store(totals, lane, total)
        flow, choice = np.uint64(0), 0
        for option in range(len(biases)):
            totals[option] += biases[option]
            flow = np.uint64(option) if totals[option] > totals[flow] else flow
        for patch in range(patches - 1, -1, -1):
            best, move = np.float32(-np.inf), 0
            for row in range(_SPAN):
                for step in range(_SPAN):
                    value = own[patch, row, step] - penalties[patch, row, step, flow]
                    move = row * _SPAN + step if value > best else move
                    best = max(value, best)
            choice = choice * _SPAN * _SPAN + move
        scores[window] += totals[flow]
        choices[window] = choice * len(biases) + np.int64(flow)
