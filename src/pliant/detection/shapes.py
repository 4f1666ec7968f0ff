"""The masks and points of detections: from a head that looks at each box, or else the mean ones in it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pliant.detection.detections import Detections
from pliant.detection.header import Header
from pliant.detection.point_cascade import MIN_POINTS, PICTURE_SIDE, Cascade, grey_picture, picture_window
from pliant.detection.second_stage import backbone_of
from pliant.detection.view import View
from pliant.execution.parallel import map_work
from pliant.features.networks import Network
from pliant.features.resampling import Octaves
from pliant.numerics.arrays import Array
from pliant.numerics.blas import one_blas_thread
from pliant.refinement import shape_network, windows
from pliant.refinement.decoding import sigmoid
from pliant.refinement.networks import STRIDES
from pliant.refinement.shape_network import MARGIN, MASK_SIDE, MAX_MIRRORED_SIDE, SUBPIXELS
from pliant.refinement.tape import Tape, Weights

MAX_WEAK_LOOKS = 100
"""A detection below its class's default threshold is looked at only if it is among so many of the best."""


class Shape(NamedTuple):
    """A square grid over a box, and (K, 2) points in sides of the box, NaN if hidden."""

    mask: Array | None
    points: Array | None

    def mirrored(self, flip: Array) -> "Shape":
        mask, points = self
        return Shape(
            None if mask is None else mask[:, ::-1],
            None if points is None else points[flip] * [-1, 1] + [1, 0],
        )


@dataclass(frozen=True, eq=False)
class ClassShape:
    """The mean shapes of one class, in sides of the box. A class without masks, or points, has None.

    There are V views: one if a head serves the class, or else two for each component, the second mirrored.
    """

    label: str
    masks: Array | None  # (V, MASK_SIDE, MASK_SIDE)
    points: Array | None  # (V, K, 2)
    shown: Array | None  # (V, K): the share of the objects that show each point
    reach: Array | None  # (K,), for `count_votes`
    flip: Array | None  # (K,): the point that takes each one's place in a mirror; None if not to be mirrored
    smoothing: Array | None = None  # (2K, 2K): keeps the plausible part of a departure from the mean
    cascade: Cascade | None = None

    def mean(self, view: int) -> Shape:
        mask = None if self.masks is None else self.masks[view % len(self.masks)]
        if self.points is None or self.shown is None:
            return Shape(mask, None)
        view %= len(self.points)
        return Shape(mask, np.where(self.shown[view, :, None] >= 0.5, self.points[view], np.nan))

    def pooled(self) -> "ClassShape":
        """With one view: the mean of all."""
        masks, points, shown = (
            None if views is None else views.mean(axis=0, keepdims=True)
            for views in (self.masks, self.points, self.shown)
        )
        return replace(self, masks=masks, points=points, shown=shown)

    @classmethod
    def restore(cls, state: dict[str, Any], point_count: int) -> "ClassShape":
        header = Header(state, "shapes")
        masks = None if header.is_null("masks") else header.array("masks", None, MASK_SIDE, MASK_SIDE)
        points = shown = reach = flip = smoothing = None
        if not header.is_null("points"):
            points = header.array("points", None, point_count, 2)
            shown, reach = header.array("shown", len(points), point_count), header.array("reach", point_count)
        if not header.is_null("flip"):
            flip = header.array("flip", point_count).astype(int)
            if sorted(flip) != list(range(point_count)):
                raise ValueError("the array `flip` must hold each point's index once")
        if not header.is_null("smoothing"):
            smoothing = header.array("smoothing", 2 * point_count, 2 * point_count)
        if any(array is not None and not array.size for array in (masks, points)):
            raise ValueError("the arrays `masks` and `points` must not be empty")
        cascade = None if state.get("cascade") is None else Cascade.restore(state["cascade"], point_count)
        return cls(header.get("label", str), masks, points, shown, reach, flip, smoothing, cascade)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"cascade": self.cascade and vars(self.cascade)}


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Classes that were trained together, and the `weights` of their `shape_head` if they have one."""

    classes: tuple[ClassShape, ...]
    has_masks: bool
    point_count: int
    weights: Weights | None = None
    crop_side: int = 0  # of what the head sees, in pixels
    overhang: int = 0  # cells of the crop's margin that the head's mask keeps
    point_offset: float = 0.0  # from a point as the labels count it to its place in the image

    @property
    def grid_side(self) -> int:
        if self.weights is None or not self.has_masks:
            return MASK_SIDE
        return SUBPIXELS * (self.crop_side // STRIDES[0] - 2 * (MARGIN - self.overhang))

    @property
    def mask_margin(self) -> float:
        """How far the head's grid reaches beyond each edge of the box, in sides of the box."""
        return self.overhang / (self.crop_side // STRIDES[0] - 2 * MARGIN)

    def look_count(self, own: ClassShape) -> int:
        return 1 if own.flip is None or self.crop_side > MAX_MIRRORED_SIDE else 2

    def look(self, network: Network, image: Octaves, own: ClassShape, box: Array) -> Shape:
        """The mean of what the head makes of a box of the image and, if it may, of its mirror image."""
        assert self.weights is not None
        side = self.crop_side
        crops = np.empty((self.look_count(own), side, side, 3), np.uint8)
        windows.cut(image, shape_network.crop_windows(box, side), crops[0])
        crops[1:] = crops[0, :, ::-1]
        head = partial(shape_network.shape_head, masks=self.has_masks, points=self.point_count > 0)
        outputs = Tape(self.weights).run(head, network.maps(crops))
        mask = points = None
        if own.masks is not None:
            first = (MARGIN - self.overhang) * SUBPIXELS
            inside = slice(first, first + self.grid_side)
            grids = sigmoid(shape_network.unstacked(outputs[0])[:, inside, inside])
            grids[1:] = grids[1:, :, ::-1]
            mask = grids.mean(axis=0)
        if own.points is not None and own.reach is not None and own.shown is not None:
            votes = shape_network.count_votes(outputs, own.points, own.reach[None])
            looks, shown = votes.points(), votes.mean(votes.shown)
            if own.flip is not None and len(looks) > 1:
                looks[1], shown[1] = Shape(None, looks[1]).mirrored(own.flip).points, shown[1, own.flip]
            seen = (shown.mean(axis=0) > 0) & (own.shown[0] > 0)
            points = looks.mean(axis=0)
            if own.smoothing is not None and seen.sum() == np.sum(own.shown > 0):
                points = own.points[0] + ((points - own.points[0]).ravel() @ own.smoothing).reshape(-1, 2)
            if own.cascade and seen.sum() >= MIN_POINTS:
                window = windows.to_window(picture_window(box), box)
                start = PICTURE_SIDE * windows.to_window(points, window)
                settled = own.cascade.settle(grey_picture(image, box), start, seen)
                points = windows.from_window(settled / PICTURE_SIDE, window)
            points = np.where(seen[:, None], points, np.nan)
        return Shape(mask, points)

    def staying(self, replaced: set[str], retrained: set[str]) -> "ShapeModel":
        """Without the `replaced` classes. The `retrained` have new components, which may face other ways."""
        kept = (own for own in self.classes if own.label not in replaced)
        return replace(self, classes=tuple(own.pooled() if own.label in retrained else own for own in kept))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"classes": [own.state() for own in self.classes]}

    @classmethod
    def restore(cls, state: dict[str, Any], may_have_head: bool) -> "ShapeModel":
        # The defaults are for files from before these fields.
        defaults = {"crop_side": 160 if state.get("has_masks") else 128, "overhang": 0, "point_offset": 0.0}
        header, weights = Header(defaults | state, "shapes"), None
        has_masks, point_count = header.get("has_masks", bool), int(header.number("point_count", 0, 100_000))
        classes = tuple(ClassShape.restore(own, point_count) for own in header.items("classes", dict))
        if not has_masks and any(own.masks is not None for own in classes):
            raise ValueError("the field `has_masks` must be true where there are `masks`")
        side, overhang = int(header.number("crop_side", 0, 1024)), int(header.number("overhang", 0, MARGIN))
        if not header.is_null("weights"):
            if side % STRIDES[-1] or side <= STRIDES[-1]:
                raise ValueError(f"the field `crop_side` must be a higher multiple of {STRIDES[-1]}")
            if not may_have_head or any(own.points is not None and len(own.points) > 1 for own in classes):
                raise ValueError("the field `weights` needs a second stage, and one mean shape a class")
            saved = Header(header.get("weights", dict), "weights")
            expected = shape_network.first_weights(has_masks, point_count)
            weights = {
                name: saved.array(name, *value.shape).astype(np.float32) for name, value in expected.items()
            }
        offset = header.number("point_offset", -1, 1)
        return cls(classes, has_masks, point_count, weights, side, overhang, offset)


