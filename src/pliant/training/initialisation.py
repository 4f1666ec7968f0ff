"""The first roots: boxes stretched to their template, turned to face one way, and LDA against background."""

from dataclasses import replace
from functools import partial

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.models import Rigid
from pliant.execution.parallel import map_work
from pliant.features import Features
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.options import Options
from pliant.training.photos import Album
from pliant.training.planning import aspect_groups, log_aspects

_MOST_EXAMPLES = 300
_STARTS = 25
# When this share of the examples face the same way, the mirror image is taken to be something else.
_ONE_SIDED = 0.85
# When nearly all of enough examples do, and this share of what they have in common is lopsided, training
# also counts their mirror images as negatives. A pawn that is always lit from the left does not qualify.
_ALL_ONE_WAY, _FEWEST_HANDED, _HANDED_SHARE = 0.95, 8, 0.2


def initialise(model: ClassModel, album: Album, options: Options, jobs: int) -> ClassModel:
    """The planned model with LDA roots, and mirroring decided."""
    features, random = album.features, np.random.default_rng(options.seed)
    owners = np.concatenate([np.full(len(photo.objects(model.label)), photo.number) for photo in album])
    objects = np.concatenate([photo.objects(model.label) for photo in album])
    groups = np.unique(aspect_groups(log_aspects(objects), len(model.components)), return_inverse=True)[1]
    # Boxes too small to be searched for come last: enlarged, they are mostly blur.
    order = np.lexsort((random.random(len(objects)), boxes.sizes(objects) < model.size_range[0]))
    members = []
    for group in range(len(model.components)):
        own = order[groups[order] == min(group, groups.max())]
        members.append(
            own[: min(max((boxes.sizes(objects[own]) >= model.size_range[0]).sum(), 1), _MOST_EXAMPLES)]
        )

    wanted: dict[int, list[tuple[int, Array]]] = {}
    for group, own in enumerate(members):
        for index in own:
            wanted.setdefault(int(owners[index]), []).append((group, objects[index]))
    stretched = [
        one for some in map_work(partial(_stretch, model, album), wanted.items(), jobs) for one in some
    ]
    crops = [np.stack([crop for at, crop in stretched if at == group]) for group in range(len(members))]

    grams, resemblances = zip(*(_asymmetry(some, features) for some in crops), strict=True)
    # A box that is alone in its group has nothing to agree with.
    sides = [side for gram in grams if len(gram) > 1 for side in gram.sum(axis=1) >= 0]
    agreement = np.mean(sides) if sides else float(len(stretched) == 1)
    mirror = bool(agreement < _ONE_SIDED) if options.mirror is None else options.mirror
    lopsided = sum(gram.sum() for gram in grams) > _HANDED_SHARE * sum(resemblances)
    handed = not mirror and agreement >= _ALL_ONE_WAY and lopsided and len(stretched) >= _FEWEST_HANDED
    roots = []
    for blank, some, gram in zip(model.components, crops, grams, strict=True):
        if mirror:
            flipped = _facing_other_way(gram, random)
            some[flipped] = features.mirror(some[flipped])
        root, bias = discriminant(features, some.mean(axis=0))
        roots.append(Rigid(features, root, np.array([bias], np.float32), blank.extent))
    return replace(model, components=tuple(roots), mirror=mirror, handed=bool(handed))


def discriminant(features: Features, mean: Array) -> tuple[Array, float]:
    """The LDA template and bias, scaled so that `mean` scores 1 and mean background −2."""
    template = features.whitening.discriminant(mean)
    background = float(template.sum(axis=(0, 1)) @ features.whitening.mean)
    scale = 3 / max(float(np.vdot(template, mean)) - background, 1e-6)
    return template * np.float32(scale), -2 - scale * background


def _stretch(
    model: ClassModel, album: Album, work: tuple[int, list[tuple[int, Array]]]
) -> list[tuple[int, Array]]:
    view, crops = album.view(album.photos[work[0]]), []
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


def _facing_other_way(gram: Array, random: np.random.Generator) -> Array:
    """Two-means with each example and its mirror forced apart, which is to maximise sᵀ gram s over signs."""
    signs = random.choice([-1.0, 1.0], (len(gram), _STARTS)).astype(np.float32)
    for _ in range(10):
        for example in range(len(gram)):
            signs[example] = np.where(gram[example] @ signs >= 0, 1, -1)
    best = signs[:, np.argmax((signs * (gram @ signs)).sum(axis=0))]
    return best * np.sign(best.sum() + 0.5) < 0
