"""The training schedule: roots first, then the model that bends, then cross-validation."""

from dataclasses import dataclass

from pliant.detection.class_model import ClassModel
from pliant.execution.progress import Progress, tracked
from pliant.training.calibration import Folds
from pliant.training.checkpoint import Trained
from pliant.training.initialisation import initialise
from pliant.training.options import Options
from pliant.training.passes import Passes
from pliant.training.photos import Photos


@dataclass(frozen=True)
class Schedule:
    photos: Photos
    options: Options
    folds: Folds

    def roots(self, plans: list[ClassModel], jobs: int, progress: Progress | None) -> Trained:
        """The stage that every method shares: a mixture of rigid roots."""
        steps = tracked(plans, len(plans), "first templates", progress)
        first = [initialise(plan, self.photos, self.options, jobs) for plan in steps]
        passes = Passes(self.photos, first, self.options, jobs, progress)
        rounds = self.options.recipe.root_rounds
        for count in range(1, rounds + 1):
            passes.relabel(f"roots {count}/{rounds}: positives")
            passes.mine(f"roots {count}/{rounds}: negatives", cold=count == 1)
        return [(model, {}) for model in passes.models]

    def models(self, roots: list[ClassModel], jobs: int, progress: Progress | None) -> Trained:
        """The method's own model, its box regression, and what it finds in held-out photos."""
        options, recipe = self.options, self.options.recipe
        passes = Passes(self.photos, roots, options, jobs, progress)
        passes.relabel("growing: positives", to_grow=True)
        if options.method.model.bends:
            passes.grow("growing: deformations")
        passes.mine("growing: negatives", cold=True)
        relearns = options.relearn_flows and "relearn_flows" in options.method.options
        for count in range(1, recipe.model_rounds + 1):
            stage, last = f"model {count}/{recipe.model_rounds}", count == recipe.model_rounds
            passes.relabel(f"{stage}: positives", with_near=last, tilted=count > 1 or last)
            if relearns and count == max(recipe.model_rounds - 1, 1):
                for learner in passes.learners:
                    learner.relearn_flows()
            passes.mine(f"{stage}: negatives", recipe.last_mining_rounds if last else 1, converge=last)
        return passes.finish("cross-validation", self.folds)
