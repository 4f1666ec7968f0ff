"""Training the heads behind finished templates, and judging the whole detector on held-out photos."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pliant.detection.detector import Detector
from pliant.detection.locating import CANDIDATE
from pliant.detection.second_stage import SecondStage, Verdicts, judge, one_an_object, working_view
from pliant.execution.parallel import map_work
from pliant.execution.progress import Progress, tracked
from pliant.numerics import boxes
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
    if held.mean() > recipe.max_held_out_share or (seen and held.sum() < recipe.min_held_out):
        return replace(folds, count=0, checked=[])
    return Folds(1, (~held).astype(int), [photo for photo in photos if held[photo.number]])


def train_second_stage(
    photos: WorkingPhotos,
    templates: Trained,
    folds: Folds,
    options: Options,
    earlier: Detector | None,
    threads: int,
    progress: Progress | None,
) -> tuple[SecondStage, Trained]:
    """The stage, and each model with what the whole detector found in the held-out photos."""
    recipe, models = options.recipe, [model for model, _ in templates]
    weights, held = np.ones(len(photos)), [photo.number for photo in folds.checked]
    labels, start = [model.label for model in models], earlier.second_stage if earlier else None
    # A few further photos cannot show anew that a class is one-sided.
    handed = {model.label for model in (*models, *(earlier.models if earlier else ())) if model.handed}
    mirror = handed.isdisjoint(labels) if options.mirror is None else options.mirror
    choices = (Heads.pretrained([]), *(start.heads if start else ()))
    first = max(choices, key=lambda heads: len(set(heads.labels) & set(labels)))
    known = bool(first.labels)
    effort = recipe.effort_again[known] if start else 1
    found: dict[int, list[Array]] = {}
    box_share = first.box_share if known else recipe.box_share

    def fired(photo: Photo) -> list[Array]:
        """What the templates found in the photo when they were refitted without it."""
        return [held_out.get(photo.number, np.empty(0, CANDIDATE)) for _, held_out in templates]

    with one_blas_thread():
        tuning = Finetuning(photos, first.with_labels(labels), options, mirror, effort, not known, threads)
        early = min(round(recipe.held_out_share * tuning.rounds), tuning.rounds - 1) if held else 0
        if held:
            weights[held] = 0
            list(
                tracked(tuning.run(weights, early, recipe.held_out_pace), early, "second stage 1/2", progress)
            )
            stage = replace(photos.stage, heads=(tuning.heads,))
            work = map_work(lambda photo: _search(photos, stage, photo, fired(photo)), folds.checked, threads)
            verdicts = list(tracked(work, len(held), "held-out photos", progress))
            box_share = best_box_share(verdicts, folds.checked, labels, box_share, recipe)
            for photo, own in zip(folds.checked, verdicts, strict=True):
                records = own.records(box_share, fired(photo), photo.size)
                found[photo.number] = list(map(one_an_object, records))
            weights[held] = recipe.held_out_weight
        late = tuning.rounds - early
        list(
            tracked(
                tuning.run(weights, late, 0), late, "second stage 2/2" if held else "second stage", progress
            )
        )
    judged = [(model, {number: own[at] for number, own in found.items()}) for at, model in enumerate(models)]
    return replace(photos.stage, heads=(replace(tuning.heads, box_share=box_share),)), judged


def best_box_share(
    verdicts: Sequence[Verdicts], photos: Sequence[Photo], labels: Sequence[str], prior: float, recipe: Recipe
) -> float:
    """The blend of the two heads' boxes that overlaps the objects of these held-out photos best.

    The refiner starts from noise, so on a few large and supple objects its boxes are the worse ones.
    """
    shares = np.linspace(0, 1, 21)
    overlaps = -recipe.box_share_pull * (shares - prior) ** 2
    for own, photo in zip(verdicts, photos, strict=True):
        blends = np.array([own.blend(share) for share in shares])
        for label, probabilities in zip(labels, own.probabilities.T, strict=True):
            objects = photo.objects(label)
            near = boxes.iou(objects, own.blend(0.5)) > recipe.box_share_overlap
            for box, candidates in zip(objects, near, strict=True):
                if candidates.any():
                    overlaps += boxes.iou(box[None], blends[:, (candidates * probabilities).argmax()])[0]
    return float(shares[overlaps.argmax()])


def _search(photos: WorkingPhotos, stage: SecondStage, photo: Photo, fired: Sequence[Array]) -> Verdicts:
    view = photos.detailed(photo)
    _, (proposed,) = stage.propose(working_view(view, stage.scale.zoom(photo.size)))
    return judge(view, stage.heads[0], proposed, fired, 1)
