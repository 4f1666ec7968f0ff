"""`scanning.find_objects` in a graph: convolutions for the gates, and matrix products for what passes them.

Each level gets one more row and column, so that it has a cell for each place. The padding is taken from
every cell and credited to the filters' biases, which makes the outside zero.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pliant.detection.box_regression import _MAX_SHIFT
from pliant.detection.class_model import ClassModel, _unenlarged
from pliant.detection.models import Component
from pliant.detection.scanning import _GATE_SLACK, _OVERSIZE, ALWAYS_KEPT, LOWEST_SCORE
from pliant.detection.second_stage import FINEST_CELL
from pliant.detection.sizes import _MAX_SHRINKING, MIN_SIZE, SizeRange
from pliant.exporting import geometry
from pliant.exporting.graph import FLOAT, INT, Value
from pliant.exporting.layers import channels_first, channels_last, signed_root
from pliant.exporting.pixels import blend_rows, taps
from pliant.exporting.suppression import suppress
from pliant.features.backbones.backbone import Backbone
from pliant.features.backbones.levels import _SHORT
from pliant.features.backbones.maps import template_stages
from pliant.numerics.arrays import Array

# The columns of a table of places.
_XY, _LAST_XY, _CELL, _LEVEL, _PLACE_COLUMNS = slice(0, 2), slice(2, 4), slice(4, 5), 5, 6


class FlatPyramid(NamedTuple):
    """With a row for each place: its cell, and where it is. `gates` has a column for each."""

    cells: Value
    places: Value
    gates: Value


def projected(features: Backbone, maps: Sequence[Value]) -> Value:
    """The (rows, columns, channels) cells of `Backbone.sharing`, from one image's maps, channels first."""
    assert features.projection
    stages = template_stages(features.network)
    matrix, offset = features.projection.matrix, features.projection.offset
    matrices = np.split(matrix.T[:, :, None, None], [features.network.widths[stages[0]]], axis=1)
    fine, coarse = (signed_root(maps[at]).op("Conv", own) for at, own in zip(stages, matrices, strict=True))
    cells = fine + coarse.graph.op("Resize", coarse, None, [1.0, 1, 2, 2], mode="linear")
    return (channels_last(cells)[0] + offset).pad([0, 0, 0], [0, 0, features.channels - len(offset)])


def find_objects(
    features: Backbone,
    models: Sequence[ClassModel],
    cells: Value,
    image_size: Value,
    zoom: Value,
    size_range: SizeRange = (None, None),
) -> list[Value]:
    """For each model, an (N, 5) table of boxes and raw scores, from the `projected` cells at this zoom."""
    graph = cells.graph
    levels = [_levels(features, model, image_size, zoom, size_range) for model in models]
    finest, coarsest = (graph.concatenate(ends) for ends in zip(*levels, strict=True))
    pyramid = _pyramid(features, models, cells, image_size, zoom, finest.min(axis=0), coarsest.max(axis=0))
    place_levels, gate, found = pyramid.places[:, _LEVEL], 0, []
    for model, (firsts, lasts) in zip(models, levels, strict=True):
        candidates = []
        for index in range(len(model.components)):
            start, stop = (
                (place_levels > end).astype(INT).sum(axis=0) for end in (lasts[index], firsts[index] - 1)
            )
            for twin in range(1 + model.mirror):
                scores = pyramid.gates[gate : gate + 1, start:stop].reshape(-1)
                candidates.append(_scan(pyramid, model, index, bool(twin), scores, start, image_size))
                gate += 1
        sized = graph.concatenate(candidates)
        sized, rule = geometry.within(sized[geometry.areas(sized) > 0], size_range), model.suppression
        found.append(geometry.within(suppress(sized, rule.overlap, rule.vote_temperature), size_range))
    return found


def _levels(
    features: Backbone, model: ClassModel, image_size: Value, zoom: Value, size_range: SizeRange
) -> tuple[Value, Value]:
    """The first and last level of each component, as `Sizes.within` and `Search` choose them."""
    graph, sizes, side = zoom.graph, model.sizes, (image_size[0] * image_size[1]).op("Sqrt")
    smallest = (sizes.shares[0] * side).clip(_unenlarged(model.components), sizes.pixels[0])
    if sizes.small_image:
        reduced = sizes.pixels[0] * (side / sizes.small_image).maximum(1 / _MAX_SHRINKING)
        smallest = smallest.minimum(reduced.maximum(MIN_SIZE))
    largest = (sizes.shares[1] * side).maximum(sizes.pixels[1])
    low, high = (None if end is None else graph.value(end, FLOAT) for end in size_range)
    if high is not None:
        smallest, largest = graph.where(high > smallest, smallest, high / 2), high
    smallest = smallest if low is None else low
    largest = largest.maximum(2 * smallest) if high is None else high

    sides = [component.side for component in model.components]
    fits = _OVERSIZE * (image_size / [component.extent for component in model.components]).min(axis=1)
    finest = (smallest / sides).maximum(FINEST_CELL / zoom)
    first, last = (
        ((cell / features.cell_size).op("Log") * (features.levels_per_octave / math.log(2))).op("Round")
        for cell in (finest, (largest / sides).minimum(fits).maximum(finest))
    )
    return first, last


