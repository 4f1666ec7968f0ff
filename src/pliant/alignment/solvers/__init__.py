"""Integer flows that minimise Σ costs + smoothness · Σ|Δu|₁ over a grid, each 4-neighbour edge once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from pliant.alignment.solvers import messages, moves
from pliant.errors import OptionError
from pliant.numerics.arrays import Array

__all__ = ["DEFAULT_SOLVER", "SOLVERS", "Solution", "minimise_flow", "roughness", "solve_flow"]

DEFAULT_SOLVER = "tempered"
_SWEEPS = 64
_TEMPERED_SHARES = np.concatenate([np.full(8, messages.REWEIGHTED), np.linspace(0.52, 0.7, 12)])


@dataclass(frozen=True)
class Solution:
    """An (H, W, 2) integer flow, its energy, and an energy that no flow goes below.

    The bound is tight only for solvers that pass reweighted messages; the others give the sum of each
    cell's least cost.
    """

    flow: Array
    energy: float
    lower_bound: float


class _FlowProblem:
    """Costs of at least 0, and a smoothness above 0. Solvers return flat labels and a lower bound."""

    def __init__(self, costs: Array, smoothness: float) -> None:
        self.costs, self.smoothness = costs, smoothness
        rows, columns, self.side, _ = costs.shape
        flat = costs.reshape(rows * columns, -1)
        self.graph = flat, moves.label_moves(self.side, smoothness), moves.grid_edges(rows, columns)
        totals = flat.sum(axis=0)
        rigid = len(totals) // 2 if totals[len(totals) // 2] == totals.min() else totals.argmin()
        self.best_constant = np.full(len(flat), rigid, np.int64)


def _by_messages(problem: _FlowProblem, shares: Array, unread: int) -> tuple[Array, float]:
    side = problem.side
    # Messages are float32, whose range the caller's units must not exhaust.
    unit = float(problem.costs.max()) or 1.0
    padded = np.zeros((*problem.costs.shape[:3], messages.stride_of(side)), np.float32)
    np.divide(problem.costs, unit, out=padded[..., :side], casting="same_kind")
    smoothness = min(problem.smoothness / unit, 2.0 * len(problem.best_constant))
    flow, bound = messages.propagate(padded, smoothness, shares, unread)
    return ((flow[..., 1] + side // 2) * side + flow[..., 0] + side // 2).ravel(), max(bound, 0) * unit


def _by_cuts(problem: _FlowProblem, improve: Callable[..., None]) -> tuple[Array, float]:
    labels = problem.best_constant.copy()
    improve(*problem.graph, labels)
    return labels, 0.0


def _tempered(problem: _FlowProblem) -> tuple[Array, float]:
    """TRW-S, then shares that grow toward plain BP's and so force a choice, then three expansions."""
    labels, bound = _by_messages(problem, _TEMPERED_SHARES, len(_TEMPERED_SHARES) - 3)
    for label in (problem.best_constant[0], *np.argsort(-np.bincount(labels), kind="stable")[:2]):
        moves.fuse(*problem.graph, labels, np.full_like(labels, label))
    return labels, bound


def _fusion(problem: _FlowProblem) -> tuple[Array, float]:
    """The default's flow, fused by QPBO with those of TRW-S and BP, and then expanded."""
    labels, bound = _tempered(problem)
    for name in ("trws", "bp"):
        proposal, other_bound = _SOLVERS[name](problem)
        moves.fuse(*problem.graph, labels, proposal)
        bound = max(bound, other_bound)
    moves.expand(*problem.graph, labels)
    return labels, bound


