"""Whether the objects have an "up". If not, flipped and quarter-turned copies are as good as new examples.

An object's crop and its turned copy differ by some vector of the network's features. Where the subject has an
up, that difference points the same way for most objects of a class. Where it has none, it points either way.
"""

from collections.abc import Sequence

import numpy as np

from pliant.features.backbones.maps import signed_root
from pliant.features.networks import Network
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.refinement import networks, windows
from pliant.refinement.heads import head_maps
from pliant.refinement.windows import Turn
from pliant.training.augmentation import Scene, Symmetry
from pliant.training.recipe import Recipe

_UPSIDE_DOWN, _QUARTER = Turn(flip_y=True), Turn(flip_x=True, swap=True)


def find_symmetry(network: Network, scenes: Sequence[Scene], mirror: bool, recipe: Recipe) -> Symmetry:
    if not mirror:
        return Symmetry((0, 0, 0))
    objects = [(scene, int(at)) for scene in scenes for at in np.flatnonzero(~scene.truth.ignore)]
    objects = [
        objects[at] for at in np.random.default_rng(0).permutation(len(objects))[: recipe.symmetry_objects]
    ]
    classes, photos = (
        np.array([(scene.truth.classes[at], scene.number) for scene, at in objects]).reshape(-1, 2).T
    )
    # Objects of one photo lie alike, whatever the subject.
    peers = (classes[:, None] == classes) & (photos[:, None] != photos)
    judged = peers.any(axis=1)
    if judged.sum() < recipe.min_symmetry_objects:
        return Symmetry((0.5, 0, 0))
    upright, *turned = (
        _summaries(network, objects, turn) for turn in (windows.UPRIGHT, _UPSIDE_DOWN, _QUARTER)
    )
    free = []
    for summaries in turned:
        changes = upright - summaries
        changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
        agrees = (changes @ changes.T * peers).sum(axis=1) > 0
        free.append(agrees[judged].mean() < recipe.has_an_up)
    return Symmetry((0.5, 0.5 * free[0], 0.5 * all(free)))


def _summaries(network: Network, objects: Sequence[tuple[Scene, int]], turn: Turn) -> Array:
    crops = np.empty((len(objects), networks.CROP_SIDE, networks.CROP_SIDE, 3), np.uint8)
    for (scene, at), crop in zip(objects, crops, strict=True):
        box = scene.truth.boxes[at]
        windows.cut(
            scene.image,
            boxes.around(boxes.centres(box), np.full(2, 1.3 * boxes.sides(box).max())),
            crop,
            turn,
        )
    return signed_root(head_maps(network, crops)[-1]).mean(axis=(1, 2))
