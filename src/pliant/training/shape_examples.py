"""The labelled objects that have a mask or points, and their mean shapes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from pliant.datasets import Sample
from pliant.detection.shapes import ClassShape, Shape
from pliant.numerics.arrays import Array
from pliant.refinement import windows
from pliant.refinement.shape_network import MASK_SIDE
from pliant.training.photos import Photo
from pliant.training.shape_recipe import ShapeRecipe


class Labelled(NamedTuple):
    """One object: its (H, W) mask and its (K, 2) points, in the photo's pixels. It has one or both."""

    label: str
    box: Array
    mask: Array | None
    points: Array | None

    def shape(self, box: Array) -> Shape:
        return Shape(
            None if self.mask is None else cut_mask(self.mask, box, MASK_SIDE) / np.float32(255),
            None if self.points is None else windows.to_window(self.points, box),
        )


def labelled_objects(photo: Photo, sample: Sample, chosen: Array, offset: float) -> Iterator[Labelled]:
    """Those of the `chosen` boxes of the photo that have a mask or points."""
    masks = sample.masks
    for at in chosen:
        row = photo.box_indices[at]
        mask = masks[row] if masks is not None and masks[row].any() else None
        points = None if sample.points is None else sample.points[row] + offset
        if points is not None:
            shown = np.isfinite(points).all(axis=1, keepdims=True)
            points = np.where(shown, points, np.nan) if shown.any() else None
        if mask is not None or points is not None:
            yield Labelled(str(photo.labels[at]), photo.boxes[at], mask, points)


def point_offset(samples: Iterable[Sample]) -> float:
    """Points that are all whole numbers name pixels, whose middles lie half a pixel further.

    Without it, a mirrored example would be off by a whole pixel.
    """
    return 0.0 if any(own.points is not None and (own.points % 1 > 0).any() for own in samples) else 0.5


def cut_mask(mask: Array, window: Array, side: int) -> Array:
    """(side, side) uint8: how much of each pixel of the window is covered, of 255."""
    corner, end = np.floor(window[:2]).astype(int) - 1, np.ceil(window[2:]).astype(int) + 1
    (left, top), (right, bottom) = corner.clip(0), end
    part = Image.fromarray(mask[top:bottom, left:right].astype(np.uint8) * 255)
    part = part.crop((np.concatenate([corner, end]) - [left, top] * 2).tolist())  # zero beyond the photo
    return np.asarray(
        part.resize((side, side), Image.Resampling.BILINEAR, tuple(window - np.tile(corner, 2)))
    )


def find_flip(
    shapes: Sequence[Shape], stated: Sequence[int] | None, count: int, recipe: ShapeRecipe
) -> Array | None:
    """The points that swap in a mirror: as `stated`, or so that mirrored shapes look like the examples.

    Objects that are seen from either side keep their points. In one seen from the front, each point swaps
    with the one opposite it in the mean shape. If neither fits, the answer is None.
    """
    from scipy.optimize import linear_sum_assignment

    same = np.arange(count)
    points = np.array([shape.points for shape in shapes if shape.points is not None][: recipe.max_compared])
    if not len(points):
        return same
    if stated and len(stated) == count:
        return np.array(stated)

    def strangeness(others: Array) -> float:
        """The typical distance to the nearest other example."""
        nearest = []
        for at, other in enumerate(others):
            gaps = np.ma.masked_invalid(np.linalg.norm(np.delete(points, at, 0) - other, axis=2))
            nearest.append(gaps.mean(axis=1).filled(np.inf).min(initial=np.inf))
        return float(np.median(nearest))

    usual = strangeness(points)
    allowed = recipe.mirror_slack * (usual if np.isfinite(usual) else 0) + recipe.mirror_floor
    mean, used = _mean_points(points), np.flatnonzero(np.isfinite(points[..., 0]).any(axis=0))
    centred, opposite = mean[used] - mean[used].mean(axis=0), same.copy()
    gaps = np.square(centred[:, None] - centred * [-1, 1]).sum(axis=2)
    opposite[used] = used[linear_sum_assignment(gaps)[1]]
    for flip in (same, opposite):
        if (flip[flip] == same).all() and strangeness(points[:, flip] * [-1, 1] + [1, 0]) <= allowed:
            return flip
    return None


def mean_shape(
    label: str, shapes: Sequence[Shape], weights: Array, flip: Array | None, recipe: ShapeRecipe
) -> ClassShape:
    """`weights` (V, shapes) tell how much each shape counts in each view."""
    masks = points = shown = reach = None
    if own := [at for at, shape in enumerate(shapes) if shape.mask is not None]:
        shares = (weights[:, own] / weights[:, own].sum(axis=1, keepdims=True)).astype(np.float32)
        masks = np.einsum("vn,nrc->vrc", shares, np.array([shapes[at].mask for at in own]))
    if own := [at for at, shape in enumerate(shapes) if shape.points is not None]:
        every = np.array([shapes[at].points for at in own])
        points = np.array([_mean_points(every, row) for row in weights[:, own]])
        shown = weights[:, own] @ np.isfinite(every[..., 0]) / weights[:, own].sum(axis=1, keepdims=True)
        spreads = np.sqrt(np.ma.masked_invalid(every).var(axis=0).mean(axis=1).filled(0))
        reach = recipe.reach[0] + recipe.reach[1] * spreads
    return ClassShape(label, masks, points, shown, reach, flip)


def smoothing_matrix(shapes: Sequence[Shape], recipe: ShapeRecipe) -> Array | None:
    """(C + σ²I)⁻¹C, which gives the likeliest shape behind a noisy one.

    C is the covariance of the examples, plus that of affine maps and smooth bends. A hidden point would
    understate it, so with few complete examples there is none.
    """
    points = np.array([shape.points for shape in shapes if shape.points is not None])
    if not len(points) or points.shape[1] > recipe.max_smoothed:
        return None
    mean, known = _mean_points(points), np.isfinite(points[..., 0])
    used = known.any(axis=0)
    complete = points[(known == used).all(axis=1)]
    if 2 * len(complete) < len(points):
        return None
    changes = np.nan_to_num(complete - mean).reshape(len(complete), -1)
    size, width = recipe.unseen_bend
    unseen = size**2 * np.exp(-np.square(mean[:, None] - mean).sum(axis=2) / (2 * width) ** 2)
    unseen += recipe.unseen_affine**2 * (1 + (mean - 0.5) @ (mean - 0.5).T)
    unseen += recipe.own_freedom**2 * np.eye(len(mean))
    covariance = changes.T @ changes / len(changes) + np.kron(unseen * np.outer(used, used), np.eye(2))
    noise = recipe.point_noise**2 * np.eye(len(covariance))
    return np.linalg.solve(covariance + noise, covariance).astype(np.float32)


def _mean_points(points: Array, weights: Array | None = None) -> Array:
    """A point that is never shown lies in the middle."""
    return np.ma.filled(np.ma.average(np.ma.masked_invalid(points), axis=0, weights=weights), 0.5)
