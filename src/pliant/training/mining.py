"""Hard negatives: high-scoring windows on backgrounds, on other classes, and around the class itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.pyramid import Pyramid
from pliant.detection.scanning import LOWEST_SCORE, ScanSettings, Search, scan
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.examples import Examples
from pliant.training.photos import Photo, Photos
from pliant.training.recipe import Recipe


class Visit(NamedTuple):
    """One look at a photo. Each has its own shift of the levels, so a second look finds new windows."""

    photo: Photo
    phase: float
    angle: float
    on_its_side: bool = False


def plan_visits(
    photos: Photos, count: int, angles: Sequence[float], random: np.random.Generator
) -> list[Visit]:
    order = np.concatenate([random.permutation(len(photos)) for _ in range(-(-count // len(photos)))])[:count]
    visits = [Visit(photos[number], random.random(), random.choice(angles)) for number in order]
    # A small set is seen many times over. A quarter turn makes its backgrounds new ones.
    for at in range(2 * len(photos), count, 2):
        visits[at] = visits[at]._replace(angle=random.choice([-90.0, 90.0]), on_its_side=True)
    return visits


def with_stock(visits: list[Visit], photos: Photos, scenes: int, random: np.random.Generator) -> list[Visit]:
    """The visits, with the generated backgrounds spread among them."""
    mixed = list(visits)
    for scene in range(scenes):
        mixed.insert(random.integers(1, len(mixed) + 1), Visit(photos.stock(scene), random.random(), 0.0))
    return mixed


def mine(
    photos: Photos, models: Sequence[ClassModel], recipe: Recipe, cold: bool, visit: Visit
) -> list[tuple[int, int, Examples]]:
    """The class index, component index and hardest negatives of one visit.

    `cold` models have no margin to go by yet.
    """
    photo, found = visit.photo, []
    if visit.on_its_side:  # a turned object may be one of another class
        photo = replace(photo, ignore=np.ones_like(photo.ignore))
    for pyramid, class_index, component_index, places in _work(photos, models, recipe, visit):
        model, component = models[class_index], models[class_index].components[component_index]
        count = places.stop - places.start
        most = recipe.min_taken + count // recipe.places_for_one_more
        against_mirror = model.handed and len(photo.objects(model.label)) > 0
        scanned = replace(model, mirror=True) if against_mirror else model
        ungated = _ungated(count, recipe.ungated_run if component.reach else 1, recipe)
        for hits in scan(pyramid, scanned, component_index, places, ungated, slack=0):
            hard = np.flatnonzero(hits.scores > (-np.inf if cold else recipe.hard_score))
            hard = hard[np.argsort(-hits.scores[hard], kind="stable")[: recipe.checked_for_one_taken * most]]
            windows = boxes.clip(
                pyramid.boxes(hits.places[hard], component.shape, component.extent), *photo.size
            )
            if against_mirror and hits.mirrored:
                usable = boxes.iou(windows, photo.objects(model.label)).max(axis=1) > recipe.ignored_overlap
            else:
                usable = is_background(windows, photo, model.label, recipe)
            if len(hard := hard[usable][:most]):
                cut = Examples.cut(
                    pyramid, hits.places[hard], hits.mirrored, component.footprint, photo.number
                )
                cut = replace(cut, scores=hits.scores[hard], choices=hits.choices[hard])
                found.append((class_index, component_index, cut))
    return found


def _ungated(count: int, run: int, recipe: Recipe) -> Array:
    sampled = np.arange(0, count - run + 1, run * recipe.ungated_every)[:, None] + np.arange(run)
    return np.r_[sampled.ravel(), max(count - recipe.ungated_coarsest, 0) : count]


def is_background(windows: Array, photo: Photo, label: str, recipe: Recipe) -> Array:
    """Which (N, 4) windows are surely not the class: clear of its boxes, and of every ignored one."""
    ignored = photo.boxes[photo.ignore]
    doubtful = (
        boxes.iou(windows, photo.objects(label)) > recipe.own_overlap,
        boxes.iou(windows, ignored) > recipe.ignored_overlap,
        boxes.coverage(windows, ignored) > recipe.inside_ignored,
    )
    return np.hstack(doubtful).sum(axis=1) == 0


def sample_root_scores(
    photos: Photos, models: Sequence[ClassModel], recipe: Recipe, visit: Visit
) -> list[Array]:
    """For each model of roots, the scores of an even sample of windows."""
    scores = [[np.empty(0, np.float32)] for _ in models]
    for pyramid, class_index, component_index, places in _work(photos, models, recipe, visit):
        model, root = models[class_index], models[class_index].components[component_index]
        windows = pyramid.roots(np.arange(places.start, places.stop, recipe.gate_sample_every), root.shape)
        scores[class_index].append(root.root_scores(windows, model.mirror).ravel() + root.biases[0])
    return [np.concatenate(some) for some in scores]


def gate_threshold(windows: Array, positives: Array, share: float, recipe: Recipe) -> float:
    """From root scores: a small share of all windows pass, and more if that would stop many positives."""
    strict, lenient = np.quantile(windows, 1 - np.multiply(share, recipe.gate_passes))
    return float(min(np.clip(np.quantile(positives, recipe.gate_stops), lenient, strict), LOWEST_SCORE))


def _work(
    photos: Photos, models: Sequence[ClassModel], recipe: Recipe, visit: Visit
) -> Iterator[tuple[Pyramid, int, int, slice]]:
    levels = max(round(recipe.mining_level_share * photos.features.levels_per_octave), 1)
    settings = ScanSettings(levels, phase=visit.phase / levels, company=photos.plans)
    for view in photos.view(visit.photo).turned_parts(visit.angle):
        search = Search(view, models, settings)
        for pyramid in search.pyramids():
            yield from ((pyramid, *work) for work in search.work(pyramid))
