"""Muon (Jordan et al., 2024) for the hidden matrices, and Adam for the rest.

Muon replaces the momentum of a matrix by the nearest orthogonal one, so that rare directions move as far as
common ones. Its steps are scaled to a fifth of the rate, which is about what Adam's come to.
"""

import numpy as np

from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel
from pliant.refinement.tape import Weights

# Shares of the rate for what Adam learns, by the end of its name. A box's outputs are the most sensitive. To
# orthogonalise the refiner's wide first layer would take longer than the step itself.
ADAM_RATES = {"sides": 0.1, "shifts": 0.5, "classes": 0.5, "bias": 0.3, "mix": 0.3, "read": 0.15}
_SQUARE_MEMORY = 0.98
_MAX_SURGE, _SURGE_STEPS = 1.5, 20
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


class Optimiser:
    """It changes its own copy of the `weights` in place."""

    def __init__(self, weights: Weights, momentum: float) -> None:
        self.weights = {name: np.array(value, np.float32, order="C") for name, value in weights.items()}
        self._means = {name: np.zeros_like(value) for name, value in self.weights.items()}
        self._squares = {name: np.zeros_like(value) for name, value in self.weights.items()}
        self._momentum, self._steps, self._usual_norm = momentum, 0, 0.0

    def step(self, gradients: Weights, rate: float, decay: float = 0.0) -> None:
        self._steps += 1
        beta, shrink = self._momentum, 1 - rate * decay
        # One batch with a wild box must not rule the momentum for many steps.
        norm = float(np.sqrt(sum(np.vdot(gradient, gradient) for gradient in gradients.values())))
        allowed = min(norm, _MAX_SURGE * self._usual_norm or norm)
        self._usual_norm += (allowed - self._usual_norm) / min(self._steps, _SURGE_STEPS)
        gain = allowed / (norm + 1e-12)
        unbiased = rate * (1 - _SQUARE_MEMORY**self._steps) ** 0.5 / (1 - beta**self._steps)
        for name, gradient in gradients.items():
            mean, weight = self._means[name], self.weights[name]
            if share := ADAM_RATES.get(name.rpartition(".")[2]):
                arrays = (
                    weight.reshape(-1),
                    gradient.reshape(-1),
                    mean.reshape(-1),
                    self._squares[name].reshape(-1),
                )
                _adam(*arrays, *np.array([gain, beta, share * unbiased, shrink], np.float32))
            else:
                mean += (1 - beta) * (gain * gradient - mean)
                weight *= shrink
                weight -= (
                    0.2
                    * rate
                    * max(weight.shape) ** 0.5
                    * orthogonalise(beta * mean + (1 - beta) * gain * gradient)
                )


def orthogonalise(matrix: Array) -> Array:
    """The matrix with all but its smallest singular values moved to about 1."""
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalise(matrix.T).T
    # The iteration only ever multiplies by polynomials of the small Gram matrix, so it runs on that.
    matrix = matrix / (np.linalg.norm(matrix) + 1e-12)
    a, b, c = _NEWTON_SCHULZ
    gram, identity = matrix.T @ matrix, np.eye(matrix.shape[1], dtype=np.float32)
    product = identity
    for _ in range(4):
        factor = a * identity + b * gram + c * gram @ gram
        product, gram = product @ factor, factor @ gram @ factor
    return matrix @ product


@kernel
def _adam(
    weights: Array,
    gradients: Array,
    means: Array,
    squares: Array,
    gain: float,
    beta: float,
    rate: float,
    shrink: float,
) -> None:
    fresh, fresh_square, tiny = np.float32(1 - beta), np.float32(1 - _SQUARE_MEMORY), np.float32(1e-12)
    for i in range(len(weights)):
        gradient = gain * gradients[i]
        # The tiny terms keep a dead unit's moments from becoming denormal, which is slow.
        means[i] += fresh * (gradient - means[i] + tiny * tiny)
        squares[i] += fresh_square * (gradient * gradient - squares[i] + tiny)
        weights[i] = shrink * weights[i] - rate * means[i] / np.sqrt(squares[i])