def with_shapes(
    found: Detections, models: tuple[ShapeModel, ...], view: View, confident: Array, jobs: int | None
) -> Detections:
    """`found` with its masks and points. `confident` tells which detections pass their default threshold."""
    owners = {own.label: (model, own) for model in models for own in model.classes}
    looked_at = confident.copy()
    for label in owners:
        looked_at[np.flatnonzero(found.labels == label)[:MAX_WEAK_LOOKS]] = True
    has_masks, side = any(model.has_masks for model in models), max(model.grid_side for model in models)
    grids, margins = np.zeros((len(found) * has_masks, side, side), np.float32), np.zeros(len(found))
    points = np.full((len(found), max(model.point_count for model in models), 2), np.nan)

    def shape_of(at: int) -> Shape:
        model, own = owners[found.labels[at]]
        if model.weights is None or not looked_at[at]:
            return own.mean(2 * int(found.components[at]) + int(found.mirrored[at]))
        network, margins[at] = backbone_of(view.features).network, model.mask_margin
        return model.look(network, view.octaves, own, found.boxes[at] / view.reduction)

    known = np.flatnonzero(np.isin(found.labels, list(owners))).tolist()
    with one_blas_thread():
        for at, shape in zip(known, map_work(shape_of, known, jobs if len(known) > 1 else 1), strict=True):
            if shape.mask is not None:
                grid = Image.fromarray(shape.mask.astype(np.float32))
                grids[at] = np.asarray(grid.resize((side, side), Image.Resampling.BILINEAR))
            if shape.points is not None:
                offset = owners[found.labels[at]][0].point_offset
                placed = windows.from_window(shape.points, found.boxes[at]) - offset
                points[at, : len(placed)] = placed.clip(0, found.image_size)
    if has_masks:
        found = replace(found, mask_grids=grids, mask_margins=margins)
    return replace(found, points=points) if points.shape[1] else found
