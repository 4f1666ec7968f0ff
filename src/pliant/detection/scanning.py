"""Scoring the windows of an image: every place with the gates, and the survivors with the full model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.locating import Scored, Templates, templates_of
from pliant.detection.models import Component
from pliant.detection.pyramid import Footprint, Pyramid, Tile, cell_sizes, pieces
from pliant.detection.sizes import SizeRange, wanted_sizes
from pliant.detection.suppression import suppress
from pliant.detection.view import View
from pliant.execution.parallel import map_work
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.kernels import kernel

# Candidates are the windows above this raw score and, for each component, its few best in any case.
LOWEST_SCORE = -1.05
ALWAYS_KEPT = 24
_GATE_SLACK = 0.08
# A window is clipped to the image, so it may usefully be this much larger.
_OVERSIZE = 1.5


class Hits(NamedTuple):
    """Windows of one component, or of its twin, in one pyramid. `scores` lack the gate's `penalties`."""

    mirrored: bool
    places: Array
    scores: Array
    choices: Array
    penalties: Array | float


@dataclass(frozen=True)
class ScanSettings:
    """How to search. `size_range` overrides the classes' own; `phase` shifts the levels, in octaves.

    Where a pyramid is cut into pieces touches the scores a little. It is cut as if the models of `company`
    were searched too, so that a class scores the same with any of them.
    """

    levels_per_octave: int
    size_range: SizeRange = (None, None)
    exact: bool = False
    continuous: bool = False
    phase: float = 0.0
    company: Sequence[ClassModel] = ()


def find_objects(
    view: View,
    models: Sequence[ClassModel],
    angles: Sequence[float],
    settings: ScanSettings,
    jobs: int | None = 1,
) -> list[Array]:
    """For each model, the `CANDIDATE` records left after suppression, best first, with raw scores."""
    views = chain.from_iterable(map(view.turned_parts, angles))
    by_view = [Search(turned, models, settings).candidates(jobs) for turned in views]
    density = settings.levels_per_octave / view.features.levels_per_octave
    found = []
    for model, candidates in zip(models, zip(*by_view, strict=True), strict=True):
        sized, rule = within(np.concatenate(candidates), settings.size_range), model.suppression
        found.append(
            within(suppress(sized, rule.overlap, rule.vote_temperature, density), settings.size_range)
        )
    return found


