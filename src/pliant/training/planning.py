"""Defaults from the boxes alone: the components, the sizes to scan, how close objects get."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from pliant.detection.class_model import ClassModel
from pliant.detection.models import Rigid
from pliant.detection.sizes import SMALLEST_SIZE, wanted_sizes
from pliant.errors import DatasetError
from pliant.features import Features
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.options import FLOWS, Options
from pliant.training.photos import Photo

log = logging.getLogger("pliant")

_MOST_COMPONENTS, _EXAMPLES_A_COMPONENT = 3, 25
_ONE_SHAPE = math.log(1.6)  # one template then overlaps most boxes by about 0.8
_THINNEST, _LONGEST = 2.0, 40.0
# Boxes whose aspect is off by this factor still overlap a template by about 0.7.
_ASPECT_REACH = math.log(1.7)
_SMALLER, _LARGER = 1.5, 2.0
_VOTE_TEMPERATURE = 0.2
_FILLS_THE_FRAME = 0.4


def plan_class(label: str, photos: Sequence[Photo], features: Features, options: Options) -> ClassModel:
    """A model of the right shapes and sizes, with weights of zero."""
    objects = np.concatenate([photo.objects(label) for photo in photos])
    sizes, aspects = boxes.sizes(objects), log_aspects(objects)
    groups = aspect_groups(aspects, _component_count(aspects, options))
    roots = tuple(
        _blank_root(aspects[groups == group], sizes[groups == group], features) for group in np.unique(groups)
    )

    # Enlarging the image is slow, so below the templates' own size the margin is narrower.
    own_size = features.cell_size * min(root.side for root in roots)
    rare, common = np.quantile(sizes, [0.02, 0.2])
    smallest = max(rare / _SMALLER, min(own_size, common / _SMALLER), SMALLEST_SIZE)
    shares = np.concatenate(
        [boxes.sizes(one.objects(label)) / math.sqrt(math.prod(one.size)) for one in photos]
    )
    if np.median(shares) > 0.99:  # crops say nothing about the size of objects in a scene
        smallest = min(smallest, own_size)
    if not options.enlarge:
        smallest = max(smallest, own_size)
    largest = _LARGER * sizes.max()
    return ClassModel(
        label,
        roots,
        mirror=False,
        size_range=wanted_sizes((float(smallest), float(max(largest, smallest))), options.size_range),
        share_range=(
            float(np.quantile(shares, 0.02) / _SMALLER) if options.size_range[0] is None else 1e9,
            float(_LARGER * shares.max()) if options.size_range[1] is None else 0.0,
        ),
        examples=len(objects),
        overlap=_allowed_overlap(label, photos),
        vote_temperature=_VOTE_TEMPERATURE if options.box_regression else 0.0,
    )


def review_plan(plan: ClassModel, photos: Sequence[Photo]) -> None:
    """Tell the user about boxes that the plan cannot find, and about a lack of background."""
    sizes = boxes.sizes(np.concatenate([photo.objects(plan.label) for photo in photos]))
    smallest, largest = plan.size_range
    outside = int(np.sum((sizes < smallest) | (sizes > largest)))
    if sizes.min() > largest or sizes.max() < smallest:
        raise DatasetError(
            f"no box of class {plan.label!r} is between {smallest:.0f} and {largest:.0f} pixels in size: "
            f"they run from {sizes.min():.0f} to {sizes.max():.0f}"
        )
    if outside:
        message = "Class %r: %d of %d boxes lie outside the sizes searched, %.0f to %.0f px"
        log.info(message, plan.label, outside, len(sizes), smallest, largest)
    filled = [boxes.areas(one.objects(plan.label)).max(initial=0) / math.prod(one.size) for one in photos]
    if min(filled) > _FILLS_THE_FRAME:
        log.warning(
            "Class %r fills every image, so its precision elsewhere cannot be learned or estimated: "
            "add photos without it (--backgrounds DIR)",
            plan.label,
        )


def log_aspects(objects: Array) -> Array:
    widths, heights = boxes.sides(objects).T
    return np.log(widths / heights)


def aspect_groups(aspects: Array, count: int) -> Array:
    """Group numbers, widest first: equal groups, or natural ones if those leave shapes out of reach."""
    groups = np.argsort(np.argsort(-aspects, kind="stable")) * count // len(aspects)
    if _reached(aspects, groups) < 0.9:
        natural = np.linspace(np.quantile(aspects, 0.98), np.quantile(aspects, 0.02), count)
        for _ in range(20):
            nearest = np.abs(aspects[:, None] - natural).argmin(axis=1)
            natural = np.array([np.median(aspects[nearest == group]) for group in np.unique(nearest)])
        if _reached(aspects, nearest) > _reached(aspects, groups) + 0.05:
            return nearest
    return groups


def _reached(aspects: Array, groups: Array) -> float:
    middles = np.array([np.median(aspects[groups == group]) for group in np.unique(groups)])
    return float(np.mean(np.abs(aspects[:, None] - middles).min(axis=1) < _ASPECT_REACH))


def _component_count(aspects: Array, options: Options) -> int:
    count = options.components or min(max(len(aspects) // _EXAMPLES_A_COMPONENT, 1), _MOST_COMPONENTS)
    if not options.components and np.ptp(np.quantile(aspects, [0.1, 0.9])) < _ONE_SHAPE:
        count = 1
    # Few examples still need a template for each kind of shape.
    while not options.components and count < 5 and _reached(aspects, aspect_groups(aspects, count)) < 0.85:
        count += 1
    return min(count * ((options.flows or FLOWS) if options.method == "many-roots" else 1), len(aspects))


def _blank_root(aspects: Array, sizes: Array, features: Features) -> Rigid:
    cells = np.clip((np.quantile(sizes, 0.2) / features.cell_size) ** 2, *features.template_cells)
    # The longer side is whole cells; the shorter keeps the aspect exactly, and is rounded up for the root.
    stretch = min(math.exp(abs(np.median(aspects))), _LONGEST)
    longer = round(min(max(math.sqrt(cells * stretch), _THINNEST * stretch), _LONGEST))
    extent = np.array([longer, longer / stretch])[:: 1 if np.median(aspects) > 0 else -1]
    columns, rows = np.ceil(extent - 0.25).astype(int) + features.context_cells
    return Rigid(
        features, np.zeros((rows, columns, features.channels), np.float32), np.zeros(1, np.float32), extent
    )


def _allowed_overlap(label: str, photos: Sequence[Photo]) -> float:
    """More where the labelled objects themselves often cover one another."""
    covered = []
    for photo in photos:
        objects = photo.objects(label)[:500]
        covered.append((boxes.coverage(objects, objects) - np.eye(len(objects))).max(axis=1, initial=0))
    return float(np.clip(np.quantile(np.concatenate(covered), 0.8) + 0.1, 0.4, 0.7))
