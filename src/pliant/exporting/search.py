"""`SecondStage.find` in a graph."""

import math
from collections.abc import Sequence

import numpy as np

from pliant.detection import second_stage
from pliant.detection.class_model import ClassModel
from pliant.detection.second_stage import SecondStage
from pliant.detection.sizes import SizeRange
from pliant.exporting import geometry, templates
from pliant.exporting.graph import FLOAT, INT, Value
from pliant.exporting.layers import OnnxLayers, channels_first, channels_last
from pliant.exporting.pixels import GraphOctaves
from pliant.features.backbones.backbone import Backbone
from pliant.features.networks.onnx_runtime import network_graph
from pliant.refinement import decoding, networks
from pliant.refinement.heads import (
    FEWEST_PROPOSALS,
    MAX_PROPOSALS,
    MIN_PROPOSAL,
    PIXELS_AT_ONCE,
    SAME_PROPOSAL,
    Heads,
)
from pliant.refinement.networks import CROP_SIDE, STRIDES
from pliant.refinement.scale import SAME_ZOOM, ZOOM_STEP, WorkingScale


class GraphSearch:
    def __init__(self, features: Backbone, stage: SecondStage, image: Value) -> None:
        self.features, self.stage, self.graph = features, stage, image.graph
        self.image, self._network = GraphOctaves(image), network_graph(features.weights)

    def find(self, models: Sequence[ClassModel]) -> dict[str, Value]:
        """Each class's (N, 5) table of boxes and raw scores."""
        stage = self.stage
        passes = zooms(stage.scale, self.image.size, stage.size_range)

        def search(number: Value) -> list[Value]:
            zoom = passes[number]
            cells, proposed = self._propose(zoom)
            size = self.image.size
            return [
                *proposed,
                *templates.find_objects(self.features, models, cells, size, zoom, stage.size_range),
            ]

        tables = self.graph.tables(passes.shape[0], search, self._proposal_widths + [5] * len(models))
        fired = dict(zip((model.label for model in models), tables[len(stage.heads) :], strict=True))
        found: dict[str, Value] = {}
        for heads, proposed in zip(stage.heads, tables, strict=False):
            found |= self._judge(heads, proposed, [fired[label] for label in heads.labels])
        return found

    def maps(self, pixels: Value) -> list[Value]:
        return list(map(channels_first, self.graph.call(self._network, pixels)))

    @property
    def _proposal_widths(self) -> list[int]:
        return [4 + len(heads.labels) for heads in self.stage.heads]

    def _propose(self, zoom: Value) -> tuple[Value, list[Value]]:
        """The templates' cells and each of the heads' proposals, from one run of the network on each tile."""
        graph, image_size, cell = self.graph, self.image.size, STRIDES[-1]
        size = cell * (image_size * zoom / cell - 0.02).op("Ceil").maximum(1)
        pixels = self.image.cut(graph.vector(0, 0, size / zoom)[None], size)
        margin, stride = second_stage.TILE_MARGIN, self.features.cell_size
        parts = (size / (second_stage.TILE - 2 * margin)).op("Ceil")
        parts = graph.where(size > second_stage.TILE, parts, 1)
        tiles = templates.grid(parts)

        def look(number: Value) -> list[Value]:
            start, stop = (cell * (size / cell * (tiles[number] + end) / parts).op("Floor") for end in (0, 1))
            corner = (start - margin).maximum(0)
            first, end = corner.astype(INT), (stop + margin).astype(INT)
            maps = self.maps(pixels[:, first[1] : end[1], first[0] : end[0]])
            first, end = (((edge - corner) / stride).astype(INT) for edge in (start, stop))
            cells = templates.projected(self.features, maps)[first[1] : end[1], first[0] : end[0]]
            found = [cells.reshape(-1, self.features.channels), templates.grid(end - first) + start / stride]
            low, high = graph.where(start > 0, start, -np.inf), graph.where(stop < size, stop, np.inf)
            for heads in self.stage.heads:
                proposed, scores = _likely_cells(heads, maps)
                proposed = proposed + corner[geometry.XY_TWICE]
                middles, proposed = geometry.centres(proposed), geometry.clip(proposed / zoom, image_size)
                usable = (middles >= low) & (middles < high) & (geometry.sides(proposed) > 1 / zoom)
                likely = geometry.table(proposed, scores)[usable[:, 0] & usable[:, 1]]
                found.append(_merge(likely, len(heads.labels)))
            return found

        widths = [self.features.channels, 2, *self._proposal_widths]
        cells, xy, *proposed = graph.tables(tiles.shape[0], look, widths)
        level = cells.reshape((size[[1, 0]] / stride).astype(INT), -1)
        return level.op("ScatterND", xy[:, [1, 0]].astype(INT), cells), proposed

    def _judge(self, heads: Heads, proposed: Value, fired: Sequence[Value]) -> dict[str, Value]:
        candidates = _with_templates(
            proposed, self.graph.concatenate(fired), self.image.size, len(heads.labels)
        )
        seen = _worth_a_look(candidates[:, 4:].max(axis=1)).nonzero()
        unseen = geometry.table(candidates[:, :4], second_stage.UNSEEN_VERDICT * candidates[:, 4:])
        looks = self.graph.op("ScatterND", unseen, seen[:, None], self._refine(heads, candidates[seen, :4]))
        refined, verdicts = looks[:, :4], looks[:, 4:]
        box_share, share = heads.box_share, second_stage.PROPOSER_SHARE
        final = geometry.clip(box_share * candidates[:, :4] + (1 - box_share) * refined, self.image.size)
        probabilities = candidates[:, 4:] ** share * verdicts ** (1 - share)
        visible, found = geometry.areas(final) > 0, {}
        for at, label in enumerate(heads.labels):
            likely = ((probabilities[:, at] > second_stage.MIN_PROBABILITY) & visible).nonzero()
            own = _supported(final[likely], probabilities[:, at][likely], fired[at])
            found[label] = _one_an_object(geometry.within(own, self.stage.size_range))
        return found

    def _refine(self, heads: Heads, found: Value) -> Value:
        windows = geometry.around(geometry.centres(found), networks.CONTEXT * geometry.sides(found))
        count, size = PIXELS_AT_ONCE // CROP_SIDE**2, self.graph.value([CROP_SIDE] * 2, FLOAT)

        def look(number: Value) -> list[Value]:
            crops = self.image.cut(windows[number * count : (number + 1) * count], size)
            return networks.look_again(OnnxLayers(heads.refiner), self.maps(crops))

        logits, shifts = self.graph.tables(
            (found.shape[0] + (count - 1)) / count, look, [len(heads.labels), 4]
        )
        refined = geometry.from_window(decoding.CROP_BOX + decoding.SHIFT_UNIT * shifts, windows)
        return geometry.table(refined, logits.op("Sigmoid"))


