"""The search of a detector with heads: templates and the proposer find candidates, and the refiner judges.

Both read one run of the network at the working scale. A box's probability is a geometric mean of the
proposer's and the refiner's, and its log-odds gain from the score of the template that fires on it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.header import Header
from pliant.detection.locating import CANDIDATE
from pliant.detection.scanning import ScanSettings, find_objects, within
from pliant.detection.sizes import SizeRange, check_size_range
from pliant.detection.view import View
from pliant.errors import ImageError
from pliant.execution.parallel import map_work
from pliant.features import Features
from pliant.features.backbones.backbone import Backbone
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.numerics.blas import one_blas_thread
from pliant.refinement import decoding, windows
from pliant.refinement.heads import MIN_PROPOSAL, SAME_PROPOSAL, Heads, Proposals, merge
from pliant.refinement.networks import STRIDES
from pliant.refinement.scale import WorkingScale

MAX_WORKING_PIXELS = 400_000_000
FINEST_CELL = 10.0
"""In working pixels. Templates' cells are interpolated from those of stride 16, so finer ones tell little."""
TEMPLATE_SCORES = -1.2, 0.5
TEMPLATE_WEIGHT, PROPOSER_SHARE = 0.4, 0.6
MIN_TEMPLATE_PROPOSAL = -0.5
SAME_DETECTION, DECAY_WIDTH, MIN_PROBABILITY = 0.7, 0.25, 0.003
SECOND_LOOKS = (0.0, 8), (0.15, 40), (0.25, math.inf)
"""The refiner sees a candidate whose probability is above, and whose rank is below, those of any pair."""
UNSEEN_VERDICT = 0.25  # of the proposer's probability
TILE, TILE_MARGIN = 1280, 192
_CROPS_AT_ONCE = 30
_TURN_STEP = 2  # of the templates' angles; the heads tolerate more


