"""Training the heads behind finished templates, and judging the whole detector on held-out photos."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pliant.detection.locating import CANDIDATE
from pliant.detection.second_stage import SecondStage, one_an_object, working_view
from pliant.execution.parallel import map_work
from pliant.execution.progress import Progress, tracked
from pliant.numerics.arrays import Array
from pliant.numerics.blas import one_blas_thread
from pliant.refinement.heads import Heads
from pliant.training.calibration import Folds
from pliant.training.checkpoint import Trained
from pliant.training.finetuning import Finetuning
from pliant.training.options import Options
from pliant.training.photos import Photo
from pliant.training.recipe import Recipe
from pliant.training.working_photos import WorkingPhotos


def first_fold(folds: Folds, photos: Sequence[Photo], recipe: Recipe, seen: frozenset[str]) -> Folds:
    """Heads cannot be refitted for each fold, so only one is held out: whole scenes, up to a limit.

    Scenes with a photo whose digest is among those `seen` by the starting weights cannot be.
    """
    if not folds.count:
        return folds
    groups = np.array([photo.group for photo in photos])
    fresh = ~np.isin(groups, [photo.group for photo in photos if photo.digest in seen])
    candidates = np.random.default_rng(0).permutation(np.flatnonzero(fresh & (folds.numbers == 0)))
    held = np.isin(groups, groups[candidates[: recipe.max_held_out]])
    if held.mean() > 0.5 or (seen and held.sum() < recipe.min_held_out):
        return replace(folds, count=0, checked=[])
    return Folds(1, (~held).astype(int), [photo for photo in photos if held[photo.number]])


def train_second_stage(
    photos: WorkingPhotos,
    templates: Trained,
    folds: Folds,
    options: Options,
    start: SecondStage | None,
    threads: int,
    progress: Progress | None,
) -> tuple[SecondStage, Trained]:
    """The stage, and each model with what the whole detector found in the held-out photos."""
    recipe, models = options.recipe, [model for model, _ in templates]
    mirror = not any(model.handed for model in models) if options.mirror is None else options.mirror
    weights, held = np.ones(len(photos)), [photo.number for photo in folds.checked]
    labels = [model.label for model in models]
    choices = (Heads.pretrained([]), *(start.heads if start else ()))
    first = max(choices, key=lambda heads: len(set(heads.labels) & set(labels)))
    known = bool(first.labels)
    effort = recipe.effort_again[known] if start else 1
    found: dict[int, list[Array]] = {}
    with one_blas_thread():
        tuning = Finetuning(photos, first.with_labels(labels), options, mirror, effort, not known, threads)
        early = min(round(recipe.held_out_share * tuning.rounds), tuning.rounds - 1) if held else 0
        if held:
            weights[held] = 0
            list(
                tracked(tuning.run(weights, early, recipe.held_out_pace), early, "second stage 1/2", progress)
            )
            search = partial(_search, photos, replace(photos.stage, heads=(tuning.heads,)), templates)
            searches = tracked(
                map_work(search, folds.checked, threads), len(held), "held-out photos", progress
            )
            found = dict(zip(held, searches, strict=True))
            weights[held] = recipe.held_out_weight
        late = tuning.rounds - early
        list(
            tracked(
                tuning.run(weights, late, 0), late, "second stage 2/2" if held else "second stage", progress
            )
        )
    judged = [(model, {number: own[at] for number, own in found.items()}) for at, model in enumerate(models)]
    return replace(photos.stage, heads=(tuning.heads,)), judged


def _search(photos: WorkingPhotos, stage: SecondStage, templates: Trained, photo: Photo) -> list[Array]:
    """With what the templates found in the photo when they were refitted without it."""
    view = photos.detailed(photo)
    _, cells = stage.propose(working_view(view, stage.scale.zoom(photo.size)))
    fired = [held_out.get(photo.number, np.empty(0, CANDIDATE)) for _, held_out in templates]
    return list(map(one_an_object, stage.judge(view, [model for model, _ in templates], fired, cells, 1)))
