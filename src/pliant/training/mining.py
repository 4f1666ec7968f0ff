"""Hard negatives: high-scoring windows on backgrounds, on other classes, and around the class itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.scanning import LOWEST_SCORE, Search, Settings, scan
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.examples import Examples
from pliant.training.photos import Album, Photo
from pliant.training.stock import STOCK_SCENES

_MARGIN = -1.002
_OWN_OVERLAP, _IGNORED_OVERLAP, _INSIDE_IGNORED = 0.4, 0.1, 0.5
_FEWEST_TAKEN, _PLACES_FOR_ONE_MORE = 16, 1000
_LEAST_PASSED, _MOST_PASSED, _POSITIVES_STOPPED = 0.015, 0.06, 0.1
# Shown only what its gate passes, a model would learn to like whatever the gate dislikes. The coarsest
# places are too few to sample, and unlike the rest: their windows hold the edges of the image.
_UNGATED_EVERY, _UNGATED_COARSEST = 61, 200
_UNGATED_RUN = 4  # neighbours share the responses of parts that move


class Visit(NamedTuple):
    """One look at a photo. Each has its own shift of the levels, so a second look finds new windows."""

    photo: Photo
    phase: float
    angle: float
    on_its_side: bool = False


def plan_visits(
    album: Album, count: int, angles: Sequence[float], random: np.random.Generator
) -> list[Visit]:
    photos = album.photos
    order = np.concatenate([random.permutation(len(photos)) for _ in range(-(-count // len(photos)))])[:count]
    visits = [Visit(photos[number], random.random(), random.choice(angles)) for number in order]
    # A small set is seen many times over. A quarter turn makes its backgrounds new ones.
    for at in range(2 * len(photos), count, 2):
        visits[at] = visits[at]._replace(angle=random.choice([-90.0, 90.0]), on_its_side=True)
    return visits


def with_stock(visits: list[Visit], album: Album, random: np.random.Generator) -> list[Visit]:
    """The visits, with the generated backgrounds spread among them."""
    mixed = list(visits)
    for scene in range(STOCK_SCENES):
        mixed.insert(random.integers(1, len(mixed) + 1), Visit(album.stock(scene), random.random(), 0.0))
    return mixed


def mine(
    album: Album, models: Sequence[ClassModel], cold: bool, visit: Visit
) -> list[tuple[int, int, Examples]]:
    """The model, component and hardest negatives of one visit. `cold` models have no margin to go by yet."""
    search, photo, found = _search(album, models, visit), visit.photo, []
    if visit.on_its_side:  # a turned object may be one of another class
        photo = replace(photo, ignore=np.ones_like(photo.ignore))
    for pyramid in search.pyramids():
        for index, number, places in search.work(pyramid):
            model, component = models[index], models[index].components[number]
            count = places.stop - places.start
            most = _FEWEST_TAKEN + count // _PLACES_FOR_ONE_MORE
            against_mirror = model.handed and len(photo.objects(model.label)) > 0
            scanned = replace(model, mirror=True) if against_mirror else model
            ungated = _ungated(count, _UNGATED_RUN if component.footprint.margin else 1)
            for hits in scan(pyramid, scanned, number, places, ungated, slack=0):
                hard = np.flatnonzero(hits.scores > (-np.inf if cold else _MARGIN))
                hard = hard[np.argsort(-hits.scores[hard], kind="stable")[: 200 * most]]
                windows = boxes.clip(
                    pyramid.boxes(hits.places[hard], component.shape, component.extent), *photo.size
                )
                if against_mirror and hits.mirrored:
                    usable = boxes.iou(windows, photo.objects(model.label)).max(axis=1) > _IGNORED_OVERLAP
                else:
                    usable = is_background(windows, photo, model.label)
                if len(hard := hard[usable][:most]):
                    cut = Examples.cut(
                        pyramid, hits.places[hard], hits.mirrored, component.footprint, photo.number
                    )
                    found.append(
                        (index, number, replace(cut, scores=hits.scores[hard], choices=hits.choices[hard]))
                    )
    return found


def _ungated(count: int, run: int) -> Array:
    sampled = np.arange(0, count - run + 1, run * _UNGATED_EVERY)[:, None] + np.arange(run)
    return np.r_[sampled.ravel(), max(count - _UNGATED_COARSEST, 0) : count]


def is_background(windows: Array, photo: Photo, label: str) -> Array:
    """Which (N, 4) windows are surely not the class: clear of its boxes, and of every ignored one."""
    ignored = photo.boxes[photo.ignore]
    doubtful = (
        boxes.iou(windows, photo.objects(label)) > _OWN_OVERLAP,
        boxes.iou(windows, ignored) > _IGNORED_OVERLAP,
        boxes.coverage(windows, ignored) > _INSIDE_IGNORED,
    )
    return np.hstack(doubtful).sum(axis=1) == 0


def sample_root_scores(album: Album, models: Sequence[ClassModel], visit: Visit) -> list[Array]:
    """For each model of roots, the scores of an even sample of windows."""
    search = _search(album, models, visit)
    scores = [[np.empty(0, np.float32)] for _ in models]
    for pyramid in search.pyramids():
        for index, number, places in search.work(pyramid):
            root, sample = models[index].gate(number), np.arange(places.start, places.stop, 7)
            scores[index].append(
                root.root_scores(pyramid.roots(sample, root.shape), models[index].mirror).ravel()
                + root.biases[0]
            )
    return [np.concatenate(some) for some in scores]


def gate_threshold(windows: Array, positives: Array) -> float:
    """From root scores: a small share of all windows pass, and more if that would stop many positives."""
    strict, lenient = np.quantile(windows, [1 - _LEAST_PASSED, 1 - _MOST_PASSED])
    return float(min(np.clip(np.quantile(positives, _POSITIVES_STOPPED), lenient, strict), LOWEST_SCORE))


def _search(album: Album, models: Sequence[ClassModel], visit: Visit) -> Search:
    levels = max(round(0.7 * album.features.levels_per_octave), 1)
    return Search(
        album.view(visit.photo).turned(visit.angle), models, Settings(levels, phase=visit.phase / levels)
    )
