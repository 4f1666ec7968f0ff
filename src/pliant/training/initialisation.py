"""The first roots: boxes stretched to their template, turned to face one way, and LDA against background."""

from dataclasses import replace
from functools import partial

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.models import Rigid
from pliant.detection.models.base import discriminant
from pliant.execution.parallel import map_work
from pliant.features import Features
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.options import Options
from pliant.training.photos import Photos
from pliant.training.planning import aspect_groups, log_aspects


def initialise(model: ClassModel, photos: Photos, options: Options, jobs: int) -> ClassModel:
    """The planned model with LDA roots, and mirroring decided."""
    features, random = photos.features, np.random.default_rng(options.seed)
    recipe = options.recipe
    owners = np.concatenate([np.full(len(photo.objects(model.label)), photo.number) for photo in photos])
    objects = np.concatenate([photo.objects(model.label) for photo in photos])
    groups = np.unique(
        aspect_groups(log_aspects(objects), len(model.components), recipe), return_inverse=True
    )[1]
    # Boxes too small to be searched for come last: enlarged, they are mostly blur.
    order = np.lexsort((random.random(len(objects)), boxes.sizes(objects) < model.size_range[0]))
    members = []
    for group in range(len(model.components)):
        own = order[groups[order] == min(group, groups.max())]
        members.append(
            own[
                : min(
                    max((boxes.sizes(objects[own]) >= model.size_range[0]).sum(), 1),
                    recipe.max_first_examples,
                )
            ]
        )

    wanted: dict[int, list[tuple[int, Array]]] = {}
    for group, own in enumerate(members):
        for index in own:
            wanted.setdefault(int(owners[index]), []).append((group, objects[index]))
    stretched = [
        crop for some in map_work(partial(_stretch, model, photos), wanted.items(), jobs) for crop in some
    ]
    crops = [np.stack([crop for at, crop in stretched if at == group]) for group in range(len(members))]

    grams, resemblances = zip(*(_asymmetry(some, features) for some in crops), strict=True)
    # A box that is alone in its group has nothing to agree with.
    sides = [side for gram in grams if len(gram) > 1 for side in gram.sum(axis=1) >= 0]
    agreement = np.mean(sides) if sides else float(len(stretched) == 1)
    mirror = bool(agreement < recipe.one_sided) if options.mirror is None else options.mirror
    lopsided = sum(gram.sum() for gram in grams) > recipe.handed_share * sum(resemblances)
    handed = (
        not mirror
        and agreement >= recipe.all_one_way
        and lopsided
        and len(stretched) >= recipe.min_handed_examples
    )
    roots = []
    for blank, some, gram in zip(model.components, crops, grams, strict=True):
        if mirror:
            flipped = _facing_other_way(gram, recipe.facing_starts, random)
            some[flipped] = features.mirror(some[flipped])
        root, bias = discriminant(features, some.mean(axis=0))
        roots.append(Rigid(features, root, np.array([bias], np.float32), blank.extent))
    return replace(model, components=tuple(roots), mirror=mirror, handed=bool(handed))


def _stretch(
    model: ClassModel, photos: Photos, work: tuple[int, list[tuple[int, Array]]]
) -> list[tuple[int, Array]]:
    view, crops = photos.view(photos[work[0]]), []
    for group, box in work[1]:
        root = model.components[group]
        window = boxes.around(boxes.centres(box), boxes.sides(box) * root.shape[::-1] / root.extent)
        crops.append((group, view.sample(tuple(window), *root.shape)))
    return crops


def _asymmetry(crops: Array, features: Features) -> tuple[Array, float]:
    """Dot products of the whitened crops' odd halves, and the sum of those of the whole crops.

    The first are positive for two crops that face the same way. Neither counts a crop with itself.
    """
    chunks = np.array_split(crops, len(crops) // 64 + 1)
    whitened = np.concatenate([features.whitening.whiten(some) for some in chunks])
    odd = (whitened - features.mirror(whitened)).reshape(len(crops), -1) / 2
    gram = odd @ odd.T
    np.fill_diagonal(gram, 0)
    return gram, float(np.sum(whitened.sum(axis=0) ** 2) - np.sum(whitened**2))


def _facing_other_way(gram: Array, starts: int, random: np.random.Generator) -> Array:
    """Two-means with each example and its mirror forced apart, which is to maximise sᵀ gram s over signs."""
    signs = random.choice([-1.0, 1.0], (len(gram), starts)).astype(np.float32)
    for _ in range(10):
        for example in range(len(gram)):
            signs[example] = np.where(gram[example] @ signs >= 0, 1, -1)
    best = signs[:, np.argmax((signs * (gram @ signs)).sum(axis=0))]
    return best * np.sign(best.sum() + 0.5) < 0
