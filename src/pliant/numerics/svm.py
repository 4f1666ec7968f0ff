"""A linear SVM whose examples may have several rows, by coordinate descent in the dual.

    minimise  ½ |w|² + Σ_g cost_g · max(0, max_{i in g} 1 − y_i w·x_i)    subject to w ≥ lower bound

The rows of a group g are the latent choices of one negative, which pays for its worst one only. The dual
has one α_i ≥ 0 a row, with Σ_{i in g} α_i ≤ cost_g, and w = max(Σ α_i y_i x_i, lower bound). Each step moves
weight between two rows of a group, or between a row and the group's unspent cost. There is no separate
bias: append a constant to the rows, and centre them so that it stays small.
"""

from dataclasses import dataclass

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel


@dataclass(frozen=True)
class Blocks:
    """Rows that are zero but for a shared head and one of `count` equal blocks, stored without the zeros."""

    head: int
    count: int
    chosen: Array


def solve_svm(
    rows: Array,
    labels: Array,
    costs: Array | float,
    *,
    groups: Array | None = None,
    blocks: Blocks | None = None,
    lower_bounds: Array | None = None,
    alphas: Array | None = None,
    tolerance: float = 0.01,
    epochs: int = 1000,
) -> tuple[Array, Array]:
    """The weights and the dual variables, for (N, D) `rows` with `labels` of ±1.

    `costs` is one number or one a row, equal within a group. `groups` numbers the rows' groups; by default
    each row is its own. `lower_bounds` hold for the first weights. `alphas` is a feasible warm start.
    It stops when no margin is off by more than `tolerance`, or after `epochs` passes.
    """
    count, length = rows.shape
    blocks = blocks or Blocks(length, 1, np.zeros(count, np.int64))
    groups = np.arange(count) if groups is None else groups
    order = np.argsort(groups, kind="stable")
    starts = np.append(np.unique(groups[order], return_index=True)[1], count)
    weights = np.zeros(blocks.head + blocks.count * (length - blocks.head), np.float32)
    alphas = np.zeros(count) if alphas is None else alphas.astype(np.float64)
    problem = (
        np.ascontiguousarray(rows, np.float32),
        labels.astype(np.float64),
        blocks.head,
        blocks.head + blocks.chosen.astype(np.int64) * (length - blocks.head),
    )
    lower_bounds = np.zeros(0, np.float32) if lower_bounds is None else lower_bounds.astype(np.float32)
    costs = np.broadcast_to(costs, count).astype(np.float64)
    _descend(problem, costs, order, starts, lower_bounds, float(tolerance), epochs, alphas, weights)
    return weights, alphas


_Problem = tuple[Array, Array, int, Array]


@kernel
def _dot(first: Array, second: Array) -> float:
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total  # type: ignore[return-value]


@kernel
def _add_scaled(source: Array, amount: float, target: Array) -> None:
    for i in range(len(source)):
        target[i] += np.float32(amount) * source[i]


@kernel
def _add_row(
    problem: _Problem, row: int, alpha: float, lower_bounds: Array, unbounded: Array, weights: Array
) -> None:
    rows, labels, head, offsets = problem
    _add_scaled(rows[row, :head], alpha * labels[row], weights)
    _add_scaled(rows[row, head:], alpha * labels[row], weights[offsets[row] :])
    for i in range(len(lower_bounds)):
        unbounded[i] += alpha * labels[row] * rows[row, i]
        weights[i] = max(unbounded[i], lower_bounds[i])


@kernel
def _descend(
    problem: _Problem,
    costs: Array,
    order: Array,
    starts: Array,
    lower_bounds: Array,
    tolerance: float,
    epochs: int,
    alphas: Array,
    weights: Array,
) -> None:
    rows, labels, head, offsets = problem
    unbounded, norms = np.zeros(len(lower_bounds)), np.zeros(len(rows))
    for row in range(len(rows)):
        norms[row] = _dot(rows[row], rows[row])
        _add_row(problem, row, alphas[row], lower_bounds, unbounded, weights)
    visits = np.arange(len(starts) - 1)
    active, last_worst, random = len(visits), np.inf, 1
    for _ in range(epochs):
        complete, worst, position = active == len(visits), 0.0, 0
        while position < active:
            random = random * 48271 % 2147483647
            other = position + random % (active - position)
            visits[position], visits[other] = visits[other], visits[position]
            members = order[starts[visits[position]] : starts[visits[position] + 1]]
            # Row -1 is the unspent cost: a zero vector whose loss is 0.
            unspent = cost = costs[members[0]]
            up, up_loss, next_loss, down, down_loss = -1, 0.0, -np.inf, -1, np.inf
            for row in members:
                score = _dot(rows[row, :head], weights) + _dot(rows[row, head:], weights[offsets[row] :])
                loss = 1 - labels[row] * score
                unspent -= alphas[row]
                next_loss = max(next_loss, min(loss, up_loss))
                if loss > up_loss:
                    up, up_loss = row, loss
                if alphas[row] > 0 and loss < down_loss:
                    down, down_loss = row, loss
            if unspent > 1e-9 * cost and down_loss > 0:
                down, down_loss = -1, 0.0
            if up == down and up_loss - next_loss > 0.5 * last_worst:
                # Settled by a wide margin: leave it out until the others have converged.
                active -= 1
                visits[position], visits[active] = visits[active], visits[position]
                continue
            position += 1
            worst = max(worst, up_loss - down_loss)
            if up_loss - down_loss < 0.1 * tolerance:
                continue
            curvature = (norms[up] if up >= 0 else 0.0) + (norms[down] if down >= 0 else 0.0)
            if up >= 0 and down >= 0:
                shared = rows.shape[1] if offsets[up] == offsets[down] else head
                curvature -= 2 * labels[up] * labels[down] * _dot(rows[up, :shared], rows[down])
            step = min((up_loss - down_loss) / max(curvature, 1e-12), alphas[down] if down >= 0 else unspent)
            for row, change in ((up, step), (down, -step)):
                if row >= 0:
                    alphas[row] += change
                    _add_row(problem, row, change, lower_bounds, unbounded, weights)
        last_worst = worst
        if worst <= tolerance:
            if complete:
                break
            active, last_worst = len(visits), np.inf