class Search:
    """The levels at which the components of some classes look at one view."""

    def __init__(self, view: View, models: Sequence[ClassModel], settings: ScanSettings) -> None:
        self.view, self.models, self.settings = view, models, settings
        everyone = [*models, *settings.company]
        levels = [[self._levels(model, component) for component in model.components] for model in everyone]
        self._cells = levels[: len(models)]
        wanted = set(chain.from_iterable(chain.from_iterable(self._cells)))
        every_piece = pieces(view, sorted(set(chain.from_iterable(chain.from_iterable(levels)))))
        self.pieces = [tiles for tiles in every_piece if any(tile.cell in wanted for tile in tiles)]
        self.footprint = Footprint.covering(model.footprint for model in everyone)

    def pyramids(self) -> Iterator[Pyramid]:
        return (Pyramid(self.view, tiles, self.footprint) for tiles in self.pieces)

    def work(self, pyramid: Pyramid) -> list[tuple[int, int, slice]]:
        """The class index, component index and places of everything to be scored in this pyramid."""
        spans = (
            (class_index, component_index, pyramid.between(cells[0], cells[-1]))
            for class_index, own in enumerate(self._cells)
            for component_index, cells in enumerate(own)
        )
        return [span for span in spans if span[2].stop > span[2].start]

    def candidates(self, jobs: int | None = 1) -> list[Array]:
        """For each model, its `CANDIDATE` records before suppression."""
        self.view.source  # noqa: B018  # prepared once, before the threads share it
        templates = templates_of(tuple(self.models))

        def scan_piece(tiles: list[Tile]) -> list[Array]:
            pyramid = Pyramid(self.view, tiles, self.footprint, jobs, self.settings.exact)
            scored = map_work(partial(self._score, pyramid, templates), self.work(pyramid), jobs)
            columns = zip(*chain.from_iterable(scored), strict=True)
            return templates.locate(pyramid, Scored(*map(np.concatenate, columns)))

        # Many pieces are spread over the threads whole; within a few, levels and components are.
        found = list(map_work(scan_piece, self.pieces, jobs if len(self.pieces) > 3 else 1))
        return found[0] if len(found) == 1 else [np.concatenate(some) for some in zip(*found, strict=True)]

    def _levels(self, model: ClassModel, component: Component) -> list[float]:
        view, settings = self.view, self.settings
        smallest, largest = wanted_sizes(model.sizes_in(view.image_size), settings.size_range)
        side, fits = component.side, _OVERSIZE * float(min(view.size / component.extent))
        # An image too small for any wanted size still gets its best window.
        finest = max(smallest / side, view.min_cell)
        coarsest = max(min(largest / side, fits), finest)
        return cell_sizes(
            finest, coarsest, view.features.cell_size * 2**settings.phase, settings.levels_per_octave
        )

    def _score(self, pyramid: Pyramid, templates: Templates, work: tuple[int, int, slice]) -> list[Scored]:
        class_index, component_index, span = work
        model, scored = self.models[class_index], []
        component, boxing = model.components[component_index], model.boxing
        for hits in scan(
            pyramid, model, component_index, span, slice(None) if self.settings.exact else slice(0)
        ):
            scores = hits.scores - hits.penalties
            if boxing.corrections:
                scores = scores + boxing.corrections[component_index].biases(pyramid.cells[hits.places])
            kept = _above(scores, LOWEST_SCORE)
            places, scores, choices = hits.places[kept], scores[kept], hits.choices[kept]
            windows, shifts = (
                pyramid.placements(places, component.shape),
                np.zeros((len(kept), 4), np.float32),
            )
            if self.settings.continuous:
                likely = np.flatnonzero(scores > LOWEST_SCORE)
                gains = component.continuous_gains(windows.fine[likely], choices[likely], hits.mirrored)
                # The refined scores give the order, and the calibrated ones the values.
                # That moves scores between objects, by a third of a margin at times, so it counts by half.
                reordered = likely[np.argsort(scores[likely] + gains)]
                scores[reordered] = (scores[reordered] + np.sort(scores[likely])) / 2
            if boxing.regressors:
                shifts = boxing.regressors[component_index].responses(windows.root, hits.mirrored)
            elif boxing.corrections:
                shifts = boxing.corrections[component_index].shifts(
                    component.part_places(choices), hits.mirrored
                )
            template = templates.number[class_index, component_index, hits.mirrored]
            choices = component.reported_choices(choices)
            scored.append(Scored(np.full(len(kept), template), places, scores, choices, shifts))
        return scored


def scan(
    pyramid: Pyramid,
    model: ClassModel,
    component_index: int,
    places: slice,
    ungated: Array | slice = slice(0),
    slack: float = _GATE_SLACK,
) -> Iterator[Hits]:
    """Score one component, then its twin, wherever its gate lets it and at the `ungated` ones of `places`."""
    component, cascade = model.components[component_index], model.cascade
    # With no cascade the root is all there is, and this sweep finds its best windows.
    gate = cascade.gates[component_index] if cascade else component
    threshold = (cascade.threshold - slack if cascade else LOWEST_SCORE) - gate.biases[0]
    responses = gate.root_scores(pyramid.roots(places, component.shape), model.mirror)
    passing = responses
    if cascade and len(responses[0, ungated]):
        passing = responses.copy()
        passing[:, ungated] = np.inf
    for twin, gate_scores in enumerate(responses):
        chosen = _above(passing[twin], float(threshold))
        windows = pyramid.placements(places.start + chosen, component.shape)
        penalties = cascade.penalties(gate_scores[chosen] + gate.biases[0]) if cascade else 0.0
        yield Hits(bool(twin), places.start + chosen, *component.score(windows, bool(twin)), penalties)


def within(candidates: Array, size_range: SizeRange) -> Array:
    if size_range == (None, None):
        return candidates
    sizes = boxes.sizes(candidates["box"])
    return candidates[(sizes >= (size_range[0] or 0)) & (sizes <= (size_range[1] or math.inf))]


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
