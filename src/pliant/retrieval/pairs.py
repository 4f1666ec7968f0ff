"""Many small alignments at once, without the GIL."""

from dataclasses import dataclass

import numpy as np

from pliant.alignment.costs import add_guide, as_planes, fill_costs
from pliant.alignment.solvers.messages import REWEIGHTED, propagate, stride_of
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

# More sweeps lower the energies, but leave the ranking as it is.
_SHARES = np.full(2, REWEIGHTED)


@dataclass(frozen=True)
class Pairs:
    """For each source and target: the (M, N, rows, columns, 2) flow, and (M, N) energies and E_P per cell."""

    flows: Array
    energies: Array
    deformations: Array


def align_pairs(
    sources: Array,
    targets: Array,
    smoothness: float,
    *,
    l1: float,
    guides: tuple[Array, Array] | None = None,
) -> Pairs:
    """Align each of (M, rows, columns, channels) `sources` to each of N `targets`, which have a margin.

    The data term is l1 · |F₂ − F₁|₁ − ⟨F₂, F₁⟩.
    `guides` holds a flow for each pair, and (rows, columns) weights.
    """
    count, rows, columns, _ = sources.shape
    side = targets.shape[1] - rows + 1
    flows = np.empty((count, len(targets), rows, columns, 2), np.int8)
    sums = np.empty((2, count, len(targets)), np.float32)
    costs = np.empty((rows, columns, side, stride_of(side)), np.float32)
    guide, weights = (np.ascontiguousarray(part, np.float32) for part in guides or (flows[:0], sums[0, :0]))
    cells = np.ascontiguousarray(sources, np.float32)
    _align_all(
        cells, as_planes(targets), float(l1), float(smoothness), guide, weights, _SHARES, costs, flows, sums
    )
    data, deformations = sums / (rows * columns)
    return Pairs(flows, data + np.float32(smoothness) * deformations, deformations)


@kernel
def _align_all(
    sources: Array,
    planes: Array,
    l1: float,
    smoothness: float,
    guides: Array,
    weights: Array,
    shares: Array,
    costs: Array,
    flows: Array,
    sums: Array,
) -> None:
    rows, columns, side, _ = costs.shape
    for j in range(len(planes)):
        for i in range(len(sources)):
            fill_costs(sources[i], planes[j], l1, 1.0, costs)
            if len(guides):
                add_guide(costs, guides[i, j], weights)
            flow, _ = propagate(costs, smoothness, shares, len(shares) - 1)
            data, deformation = 0.0, 0
            for y in range(rows):
                for x in range(columns):
                    data += costs[y, x, flow[y, x, 1] + side // 2, flow[y, x, 0] + side // 2]
                    for axis in range(2):
                        move = flows[i, j, y, x, axis] = flow[y, x, axis]
                        deformation += abs(move - flow[max(y - 1, 0), x, axis])
                        deformation += abs(move - flow[y, max(x - 1, 0), axis])
            sums[0, i, j], sums[1, i, j] = data, deformation


@kernel
def aligned_cosines(sources: Array, targets: Array, flows: Array) -> Array:
    """(M, N) cosines of each source with each target's cells at the ends of their flow."""
    count, rows, columns, channels = sources.shape
    margin = (targets.shape[1] - rows) // 2
    cosines = np.empty((count, len(targets)), np.float32)
    for i in range(count):
        for j in range(len(targets)):
            product = own = other = np.float32(0)
            for y in range(rows):
                for x in range(columns):
                    first = sources[i, y, x]
                    second = targets[j, y + margin + flows[i, j, y, x, 1], x + margin + flows[i, j, y, x, 0]]
                    for channel in range(channels):
                        product += first[channel] * second[channel]
                        own += first[channel] * first[channel]
                        other += second[channel] * second[channel]
            cosines[i, j] = product / max(np.sqrt(own * other), 1e-12)
    return cosines


@kernel
def products(queries: Array, gallery: Array) -> Array:
    """(M, N) dot products of (M, D) float32 rows with (N, D) rows of any type, which are read only once."""
    result = np.empty((len(queries), len(gallery)), np.float32)
    for j in range(len(gallery)):
        for i in range(len(queries)):
            total = np.float32(0)
            for k in range(queries.shape[1]):
                total += queries[i, k] * np.float32(gallery[j, k])
            result[i, j] = total
    return result