_SOLVERS: dict[str, Callable[[_FlowProblem], tuple[Array, float]]] = {
    "tempered": _tempered,
    "trws": partial(_by_messages, shares=np.full(_SWEEPS, messages.REWEIGHTED), unread=2),
    "bp": partial(_by_messages, shares=np.full(_SWEEPS // 2, messages.PLAIN), unread=0),
    "expansion": partial(_by_cuts, improve=moves.expand),
    "fastpd": partial(_by_cuts, improve=moves.primal_dual),
    "fusion": _fusion,
}
SOLVERS = tuple(_SOLVERS)


def roughness(flow: Array) -> float:
    """Σ|Δu|₁ of a (rows, columns, 2) flow: the poster's E_P."""
    return float(np.abs(flow[1:] - flow[:-1]).sum() + np.abs(flow[:, 1:] - flow[:, :-1]).sum())


def check_choice(option: str, value: str, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"unknown {option} {value!r}: choose from {', '.join(choices)}")


def check_smoothness(smoothness: float) -> float:
    if not isinstance(smoothness, Real) or not 0 <= float(smoothness) < np.inf:
        raise OptionError(f"smoothness must be a finite number, at least 0, not {smoothness!r}")
    return float(smoothness)


def _checked_costs(costs: ArrayLike) -> Array:
    try:
        values = np.ascontiguousarray(costs, np.float64)
    except (TypeError, ValueError):
        raise OptionError("costs must be an array of numbers") from None
    if values.ndim != 4 or not values.size or values.shape[2] != values.shape[3] or values.shape[2] % 2 == 0:
        raise OptionError(f"costs must have shape (H, W, 2r+1, 2r+1) and some cells, not {values.shape}")
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise OptionError(f"costs must be finite, but costs{list(place)} is {values[place]}")
    return values


def minimise_flow(costs: ArrayLike, smoothness: float, solver: str = DEFAULT_SOLVER) -> Solution:
    """Like `solve_flow`, but also give the flow's energy and a lower bound on any flow's.

    Parameters
    ----------
    costs : (H, W, 2r+1, 2r+1) array_like
    smoothness : float
    solver : str
        All as for `solve_flow`.

    Returns
    -------
    solution : Solution
        With the (H, W, 2) `flow`, its `energy`, and the `lower_bound`.

    Examples
    --------
    >>> costs = np.ones((1, 3, 3, 3))
    >>> costs[0, [0, 2], 1, 2] = 0  # the outer cells want to move right
    >>> costs[0, 1, 1, 0] = 0.9  # the middle one leans a little to the left
    >>> solution = pliant.minimise_flow(costs, smoothness=0.5)
    >>> solution.energy, round(solution.lower_bound, 3)
    (1.0, 1.0)
    """
    check_choice("solver", solver, SOLVERS)
    values, smoothness = _checked_costs(costs), check_smoothness(smoothness)
    rows, columns, side, _ = values.shape
    flat = values.reshape(rows * columns, -1)
    least = flat.min(axis=1)
    if smoothness == 0 or side == 1:
        labels, bound = (
            np.where(flat[:, side * side // 2] == least, side * side // 2, flat.argmin(axis=1)),
            0.0,
        )
    else:
        # A cell's own best move costs at most 8 (side − 1) steps to its four neighbours, so any move that
        # is dearer than that loses. Capping those keeps a huge "forbidden" cost from drowning the rest.
        excess = flat - least[:, None]
        np.minimum(excess, 8 * side * smoothness, out=excess)
        labels, bound = _SOLVERS[solver](_FlowProblem(excess.reshape(values.shape), smoothness))
    flow = np.stack([labels % side, labels // side], axis=-1).reshape(rows, columns, 2) - side // 2
    energy = float(flat[np.arange(len(flat)), labels].sum()) + smoothness * roughness(flow)
    return Solution(flow, energy, min(bound + float(least.sum()), energy))


def solve_flow(costs: ArrayLike, smoothness: float, solver: str = DEFAULT_SOLVER) -> Array:
    """An integer flow of low Σ costs + smoothness · Σ|Δu|₁, where each 4-neighbour edge counts once.

    Parameters
    ----------
    costs : (H, W, 2r+1, 2r+1) array_like
        Indexed `[y, x, dy + r, dx + r]`. Values are finite, and may be negative.
    smoothness : float
        At least 0.
    solver : str
        The problem is NP-hard, so every solver approximates:

        - "tempered": tree-reweighted messages that harden into belief propagation; fast, and low in energy.
        - "trws", "bp": sequential belief propagation, tree-reweighted or plain.
        - "expansion", "fastpd": α-expansion by graph cuts, and its primal-dual form.
        - "fusion": several solvers' flows fused by QPBO; the slowest, and never above "tempered".

    Returns
    -------
    flow : (H, W, 2) int array
        `dx, dy` of each cell.

    Examples
    --------
    >>> costs = np.ones((1, 3, 3, 3))
    >>> costs[0, [0, 2], 1, 2] = 0  # the outer cells want to move right
    >>> costs[0, 1, 1, 0] = 0.9  # the middle one leans a little to the left
    >>> pliant.solve_flow(costs, smoothness=0)[0, :, 0]
    array([ 1, -1,  1])
    >>> pliant.solve_flow(costs, smoothness=0.5)[0, :, 0]
    array([1, 1, 1])
    """
    return minimise_flow(costs, smoothness, solver).flow
