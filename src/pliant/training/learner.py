"""One class during training: its model, and each component's SVM problem."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pliant.detection.box_regression import BoxRegressor
from pliant.detection.class_model import ClassModel
from pliant.detection.models import Rigid
from pliant.detection.pyramid import Footprint
from pliant.errors import DatasetError
from pliant.numerics.arrays import Array
from pliant.training.examples import Examples
from pliant.training.fitting import Problem, fit
from pliant.training.options import Options
from pliant.training.positives import Positive

_COST, _POSITIVE_WEIGHT = 0.02, 2.0
_ENOUGH_EXAMPLES = 50
_MOST_NEAR = 1500


def default_cost(examples: int) -> float:
    """The SVM's C: larger for few examples, which otherwise could not pay for a full margin."""
    return _COST * min(max(_ENOUGH_EXAMPLES / examples, 1), 10)


def cache_windows(model: ClassModel) -> int:
    """How many negatives a component of this class can put to use."""
    return min(1000 + 25 * model.examples // len(model.components), 6000)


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
        self.options, self._model = options, model
        self._positive_weight = _POSITIVE_WEIGHT
        self.near: list[list[Positive]] = []
        self.start(model, [Examples.none(one.footprint, one.features.rounding) for one in model.components])

    @property
    def model(self) -> ClassModel:
        return replace(self._model, components=tuple(problem.component for problem in self.problems))

    def start(self, model: ClassModel, positives: Sequence[Examples]) -> None:
        """Take up this model, with no negatives."""
        self._model = model
        self.problems = [
            Problem(one, own, own[:0]) for one, own in zip(model.components, positives, strict=True)
        ]
        self._pending = [_Pending() for _ in positives]
        budget = int(self.options.cache_mb * 2**20) // (2 * sum(own.codes.shape[1] for own in positives))
        self._capacity = max(min(cache_windows(model), budget), 50)

    def take_positives(
        self, found: Sequence[Positive], near: Sequence[Positive], footprints: Sequence[Footprint]
    ) -> None:
        """Replace the positives. A component that no box chose is dropped."""
        used = sorted({positive.number for positive in found})
        if not used:
            raise DatasetError(f"no box of class {self._model.label!r} is large enough to learn from")
        # Copies of a box share its weight.
        self._positive_weight = _POSITIVE_WEIGHT * sum(not one.is_copy for one in found) / len(found)
        problems = []
        for number in used:
            problem = self.problems[number]
            none = Examples.none(footprints[number], problem.component.features.rounding)
            problems.append(
                replace(
                    problem, positives=none.joined([one.example for one in found if one.number == number])
                )
            )
        self.problems, self._pending = problems, [self._pending[number] for number in used]
        self.near = [[one for one in near if one.number == number] for number in used]
        if self._model.gates:
            self._model = replace(self._model, gates=tuple(self._model.gates[number] for number in used))

    def take_negatives(self, number: int, negatives: Examples) -> None:
        self._pending[number].add(negatives, self._capacity)

    def is_stale(self, number: int) -> bool:
        """Whether enough new negatives wait to make a solve worth its time."""
        return self._pending[number].count > 0.25 * len(self.problems[number].support)

    def solve(self, number: int, closely: bool) -> None:
        problem = self.problems[number]
        problem = replace(problem, negatives=problem.negatives.joined(self._pending[number].batches))
        self._pending[number] = _Pending()
        self.problems[number] = self._fit(problem, closely).evicted(self._capacity)

    def finished(self, left_out: Array | None = None) -> ClassModel | None:
        """The model with its box regression; or, refitted without the photos of the mask `left_out`."""
        components, regressors = [], []
        gates: list[Rigid] = []
        for number, problem in enumerate(self.problems):
            near = self.near[number]
            if left_out is not None:
                positives = problem.positives[~left_out[problem.positives.photos]]
                problem = replace(problem, positives=positives).keeping(~left_out[problem.negatives.photos])
                if not len(positives):
                    continue
                problem = self._fit(problem, closely=False)
                near = [one for one in near if not left_out[one.example.photos[0]]]
            components.append(problem.component)
            gates.extend(self._model.gates[number : number + 1])
            if self.options.box_regression:
                regressors.append(_regressor(problem, near[:: len(near) // _MOST_NEAR + 1]))
        model = replace(
            self._model, components=tuple(components), gates=tuple(gates), regressors=tuple(regressors)
        )
        return model if components else None

    def _fit(self, problem: Problem, closely: bool) -> Problem:
        passes, tolerance = (6, 0.02) if closely else (2, 0.05)
        return fit(
            problem,
            self.options.cost or default_cost(self._model.examples),
            self._positive_weight,
            passes,
            tolerance,
        )


def _regressor(problem: Problem, near: Sequence[Positive]) -> BoxRegressor:
    component = problem.component
    examples = Examples.none(Footprint(component.shape), component.features.rounding).joined(
        [one.example for one in near]
    )
    crops = np.empty((len(near), *component.root.shape), np.float32)
    for chunk, root, _ in examples.crops():
        crops[chunk] = root
    shifts = np.reshape([one.shifts for one in near], (-1, 4))
    return BoxRegressor.fit(component.features, crops, shifts, np.array([one.angle for one in near]))
