"""One class during training: its model, and each component's SVM problem."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pliant.detection.box_regression import BoxRegressor
from pliant.detection.class_model import Boxing, ClassModel
from pliant.detection.pyramid import Footprint
from pliant.errors import DatasetError
from pliant.numerics.arrays import Array
from pliant.training.examples import Examples
from pliant.training.fitting import SvmProblem, fit
from pliant.training.options import Options
from pliant.training.positives import Positive
from pliant.training.recipe import Recipe


def default_cost(examples: int, recipe: Recipe) -> float:
    return recipe.cost * min(max(recipe.enough_examples / examples, 1), recipe.max_cost_factor)


def cache_windows(model: ClassModel, recipe: Recipe) -> int:
    """How many negatives a component of this class can put to use."""
    fewest, most = recipe.cached_windows
    return min(fewest + recipe.cached_an_example * model.examples // len(model.components), most)


class _Pending:
    """Negatives that wait for the next solve. When they overflow, the easier ones go."""

    def __init__(self) -> None:
        self.batches: list[Examples] = []
        self.count = 0

    def add(self, negatives: Examples, capacity: int) -> None:
        self.batches.append(negatives)
        self.count += len(negatives)
        if self.count > capacity:
            joined, self.count = self.batches[0].joined(self.batches[1:]), capacity * 3 // 4
            self.batches = [joined[np.argsort(-joined.scores, kind="stable")[: self.count]]]


class Learner:
    def __init__(self, model: ClassModel, options: Options) -> None:
        self.options, self.recipe, self._model = options, options.recipe, model
        self._positive_weight = self.recipe.positive_weight
        self.near: list[list[Positive]] = []
        self.gate_threshold = 0.0  # the finished model's; mining may let more through
        self.start(
            model, [Examples.none(root.footprint, root.features.quantizer) for root in model.components]
        )

    @property
    def model(self) -> ClassModel:
        return replace(self._model, components=tuple(problem.component for problem in self.problems))

    def start(self, model: ClassModel, positives: Sequence[Examples]) -> None:
        """Take up this model, with no negatives."""
        self._model = model
        self.problems = [
            SvmProblem(component, own, own[:0])
            for component, own in zip(model.components, positives, strict=True)
        ]
        self._pending = [_Pending() for _ in positives]
        budget = int(self.options.cache_mb * 2**20) // (2 * sum(own.codes.shape[1] for own in positives))
        self._capacity = max(min(cache_windows(model, self.recipe), budget), self.recipe.min_cached)

    def take_positives(
        self, found: Sequence[Positive], near: Sequence[Positive], footprints: Sequence[Footprint]
    ) -> None:
        """Replace the positives. A component that no box chose is dropped."""
        used = sorted({positive.component_index for positive in found})
        if not used:
            raise DatasetError(f"no box of class {self._model.label!r} is large enough to learn from")
        # Copies of a box share its weight.
        self._positive_weight = (
            self.recipe.positive_weight * sum(not window.is_copy for window in found) / len(found)
        )
        problems = []
        for component_index in used:
            problem = self.problems[component_index]
            none = Examples.none(footprints[component_index], problem.component.features.quantizer)
            problems.append(
                replace(
                    problem,
                    positives=none.joined(
                        [window.example for window in found if window.component_index == component_index]
                    ),
                )
            )
        self.problems, self._pending = problems, [self._pending[component_index] for component_index in used]
        self.near = [
            [window for window in near if window.component_index == component_index]
            for component_index in used
        ]
        self._model = _with_gates(self._model, used)

    def take_negatives(self, component_index: int, negatives: Examples) -> None:
        self._pending[component_index].add(negatives, self._capacity)

    def is_stale(self, component_index: int) -> bool:
        """Whether enough new negatives wait to make a solve worth its time."""
        return self._pending[component_index].count > self.recipe.stale_share * len(
            self.problems[component_index].support
        )

    def solve(self, component_index: int, converge: bool) -> None:
        problem = self.problems[component_index]
        problem = replace(problem, negatives=problem.negatives.joined(self._pending[component_index].batches))
        self._pending[component_index] = _Pending()
        self.problems[component_index] = self._fit(problem, converge).evicted(
            self._capacity, self.recipe.easy_score
        )

    def relearn_flows(self) -> None:
        for component_index, problem in enumerate(self.problems):
            component, choices = problem.component.relearned(problem.positives, self.options.growth)
            self.problems[component_index] = SvmProblem(
                component,
                problem.positives.chosen_by(component, choices),
                problem.negatives.scored_by(component),
            )

    def finished(self, left_out: Array | None = None) -> ClassModel | None:
        """The model with its box regression; or, refitted without the photos of the mask `left_out`."""
        kept, components, regressors = [], [], []
        for component_index, (problem, near) in enumerate(zip(self.problems, self.near, strict=True)):
            if left_out is not None:
                positives = problem.positives[~left_out[problem.positives.photos]]
                problem = replace(problem, positives=positives).keeping(~left_out[problem.negatives.photos])
                if not len(positives):
                    continue
                problem = self._fit(problem, converge=False)
                near = [window for window in near if not left_out[window.example.photos[0]]]
            kept.append(component_index)
            components.append(problem.component)
            if self.options.box_regression:
                regressors.append(_regressor(problem, near[:: len(near) // self.recipe.max_near + 1]))
        model = replace(
            _with_gates(self._model, kept), components=tuple(components), boxing=Boxing(tuple(regressors))
        )
        if model.cascade:
            model = replace(model, cascade=replace(model.cascade, threshold=self.gate_threshold))
        return model if components else None

    def _fit(self, problem: SvmProblem, converge: bool) -> SvmProblem:
        cost = self.options.cost or default_cost(self._model.examples, self.recipe)
        return fit(problem, cost, self._positive_weight, converge, self.recipe)


def _with_gates(model: ClassModel, kept: Sequence[int]) -> ClassModel:
    if not model.cascade:
        return model
    return replace(
        model, cascade=replace(model.cascade, gates=tuple(model.cascade.gates[index] for index in kept))
    )


def _regressor(problem: SvmProblem, near: Sequence[Positive]) -> BoxRegressor:
    component = problem.component
    examples = Examples.none(Footprint(component.shape), component.features.quantizer).joined(
        [window.example for window in near]
    )
    crops = np.empty((len(near), *component.root.shape), np.float32)
    for chunk, root, _ in examples.crops():
        crops[chunk] = root
    shifts = np.reshape([window.shifts for window in near], (-1, 4))
    return BoxRegressor.fit(component.features, crops, shifts, np.array([window.angle for window in near]))