class Verdicts(NamedTuple):
    """Each candidate's box before and after the refiner, and its (N, classes) probabilities."""

    proposed: Array
    refined: Array
    probabilities: Array

    def blend(self, box_share: float) -> Array:
        return box_share * self.proposed + (1 - box_share) * self.refined

    def records(self, box_share: float, fired: Sequence[Array], image_size: tuple[int, int]) -> list[Array]:
        """For each class, with the records of its templates."""
        found = boxes.clip(self.blend(box_share), *image_size)
        likely = (self.probabilities.T > MIN_PROBABILITY) & (boxes.areas(found) > 0)
        return [
            _records(found[chosen], column[chosen], own)
            for chosen, column, own in zip(likely, self.probabilities.T, fired, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class SecondStage:
    """Each class belongs to one of the `heads`. `size_range` is what the user asked for in training."""

    scale: WorkingScale
    heads: tuple[Heads, ...]
    size_range: SizeRange = (None, None)

    def finest_cell(self, image_size: tuple[int, int], size_range: SizeRange = (None, None)) -> float:
        """For `View.of`: crops of small objects gain from twice the working resolution."""
        return STRIDES[0] / self.scale.zooms(image_size, self._sizes(size_range))[0]

    def find(
        self,
        view: View,
        models: Sequence[ClassModel],
        angles: Sequence[float],
        settings: ScanSettings,
        learned_turn: float,
        jobs: int | None = 1,
    ) -> list[Array]:
        """As `find_objects`, with log-odds for raw scores. The heads know turns of up to `learned_turn`."""
        sizes = self._sizes(settings.size_range)
        learned = [angle for angle in angles if abs(angle) <= learned_turn]
        others = sorted({abs(angle) for angle in angles} - {abs(angle) for angle in learned})[::-_TURN_STEP]
        with one_blas_thread():
            found = [self._search(view, models, learned, replace(settings, size_range=sizes), jobs)]
            for angle in (angle for angle in angles if abs(angle) in others):
                for turned in view.turned_parts(angle):
                    flat = View.of(turned.pixels, view.features, 0)
                    zooms = [zoom * view.reduction for zoom in self.scale.zooms(view.image_size, sizes)]
                    upright = self._search(
                        flat, models, [0.0], replace(settings, size_range=(None, None)), jobs, zooms
                    )
                    found.append([_turned_back(records, turned) for records in upright])
        return [one_an_object(within(np.concatenate(own), sizes)) for own in zip(*found, strict=True)]

    def propose(self, working: View, jobs: int | None = 1) -> tuple[View, list[Proposals]]:
        """The proposals of each of the heads, and the view with the maps that templates can share."""
        features = backbone_of(working.features)
        downs, acrosses = (list(_spans(side)) for side in working.pixels.shape[:2])
        tiles = list(product(downs, acrosses))

        def look(tile: tuple[tuple[slice, range], tuple[slice, range]]) -> tuple[Array, list[Proposals]]:
            (down, rows), (across, columns) = tile
            pixels = np.ascontiguousarray(working.pixels[down, across])
            maps, found = features.network.maps(pixels[None]), []
            for heads in self.heads:
                cells, scores = heads.propose(maps)
                cells = cells + [across.start, down.start] * 2
                middles = boxes.centres(cells)
                own = (middles >= [columns.start, rows.start]) & (middles < [columns.stop, rows.stop])
                cells = boxes.clip(cells * working.reduction, *working.image_size)
                usable = own.all(axis=1) & (boxes.sides(cells).min(axis=1) > working.reduction)
                found.append(merge(Proposals(cells[usable], scores[usable])))
            own_cells = tuple(_own_cells(*span, features.cell_size) for span in tile)
            return features.cells_of(maps)[own_cells], found

        parts, found = zip(*map_work(look, tiles, jobs if len(tiles) > 1 else 1), strict=True)
        bands = [np.hstack(parts[at : at + len(acrosses)]) for at in range(0, len(parts), len(acrosses))]
        return replace(working, prepared=features.sharing(working.pixels, np.vstack(bands))), _joined(found)

    def state(self) -> dict[str, Any]:
        heads = [heads.state() for heads in self.heads]
        return {"scale": asdict(self.scale), "heads": heads, "size_range": self.size_range}

    @classmethod
    def restore(cls, state: dict[str, Any], features: Features, labels: Sequence[str]) -> "SecondStage":
        header = Header(state, "second_stage")
        if not isinstance(features, Backbone):
            raise ValueError("the field `second_stage` needs a backbone")
        scale = Header(header.get("scale", dict), "scale")
        heads = tuple(map(Heads.restore, header.items("heads", dict)))
        if sorted(label for some in heads for label in some.labels) != sorted(labels):
            raise ValueError("the field `heads` must hold each class once")
        working = WorkingScale(
            scale.number("factor", 1e-6, 1e6),
            int(scale.number("power", 0, 1)),
            scale.pair("image_sizes"),
            scale.pair("object_sizes"),
            scale.number("max_zoom", 1, 100),
        )
        smallest, largest = header.get("size_range", list)
        return cls(working, heads, check_size_range((smallest, largest)))

    def _sizes(self, size_range: SizeRange) -> SizeRange:
        return self.size_range if size_range == (None, None) else size_range

    def _search(
        self,
        view: View,
        models: Sequence[ClassModel],
        angles: Sequence[float],
        settings: ScanSettings,
        jobs: int | None,
        zooms: Sequence[float] = (),
    ) -> list[Array]:
        cells, templates = [], []
        for zoom in zooms or self.scale.zooms(view.image_size, settings.size_range):
            working, proposed = self.propose(working_view(view, zoom), jobs)
            cells.append(proposed)
            templates.append(find_objects(working, models, angles, settings, jobs))
        fired = {model.label: np.concatenate(own) for model, *own in zip(models, *templates, strict=True)}
        found: dict[str, Array] = {}
        for heads, proposals in zip(self.heads, _joined(cells), strict=True):
            own = [fired.get(label, np.empty(0, CANDIDATE)) for label in heads.labels]
            records = judge(view, heads, proposals, own, jobs).records(heads.box_share, own, view.image_size)
            found.update(zip(heads.labels, records, strict=True))
        return [found[model.label] for model in models]


def judge(
    view: View, heads: Heads, proposed: Proposals, fired: Sequence[Array], jobs: int | None
) -> Verdicts:
    """Show the refiner the likely ones of the proposer's boxes, and of those that templates `fired` on."""
    candidates, scores = _with_templates(proposed, np.concatenate(fired), view.image_size)
    seen = _worth_a_look(scores.max(axis=1))
    refined, verdicts = candidates / view.reduction, UNSEEN_VERDICT * scores
    batches = np.array_split(refined[seen], math.ceil(seen.sum() / _CROPS_AT_ONCE))
    look = partial(heads.refine, backbone_of(view.features).network, view.octaves)
    refined[seen], verdicts[seen] = map(np.concatenate, zip(*map_work(look, batches, jobs), strict=True))
    probabilities = scores**PROPOSER_SHARE * verdicts ** (1 - PROPOSER_SHARE)
    return Verdicts(candidates, refined * view.reduction, probabilities)


def working_view(view: View, zoom: float) -> View:
    """The upright view enlarged `zoom` times, with grey to its right and below up to whole cells."""
    width, height = (
        STRIDES[-1] * math.ceil(side * zoom / STRIDES[-1] - 0.02) or STRIDES[-1] for side in view.image_size
    )
    if width * height > MAX_WORKING_PIXELS:
        raise ImageError(
            f"objects so small cannot be searched for in an image of {view.image_size[0]}×"
            f"{view.image_size[1]} pixels: raise the smallest size, or cut the image into parts"
        )
    pixels = np.empty((height, width, 3), np.uint8)
    windows.cut(view.octaves, np.array([0, 0, width, height]) / (zoom * view.reduction), pixels)
    features = backbone_of(view.features).single_level
    return replace(view, features=features, pixels=pixels, reduction=1 / zoom, min_cell=FINEST_CELL / zoom)


def one_an_object(records: Array) -> Array:
    """Near copies of a better box go. One that only overlaps may be a neighbour, and loses probability."""
    records = records[decoding.distinct(records["box"], records["score"], SAME_DETECTION)]
    shares = np.exp(-decoding.crowding(records["box"]) / DECAY_WIDTH)
    records["score"] = _log_odds(decoding.sigmoid(records["score"]) * shares)
    return records[np.argsort(-records["score"], kind="stable")]


def backbone_of(features: Features) -> Backbone:
    assert isinstance(features, Backbone)
    return features


def _spans(length: int) -> Iterator[tuple[slice, range]]:
    """Along one side, what each run of the network sees, and where it answers for the boxes' middles."""
    cell = STRIDES[-1]
    parts = 1 if length <= TILE else math.ceil(length / (TILE - 2 * TILE_MARGIN))
    for start, stop in pairwise(cell * (length // cell * part // parts) for part in range(parts + 1)):
        seen = slice(max(start - TILE_MARGIN, 0), min(stop + TILE_MARGIN, length))
        yield seen, range(start or -length, stop if stop < length else 2 * length)


def _own_cells(seen: slice, own: range, stride: int) -> slice:
    """Of the cells that one of the `_spans` sees, those that it answers for."""
    return slice(max(own.start - seen.start, 0) // stride, (own.stop - seen.start) // stride)


def _joined(passes: Sequence[Sequence[Proposals]]) -> list[Proposals]:
    return [Proposals(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*passes, strict=True)]


def _with_templates(proposed: Proposals, fired: Array, image_size: tuple[int, int]) -> Proposals:
    """Add confident templates' boxes that the proposer missed, and the whole image, which may be a crop."""
    fired = fired[fired["score"] > MIN_TEMPLATE_PROPOSAL]
    extra = np.vstack([fired["box"], [0, 0, *image_size]])
    found = np.vstack([proposed.boxes, extra])
    ranks = np.concatenate([proposed.scores.max(axis=1), decoding.sigmoid(fired["score"]) - 1, [-1]])
    kept = decoding.distinct(found, ranks, SAME_PROPOSAL)
    unseen = np.full((len(extra), proposed.scores.shape[1]), MIN_PROPOSAL / 2)
    return Proposals(found[kept], np.vstack([proposed.scores, unseen])[kept])


def _worth_a_look(probabilities: Array) -> Array:
    """Of candidates in order, best first. Those that the proposer did not see always are."""
    ranks = np.arange(len(probabilities))
    likely = [(probabilities > least) & (ranks < most) for least, most in SECOND_LOOKS]
    return np.logical_or.reduce([*likely, probabilities <= MIN_PROPOSAL / 2])


def _records(found: Array, probabilities: Array, fired: Array) -> Array:
    """Each box with the template that speaks most for it: its score counts by how well it overlaps."""
    records, (low, high) = np.zeros(len(found), CANDIDATE), TEMPLATE_SCORES
    support = np.zeros(len(found))
    for start in range(0, len(found) if len(fired) else 0, 256):
        some = slice(start, start + 256)
        overlaps = boxes.iou(found[some], fired["box"])
        evidence = (np.clip(fired["score"], low, high) - low) * np.clip(4 * overlaps - 1, 0, 1)
        records[some], support[some] = (
            fired[(evidence + 1e-6 * overlaps).argmax(axis=1)],
            evidence.max(axis=1),
        )
    records["angle"] *= support > 0
    records["box"], records["score"] = found, _log_odds(probabilities) + TEMPLATE_WEIGHT * support
    return records


def _log_odds(probabilities: Array) -> Array:
    return np.log(probabilities + 1e-9) - np.log(1 - probabilities + 1e-6)


def _turned_back(records: Array, turned: View) -> Array:
    found = records["box"] * turned.reduction
    middles = turned.to_image(boxes.centres(found))
    whole = boxes.around(middles, turned.enclosing(boxes.sides(found)))
    records["box"], records["angle"] = boxes.clip(whole, *turned.image_size), turned.angle
    return records[turned.answers_for(middles) & (boxes.areas(records["box"]) > 0.25 * boxes.areas(whole))]