def zooms(scale: WorkingScale, image_size: Value, size_range: SizeRange) -> Value:
    """As `WorkingScale.zooms`."""
    graph, (smallest, largest) = image_size.graph, size_range
    size = (image_size[0] * image_size[1]).op("Sqrt")
    familiar = size.clip(*scale.image_sizes)
    same_pixels = scale.factor / familiar**scale.power
    usual = (scale.factor / size**scale.power).minimum(scale.max_zoom)
    ends = graph.vector(usual, same_pixels, same_pixels * familiar / size)
    high, low = ends.max(axis=0), ends.min(axis=0)
    if largest:
        low = low.minimum(scale.object_sizes[1] / size.minimum(largest))
    if smallest:
        enough = scale.object_sizes[0] / smallest
        high = high.clip(enough, low.maximum(ZOOM_STEP * enough))
        usual = usual.minimum(high)
    found = [usual]
    for end in (high, low):
        ratio = end.minimum(scale.max_zoom) / usual
        octaves = ratio.op("Log").op("Abs")
        steps = (octaves / math.log(ZOOM_STEP)).op("Ceil") * (octaves > math.log(SAME_ZOOM)).astype(FLOAT)
        found.append(usual * ratio ** ((steps.arange() + 1) / steps))
    return graph.vector(*found)


