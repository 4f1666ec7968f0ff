"""The training schedule: roots first, then the model that bends, then cross-validation."""

from dataclasses import dataclass

from pliant.detection.class_model import ClassModel
from pliant.execution.progress import Progress, tracked
from pliant.training.calibration import Folds
from pliant.training.checkpoint import Trained
from pliant.training.initialisation import initialise
from pliant.training.options import Options
from pliant.training.passes import Passes
from pliant.training.photos import Album

_ROOT_ROUNDS, _MODEL_ROUNDS = 3, 3
_LAST_MINING_ROUNDS = 30


@dataclass(frozen=True)
class Schedule:
    album: Album
    options: Options
    folds: Folds

    def roots(self, plans: list[ClassModel], jobs: int, progress: Progress | None) -> Trained:
        """The stage that every method shares: a mixture of rigid roots."""
        steps = tracked(plans, len(plans), "first templates", progress)
        first = [initialise(plan, self.album, self.options, jobs) for plan in steps]
        passes = Passes(self.album, first, self.options, jobs, progress)
        for count in range(1, _ROOT_ROUNDS + 1):
            passes.relabel(f"roots {count}/{_ROOT_ROUNDS}: positives")
            passes.mine(f"roots {count}/{_ROOT_ROUNDS}: negatives")
        return [(model, {}) for model in passes.models]

    def models(self, roots: list[ClassModel], jobs: int, progress: Progress | None) -> Trained:
        """The method's own model, its box regression, and what it finds in held-out photos."""
        passes = Passes(self.album, roots, self.options, jobs, progress)
        passes.relabel("growing: positives", to_grow=self.options.deforms)
        if self.options.deforms:
            passes.grow("growing: deformations")
        passes.mine("growing: negatives")
        for count in range(1, _MODEL_ROUNDS + 1):
            stage, last = f"model {count}/{_MODEL_ROUNDS}", count == _MODEL_ROUNDS
            passes.relabel(f"{stage}: positives", with_near=last, tilted=count > 1)
            if self.options.relearn_flows and count == _MODEL_ROUNDS - 1:
                passes.relearn_flows()
            passes.mine(f"{stage}: negatives", _LAST_MINING_ROUNDS if last else 1, closely=last)
        return passes.finish("cross-validation", self.folds)
