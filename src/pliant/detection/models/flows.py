"""A dictionary of flows, from the fine cells under a component's positives (section 4 of the paper)."""

from collections.abc import Iterator

import numpy as np

from pliant.alignment.grids import inner
from pliant.deformation.dictionary import Basis, cluster_flows
from pliant.deformation.matching import match_blocks, move_products
from pliant.detection.models.base import Crops, Growth
from pliant.features import Features
from pliant.numerics.arrays import Array

_EXAMPLES_A_FLOW = 3
_SMOOTHNESS = 0.5  # in standard deviations of a cell's costs


def flows_from_mean(features: Features, positives: Crops, growth: Growth) -> Array:
    """(N, rows, columns, 2) flows from the whitened mean of the positives' fine cells to each of them."""
    whiten = features.whitening.whiten
    mean = whiten(np.divide(sum(fine.sum(axis=0) for fine in _cells(features, positives)), len(positives)))
    return np.concatenate([_match(mean, whiten(fine), growth) for fine in _cells(features, positives)])


def flows_from(features: Features, template: Array, positives: Crops, growth: Growth) -> Array:
    """(N, rows, columns, 2) flows from a trained fine template to each of the positives."""
    return np.concatenate([_match(template, fine, growth) for fine in _cells(features, positives)])


def _cells(features: Features, positives: Crops) -> Iterator[Array]:
    """Chunks of the positives' fine cells, without any margin."""
    for _, root, fine in positives.crops():
        yield inner(fine, (fine.shape[1] - features.fine_ratio * root.shape[1]) // 2)


def _match(template: Array, examples: Array, growth: Growth) -> Array:
    """The flows that take a template to each of (N, rows, columns, channels) examples."""
    if growth.flow_source == "blocks":
        return match_blocks(template, examples)
    from pliant.alignment.solvers import solve_flow

    all_costs = -move_products(template, examples)
    return np.stack(
        [solve_flow(costs, _SMOOTHNESS * float(costs.std(axis=(2, 3)).mean())) for costs in all_costs]
    )


def build_dictionary(flows: Array, growth: Growth) -> tuple[Array, Array, Array]:
    """The dictionary, each flow's entry in it, and the axes that span it."""
    basis = flow_basis(flows, growth, growth.bases)
    return *cluster_flows(flows, basis, flow_count(len(flows), growth), growth.seed), basis.axes


def flow_basis(flows: Array, growth: Growth, axes: int) -> Basis:
    return growth.basis.on(flows.shape[1:3], axes) if growth.basis else Basis.of(flows, axes)


def flow_count(examples: int, growth: Growth) -> int:
    return growth.flows or min(max(examples // _EXAMPLES_A_FLOW, 1), growth.usual_flows)
