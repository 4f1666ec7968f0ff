"""A dictionary in which each region of the fine template chooses its own flow.

    score = root · x + Σ_r max_f (w_r · D_f x + bias_rf)

w_r is the template's cells in region r, so R regions of m flows make m^R shapes. Each region's flows are the
clusters of the examples' flows there. φ is each region's indicator, the root cells, then the fine cells under
the chosen flows. A choice lists the regions' flows as the digits of one number.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from pliant.deformation.dictionary import Basis, cluster_flows
from pliant.deformation.flow import bilinear_taps, gather_cells, scatter_cells, spread, warp
from pliant.detection.correlation import Filters, Windows
from pliant.detection.header import Header
from pliant.detection.models.alternatives import add_best
from pliant.detection.models.base import (
    FLOW_OPTIONS,
    Component,
    Crops,
    Growth,
    Method,
    Portrait,
    discriminant,
)
from pliant.detection.models.continuous import climb_gains
from pliant.detection.models.flows import flow_basis, flow_count, flows_from, flows_from_mean
from pliant.detection.pyramid import Placements, Shape
from pliant.numerics.arrays import Array

_REGIONS, _MIN_REGION_SIDE = 12, 2
_BIAS_SCALE = 0.7  # so that the indicators together are about as long as the dictionary's one
_AXES_A_BASIS = 4  # what varies within one region lies far down the list of principal axes
_CLUSTERING_STARTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Regions(Component):
    """`regions` (R, 4) are boxes that tile `fine`. `flows` (m, rows, columns, 2) holds each one's m flows
    side by side, and `biases` is (R, m).
    """

    kind = "regions"
    explanation = (
        "The root finds candidates, and the fine template scores them. Each of its outlined regions takes "
        "the deformation that suits it best."
    )
    fine: Array
    flows: Array
    bases: Array
    regions: Array

    @classmethod
    def grow(cls, root: Component, positives: Crops, growth: Growth) -> tuple[Self, Array]:
        flows, bases, regions, choices = _learn(flows_from_mean(root.features, positives, growth), growth)
        biases = np.zeros((len(regions), len(flows)), np.float32)
        blank = np.zeros((*flows.shape[1:3], root.features.channels), np.float32)
        model = cls(root.features, root.root, biases, root.extent, blank, flows, bases, regions)
        aligned = sum(
            warp(cells, flow)
            for chunk, _, fine in positives.crops()
            for cells, flow in zip(fine, model.chosen_flows(choices[chunk]), strict=True)
        )
        fine, bias = discriminant(root.features, np.divide(aligned, len(positives)))
        return replace(
            model, fine=fine, biases=biases + np.float32((root.biases[0] + bias) / len(regions))
        ), choices

    def relearned(self, positives: Crops, growth: Growth) -> tuple[Self, Array]:
        matched = flows_from(self.features, self.fine, positives, growth)
        flows, bases, regions, choices = _learn(matched, growth)
        biases = np.full(
            (len(regions), len(flows)), self.biases.sum(axis=0).mean() / len(regions), np.float32
        )
        return replace(self, flows=flows, bases=bases, regions=regions, biases=biases), choices

    @property
    def deformation_count(self) -> int:
        return len(self.flows)

    def score(self, placements: Placements, mirrored: bool) -> tuple[Array, Array]:
        scores = placements.root.correlate(self._roots[mirrored])[0]
        choices = np.zeros(len(scores), np.int64)
        for region, (top, lefts, filters) in enumerate(self._filters):
            responses = placements.fine.moved(top, lefts[mirrored]).correlate(filters[mirrored])
            add_best(responses, self.biases[region], len(self.flows) ** region, scores, choices)
        return scores, choices

    def feature_vector(self, root: Array, fine: Array, choices: Array, out: Array) -> None:
        head, (indices, weights) = self.biases.size + self.root.size, self._taps
        out[:, : self.biases.size] = _BIAS_SCALE * self._indicators(choices).reshape(len(out), -1)
        out[:, self.biases.size : head] = root.reshape(len(root), -1)
        taken = self._digits(choices)[:, self._owners], np.arange(len(self._owners))
        for window in zip(
            fine.reshape(len(fine), -1), indices[taken], weights[taken], out[:, head:], strict=True
        ):
            gather_cells(*window)

    @property
    def length(self) -> int:
        return self.biases.size + self.root.size + self.fine.size

    def with_weights(self, weights: Array, intercepts: Array) -> Self:
        biases, root, fine = np.split(weights, [self.biases.size, self.biases.size + self.root.size])
        return replace(
            self,
            root=root.reshape(self.root.shape),
            biases=_BIAS_SCALE * biases.reshape(self.biases.shape) + intercepts / len(self.regions),
            fine=fine.reshape(self.fine.shape),
        )

    def chosen_flows(self, choices: Array) -> Array:
        """(N, rows, columns, 2) flows of the whole template."""
        by_cell = self.flows.reshape(len(self.flows), -1, 2)
        taken = by_cell[self._digits(choices)[:, self._owners], np.arange(len(self._owners))]
        return taken.reshape(len(choices), *self.flows.shape[1:])

    def continuous_gains(self, fine: Windows, choices: Array, mirrored: bool) -> Array:
        starts = self.chosen_flows(choices)
        return climb_gains(self.features, self.fine, self.flows, self.bases, fine, starts, mirrored)

    def listed_deformations(self, choices: Array) -> Array:
        return self._indicators(choices).sum(axis=1).argmax(axis=1)

    def portrait(self) -> Portrait:
        return Portrait(
            {"Fine template": self.fine}, self.regions, self.flows, self.biases.sum(axis=0), self.bases
        )

    def window_filters(self) -> Array:
        owners = self._owners.reshape(*self.shape, 1)
        regions = [self.fine * (owners == region) for region in range(len(self.regions))]
        filters = np.array([[spread(own, flow) for flow in self.flows] for own in regions])
        filters[0] += self.root
        return filters

    @classmethod
    def _read(cls, header: Header, fine_shape: Shape, channels: int) -> dict[str, Any]:
        flows, regions = header.array("flows", None, *fine_shape, 2), header.array("regions", None, 4)
        if not np.array_equal(regions, _lay_out(fine_shape, len(flows))):
            raise ValueError("the field `regions` does not tile the template")
        return {
            "biases": header.array("biases", len(regions), len(flows)),
            "fine": header.array("fine", *fine_shape, channels),
            "flows": flows,
            "bases": header.array("bases", None, *fine_shape, 2),
            "regions": regions,
        }

    def _digits(self, choices: Array) -> Array:
        return choices[:, None] // len(self.flows) ** np.arange(len(self.regions)) % len(self.flows)

    def _indicators(self, choices: Array) -> Array:
        return self._digits(choices)[..., None] == np.arange(len(self.flows))

    @cached_property
    def _owners(self) -> Array:
        """The region of each cell, row by row."""
        owners = np.zeros(self.fine.shape[:2], np.int64)
        for region, (left, top, right, bottom) in enumerate(self.regions):
            owners[top:bottom, left:right] = region
        return owners.ravel()

    @cached_property
    def _taps(self) -> tuple[Array, Array]:
        return bilinear_taps(self.flows, self.fine.shape)

    @cached_property
    def _filters(self) -> list[tuple[int, tuple[int, int], tuple[Filters, Filters]]]:
        """Each region under each flow, cut to the cells that it reaches: its top, lefts and twins."""
        columns, channels, packed = self.fine.shape[1], self.fine.shape[2], []
        for region in range(len(self.regions)):
            own = np.flatnonzero(self._owners == region)
            cells = self.fine.reshape(-1, channels)[own].astype(np.float32).ravel()
            indices, weights = (np.ascontiguousarray(taps[:, own]) for taps in self._taps)
            deformed = np.zeros((len(self.flows), *self.fine.shape), np.float32)
            for taps in zip(indices, weights, deformed.reshape(len(deformed), -1), strict=True):
                scatter_cells(cells, *taps)
            y, x = np.divmod(indices[weights > 0], columns)
            reached = deformed[:, y.min() : y.max() + 1, x.min() : x.max() + 1].copy()
            packed.append((int(y.min()), (int(x.min()), columns - 1 - int(x.max())), self.twins(reached)))
        return packed


METHODS = (Method("regions", Regions, FLOW_OPTIONS),)


def _lay_out(shape: tuple[int, ...], flow_count: int) -> Array:
    """(R, 4) nearly square boxes of cells, few enough for a choice to fit an int64."""
    count = min(_REGIONS, int(62 / math.log2(max(flow_count, 2))))
    rows, columns = (max(side // _MIN_REGION_SIDE, 1) for side in shape)
    down = min(max(round(math.sqrt(count * shape[0] / shape[1])), 1), rows, count)
    across = min(count // down, columns)
    ys, xs = (
        np.linspace(0, side, parts + 1).round().astype(int)
        for side, parts in zip(shape, (down, across), strict=True)
    )
    return np.array(
        [(left, top, right, bottom) for top, bottom in pairwise(ys) for left, right in pairwise(xs)]
    )


def _learn(matched: Array, growth: Growth) -> tuple[Array, Array, Array, Array]:
    """From the examples' flows: the dictionary, its leading axes, the regions, and each example's choice."""
    basis, count = flow_basis(matched, growth, _AXES_A_BASIS * growth.bases), flow_count(len(matched), growth)
    smooth, regions = basis.flows(basis.coefficients(matched)), _lay_out(matched.shape[1:3], count)
    flows, choices = np.empty((count, *matched.shape[1:]), np.float32), np.zeros(len(matched), np.int64)
    for region, (left, top, right, bottom) in enumerate(regions):
        own = smooth[:, top:bottom, left:right]
        clusters, entries = cluster_flows(
            own, Basis.of(own, len(basis.axes)), count, growth.seed, _CLUSTERING_STARTS
        )
        flows[:, top:bottom, left:right] = clusters[np.arange(count) % len(clusters)]
        choices += entries * count**region
    return flows, basis.axes[: growth.bases], regions, choices
