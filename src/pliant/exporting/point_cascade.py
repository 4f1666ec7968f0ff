"""`detection.point_cascade` in a graph."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pliant.detection import point_cascade
from pliant.detection.point_cascade import PICTURE_SIDE, SAMPLES, Cascade
from pliant.exporting import geometry
from pliant.exporting.graph import FLOAT, Value
from pliant.exporting.pixels import GraphOctaves

_STEPS = np.arange(SAMPLES + 2) - (SAMPLES + 2) // 2
_OFFSETS = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2) / SAMPLES


def settle(
    image: GraphOctaves,
    box: Value,
    cascades: Sequence[Cascade | None],
    number: Value,
    points: Value,
    seen: Value,
) -> Value:
    """The (K, 2) points of a (1, 4) box, in the image's pixels, after the cascade with this `number`."""
    graph, shown = image.graph, seen.astype(FLOAT)[:, None]
    enough = shown.reshape(-1).sum(axis=0) >= point_cascade.MIN_POINTS
    for at, cascade in enumerate(cascades):
        if cascade:
            settled = partial(_settle, image, box, cascade, points, shown)
            points = graph.branch(
                enough & (number >= at) & (number <= at), settled, partial(graph.value, points)
            )
    return points


def _settle(image: GraphOctaves, box: Value, cascade: Cascade, points: Value, shown: Value) -> Value:
    graph, side = image.graph, point_cascade.CONTEXT * geometry.sides(box).max(axis=1)
    window = geometry.around(geometry.centres(box), side[:, None])
    colours = image.cut(window, graph.value([PICTURE_SIDE] * 2, FLOAT)).astype(FLOAT)
    picture, template = (colours @ point_cascade.GREY)[None], graph.value(cascade.template)
    points = (points - window[:, :2]) * PICTURE_SIDE / side
    axes, origin = _pose(template, points, shown)
    points = shown * points + (1 - shown) * (template @ axes + origin)
    for size, weights, biases in zip(cascade.sizes, cascade.weights, cascade.biases, strict=True):
        for _ in range(point_cascade.STEPS):
            axes, origin = _pose(template, points, shown)
            moves = (_local_features(picture, points, axes * size)[:, None] @ weights)[:, 0] + biases
            undone = (points - origin) @ axes.transpose(1, 0) / _energy(axes[0])
            departure = (undone + moves * shown - template).reshape(1, -1) @ cascade.smoothing
            points = (template + departure.reshape(-1, 2)) @ axes + origin
    return points * side / PICTURE_SIDE + window[:, :2]


def _pose(template: Value, points: Value, shown: Value) -> tuple[Value, Value]:
    """As `Pose.fit`."""
    graph = points.graph
    own_middle, middle = ((some * shown).sum(axis=0) / shown.sum(axis=0) for some in (template, points))
    own, given = (template - own_middle) * shown, (points - middle) * shown
    products = (own.transpose(1, 0) @ given).reshape(-1)
    a, b, c, d = (products[at] for at in range(4))
    straight, mirrored = graph.vector(a + d, b - c, c - b, a + d), graph.vector(a - d, b + c, b + c, d - a)
    is_mirrored = _energy(mirrored) > point_cascade.MIRROR_DOUBT**2 * _energy(straight)
    axes = graph.where(is_mirrored, mirrored, straight).reshape(2, 2) / _energy(own)
    return axes, middle - own_middle @ axes


def _local_features(picture: Value, points: Value, axes: Value) -> Value:
    graph = points.graph
    places = (points[:, None] + graph.value(_OFFSETS) @ axes) * (2 / PICTURE_SIDE) - 1
    patches = picture.op("GridSample", places[None], padding_mode="border").reshape(-1, *[SAMPLES + 2] * 2)
    across = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]).reshape(0, 1, -1)
    down = (patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]).reshape(0, 1, -1)
    floors = point_cascade.SELECTIVITY * (across * across + down * down).op("Sqrt")
    along = graph.value(point_cascade.COMPASS) @ graph.concatenate([across, down], axis=1)
    histograms = ((along - floors).op("Relu") @ point_cascade.POOLING).reshape(0, -1)
    contrasts = histograms.sum(axis=1)[:, None]
    return (histograms / (contrasts + point_cascade.FLATNESS * contrasts.op("ReduceMean") + 1)).op("Sqrt")


def _energy(values: Value) -> Value:
    return values.op("ReduceSumSquare", keepdims=0) + 1e-9