def _pyramid(
    features: Backbone,
    models: Sequence[ClassModel],
    source: Value,
    image_size: Value,
    zoom: Value,
    finest: Value,
    coarsest: Value,
) -> FlatPyramid:
    """The coarsest level comes first, so that the growing tables stay small until the end."""
    graph = source.graph
    gates = [
        _twins(features, gate.root, model.mirror)
        for model in models
        for gate in (model.cascade.gates if model.cascade else model.components)
    ]

    def level(number: Value) -> list[Value]:
        index = coarsest - number.astype(FLOAT)
        cell = features.cell_size * 2 ** (index / features.levels_per_octave)
        counts, cells = (image_size / cell).op("Round").maximum(1), source
        for axis in (1, 0):
            limit = cells.shape[0].astype(FLOAT)
            indices, weights = taps(0, cell * zoom / features.cell_size, counts[axis].arange(), limit)
            cells = blend_rows(cells, indices, weights).transpose(1, 0, 2)
        lengths = (cells.op("ReduceSumSquare", axes=[2]) + _SHORT).op("Sqrt")
        cells = (cells * (features.length / lengths) - features.padding).pad([0, 0, 0], [1, 1, 0])
        planes = channels_first(cells[None])
        scores = graph.concatenate([_correlate(features, planes, filters) for filters in gates], axis=1)
        xy = grid(counts + 1)
        facts = graph.op("Expand", graph.vector(counts, cell, index), graph.vector(xy.shape[0], 1))
        flat = channels_last(scores).reshape(-1, sum(map(len, gates)))
        return [cells.reshape(-1, features.channels), geometry.table(xy, facts), flat]

    widths = features.channels, _PLACE_COLUMNS, sum(map(len, gates))
    cells, places, scores = graph.tables((coarsest - finest + 1).astype(INT), level, widths)
    return FlatPyramid(cells, places, scores.transpose(1, 0))


def grid(counts: Value) -> Value:
    """The (N, 2) x and y of so many columns and rows, row by row."""
    columns = counts[0].astype(INT)
    numbers = (columns * counts[1].astype(INT)).arange()[:, None]
    return geometry.table(numbers.op("Mod", columns), numbers / columns).astype(FLOAT)


def _twins(features: Backbone, root: Array, mirror: bool) -> Array:
    return np.stack([root, features.mirror(root)][: 1 + mirror])


def _correlate(features: Backbone, planes: Value, filters: Array) -> Value:
    """A transposed convolution of the flipped filters: with so few outputs it is the faster kind."""
    rows, columns = filters.shape[1:3]
    flipped = filters[:, ::-1, ::-1].transpose(3, 0, 1, 2)
    pads = [(rows - 1) // 2, (columns - 1) // 2, rows // 2, columns // 2]
    return planes.op("ConvTranspose", flipped, filters.sum(axis=(1, 2)) @ features.padding, pads=pads)


def _scan(
    pyramid: FlatPyramid,
    model: ClassModel,
    index: int,
    mirrored: bool,
    gate_scores: Value,
    start: Value,
    image_size: Value,
) -> Value:
    """The table of one template, whose gate gave these scores from the place `start` on."""
    component, cascade = model.components[index], model.cascade
    gate_scores = gate_scores + (cascade.gates[index] if cascade else component).biases[0]
    chosen = _above(gate_scores, cascade.threshold - _GATE_SLACK if cascade else LOWEST_SCORE)
    choices = component.window_filters()
    assert choices is not None
    filters, biases = _filters(model, index, choices, mirrored)
    places = pyramid.places[start + chosen]
    windows = pyramid.cells[_window_cells(places, start + chosen, component)]
    responses = windows.op("Flatten").op("Gemm", filters.reshape(len(filters), -1), biases, transB=1)
    scores = responses[:, 4:].reshape(0, *choices.shape[:2]).max(axis=2).sum(axis=1)
    if cascade:
        scores = scores - cascade.slope * (cascade.threshold - gate_scores[chosen]).op("Relu")
    middles = (places[:, _XY] + np.array(component.shape[::-1]) % 2 / 2) * places[:, _CELL]
    found = geometry.clip(geometry.around(middles, places[:, _CELL] * component.extent), image_size)
    shifts = responses[:, :4].clip(-_MAX_SHIFT, _MAX_SHIFT) * geometry.sides(found)[:, geometry.XY_TWICE]
    return geometry.table(geometry.clip(found + shifts, image_size), scores[:, None])[
        _above(scores, LOWEST_SCORE)
    ]


def _filters(model: ClassModel, index: int, choices: Array, mirrored: bool) -> tuple[Array, Array]:
    """The filters and biases of the four edges' shifts, then of the `choices`."""
    component = model.components[index]
    features, whole = component.features, choices.reshape(-1, *component.root.shape)
    edges, offsets = np.zeros((4, *component.root.shape)), np.zeros(4)
    if model.boxing.regressors:
        edges, offsets = model.boxing.regressors[index].facing(mirrored)
    filters = np.concatenate([edges, features.mirror(whole) if mirrored else whole])
    return filters, np.append(offsets, component.biases) + filters.sum(axis=(1, 2)) @ features.padding


def _window_cells(places: Value, numbers: Value, component: Component) -> Value:
    """(N, rows, columns) numbers of the cells under the windows. The very last cell is an outside one."""
    rows, columns = (np.arange(side) - side // 2 for side in component.shape)
    whole = places.astype(INT)[:, :, None, None]
    x, y, width, height = (whole[:, at] for at in range(_LAST_XY.stop))
    x, y = x + columns, y + rows[:, None]
    inside = ((x >= 0) & (x < width)) & ((y >= 0) & (y < height))
    return places.graph.where(inside, numbers[:, None, None] + (width + 1) * rows[:, None] + columns, -1)


def _above(scores: Value, threshold: float) -> Value:
    return scores.best((scores > threshold).astype(INT).sum(axis=0).maximum(ALWAYS_KEPT))
