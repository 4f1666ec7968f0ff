"""Growing a trained root into a deformation model, from the fine cells under its positives."""

from dataclasses import replace

import numpy as np

from pliant.deformation.dictionary import Basis, cluster_flows
from pliant.deformation.flow import warp
from pliant.deformation.matching import match_blocks, move_products
from pliant.detection.models import Component, Dictionary, Parts, Rigid, Unshared
from pliant.detection.models.parts import REACH
from pliant.detection.pyramid import Footprint
from pliant.numerics.arrays import Array
from pliant.training.examples import Examples
from pliant.training.initialisation import discriminant
from pliant.training.options import FLOWS, Options

_EXAMPLES_A_FLOW = 3
_SMOOTHNESS = 0.5  # in standard deviations of a cell's costs
_PARTS, _PART_SIDE, _FIRST_COST = 8, 3, 0.01


def grown_footprint(root: Component, options: Options) -> Footprint:
    return Footprint(root.shape, root.features.fine_ratio, REACH if options.method == "dpm" else 0)


def grow(root: Rigid, positives: Examples, options: Options) -> tuple[Component, Examples]:
    """The first model of `options.method`, and the positives with their first choices."""
    if options.method == "dpm":
        parts = _place_parts(root)
        return parts, positives.scored_by(parts)

    dictionary, choices, basis = _dictionary(estimate_flows(root, positives, options), options)
    aligned = sum(
        warp(cells, dictionary[choice])
        for chunk, _, fine in positives.crops()
        for cells, choice in zip(fine, choices[chunk], strict=True)
    )
    fine, bias = discriminant(root.features, np.divide(aligned, len(positives)))
    shared = (
        root.features,
        root.root,
        np.full(len(dictionary), root.biases[0] + bias, np.float32),
        root.extent,
    )
    grown = Dictionary(*shared, fine, dictionary, basis)
    return Unshared(*shared, grown.deformed()) if options.method == "unshared" else grown, replace(
        positives, choices=choices
    )


def relearn(model: Dictionary, positives: Examples, options: Options) -> tuple[Dictionary, Examples]:
    """A new dictionary, from the flows that take the trained template to each positive."""
    flows = np.concatenate([_match(model.fine, fine, options) for _, _, fine in positives.crops()])
    dictionary, choices, basis = _dictionary(flows, options)
    biases = np.full(len(dictionary), model.biases.mean(), np.float32)
    return replace(model, flows=dictionary, bases=basis, biases=biases), replace(positives, choices=choices)


def estimate_flows(root: Component, positives: Examples, options: Options) -> Array:
    """(N, rows, columns, 2) flows from the whitened mean of the positives' fine cells to each of them."""
    whitening = root.features.whitening
    mean = whitening.whiten(
        np.divide(sum(fine.sum(axis=0) for _, _, fine in positives.crops()), len(positives))
    )
    return np.concatenate([_match(mean, whitening.whiten(fine), options) for _, _, fine in positives.crops()])


def _match(template: Array, examples: Array, options: Options) -> Array:
    if options.flow_source == "blocks":
        return match_blocks(template, examples)
    from pliant.alignment.solvers import solve_flow

    costs = -move_products(template, examples)
    return np.stack([solve_flow(one, _SMOOTHNESS * float(one.std(axis=(2, 3)).mean())) for one in costs])


def _dictionary(flows: Array, options: Options) -> tuple[Array, Array, Array]:
    """The dictionary, each flow's entry in it, and the axes that span it."""
    basis = (
        options.basis.on(flows.shape[1:3], options.bases) if options.basis else Basis.of(flows, options.bases)
    )
    count = options.flows or min(max(len(flows) // _EXAMPLES_A_FLOW, 1), FLOWS)
    return *cluster_flows(flows, basis, count, options.seed), basis.axes


def _place_parts(root: Rigid) -> Parts:
    """Parts cut from the enlarged root, one after another where the most positive energy is left."""
    from scipy.ndimage import zoom

    ratio = root.features.fine_ratio
    enlarged = zoom(root.root, (ratio, ratio, 1), order=1, mode="nearest", grid_mode=True) / ratio**2
    rows, columns = (min(_PART_SIDE * ratio, side) for side in enlarged.shape[:2])
    energy = (np.maximum(enlarged, 0) ** 2).sum(axis=2)
    anchors = []
    for _ in range(_PARTS):
        covered = np.lib.stride_tricks.sliding_window_view(energy, (rows, columns)).sum(axis=(2, 3))
        y, x = np.unravel_index(covered.argmax(), covered.shape)
        anchors.append((x, y))
        energy[y : y + rows, x : x + columns] *= (
            0.1  # not 0, so that a small root's last parts still spread out
        )
    parts = np.stack([enlarged[y : y + rows, x : x + columns] for x, y in anchors])
    costs = np.tile(np.array([_FIRST_COST, 0, _FIRST_COST, 0], np.float32), (_PARTS, 1))
    return Parts(root.features, root.root, root.biases, root.extent, parts, np.array(anchors), costs)
