"""Sequential belief propagation, plain or tree-reweighted (TRW-S; Kolmogorov, PAMI 2006).

A sweep visits the cells in raster order, or its reverse, and each sends a message to the two neighbours
ahead. An edge holds only its latest message. Under L1 smoothness a message is a distance transform of
the sender's belief, first along dx and then along dy. TRW-S shares each belief between the cell's row
and column; the least energies of all those chains then add up to a lower bound, which never falls.

Costs are float32 (rows, columns, side, stride): each row of moves is padded to whole vectors, with
finite values that are never chosen.
"""

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.numerics.simd import LANES, load, minimum, store

REWEIGHTED, PLAIN = 0.5, 1.0
"""The share of a belief that goes into each message, in TRW-S and in belief propagation."""
_CLOSED_GAP = 1e-6


def stride_of(side: int) -> int:
    """The padded length of a row of `side` moves."""
    return -(-side // LANES) * LANES


@kernel
def _aligned_zeros(count: int) -> Array:
    """Vectors that straddle two cache lines cost twice as much."""
    roomy = np.zeros(count + LANES, np.float32)
    return roomy[-(np.int64(roomy.ctypes.data) // 4) % LANES :]


@kernel
def _slots(y: int, x: int, rows: int, columns: int, step: int) -> tuple[int, int, int, int]:
    """A cell's edges: sideways and vertically ahead, then behind. Those off the grid stay zero."""
    left = y * (columns + 1) + x
    up = rows * (columns + 1) + y * columns + x
    return (left + 1, up + columns, left, up) if step > 0 else (left, up, left + 1, up + columns)


@kernel
def _sweep(costs: Array, messages: Array, steps: Array, scratch: Array, share: float, step: int) -> float:
    """Send every message in one direction. Returns the lower bound, if `share` is TRW-S's."""
    rows, columns, side, stride = costs.shape
    size, flat = side * stride, costs.reshape(-1)
    smoothness = steps[1]
    bound = 0.0
    for i in range(rows):
        y = i if step > 0 else rows - 1 - i
        for j in range(columns):
            x = j if step > 0 else columns - 1 - j
            sideways, vertical, behind, above = _slots(y, x, rows, columns, step)
            for k in range(0, size, LANES):
                across = load(messages, sideways * size + k, LANES)
                down = load(messages, vertical * size + k, LANES)
                received = load(messages, behind * size + k, LANES) + load(messages, above * size + k, LANES)
                belief = (load(flat, (y * columns + x) * size + k, LANES) + across + down + received) * share
                store(scratch, k, belief - across)
                store(scratch, size + k, belief - down)
            # Along dx, and forward along dy. Both messages at once share their loads of `steps`.
            for lane in range(0, stride, LANES):
                first = load(steps, lane, LANES)
                across = down = first + np.inf
                for at in range(0, size, stride):
                    across = minimum(across + smoothness, first + scratch[np.uint64(at)])
                    down = minimum(down + smoothness, first + scratch[np.uint64(size + at)])
                    for k in range(1, side, 2):
                        odd, even = (
                            load(steps, k * stride + lane, LANES),
                            load(steps, (k + 1) * stride + lane, LANES),
                        )
                        here, there = scratch[np.uint64(at + k)], scratch[np.uint64(at + k + 1)]
                        across = minimum(across, minimum(odd + here, even + there))
                        here, there = scratch[np.uint64(size + at + k)], scratch[np.uint64(size + at + k + 1)]
                        down = minimum(down, minimum(odd + here, even + there))
                    store(scratch, 2 * size + at + lane, across)
                    store(scratch, 3 * size + at + lane, down)
            for start, edge, is_last in (
                (2 * size, sideways, j == columns - 1),
                (3 * size, vertical, i == rows - 1),
            ):
                if is_last:  # The chain ends here, and adds its least energy.
                    least = scratch[start]
                    for at in range(start, start + size, stride):
                        for k in range(side):
                            least = min(least, scratch[np.uint64(at + k)])
                    bound += least
                    continue
                # Backward along dy. Taking any one entry off keeps the message small; this one is final.
                offset = scratch[start + size - stride + side // 2]
                bound += offset
                for lane in range(0, stride, LANES):
                    running = load(scratch, start + size - stride + lane, LANES)
                    for k in range(size - stride + lane, -1, -stride):
                        running = minimum(running + smoothness, load(scratch, start + k, LANES))
                        store(messages, edge * size + k, running - offset)
    return bound


@kernel
def _decode(costs: Array, messages: Array, steps: Array, scratch: Array, step: int, moves: Array) -> float:
    """Choose each cell's move given those already chosen and the messages ahead. Returns the energy."""
    rows, columns, side, stride = costs.shape
    size, flat = side * stride, costs.reshape(-1)
    energy = 0.0
    for i in range(rows):
        y = i if step > 0 else rows - 1 - i
        for j in range(columns):
            x = j if step > 0 else columns - 1 - j
            sideways, vertical, _, _ = _slots(y, x, rows, columns, step)
            # A neighbour that is missing gets the last row of `steps`, which is zero.
            ax, ay = (moves[y, x - step, 0], moves[y, x - step, 1]) if j else (side, side)
            bx, by = (moves[y - step, x, 0], moves[y - step, x, 1]) if i else (side, side)
            ax, ay, bx, by = ax * stride, ay * stride, bx * stride, by * stride
            for lane in range(0, stride, LANES):
                along = load(steps, ax + lane, LANES) + load(steps, bx + lane, LANES)
                least = along + np.inf
                for row in range(side):
                    k = row * stride + lane
                    ahead = load(messages, sideways * size + k, LANES) + load(
                        messages, vertical * size + k, LANES
                    )
                    value = load(flat, (y * columns + x) * size + k, LANES) + ahead + along
                    value = value + (steps[np.uint64(ay + row)] + steps[np.uint64(by + row)])
                    store(scratch, k, value)
                    least = minimum(least, value)
                store(scratch, size + lane, least)
            column = row = side // 2  # ties go to no move
            lowest = scratch[size + column]
            for k in range(side):
                column = k if scratch[np.uint64(size + k)] < lowest else column
                lowest = min(lowest, scratch[np.uint64(size + k)])
            for k in range(side):
                row = k if scratch[np.uint64(k * stride + column)] == lowest else row
            row = side // 2 if scratch[side // 2 * stride + column] == lowest else row
            moves[y, x, 0], moves[y, x, 1] = column, row
            energy += costs[y, x, row, column] + steps[ax + column] + steps[bx + column]
            energy += steps[ay + row] + steps[by + row]
    return energy


@kernel
def propagate(costs: Array, smoothness: float, shares: Array, unread: int) -> tuple[Array, float]:
    """Make one sweep for each of `shares`, and read a flow after each but the first `unread`.

    Returns the best (rows, columns, 2) flow, and the lower bound of the sweeps whose share is REWEIGHTED.
    """
    rows, columns, side, stride = costs.shape
    messages = _aligned_zeros((2 * rows * columns + rows + columns) * side * stride)
    scratch = _aligned_zeros(4 * side * stride)  # the inputs of a cell's two messages, then their outputs
    steps = _aligned_zeros((side + 1) * stride)
    for start in range(side):
        for end in range(stride):
            steps[start * stride + end] = smoothness * abs(start - end)
    moves, flow = np.empty((rows, columns, 2), np.int64), np.zeros((rows, columns, 2), np.int64)
    lowest, bound = np.inf, -np.inf
    for sweep in range(len(shares)):
        step = 1 if sweep % 2 else -1
        reached = _sweep(costs, messages, steps, scratch, shares[sweep], step)
        if shares[sweep] == REWEIGHTED:
            bound = max(bound, reached)
        if sweep < unread:
            continue
        energy = _decode(costs, messages, steps, scratch, -step, moves)
        if energy < lowest:
            lowest = energy
            for y in range(rows):
                for x in range(columns):
                    flow[y, x, 0], flow[y, x, 1] = moves[y, x, 0] - side // 2, moves[y, x, 1] - side // 2
        if lowest - bound <= _CLOSED_GAP * abs(lowest):
            break
    return flow, bound
