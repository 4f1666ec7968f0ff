"""`detection.shapes` and `detection.masks` in a graph."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pliant.detection.shapes import ClassShape, ShapeModel
from pliant.exporting import geometry, point_cascade
from pliant.exporting.graph import BOOL, BYTE, FLOAT, INT, Outputs, Value
from pliant.exporting.layers import OnnxLayers, channels_last
from pliant.exporting.search import GraphSearch
from pliant.numerics.arrays import Array
from pliant.refinement import shape_network
from pliant.refinement.networks import STRIDES
from pliant.refinement.shape_network import MARGIN, OFFSET_UNIT, SUBPIXELS


def shapes_of(
    search: GraphSearch, models: Sequence[ShapeModel], labels: Sequence[str], found: Value, classes: Value
) -> Outputs:
    """The outputs `masks` and `points`, where the models have them, of the boxes of these class indices."""
    graph, point_count = search.graph, max(model.point_count for model in models)
    side = max(model.grid_side for model in models)
    # A row holds an object's grid, the box that this covers, and its points.
    blank = np.concatenate([np.zeros(side**2), [0, 0, 1, 1], np.full(2 * point_count, np.nan)])
    rows = graph.op("Expand", blank, graph.vector(found.shape[0], 1))
    for model in (model for model in models if model.classes):
        served = [own.label for own in model.classes]
        numbers = graph.value([served.index(label) if label in served else -1 for label in labels])[classes]
        chosen = (numbers >= 0).nonzero()
        look = partial(_look, search, model, found[chosen], numbers[chosen], side, point_count)
        rows = graph.op(
            "ScatterND", rows, chosen[:, None], *graph.tables(chosen.shape[0], look, [len(blank)])
        )

    outputs: Outputs = {}
    if any(model.has_masks for model in models):
        masks = _masks(rows[:, : side**2], side, rows[:, side**2 : side**2 + 4], search.image.size)
        outputs["masks"] = masks, ["objects", "height", "width"]
    if point_count:
        points = rows[:, side**2 + 4 :].reshape(0, point_count, 2)
        points = graph.where(points.op("IsNaN", dtype=BOOL), points, points.clip(0, search.image.size))
        outputs["points"] = points, ["objects", point_count, 2]
    return outputs


def _look(
    search: GraphSearch,
    model: ShapeModel,
    found: Value,
    numbers: Value,
    grid_side: int,
    point_count: int,
    at: Value,
) -> list[Value]:
    """The row of one box, whose class has this number in the model. As `ShapeModel.look`."""
    assert model.weights is not None
    graph, side = search.graph, model.crop_side
    box, number = found[at : at + 1], numbers[at]
    window = geometry.around(geometry.centres(box), shape_network.context(side) * geometry.sides(box))
    crop = search.image.cut(window, graph.value([side, side], FLOAT))
    looks = graph.value([model.look_count(own) for own in model.classes])[number]
    maps = search.maps(graph.concatenate([crop, _reversed(crop, axis=2)])[:looks])
    outputs = shape_network.shape_head(
        OnnxLayers(model.weights), maps, model.has_masks, model.point_count > 0
    )

    row = [geometry.around(geometry.centres(box), (1 + 2 * model.mask_margin) * geometry.sides(box))]
    if model.has_masks:
        first = (MARGIN - model.overhang) * SUBPIXELS
        inside = slice(first, first + model.grid_side)
        grids = outputs[0].op("DepthToSpace", blocksize=SUBPIXELS)[:, 0, inside, inside].op("Sigmoid")
        mask = _mean(grids[:1], _reversed(grids, axis=2)[1:])
        mask = graph.op("Resize", mask, None, None, [grid_side, grid_side], mode="linear")
        row.insert(0, mask * graph.value([own.masks is not None for own in model.classes], FLOAT)[number])
    if model.point_count:
        columns = zip(*(_point_facts(own, model.point_count) for own in model.classes), strict=True)
        facts = (graph.value(np.stack(column))[number] for column in columns)
        points, seen = _points(outputs[-4:], side, *facts)
        points = points * geometry.sides(box) + box[:, :2]
        cascades = [own.cascade for own in model.classes]
        points = point_cascade.settle(search.image, box, cascades, number, points, seen)
        row.append(graph.where(seen[:, None], points - model.point_offset, np.nan))
    whole = graph.vector(*row).pad([0 if model.has_masks else grid_side**2], [0])
    return [whole.pad([0], [2 * (point_count - model.point_count)], np.nan)[None]]


def _point_facts(own: ClassShape, count: int) -> tuple[Array, ...]:
    return (
        np.zeros((count, 2)) if own.points is None else own.points[0],
        np.ones(count) if own.reach is None else own.reach,
        np.zeros(count) if own.shown is None else own.shown[0],
        np.arange(count) if own.flip is None else own.flip,
        np.eye(2 * count) if own.smoothing is None else own.smoothing,
    )


def _points(
    outputs: Sequence[Value],
    side: int,
    usual: Value,
    reach: Value,
    known: Value,
    flip: Value,
    smoothing: Value,
) -> tuple[Value, Value]:
    """In sides of the box, and which of them show."""
    graph, cells = usual.graph, shape_network.grid_places(side // STRIDES[0], side)
    weight, x, y, shown = (channels_last(output).reshape(0, len(cells), -1) for output in outputs)
    prior = ((cells[:, None] - usual) ** 2).sum(axis=2) * (0.5 / reach**2)
    shares = (weight - prior).op("Softmax", axis=1)
    votes = cells[:, :1] + OFFSET_UNIT * x, cells[:, 1:] + OFFSET_UNIT * y, shown
    looks = graph.concatenate([(shares * vote).sum(axis=1)[:, :, None] for vote in votes], axis=2)
    mean = _mean(looks[:1], (looks[:, flip] * [-1, 1, 1] + [1, 0, 0])[1:])
    points, seen = mean[:, :2], (mean[:, 2] > 0) & (known > 0)
    smoothed = usual + ((points - usual).reshape(1, -1) @ smoothing).reshape(-1, 2)
    hidden = ((known > 0) & seen.op("Not")).astype(INT).sum(axis=0)
    return graph.where(hidden > 0, points, smoothed), seen


def _masks(grids: Value, side: int, found: Value, image_size: Value) -> Value:
    """As `MaskPatch.from_grid`, pasted."""
    graph, size = grids.graph, image_size.astype(INT)
    edges, steps = geometry.clip((found - 0.5).op("Ceil"), image_size), side / geometry.sides(found)

    def mask(at: Value) -> Value:
        own, values = edges[at], grids[at].reshape(side, side)
        for axis in (1, 0):
            step = steps[at][axis]
            middles = (own[axis].op("Range", own[axis + 2], 1) + 0.5 - found[at][axis]) * step - 0.5
            reach = step.clip(1, side)
            cells = (side + 2 * reach.op("Ceil")).arange() - reach.op("Ceil")
            weights = (1 - (middles[:, None] - cells).op("Abs") / reach).op("Relu")
            weights = weights / weights.sum(axis=1)[:, None]
            values = (weights @ values[cells.clip(0, side - 1).astype(INT)]).transpose(1, 0)
        whole = own.astype(INT)
        return (values >= 0.5).astype(BYTE).pad([whole[[1, 0]]], [(size - whole[2:])[[1, 0]]])

    def nothing() -> Value:
        return graph.op("Expand", graph.value(0, BYTE), graph.vector(0, size[[1, 0]]))

    return graph.branch(found.shape[0] > 0, lambda: graph.stacked(found.shape[0], mask), nothing).astype(BOOL)


def _reversed(cells: Value, axis: int) -> Value:
    return cells.graph.op("Slice", cells, [-1], [np.iinfo(INT).min], [axis], [-1])


def _mean(*looks: Value) -> Value:
    return looks[0].graph.concatenate(looks).op("ReduceMean", axes=[0], keepdims=0)
