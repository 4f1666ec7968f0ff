import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from pliant.alignment.solvers.maxflow import SOURCE, link_arcs, max_flow
from pliant.alignment.solvers.moves import grid_edges
from pliant.alignment.solvers.qpbo import UNDECIDED, minimise_binary


def random_edges(rng, nodes, count):
    pairs = np.array(list(itertools.combinations(range(nodes), 2)))
    return rng.permuted(pairs[rng.permutation(len(pairs))[:count]], axis=1)


def binary_energy(labels, gains, edges, tables):
    return gains @ labels + tables[np.arange(len(edges)), labels[edges[:, 0]], labels[edges[:, 1]]].sum()


def test_flow_and_cut_equal_scipys_flow(rng):
    for trial in range(200):
        nodes = 144 if trial % 2 else rng.integers(2, 40)
        edges = grid_edges(12, 12) if trial % 2 else random_edges(rng, nodes, 3 * nodes)
        capacity = rng.integers(0, 9, (len(edges), 2))
        excess = rng.integers(-20, 21, nodes) * (rng.random(nodes) < rng.random())
        matrix = np.zeros((nodes + 2, nodes + 2), np.int32)
        matrix[edges, edges[:, ::-1]] = capacity
        matrix[nodes, :nodes], matrix[:nodes, nodes + 1] = excess.clip(0), (-excess).clip(0)
        expected = maximum_flow(sparse.csr_array(matrix), nodes, nodes + 1).flow_value

        left = excess.astype(float)
        sides = max_flow(link_arcs(edges, nodes), capacity.ravel().astype(float), left)
        assert excess.clip(0).sum() - left.clip(0).sum() == expected
        inside = np.append(sides == SOURCE, [True, False])
        assert matrix[inside][:, ~inside].sum() == expected


@pytest.mark.parametrize("submodular", [True, False])
def test_decided_labels_never_raise_the_energy(rng, submodular):
    everything = np.array(list(itertools.product((0, 1), repeat=6)))
    undecided = 0
    for _ in range(60):
        edges = random_edges(rng, 6, 10)
        problem = gains, _, tables = rng.normal(size=6), edges, rng.normal(size=(10, 2, 2))
        gains *= rng.random()
        if submodular:
            tables[:, 0, 1] = tables[:, 0, 0] + tables[:, 1, 1] - tables[:, 1, 0] + rng.random(10)
        labels = minimise_binary(*problem)
        undecided += (labels == UNDECIDED).sum()
        for other in everything:
            merged = np.where(labels == UNDECIDED, other, labels)
            assert binary_energy(merged, *problem) <= binary_energy(other, *problem) + 1e-9
    assert (undecided == 0) == submodular


def test_qpbo_decides_what_thinqpbo_decides(rng):
    thinqpbo = pytest.importorskip("thinqpbo")
    edges = grid_edges(8, 8)
    for _ in range(30):
        gains = rng.integers(-300, 300, 64).astype(float)
        tables = rng.integers(-500, 500, (len(edges), 2, 2)).astype(float)
        peer = thinqpbo.QPBODouble()
        peer.add_node(64)
        for node, gain in enumerate(gains):
            peer.add_unary_term(node, 0, gain)
        for (p, q), table in zip(edges, tables, strict=True):
            peer.add_pairwise_term(p, q, *table.ravel())
        peer.solve()
        expected = [max(peer.get_label(node), UNDECIDED) for node in range(64)]
        assert minimise_binary(gains, edges, tables).tolist() == expected
