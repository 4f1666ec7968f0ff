"""Scoring the windows of an image: every place with the gates, and the survivors with the full model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pliant import boxes
from pliant.arrays import Array
from pliant.detection import spectral
from pliant.detection.class_model import ClassModel
from pliant.detection.continuous import continuous_gains
from pliant.detection.models import Component, Dictionary, Rigid
from pliant.detection.models.alternatives import Alternatives
from pliant.detection.sizes import Range, SizeRange, wanted_sizes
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


@dataclass(frozen=True)
class Settings:
    """How to search. `size_range` overrides the classes' own; `phase` shifts all levels by so many octaves."""

    levels_per_octave: int
    size_range: SizeRange = (None, None)
    exact: bool = False
    continuous: bool = False
    phase: float = 0.0


class Search:
    """The levels at which the components of some classes look at one view."""

    def __init__(self, view: View, models: Sequence[ClassModel], settings: Settings) -> None:
        self.view, self.models, self.settings = view, models, settings
        base = view.features.cell_size * 2**settings.phase
        self._cells = [
            [
                cell_sizes(
                    *_cell_range(view, model, one, settings.size_range), base, settings.levels_per_octave
                )
                for one in model.components
            ]
            for model in models
        ]
        self.pieces = list(
            pieces(view, sorted({cell for own in self._cells for cells in own for cell in cells}))
        )
        self.footprint = Footprint.covering(model.footprint for model in models)

    def pyramids(self) -> Iterator[Pyramid]:
        return (Pyramid(self.view, tiles, self.footprint) for tiles in self.pieces)

    def work(self, pyramid: Pyramid) -> list[tuple[int, int, slice]]:
        """The model, component and places of everything to be scored in this pyramid."""
        spans = (
            (index, number, pyramid.between(cells[0], cells[-1]))
            for index, own in enumerate(self._cells)
            for number, cells in enumerate(own)
        )
        return [(index, number, places) for index, number, places in spans if places.stop > places.start]

    def candidates(self, jobs: int | None = 1) -> list[Array]:
        """For each model, its `CANDIDATE` records before suppression."""

        def scan_piece(tiles: list[Tile]) -> list[tuple[int, Array]]:
            pyramid = Pyramid(self.view, tiles, self.footprint, jobs)
            # Exact scoring takes a class at a time, because its components share their transforms.
            shares = groupby(self.work(pyramid), lambda work: work[: 1 if self.settings.exact else 2])
            found = map_work(partial(self._scan_share, pyramid), [list(share) for _, share in shares], jobs)
            return [one for some in found for one in some]

        self.view.source  # noqa: B018  # prepared once, before the threads share it
        records = [[np.empty(0, CANDIDATE)] for _ in self.models]
        # Many pieces are spread over the threads whole; within a few, levels and components are.
        for found in map_work(scan_piece, self.pieces, jobs if len(self.pieces) > 3 else 1):
            for index, some in found:
                records[index].append(some)
        return [np.concatenate(some) for some in records]

    def _scan_share(self, pyramid: Pyramid, share: list[tuple[int, int, slice]]) -> list[tuple[int, Array]]:
        index, spans = share[0][0], {number: places for _, number, places in share}
        model = self.models[index]
        if self.settings.exact and spectral.pays_off(model):
            found = _scan_spectrally(pyramid, model, spans)
        else:
            found = (
                (number, hits)
                for number, places in spans.items()
                for hits in scan(pyramid, model, number, places, self.settings.exact)
            )
        return [(index, _locate(pyramid, model, number, hits, self.settings)) for number, hits in found]


def scan(
    pyramid: Pyramid, model: ClassModel, number: int, places: slice, exact: bool = False
) -> Iterator[Hits]:
    """Score one component, then its twin, wherever its gate lets it."""
    component = model.components[number]
    if exact or not (model.gates or isinstance(component, Rigid)):
        survivors = [np.arange(places.start, places.stop)] * (1 + model.mirror)
    else:
        gated = model.gate(number).root_scores(pyramid.roots(places, component.shape), model.mirror)
        threshold = (model.gate_threshold if model.gates else LOWEST_SCORE) - model.gate(number).biases[0]
        survivors = [places.start + _above(scores, threshold) for scores in gated]
    for mirrored, chosen in zip((False, True), survivors, strict=False):
        yield Hits(mirrored, chosen, *component.score(pyramid.placements(chosen, component.shape), mirrored))


def _scan_spectrally(
    pyramid: Pyramid, model: ClassModel, spans: dict[int, slice]
) -> Iterator[tuple[int, Hits]]:
    start, stop = min(span.start for span in spans.values()), max(span.stop for span in spans.values())
    responses = spectral.fine_responses(pyramid, model, slice(start, stop))
    for number, places in spans.items():
        component = model.components[number]
        assert isinstance(component, Alternatives)
        for twin, roots in enumerate(
            component.root_scores(pyramid.roots(places, component.shape), model.mirror)
        ):
            fine = responses[number * (1 + model.mirror) + twin][
                :, places.start - start : places.stop - start
            ]
            yield (
                number,
                Hits(bool(twin), np.arange(places.start, places.stop), *component.combine(roots, fine)),
            )


def _above(scores: Array, threshold: float) -> Array:
    chosen = np.flatnonzero(scores > threshold)
    if len(chosen) >= min(_ALWAYS_KEPT, len(scores)):
        return chosen
    return np.sort(np.argpartition(-scores, min(_ALWAYS_KEPT, len(scores)) - 1)[:_ALWAYS_KEPT])


def _locate(pyramid: Pyramid, model: ClassModel, number: int, hits: Hits, settings: Settings) -> Array:
    kept, view, component = _above(hits.scores, LOWEST_SCORE), pyramid.view, model.components[number]
    places, scores, choices, shape = hits.places[kept], hits.scores[kept], hits.choices[kept], component.shape
    if settings.continuous and isinstance(component, Dictionary):
        scores = scores + continuous_gains(
            component, pyramid.placements(places, shape).fine, choices, hits.mirrored
        )
    windows = pyramid.boxes(places, shape, component.extent)
    found = boxes.clip(windows, *view.image_size)
    # The corners of a turned view lie outside the image.
    visible = boxes.areas(found) > (0.25 * boxes.areas(windows) if view.angle else 0)
    if model.regressors:
        found = model.regressors[number].refine(
            found, pyramid.roots(places, shape), hits.mirrored, view.angle
        )
        found = boxes.clip(found, *view.image_size)
    records = np.empty(len(kept), CANDIDATE)
    records["box"], records["score"], records["choice"] = found, scores, choices
    records["component"], records["mirrored"], records["angle"] = number, hits.mirrored, view.angle
    return records[visible & (boxes.areas(found) > 0)]


def _cell_range(view: View, model: ClassModel, component: Component, size_range: SizeRange) -> Range:
    smallest, largest = wanted_sizes(model.sizes_in(view.image_size), size_range)
    side, fits = component.side, _OVERSIZE * float(min(view.size / component.extent))
    # An image too small for any wanted size still gets its best window.
    return smallest / side, max(min(largest / side, fits), smallest / side)
