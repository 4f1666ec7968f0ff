"""Solvers that improve a flow by graph cuts: fusion, α-expansion and Fast-PD.

Here cells are numbered row by row, costs are (cells, labels), and a label is `row * side + column` in a
cell's square of moves.
"""

import numpy as np

from pliant.alignment.solvers.maxflow import SOURCE, link_arcs, max_flow
from pliant.alignment.solvers.qpbo import minimise_binary
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

_MAX_SWEEPS = 50  # a guard against rounding making two equal flows alternate


def grid_edges(rows: int, columns: int) -> Array:
    """(E, 2) pairs of 4-neighbours, each once."""
    cells = np.arange(rows * columns, dtype=np.int64).reshape(rows, columns)
    pairs = [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]
    return np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in pairs])


def label_moves(side: int, smoothness: float) -> Array:
    """(labels, 2) positions of the labels, scaled so that their L1 distance is the smoothness cost."""
    return smoothness * np.stack(np.divmod(np.arange(side * side), side), axis=1).astype(np.float64)


@kernel
def _gap(moves: Array, first: int, second: int) -> float:
    return abs(moves[first, 0] - moves[second, 0]) + abs(moves[first, 1] - moves[second, 1])


@kernel
def fuse(costs: Array, moves: Array, edges: Array, labels: Array, proposal: Array) -> int:
    """Let each cell keep its label or take the proposed one, in place. Returns how many changed.

    The energy never rises. Cells that QPBO leaves undecided keep their labels.
    """
    gains = np.empty(len(labels))
    for cell in range(len(labels)):
        gains[cell] = np.float64(costs[cell, proposal[cell]]) - costs[cell, labels[cell]]
    tables = np.empty((len(edges), 2, 2))
    for edge in range(len(edges)):
        p, q = edges[edge, 0], edges[edge, 1]
        tables[edge, 0, 0] = _gap(moves, labels[p], labels[q])
        tables[edge, 0, 1] = _gap(moves, labels[p], proposal[q])
        tables[edge, 1, 0] = _gap(moves, proposal[p], labels[q])
        tables[edge, 1, 1] = _gap(moves, proposal[p], proposal[q])
    choices = minimise_binary(gains, edges, tables)
    changed = 0
    for cell in range(len(labels)):
        if choices[cell] == 1 and labels[cell] != proposal[cell]:
            labels[cell] = proposal[cell]
            changed += 1
    return changed


def expand(costs: Array, moves: Array, edges: Array, labels: Array) -> None:
    """α-expansion (Boykov, Veksler and Zabih, PAMI 2001), in place: fuse with each constant flow in turn.

    L1 is a metric, so every move is submodular and takes a single cut.
    """
    count, settled = len(moves), 0
    for step in range(_MAX_SWEEPS * count):
        changed = fuse(costs, moves, edges, labels, np.full_like(labels, step % count))
        settled = 1 if changed else settled + 1
        if settled == count:
            break


@kernel
def primal_dual(costs: Array, moves: Array, edges: Array, labels: Array) -> None:
    """Fast-PD (Komodakis, Tziritas and Paragios, CVIU 2008), in place, from a constant flow.

    Edge (p, q) has a balance for each label, added to that label's height at p and taken from it at q.
    Throughout, balances[labels[p]] - balances[labels[q]] is the edge's smoothness cost. The cuts are
    those of α-expansion, but the balances remember the flow, so later sweeps have little left to push.
    """
    cells, count = costs.shape
    graph = link_arcs(edges, cells)
    balances = np.zeros((count, len(edges)))
    heights = np.empty((count, cells))
    for cell in range(cells):
        for label in range(count):
            heights[label, cell] = costs[cell, label]
    capacity, excess = np.empty(2 * len(edges)), np.empty(cells)
    ceilings = np.empty(len(edges))
    settled = 0
    for step in range(_MAX_SWEEPS * count):
        label = step % count
        # Move each balance into the range that is feasible beside the neighbours' current labels.
        for edge in range(len(edges)):
            p, q = edges[edge, 0], edges[edge, 1]
            ceilings[edge] = balances[labels[q], edge] + _gap(moves, label, labels[q])
            floor = balances[labels[p], edge] - _gap(moves, label, labels[p])
            balance = min(max(balances[label, edge], floor), ceilings[edge])
            heights[label, p] += balance - balances[label, edge]
            heights[label, q] -= balance - balances[label, edge]
            balances[label, edge] = balance
            capacity[2 * edge], capacity[2 * edge + 1] = ceilings[edge] - balance, max(balance - floor, 0.0)
        for cell in range(cells):
            excess[cell] = heights[labels[cell], cell] - heights[label, cell]

        sides = max_flow(graph, capacity, excess)
        for edge in range(len(edges)):
            balances[label, edge] = ceilings[edge] - capacity[2 * edge]
        settled += 1
        for cell in range(cells):
            heights[label, cell] = heights[labels[cell], cell] - excess[cell]
            if sides[cell] == SOURCE and labels[cell] != label:
                labels[cell], settled = label, 1
        if settled == count:
            break
