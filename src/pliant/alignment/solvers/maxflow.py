"""Maximum flow by two reusable search trees (Boykov and Kolmogorov, PAMI 2004).

Edge `e` has two arcs: `2e` from `edges[e, 0]` to `edges[e, 1]`, and `2e + 1` back. The terminals are
implicit: `excess[n]` is the capacity from the source to node `n` if positive, and from `n` to the sink
if negative.
"""

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

SOURCE, FREE, SINK = 1, 0, -1
_ROOT, _ORPHAN = -1, -2  # in place of the arc that leads to a node's parent
_NONE = -1


@kernel
def link_arcs(edges: Array, nodes: int) -> tuple[Array, Array, Array]:
    """Adjacency lists of (E, 2) edges: each node's first arc, and each arc's successor and head."""
    first = np.full(nodes, _NONE, np.int64)
    following = np.empty(2 * len(edges), np.int64)
    heads = np.empty(2 * len(edges), np.int64)
    for arc in range(2 * len(edges)):
        tail = edges[arc >> 1, arc & 1]
        heads[arc ^ 1] = tail
        following[arc] = first[tail]
        first[tail] = arc
    return first, following, heads


@kernel
def _outward(arc: int, side: int) -> int:
    """The arc whose capacity lets this side's tree grow along `arc`."""
    return arc if side == SOURCE else arc ^ 1


@kernel
def max_flow(graph: tuple[Array, Array, Array], capacity: Array, excess: Array) -> Array:
    """Push a maximum flow, leaving the residuals in `capacity` (2E,) and `excess` (N,), both float64.

    Returns each node's side: SOURCE if the source still reaches it, SINK if it still reaches the sink,
    otherwise FREE. The SOURCE nodes are the smallest source side of a minimum cut.
    """
    first, following, heads = graph
    nodes = len(first)
    sides = np.zeros(nodes, np.int64)
    parents = np.full(nodes, _ROOT, np.int64)
    # `depths[n]` is known to be a true distance from a terminal if `stamps[n]` is the current time.
    depths, stamps = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    queue, queued = np.empty(nodes + 1, np.int64), np.zeros(nodes, np.int64)
    orphans = np.empty(nodes, np.int64)
    front = back = time = 0
    for node in range(nodes):
        if excess[node] != 0:
            sides[node] = SOURCE if excess[node] > 0 else SINK
            queue[back], queued[node] = node, 1
            back += 1

    while front != back:
        # Grow the front node's tree until it touches the other one.
        node = queue[front]
        side, bridge = sides[node], _NONE
        arc = first[node] if side != FREE else _NONE
        while arc != _NONE and bridge == _NONE:
            other = heads[arc]
            if capacity[_outward(arc, side)] > 0:
                if sides[other] == -side:
                    bridge = _outward(arc, side)
                elif sides[other] == FREE:
                    sides[other], parents[other] = side, arc ^ 1
                    depths[other], stamps[other] = depths[node] + 1, stamps[node]
                    if not queued[other]:
                        queue[back], queued[other] = other, 1
                        back = back + 1 if back < nodes else 0
            arc = following[arc]
        if bridge == _NONE:
            queued[node] = 0
            front = front + 1 if front < nodes else 0
            continue

        # Augment along the path through the bridge. Saturated arcs leave orphans.
        amount = capacity[bridge]
        for side in (SOURCE, SINK):
            node = heads[_outward(bridge, -side)]
            while parents[node] != _ROOT:
                amount = min(amount, capacity[_outward(parents[node], -side)])
                node = heads[parents[node]]
            amount = min(amount, side * excess[node])
        capacity[bridge] -= amount
        capacity[bridge ^ 1] += amount
        waiting = 0
        for side in (SOURCE, SINK):
            node = heads[_outward(bridge, -side)]
            while node != _NONE:
                up = parents[node]
                if up == _ROOT:
                    excess[node] -= side * amount
                    left = excess[node]
                else:
                    arc = _outward(up, -side)
                    capacity[arc] -= amount
                    capacity[arc ^ 1] += amount
                    left = capacity[arc]
                if left == 0:
                    parents[node], orphans[waiting] = _ORPHAN, node
                    waiting += 1
                node = _NONE if up == _ROOT else heads[up]

        # Give each orphan the neighbour nearest to its terminal as a parent, or set it free.
        time += 1
        while waiting:
            waiting -= 1
            node = orphans[waiting]
            side, nearest = sides[node], nodes + 1
            arc = first[node]
            while arc != _NONE:
                other = heads[arc]
                if sides[other] == side and capacity[_outward(arc, -side)] > 0:
                    depth, top = 0, other
                    while stamps[top] != time and parents[top] >= 0:
                        depth, top = depth + 1, heads[parents[top]]
                    if parents[top] != _ORPHAN:
                        depth += depths[top] if stamps[top] == time else 0
                        if depth < nearest:
                            nearest, adopted = depth, arc
                        while other != top:
                            depths[other], stamps[other] = depth, time
                            depth, other = depth - 1, heads[parents[other]]
                arc = following[arc]
            if nearest <= nodes:
                parents[node], depths[node], stamps[node] = adopted, nearest + 1, time
                continue
            sides[node] = FREE
            arc = first[node]
            while arc != _NONE:
                other = heads[arc]
                if sides[other] == side:
                    if capacity[_outward(arc, -side)] > 0 and not queued[other]:
                        queue[back], queued[other] = other, 1
                        back = back + 1 if back < nodes else 0
                    if parents[other] == arc ^ 1:
                        parents[other], orphans[waiting] = _ORPHAN, other
                        waiting += 1
                arc = following[arc]
    return sides
