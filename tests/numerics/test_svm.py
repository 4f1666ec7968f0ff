import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.svm import LinearSVC

from pliant.numerics.svm import Blocks, solve_svm


def test_plain_svm_equals_liblinear(rng):
    labels = rng.choice([-1, 1], 200)
    rows = rng.normal(size=(200, 12)) + 0.4 * labels[:, None]
    expected = LinearSVC(C=0.1, loss="hinge", fit_intercept=False, tol=1e-7, max_iter=10**6).fit(rows, labels)
    np.testing.assert_allclose(solve_svm(rows, labels, 0.1, tolerance=1e-4)[0], expected.coef_[0], atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_groups_blocks_and_lower_bounds_equal_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.concatenate([np.arange(8), 8 + np.arange(24) // 3]))
    labels, chosen = np.where(groups < 8, 1, -1), rng.integers(0, 2, 32)
    rows, lower_bounds = rng.normal(size=(32, 5)) + 0.3 * labels[:, None], np.array([-np.inf, 0.9])
    dense = np.zeros((32, 7))
    dense[:, :3] = rows[:, :3]
    for row in range(32):
        dense[row, 3 + 2 * chosen[row] :][:2] = rows[row, 3:]
    costs = np.where(np.arange(16) < 8, 0.6, 0.3)
    expected = minimize(
        lambda v: v[:7] @ v[:7] / 2 + costs @ v[7:],
        np.zeros(23),
        method="SLSQP",
        bounds=[(None, None), (0.9, None), *[(None, None)] * 5, *[(0, None)] * 16],
        constraints={"type": "ineq", "fun": lambda v: labels * (dense @ v[:7]) - 1 + v[7:][groups]},
        options={"ftol": 1e-10, "maxiter": 500},
    ).x[:7]
    arguments = {
        "groups": groups,
        "blocks": Blocks(3, 2, chosen),
        "lower_bounds": lower_bounds,
        "tolerance": 1e-4,
    }
    weights, alphas = solve_svm(rows, labels, costs[groups], **arguments)
    np.testing.assert_allclose(weights, expected, atol=5e-3)
    warm, _ = solve_svm(rows, labels, costs[groups], alphas=alphas, epochs=0, **arguments)
    np.testing.assert_allclose(warm, weights, atol=1e-4)
