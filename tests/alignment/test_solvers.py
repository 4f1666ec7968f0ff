import itertools

import numpy as np
import pytest

import pliant
from pliant.alignment.solvers import SOLVERS, minimise_flow, moves


def energies(costs, smoothness, flows):
    """The definition, for (..., H, W, 2) flows."""
    reach = costs.shape[2] // 2
    y, x = np.indices(costs.shape[:2])
    data = costs[y, x, flows[..., 1] + reach, flows[..., 0] + reach].sum(axis=(-1, -2))
    return data + smoothness * sum(np.abs(np.diff(flows, axis=a)).sum(axis=(-1, -2, -3)) for a in (-2, -3))


def every_flow(rows, columns, reach):
    steps = range(-reach, reach + 1)
    return np.array(list(itertools.product(steps, repeat=2 * rows * columns))).reshape(-1, rows, columns, 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tiny_grids_against_brute_force(rng, solver):
    flows, exact = every_flow(2, 2, 1), 0
    for _ in range(40):
        costs, smoothness = rng.normal(size=(2, 2, 3, 3)), rng.uniform(0, 1)
        best = energies(costs, smoothness, flows).min()
        found = minimise_flow(costs, smoothness, solver)
        assert found.energy == pytest.approx(energies(costs, smoothness, found.flow))
        assert found.lower_bound - 1e-4 <= best <= found.energy + 1e-9
        exact += found.energy < best + 1e-6
    assert exact >= (39 if solver in ("tempered", "fusion") else 32)


@pytest.mark.parametrize("solver", ["tempered", "trws", "bp"])
@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (1, 1)])
@pytest.mark.parametrize("side", [3, 9, 19])
def test_messages_are_exact_on_a_chain(rng, solver, shape, side):
    costs = rng.normal(size=(*shape, side, side))
    places = np.indices((side, side)).reshape(2, -1).T
    steps = 0.2 * np.abs(places[:, None] - places).sum(axis=2)
    best = np.zeros(side * side)
    for cell in costs.reshape(-1, side * side):
        best = cell + (best + steps).min(axis=1)
    assert minimise_flow(costs, 0.2, solver).energy == pytest.approx(best.min(), abs=1e-4)


def test_the_bound_of_trws_is_close_and_below_every_solver(rng):
    costs = rng.normal(size=(10, 12, 5, 5))
    found = {solver: minimise_flow(costs, 0.15, solver) for solver in SOLVERS}
    lowest = min(one.energy for one in found.values())
    assert lowest - 0.02 * abs(lowest) < found["trws"].lower_bound <= lowest + 1e-3
    assert found["fusion"].energy <= found["tempered"].energy <= found["expansion"].energy


@pytest.mark.parametrize("solver", ["expansion", "fastpd"])
def test_no_expansion_move_improves_a_cut_solver(rng, solver):
    masks = np.array(list(itertools.product((False, True), repeat=9))).reshape(-1, 3, 3, 1)
    for _ in range(10):
        costs = rng.normal(size=(3, 3, 5, 5))
        found = minimise_flow(costs, 0.3, solver)
        for move in itertools.product(range(-2, 3), repeat=2):
            assert energies(costs, 0.3, np.where(masks, move, found.flow)).min() >= found.energy - 1e-9


def test_fast_pd_makes_the_cuts_of_expansion(rng):
    costs = rng.normal(size=(12, 9, 7, 7))
    assert np.array_equal(pliant.solve_flow(costs, 0.2, "fastpd"), pliant.solve_flow(costs, 0.2, "expansion"))


def test_fusing_two_flows_improves_on_both(rng):
    costs = rng.normal(size=(12, 12, 5, 5))
    first, second = (pliant.solve_flow(costs + rng.normal(size=costs.shape), 0.3) for _ in range(2))
    labels, proposal = (((flow[..., 1] + 2) * 5 + flow[..., 0] + 2).ravel() for flow in (first, second))
    moves.fuse(costs.reshape(144, 25), moves.label_moves(5, 0.3), moves.grid_edges(12, 12), labels, proposal)
    fused = np.stack([labels % 5, labels // 5], axis=-1).reshape(12, 12, 2) - 2
    assert energies(costs, 0.3, fused) < energies(costs, 0.3, np.stack([first, second])).min()


@pytest.mark.parametrize("solver", SOLVERS)
def test_extreme_values(rng, solver):
    costs = rng.normal(size=(5, 6, 5, 5))
    costs[:, :, 0, 3] -= 9
    planted = np.broadcast_to([1, -2], (5, 6, 2))
    for scale, offset in ((1, 0), (1e-60, 0), (1e60, 0), (1, 1e9)):
        assert np.array_equal(pliant.solve_flow(costs * scale + offset, 0.3 * scale, solver), planted)
    assert np.array_equal(pliant.solve_flow(costs, 1e12, solver), planted)
    assert np.array_equal(pliant.solve_flow(costs, 0, solver), planted)
    costs[:, :, 4] = 1e300
    assert np.array_equal(pliant.solve_flow(costs, 0.3, solver), planted)
    for smoothness in (0, 1):
        assert not pliant.solve_flow(np.ones((3, 4, 5, 5)), smoothness, solver).any()
    assert not pliant.solve_flow(costs[:, :, :1, :1], 1, solver).any()


@pytest.mark.parametrize(
    ("costs", "smoothness", "solver", "cause"),
    [
        (np.full((2, 2, 3, 3), np.nan), 1, "bp", r"costs\[0, 0, 0, 0\] is nan"),
        (np.full((2, 2, 3, 3), np.inf), 1, "bp", "finite"),
        (np.zeros((2, 2, 4, 4)), 1, "bp", "shape"),
        (np.zeros((2, 2, 9)), 1, "bp", "shape"),
        (np.zeros((0, 2, 3, 3)), 1, "bp", "shape"),
        ("costs", 1, "bp", "numbers"),
        (np.zeros((2, 2, 3, 3)), -1, "bp", "smoothness"),
        (np.zeros((2, 2, 3, 3)), np.nan, "bp", "smoothness"),
        (np.zeros((2, 2, 3, 3)), 1, "magic", "choose from tempered"),
    ],
)
def test_bad_input_is_explained(costs, smoothness, solver, cause):
    with pytest.raises(pliant.PliantError, match=cause):
        pliant.solve_flow(costs, smoothness, solver)
