"""One photo's masks and points, read from their files and carried to other photos."""

import csv
import json
import math
import re
from pathlib import Path

import numpy as np
from scipy import ndimage

from pliant.alignment.fit import Alignment
from pliant.datasets import Sample, load_dataset
from pliant.datasets.files import read_lines
from pliant.datasets.formats.mask_images import mask_objects
from pliant.datasets.masks import draw
from pliant.detection.detections import Detections
from pliant.errors import DatasetError
from pliant.io.images import image_size, is_image_name
from pliant.numerics import boxes
from pliant.numerics.arrays import Array

_MAX_ASPECT_GAP = 0.02
_SPECK = 0.05  # of the largest piece


def read_annotation(image: Path, mask_file: Path | None, points_file: Path | None) -> Sample:
    """The objects of `image`. With both files, points go to the mask that their box overlaps most."""
    masked = _read_masks(image, mask_file) if mask_file else None
    marked = _read_points(image, points_file) if points_file else None
    if masked is None or marked is None:
        sample = masked or marked
        assert sample
        return sample
    assert marked.points is not None
    owners = boxes.iou(marked.boxes, masked.boxes).argmax(axis=1)
    if len(set(owners)) < len(owners):
        raise DatasetError(f"{points_file}: two objects' points lie on one mask of {mask_file}")
    points, labels = np.full((len(masked.boxes), *marked.points.shape[1:]), np.nan), masked.labels.tolist()
    for owner, own, label in zip(owners, marked.points, marked.labels.tolist(), strict=True):
        points[owner] = own
        labels[owner] = label if mask_file and is_image_name(mask_file.name) else labels[owner]
    return Sample(image, masked.boxes, labels, masks=masked.masks, points=points)


def carry(sample: Sample, fit: Alignment) -> Detections:
    """The objects in the alignment's target. Those that leave it are dropped, and such points are hidden."""
    size, count = (fit.target.shape[1], fit.target.shape[0]), len(sample.boxes)
    corners = fit.transfer(sample.boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] - 0.5) + 0.5
    found = boxes.clip(np.hstack([corners.min(axis=1), corners.max(axis=1)]), *size)
    grids = points = None
    if sample.masks is not None:
        grids = np.empty(count, object)  # each at the target's own resolution
        for at, mask in enumerate(sample.masks):
            grids[at] = moved = without_specks(fit.transfer_mask(mask), mask)
            if moved.any():
                x, y = np.flatnonzero(moved.any(axis=0)), np.flatnonzero(moved.any(axis=1))
                found[at] = x[0], y[0], x[-1] + 1, y[-1] + 1
                grids[at] = moved[y[0] : y[-1] + 1, x[0] : x[-1] + 1].copy()
            elif mask.any():
                found[at] = 0
    if sample.points is not None:
        points = fit.transfer(sample.points - 0.5) + 0.5
        points[((points < 0) | (points > size)).any(axis=2)] = np.nan
    ones, zeros = np.ones(count), np.zeros(count, int)
    carried = Detections(
        found, sample.labels, ones, ones, zeros, zeros > 0, zeros, zeros, size, grids, points
    )
    return carried[boxes.sides(found).min(axis=1) >= 1]


def without_specks(moved: Array, source: Array) -> Array:
    """A flow tears crumbs off a mask, which would widen its box. The source's own small pieces stay."""
    pieces, own = (ndimage.label(mask, np.ones((3, 3)))[0] for mask in (moved, source))
    areas, own_areas = (np.bincount(numbers.ravel())[1:] for numbers in (pieces, own))
    if not len(areas):
        return moved
    least = min(_SPECK, own_areas.min() / own_areas.max() / 2) * areas.max()
    return np.append(False, areas >= least)[pieces]


def _read_masks(image: Path, file: Path) -> Sample:
    if not is_image_name(file.name):
        sample = _labelled(image, file)
        if sample.masks is None or not sample.masks.any():
            raise DatasetError(f"{file}: has no mask of {image.name}")
        return sample
    size, (width, height) = image_size(image), image_size(file)
    if abs(size[0] / size[1] * height / width - 1) > _MAX_ASPECT_GAP:
        raise DatasetError(f"{file}: is {width}×{height}, but {image.name} is {size[0]}×{size[1]}")
    if file.samefile(image):
        raise DatasetError(f"{file}: is the photo itself, not its mask")
    if not (objects := list(mask_objects(file, size))):
        raise DatasetError(f"{file}: is all background")
    masks = draw([[raster] for _, raster in objects], np.eye(3, 2), size)
    return Sample(image, [box for box, _ in objects], masks=masks)


def _read_points(image: Path, file: Path) -> Sample:
    if (points := _plain_points(file)) is None:
        sample = _labelled(image, file)
        if sample.points is None or not (own := np.isfinite(sample.points).any(axis=(1, 2))).any():
            raise DatasetError(f"{file}: has no points of {image.name}")
        masks = None if sample.masks is None else sample.masks[own]
        return Sample(image, sample.boxes[own], sample.labels[own], masks=masks, points=sample.points[own])
    shown = points[np.isfinite(points).all(axis=1)]
    if not len(shown) or (shown < 0).any() or (shown > image_size(image)).any() or shown.max() <= 1:
        raise DatasetError(f"{file}: the points must be x, y in pixels, inside {image.name}")
    return Sample(image, [[*shown.min(axis=0) - 1, *shown.max(axis=0) + 1]], points=points[None])


def _plain_points(file: Path) -> Array | None:
    """A JSON list of x, y, or a table of them with any heading; None for anything else."""
    lines = read_lines(file)
    try:
        if lines and lines[0].startswith("["):
            points = np.array(json.loads("".join(lines)), float)
            return points if points.shape[1:] == (2,) else None
    except (ValueError, TypeError):
        return None
    if not lines or file.suffix.lower() in (".json", ".xml"):
        return None
    separator = next((mark for mark in ";\t," if mark in lines[-1]), " ")
    rows = [
        [cell.strip().lower() for cell in row]
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ]
    heading = next((at for at, row in enumerate(rows) if {"x", "y"} <= set(row)), None)
    if heading is not None:
        columns = rows[heading].index("x"), rows[heading].index("y")
        rows = [
            [row[at] if at < len(row) else "" for at in columns] for row in rows[heading + 1 :] if any(row)
        ]
    else:
        rows = [row[1:] if len(row) == 3 and re.search("[a-z]", row[0]) else row for row in rows]
    try:
        values = [[float(cell.replace(",", ".") or math.nan) for cell in row] for row in rows]
    except ValueError:
        values = []
    if values and all(len(row) == 2 for row in values):
        return np.array(values)
    if values and file.suffix.lower() == ".txt" and len(values[0]) > 5:
        return None  # YOLO
    raise DatasetError(f"{file}: expected a row of x, y for each point, or columns that are named x and y")


def _labelled(image: Path, file: Path) -> Sample:
    for sample in load_dataset(file, images=image.parent):
        if sample.path and sample.path.samefile(image):
            return sample
    raise DatasetError(f"{file}: has no labels of {image.name}")