def _likely_cells(heads: Heads, maps: Sequence[Value]) -> tuple[Value, Value]:
    """As `Heads.propose`."""
    graph, outputs = maps[0].graph, networks.proposer(OnnxLayers(heads.proposer), maps)
    logits, sides = (
        graph.concatenate([channels_last(level).op("Flatten", axis=3) for level in outputs[first::2]])
        for first in (0, 1)
    )
    anchors = [
        ((templates.grid(level.shape[[3, 2]]) + 0.5) * stride).pad([0, 0], [0, 1], stride)
        for level, stride in zip(outputs[::2], STRIDES, strict=True)
    ]
    best = logits.max(axis=1).op("Sigmoid")
    chosen = best.best((best > MIN_PROPOSAL).astype(INT).sum(axis=0).clip(FEWEST_PROPOSALS, MAX_PROPOSALS))
    cells = graph.concatenate(anchors)[chosen]
    distances = decoding.REACH * sides[chosen].minimum(decoding.MAX_OUTPUT).op("Exp") - decoding.OVERHANG
    found = cells[:, geometry.XY_TWICE] + decoding.OUTWARDS * distances * cells[:, 2:]
    return found, logits[chosen].op("Sigmoid")


def _merge(proposed: Value, classes: int) -> Value:
    """As `heads.merge`."""

    def merged() -> Value:
        best = proposed[:, 4:].max(axis=1)
        agree = (
            geometry.iou(proposed[geometry.distinct(proposed, best, SAME_PROPOSAL)], proposed) > SAME_PROPOSAL
        )
        weights = agree.astype(FLOAT) * (best * best + 1e-30)
        scores = (geometry.highest(proposed[:, 4 + at], agree)[:, None] for at in range(classes))
        return geometry.table(weights @ proposed[:, :4] / weights.sum(axis=1)[:, None], *scores)

    return proposed.graph.branch(proposed.shape[0] > 0, merged, lambda: proposed)


def _with_templates(proposed: Value, fired: Value, image_size: Value, classes: int) -> Value:
    graph, fired = proposed.graph, fired[fired[:, 4] > second_stage.MIN_TEMPLATE_PROPOSAL]
    extra = graph.concatenate([fired[:, :4], graph.vector(0, 0, image_size)[None]])
    found = graph.concatenate([proposed, extra.pad([0, 0], [0, classes], MIN_PROPOSAL / 2)])
    ranks = graph.vector(found[:, 4:].max(axis=1)[: proposed.shape[0]], fired[:, 4].op("Sigmoid") - 1, -1)
    return found[geometry.distinct(found, ranks, SAME_PROPOSAL)]


def _supported(found: Value, probabilities: Value, fired: Value) -> Value:
    """The table of `second_stage._records`."""
    low, high = second_stage.TEMPLATE_SCORES
    evidence = (fired[:, 4].clip(low, high) - low) * (4 * geometry.iou(found, fired) - 1).clip(0, 1)
    scores = _log_odds(probabilities) + second_stage.TEMPLATE_WEIGHT * geometry.highest(evidence)
    return geometry.table(found, scores[:, None])


def _worth_a_look(probabilities: Value) -> Value:
    ranks, worth = probabilities.shape[0].astype(FLOAT).arange(), probabilities <= MIN_PROPOSAL / 2
    for least, most in second_stage.SECOND_LOOKS:
        worth = worth | ((probabilities > least) & (ranks < most))
    return worth


def _one_an_object(found: Value) -> Value:
    found = found[geometry.distinct(found, found[:, 4], second_stage.SAME_DETECTION)]
    with_better = found.graph.op("Trilu", geometry.iou(found, found) ** 2, -1, upper=0)
    crowding = geometry.highest(with_better - geometry.highest(with_better))
    shares = (crowding / -second_stage.DECAY_WIDTH).op("Exp")
    return geometry.table(found[:, :4], _log_odds(found[:, 4].op("Sigmoid") * shares)[:, None])


def _log_odds(probabilities: Value) -> Value:
    return (probabilities + 1e-9).op("Log") - (1 - probabilities + 1e-6).op("Log")
