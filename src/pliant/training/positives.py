"""Latent positives: for each box, the best-scoring window that overlaps it well."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pliant.detection.box_regression import edge_shifts
from pliant.detection.class_model import ClassModel
from pliant.detection.pyramid import Footprint, Pyramid, Tile, cell_sizes, whole_level
from pliant.detection.view import View
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.examples import Examples
from pliant.training.photos import Photo
from pliant.training.recipe import Recipe

_WINDOW = np.dtype(
    [
        *[("view", "i8"), ("component", "i8"), ("mirrored", "?"), ("place", "i8")],
        *[("box", "f8", 4), ("overlap", "f8"), ("score", "f8"), ("choice", "i8")],
    ]
)


@dataclass(frozen=True)
class Positive:
    """A window of a component, with the `edge_shifts` that would make it the box."""

    component_index: int
    example: Examples
    shifts: Array
    angle: float
    is_copy: bool = False


def place_object(
    view: View,
    photo: Photo,
    box: Array,
    model: ClassModel,
    footprints: Sequence[Footprint],
    recipe: Recipe,
    angles: Sequence[float],
    phase: float,
    with_near: bool,
) -> tuple[Positive | None, list[Positive]]:
    """The latent positive of one box, cut to its component's footprint; none if no shape comes near.

    `with_near` also returns the root cells of other windows that a detection of this box might have.
    """
    footprint = Footprint.covering([model.footprint, *footprints])
    context = boxes.around(
        boxes.centres(box), boxes.sides(box) + recipe.turned_context * boxes.sides(box).max()
    )
    pyramids = []
    for angle in angles:
        turned = view.turned(angle, context)
        pyramids.append(Pyramid(turned, _tiles_near(turned, box, model, phase, recipe), footprint))
    windows = np.concatenate(
        [_overlapping(pyramid, at, box, model, with_near, recipe) for at, pyramid in enumerate(pyramids)]
    )
    if not len(windows):
        return None, []

    def positive(window: Array, cut_to: Footprint) -> Positive:
        pyramid, chosen = pyramids[window["view"][0]], window[0]
        example = Examples.cut(pyramid, np.array(window["place"]), chosen["mirrored"], cut_to, photo.number)
        return Positive(
            int(chosen["component"]),
            replace(example, scores=np.array(window["score"]), choices=np.array(window["choice"])),
            edge_shifts(window["box"], box, window["mirrored"])[0],
            pyramid.view.angle,
        )

    windows = windows[np.argsort(-windows["score"], kind="stable")]
    best = windows[windows["overlap"] >= _good_overlap(windows["overlap"], recipe)][:1]
    near = []
    for component_index, component in enumerate(model.components if with_near else ()):
        own = windows[
            (windows["component"] == component_index)
            & (windows["score"] > min(best["score"][0], 0) - recipe.near_score_gap)
        ]
        ranks = [rank for rank in recipe.near_ranks if rank < len(own)]
        near += [positive(own[rank : rank + 1], Footprint(component.shape)) for rank in ranks]
    return positive(best, footprints[best["component"][0]]), near


def _good_overlap(overlaps: Array, recipe: Recipe) -> float:
    return min(recipe.positive_overlap, recipe.best_overlap_share * overlaps.max())


def _tiles_near(view: View, box: Array, model: ClassModel, phase: float, recipe: Recipe) -> list[Tile]:
    """The places whose windows may overlap the box well. One that the image cuts off may be larger."""
    cut_off = np.concatenate([box[:2] < 2, box[2:] > np.subtract(view.image_size, 2)]) & (view.angle == 0)
    size = float(boxes.sizes(box))
    sides = [math.sqrt(view.enclosing(component.extent).prod()) for component in model.components]
    smallest = size / recipe.size_slack / max(sides)
    largest = size * (recipe.edge_size_slack if cut_off.any() else recipe.size_slack) / min(sides)
    reach = np.tile(boxes.sides(box) if view.angle == 0 else [size, size], 2) * np.where(
        cut_off, recipe.edge_place_slack, recipe.place_slack
    )
    x1, y1, x2, y2 = np.tile(view.from_image(boxes.centres(box)), 2) + reach * [-1, -1, 1, 1]
    features, tiles = view.features, []
    for cell in cell_sizes(smallest, largest, features.cell_size * 2**phase, features.levels_per_octave):
        level = whole_level(view, cell)
        bottom, right = (
            min(math.ceil(y2 / cell) + 1, level.bottom),
            min(math.ceil(x2 / cell) + 1, level.right),
        )
        top, left = min(max(int(y1 / cell), 0), bottom - 1), min(max(int(x1 / cell), 0), right - 1)
        tiles.append(Tile(cell, top, left, bottom, right))
    return tiles


def _overlapping(
    pyramid: Pyramid, view_number: int, box: Array, model: ClassModel, with_near: bool, recipe: Recipe
) -> Array:
    size = pyramid.view.image_size
    whole = np.concatenate(
        [pyramid.boxes(slice(None), component.shape, component.extent) for component in model.components]
    )
    clipped = boxes.clip(whole, *size)
    overlaps = boxes.iou(clipped, box[None])[:, 0]
    if boxes.areas(box) > recipe.whole_image * math.prod(size) and not pyramid.view.angle:
        # The padding around a crop says nothing about the object, but would be the easiest thing to learn.
        overlaps *= (boxes.areas(clipped) / boxes.areas(whole)) ** 2
    clipped, overlaps = clipped.reshape(-1, len(pyramid), 4), overlaps.reshape(-1, len(pyramid))
    least = max(
        min(_good_overlap(overlaps, recipe), recipe.near_overlap if with_near else 1),
        recipe.min_positive_overlap,
    )
    found = [np.empty(0, _WINDOW)]
    for component_index, component in enumerate(model.components):
        places = np.flatnonzero(overlaps[component_index] >= least)
        for mirrored in (False, True)[: 1 + model.mirror] if len(places) else ():
            windows = np.empty(len(places), _WINDOW)
            windows["view"], windows["component"], windows["mirrored"] = (
                view_number,
                component_index,
                mirrored,
            )
            windows["place"], windows["box"], windows["overlap"] = (
                places,
                clipped[component_index][places],
                overlaps[component_index, places],
            )
            windows["score"], windows["choice"] = component.score(
                pyramid.placements(places, component.shape), mirrored
            )
            found.append(windows)
    return np.concatenate(found)
