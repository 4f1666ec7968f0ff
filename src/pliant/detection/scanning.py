"""Scoring the windows of an image: every place with the gates, and the survivors with the full model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pliant import boxes
from pliant.arrays import Array
from pliant.detection.class_model import ClassModel, Range
from pliant.detection.models import Component
from pliant.detection.pyramid import Footprint, Pyramid, Tile, cell_sizes, pieces
from pliant.detection.view import View
from pliant.parallel import map_work

CANDIDATE = np.dtype(
    [
        ("box", "f8", 4),
        ("score", "f8"),
        ("component", "i8"),
        ("mirrored", "?"),
        ("choice", "i8"),
        ("angle", "f8"),
    ]
)
# Candidates are the windows above this raw score and, for each component, its few best in any case.
LOWEST_SCORE = -1.05
_ALWAYS_KEPT = 24
# A window is clipped to the image, so it may usefully be this much larger.
_OVERSIZE = 1.5


class Hits(NamedTuple):
    """Windows of one component, or of its twin, in one pyramid."""

    mirrored: bool
    places: Array
    scores: Array
    choices: Array


class Search:
    """The levels at which the components of some classes look at one view.

    `phase` shifts all levels by that fraction of an octave. `size_range` overrides the classes' own.
    """

    def __init__(
        self,
        view: View,
        models: Sequence[ClassModel],
        levels_per_octave: int,
        size_range: tuple[float | None, float | None] = (None, None),
        phase: float = 0.0,
    ) -> None:
        self.view, self.models = view, models
        base = view.features.cell_size * 2**phase
        self._cells = {
            (index, number): cell_sizes(
                *_cell_range(view, model, component, size_range), base, levels_per_octave
            )
            for index, model in enumerate(models)
            for number, component in enumerate(model.components)
        }
        self.pieces = list(pieces(view, sorted(set().union(*self._cells.values()))))
        self.footprint = Footprint.covering(model.footprint for model in models)

    def pyramids(self) -> Iterator[Pyramid]:
        return (Pyramid(self.view, tiles, self.footprint) for tiles in self.pieces)

    def work(self, pyramid: Pyramid) -> list[tuple[int, int, slice]]:
        """The model, component and places of everything to be scored in this pyramid."""
        spans = ((*key, pyramid.between(cells[0], cells[-1])) for key, cells in self._cells.items() if cells)
        return [(index, number, places) for index, number, places in spans if places.stop > places.start]

    def candidates(self, exact: bool = False, jobs: int | None = 1) -> list[Array]:
        """For each model, its `CANDIDATE` records before suppression."""

        def scan_piece(tiles: list[Tile]) -> list[tuple[int, Array]]:
            pyramid = Pyramid(self.view, tiles, self.footprint, jobs)

            def scan_component(work: tuple[int, int, slice]) -> list[tuple[int, Array]]:
                index, number, places = work
                found = scan(pyramid, self.models[index], number, places, exact)
                return [(index, _locate(pyramid, self.models[index], number, hits)) for hits in found]

            return [one for some in map_work(scan_component, self.work(pyramid), jobs) for one in some]

        self.view.source  # noqa: B018  # prepared once, before the threads share it
        records = [[np.empty(0, CANDIDATE)] for _ in self.models]
        # Many pieces are spread over the threads whole; within a few, levels and components are.
        for found in map_work(scan_piece, self.pieces, jobs if len(self.pieces) > 3 else 1):
            for index, some in found:
                records[index].append(some)
        return [np.concatenate(some) for some in records]


def scan(
    pyramid: Pyramid, model: ClassModel, number: int, places: slice, exact: bool = False
) -> Iterator[Hits]:
    """Score one component, then its twin, wherever its gate lets it."""
    component = model.components[number]
    if exact:
        survivors = [np.arange(places.start, places.stop)] * (1 + model.mirror)
    else:
        gated = model.gate(number).score_twins(pyramid.roots(places, component.shape), model.mirror)
        threshold = model.gate_threshold if model.gates else LOWEST_SCORE
        survivors = [places.start + _above(scores, threshold) for scores in gated]
    for mirrored, chosen in zip((False, True), survivors, strict=False):
        yield Hits(mirrored, chosen, *component.score(pyramid.placements(chosen, component.shape), mirrored))


def _above(scores: Array, threshold: float) -> Array:
    chosen = np.flatnonzero(scores > threshold)
    if len(chosen) >= min(_ALWAYS_KEPT, len(scores)):
        return chosen
    return np.sort(np.argpartition(-scores, min(_ALWAYS_KEPT, len(scores)) - 1)[:_ALWAYS_KEPT])


def _locate(pyramid: Pyramid, model: ClassModel, number: int, hits: Hits) -> Array:
    kept, view = _above(hits.scores, LOWEST_SCORE), pyramid.view
    places, shape = hits.places[kept], model.components[number].shape
    windows = pyramid.boxes(places, shape, model.components[number].extent)
    found = boxes.clip(windows, *view.image_size)
    # The corners of a turned view lie outside the image.
    visible = boxes.areas(found) > (0.25 * boxes.areas(windows) if view.angle else 0)
    if model.regressors:
        found = model.regressors[number].refine(
            found, pyramid.roots(places, shape), hits.mirrored, view.angle
        )
        found = boxes.clip(found, *view.image_size)
    records = np.empty(len(kept), CANDIDATE)
    records["box"], records["score"], records["choice"] = found, hits.scores[kept], hits.choices[kept]
    records["component"], records["mirrored"], records["angle"] = number, hits.mirrored, view.angle
    return records[visible & (boxes.areas(found) > 0)]


def wanted_sizes(default: Range, size_range: tuple[float | None, float | None]) -> Range:
    """`size_range` with its open ends taken from `default`, and kept an octave clear of the given end."""
    smallest, largest = size_range
    if smallest is None:
        smallest = default[0] if largest is None or largest > default[0] else largest / 2
    if largest is None:
        largest = max(default[1], 2 * smallest)
    return smallest, largest


def _cell_range(
    view: View, model: ClassModel, component: Component, size_range: tuple[float | None, float | None]
) -> Range:
    smallest, largest = wanted_sizes(model.sizes_in(view.image_size), size_range)
    side, fits = component.side, _OVERSIZE * float(min(view.size / component.extent))
    # An image too small for any wanted size still gets its best window.
    return smallest / side, max(min(largest / side, fits), smallest / side)
