"""Binary labelling by roof duality (QPBO; Rother, Kolmogorov, Lempitsky and Szummer, CVPR 2007).

The energy is Σ gains[p]·x_p + Σ tables[e, x_p, x_q] over edges e = (p, q). A node on the source's side
of the cut takes 1. If every table is submodular, one cut of the plain graph is exact. Otherwise each node
gets a negated twin, which makes every term submodular; a node is decided where it and its twin disagree.
"""

import numpy as np

from pliant.alignment.solvers.maxflow import SOURCE, link_arcs, max_flow
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

UNDECIDED = -1
_ROUNDING = 1e-12


@kernel
def minimise_binary(gains: Array, edges: Array, tables: Array) -> Array:
    """Labels 0, 1 or UNDECIDED for (N,) `gains`, (E, 2) `edges` and (E, 2, 2) `tables`.

    Writing the decided labels over any labelling never raises its energy.
    """
    nodes, count = len(gains), len(edges)
    excess = np.empty(2 * nodes)
    capacity = np.empty(4 * count)
    doubled = np.empty((2 * count, 2), np.int64)
    for node in range(nodes):
        excess[node] = -gains[node]
    submodular = True
    for edge in range(count):
        p, q = edges[edge, 0], edges[edge, 1]
        neither, second = tables[edge, 0, 0], tables[edge, 0, 1]
        first, both = tables[edge, 1, 0], tables[edge, 1, 1]
        # Up to a constant, the table is two linear terms and `coupling` where the labels differ.
        coupling = (first + second - neither - both) / 2
        excess[p] -= first - neither - coupling
        excess[q] -= second - neither - coupling
        twin = nodes if coupling < -_ROUNDING * (abs(first) + abs(second)) else 0
        submodular &= twin == 0
        doubled[edge, 0], doubled[edge, 1] = p, q + twin
        doubled[count + edge, 0], doubled[count + edge, 1] = p + nodes, q + nodes - twin
        for arc in (2 * edge, 2 * (count + edge)):
            capacity[arc] = capacity[arc + 1] = abs(coupling)
    for node in range(nodes):
        excess[nodes + node] = -excess[node]

    copies = 1 if submodular else 2
    sides = max_flow(link_arcs(doubled[: copies * count], copies * nodes), capacity, excess)
    labels = np.empty(nodes, np.int64)
    for node in range(nodes):
        takes_1 = sides[node] == SOURCE
        labels[node] = takes_1 if submodular or takes_1 != (sides[nodes + node] == SOURCE) else UNDECIDED
    return labels
