"""Scoring the windows of an image: every place with the gates, and the survivors with the full model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from pliant.detection import spectral
from pliant.detection.class_model import ClassModel
from pliant.detection.continuous import continuous_gains
from pliant.detection.locating import Scored, Templates, templates_of
from pliant.detection.models import Component, Dictionary, Parts, Rigid
from pliant.detection.models.alternatives import Alternatives
from pliant.detection.pyramid import Footprint, Pyramid, Tile, cell_sizes, pieces
from pliant.detection.sizes import Range, SizeRange, wanted_sizes
from pliant.detection.view import View
from pliant.execution.parallel import map_work
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

# Candidates are the windows above this raw score and, for each component, its few best in any case.
LOWEST_SCORE = -1.05
ALWAYS_KEPT = 24
_GATE_SLACK = 0.08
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
    """How to search. `size_range` overrides the classes' own; `phase` shifts the levels, in octaves."""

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

        self.view.source  # noqa: B018  # prepared once, before the threads share it

        def scan_piece(tiles: list[Tile]) -> list[Array]:
            pyramid = Pyramid(self.view, tiles, self.footprint, jobs, self.settings.exact)
            return self.templates.locate(pyramid, self._score(pyramid, jobs))

        # Many pieces are spread over the threads whole; within a few, levels and components are.
        found = list(map_work(scan_piece, self.pieces, jobs if len(self.pieces) > 3 else 1))
        return found[0] if len(found) == 1 else [np.concatenate(some) for some in zip(*found, strict=True)]

    @cached_property
    def templates(self) -> Templates:
        return templates_of(tuple(self.models))

    def _score(self, pyramid: Pyramid, jobs: int | None) -> Scored:
        # Exact scoring takes a class at a time, because its components share their transforms.
        shares = groupby(self.work(pyramid), lambda work: work[: 1 if self.settings.exact else 2])
        scored = map_work(partial(self._score_share, pyramid), [list(share) for _, share in shares], jobs)
        return Scored(*map(np.concatenate, zip(*chain.from_iterable(scored), strict=True)))

    def _score_share(self, pyramid: Pyramid, share: list[tuple[int, int, slice]]) -> list[Scored]:
        index, spans = share[0][0], {number: places for _, number, places in share}
        model = self.models[index]
        if self.settings.exact and spectral.pays_off(model):
            found = _scan_spectrally(pyramid, model, spans)
        else:
            gated = replace(model, gates=()) if self.settings.exact else model
            found = (
                (number, hits)
                for number, places in spans.items()
                for hits in scan(pyramid, gated, number, places)
            )
        return [self._best(pyramid, index, number, hits) for number, hits in found]

    def _best(self, pyramid: Pyramid, index: int, number: int, hits: Hits) -> Scored:
        model, scores = self.models[index], hits.scores
        component = model.components[number]
        if model.corrections:
            scores = scores + model.corrections[number].biases(pyramid.cells[hits.places])
        kept = _above(scores, LOWEST_SCORE)
        places, scores, choices = hits.places[kept], scores[kept], hits.choices[kept]
        windows, shifts = pyramid.placements(places, component.shape), np.zeros((len(kept), 4), np.float32)
        if self.settings.continuous and isinstance(component, Dictionary):
            likely = scores > LOWEST_SCORE
            scores[likely] += continuous_gains(
                component, windows.fine[likely], choices[likely], hits.mirrored
            )
        if model.regressors:
            shifts = model.regressors[number].responses(windows.root, hits.mirrored)
        elif model.corrections and isinstance(component, Parts):
            shifts = model.corrections[number].shifts(component, choices, hits.mirrored)
        template = self.templates.number[index, number, hits.mirrored]
        return Scored(np.full(len(kept), template), places, scores, choices, shifts)


def gate_floor(model: ClassModel, slack: float = _GATE_SLACK) -> float:
    """The gate's score that lets a window through."""
    return model.gate_threshold - slack if model.gates else LOWEST_SCORE


def scan(
    pyramid: Pyramid,
    model: ClassModel,
    number: int,
    places: slice,
    ungated: Array | slice = slice(0),
    slack: float = _GATE_SLACK,
) -> Iterator[Hits]:
    """Score one component, then its twin, wherever its gate lets it and at the `ungated` ones of `places`."""
    component = model.components[number]
    if not (model.gates or isinstance(component, Rigid)):
        survivors = [np.arange(places.start, places.stop)] * (1 + model.mirror)
    else:
        gated = model.gate(number).root_scores(pyramid.roots(places, component.shape), model.mirror)
        threshold = gate_floor(model, slack) - model.gate(number).biases[0]
        if model.gates:
            gated[:, ungated] = np.inf
        survivors = [places.start + _above(scores, float(threshold)) for scores in gated]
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


@kernel
def _above(scores: Array, threshold: float) -> Array:
    """The indices of the scores above the threshold or, if those are few, of the best ones."""
    count = 0
    for i in range(len(scores)):
        count += scores[i] > threshold
    if count < ALWAYS_KEPT:
        best = np.full(ALWAYS_KEPT + 1, -np.inf)
        for score in scores:
            at = ALWAYS_KEPT + 1
            while at and score > best[at - 1]:
                at -= 1
                best[min(at + 1, ALWAYS_KEPT)], best[at] = best[at], score
        # On a blank image many windows tie for the last place.
        threshold, count = best[ALWAYS_KEPT], min(ALWAYS_KEPT, len(scores))
    ties = count
    for i in range(len(scores)):
        ties -= scores[i] > threshold
    chosen, at = np.empty(count, np.int64), 0
    for i in range(len(scores)):
        if scores[i] > threshold or (ties and scores[i] == threshold):
            ties -= scores[i] == threshold
            chosen[at] = i
            at += 1
    return chosen[:at]


def _cell_range(view: View, model: ClassModel, component: Component, size_range: SizeRange) -> Range:
    smallest, largest = wanted_sizes(model.sizes_in(view.image_size), size_range)
    side, fits = component.side, _OVERSIZE * float(min(view.size / component.extent))
    # An image too small for any wanted size still gets its best window.
    return smallest / side, max(min(largest / side, fits), smallest / side)
