"""The convex step of the latent SVM (Eq. 9–10), for one component.

Positives keep their latent choice. Negatives pay for their worst one: the solver works on a set of
(window, choice) rows, and after each solve every cached window is scored again and its best choice joins
the set if it lies inside the margin. Under plain L2 the components of a mixture share no term, so each is
its own problem.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from pliant.detection.models import Component
from pliant.numerics.arrays import Array
from pliant.numerics.svm import Blocks, solve_svm
from pliant.training.examples import Examples
from pliant.training.recipe import Recipe

SUPPORT = np.dtype([("window", "i8"), ("choice", "i8"), ("alpha", "f8")])


@dataclass(frozen=True, eq=False)
class SvmProblem:
    """A component, its examples, and the dual variables that warm the next solve."""

    component: Component
    positives: Examples
    negatives: Examples
    support: Array = field(default_factory=lambda: np.empty(0, SUPPORT))
    positive_alpha: float = 0.0

    def keeping(self, kept: Array) -> "SvmProblem":
        """With only the negatives of this mask."""
        support = self.support[kept[self.support["window"]]]
        support["window"] = (np.cumsum(kept) - 1)[support["window"]]
        return replace(self, negatives=self.negatives[kept], support=support)

    def evicted(self, capacity: int, easy_score: float) -> "SvmProblem":
        """Without the easy negatives, and with at most `capacity` of the others: support vectors first."""
        weight = np.bincount(self.support["window"], self.support["alpha"], len(self.negatives))
        kept = np.zeros(len(weight), bool)
        kept[np.lexsort((-self.negatives.scores, -weight))[:capacity]] = True
        return self.keeping(kept & ((weight > 0) | (self.negatives.scores > easy_score)))


def fit(
    problem: SvmProblem, cost: float, positive_weight: float, converge: bool, recipe: Recipe
) -> SvmProblem:
    """Solve roughly, or until it has all but converged. The cached negatives' scores must be current."""
    passes, tolerance = recipe.final_solve if converge else recipe.rough_solve
    component, positives, negatives = problem.component, problem.positives, problem.negatives
    if not len(positives) or not len(negatives):
        return problem
    support, count = problem.support, len(positives)
    rows = np.empty(
        (count + len(support) + passes * recipe.new_rows_a_pass, component.length + 1), np.float32
    )
    head, block_count, _ = component.blocks(positives.choices)
    centre = _mean_row(component, positives, negatives)
    _write_rows(component, positives, np.arange(count), positives.choices, centre, rows)
    _write_rows(component, negatives, support["window"], support["choice"], centre, rows[count:])
    lower_bounds = None if component.lower_bounds is None else np.append(-np.inf, component.lower_bounds)
    alphas = np.full(count, min(problem.positive_alpha / count, cost * positive_weight))

    for done in range(passes):
        known = np.zeros(len(negatives), bool)
        known[support["window"][negatives.choices[support["window"]] == support["choice"]]] = True
        fresh = np.flatnonzero(~known & (negatives.scores > (-1 + tolerance if len(support) else -np.inf)))
        fresh = fresh[np.argsort(-negatives.scores[fresh], kind="stable")[: recipe.new_rows_a_pass]]
        if done and len(fresh) <= tolerance * len(support):
            break
        added = np.zeros(len(fresh), SUPPORT)
        added["window"], added["choice"] = fresh, negatives.choices[fresh]
        _write_rows(component, negatives, fresh, added["choice"], centre, rows[count + len(support) :])
        support = np.concatenate([support, added])

        labels = np.repeat([1, -1], [count, len(support)])
        rows[: len(labels), 0] = recipe.bias_feature  # only these: the rest of the buffer is never paged in
        chosen = component.blocks(np.concatenate([positives.choices, support["choice"]]))[2]
        weights, alphas = solve_svm(
            rows[: len(labels)],
            labels,
            np.where(labels > 0, cost * positive_weight, cost),
            groups=np.concatenate([-1 - np.arange(count), support["window"]]),
            blocks=Blocks(head + 1, block_count, chosen),
            lower_bounds=lower_bounds,
            alphas=np.concatenate([alphas[:count], support["alpha"]]),
            tolerance=tolerance,
            epochs=recipe.epochs,
        )
        support["alpha"] = alphas[count:]
        shared, own = weights[1 : head + 1], weights[head + 1 :].reshape(block_count, len(centre) - head)
        intercepts = weights[0] * recipe.bias_feature - shared @ centre[:head] - own @ centre[head:]
        component = component.with_weights(weights[1:], intercepts)
        negatives = negatives.scored_by(component)
    return SvmProblem(
        component, positives, negatives, support[support["alpha"] > 0], float(alphas[:count].sum())
    )


def _mean_row(component: Component, positives: Examples, negatives: Examples) -> Array:
    """About halfway between the two kinds of example."""
    rows = np.empty((2, 32, component.length + 1), np.float32)
    for examples, some in zip((positives, negatives), rows, strict=True):
        which = np.arange(32) * len(examples) // 32
        _write_rows(component, examples, which, examples.choices[which], np.zeros(1, np.float32), some)
    return rows[..., 1:].mean(axis=(0, 1))


def _write_rows(
    component: Component, examples: Examples, which: Array, choices: Array, centre: Array, rows: Array
) -> None:
    for chunk, root, fine in examples.crops(which):
        component.feature_vector(root, fine, choices[chunk], rows[chunk, 1:])
        rows[chunk, 1:] -= centre
