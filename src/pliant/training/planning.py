"""Defaults from the boxes alone: the components, the sizes to scan, how close objects get."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from pliant.detection.class_model import ClassModel, Suppression
from pliant.detection.models import Rigid
from pliant.detection.ranking import nested_shares
from pliant.detection.sizes import MIN_SIZE, Sizes, wanted_sizes
from pliant.errors import DatasetError
from pliant.features import Features
from pliant.numerics import boxes
from pliant.numerics.arrays import Array
from pliant.training.options import Options
from pliant.training.photos import Photo
from pliant.training.recipe import Recipe

log = logging.getLogger("pliant")


def plan_class(label: str, photos: Sequence[Photo], features: Features, options: Options) -> ClassModel:
    """A model of the right shapes and sizes, with weights of zero."""
    objects = np.concatenate([photo.objects(label) for photo in photos])
    sizes, aspects = boxes.sizes(objects), log_aspects(objects)
    recipe = options.recipe
    groups = aspect_groups(aspects, _component_count(aspects, options), recipe)
    roots = tuple(
        _blank_root(aspects[groups == group], sizes[groups == group], features, recipe)
        for group in np.unique(groups)
    )
    own_size = features.cell_size * min(root.side for root in roots)
    searched = _sizes(label, photos, own_size, options)
    return ClassModel(
        label, roots, False, searched, len(objects), suppression=_suppression(label, photos, options)
    )


def review_plan(plan: ClassModel, photos: Sequence[Photo], recipe: Recipe) -> None:
    """Tell the user about boxes that the plan cannot find, and about a lack of background."""
    sizes = boxes.sizes(np.concatenate([photo.objects(plan.label) for photo in photos]))
    smallest, largest = plan.size_range
    outside = int(np.sum((sizes < smallest) | (sizes > largest)))
    if sizes.min() > largest or sizes.max() < smallest:
        raise DatasetError(
            f"no box of class {plan.label!r} is between {smallest:.0f} and {largest:.0f} pixels in size: "
            f"they run from {sizes.min():.0f} to {sizes.max():.0f}"
        )
    if outside and not recipe.second_stage:  # the heads find other sizes too
        message = "Class %r: %d of %d boxes lie outside the sizes searched, %.0f to %.0f px"
        log.info(message, plan.label, outside, len(sizes), smallest, largest)
    filled = [
        boxes.areas(photo.objects(plan.label)).max(initial=0) / math.prod(photo.size) for photo in photos
    ]
    if min(filled) > recipe.fills_the_frame:
        log.warning(
            "Class %r fills every image, so its precision elsewhere cannot be learned or estimated: "
            "add photos without it (--backgrounds DIR)",
            plan.label,
        )


def log_aspects(objects: Array) -> Array:
    widths, heights = boxes.sides(objects).T
    return np.log(widths / heights)


def aspect_groups(aspects: Array, count: int, recipe: Recipe) -> Array:
    """Group numbers, widest first: equal groups, or natural ones if those leave shapes out of reach."""
    groups = np.argsort(np.argsort(-aspects, kind="stable")) * count // len(aspects)
    if _reached(aspects, groups, recipe) < recipe.even_groups_reach:
        natural = np.linspace(np.quantile(aspects, 0.98), np.quantile(aspects, 0.02), count)
        for _ in range(20):
            nearest = np.abs(aspects[:, None] - natural).argmin(axis=1)
            natural = np.array([np.median(aspects[nearest == group]) for group in np.unique(nearest)])
        if (
            _reached(aspects, nearest, recipe)
            > _reached(aspects, groups, recipe) + recipe.natural_groups_gain
        ):
            return nearest
    return groups


def _reached(aspects: Array, groups: Array, recipe: Recipe) -> float:
    middles = np.array([np.median(aspects[groups == group]) for group in np.unique(groups)])
    return float(np.mean(np.abs(aspects[:, None] - middles).min(axis=1) < math.log(recipe.aspect_reach)))


def _component_count(aspects: Array, options: Options) -> int:
    recipe, count = options.recipe, options.components
    if count is None:
        count = min(max(len(aspects) // recipe.examples_a_component, 1), recipe.max_components)
        if np.ptp(np.quantile(aspects, [0.1, 0.9])) < math.log(recipe.one_shape_spread):
            count = 1
        # Few examples still need a template for each kind of shape.
        while (
            count < recipe.max_shape_components
            and _reached(aspects, aspect_groups(aspects, count, recipe), recipe) < recipe.min_reached
        ):
            count += 1
    return min(count * options.roots_a_shape, len(aspects))


def _blank_root(aspects: Array, sizes: Array, features: Features, recipe: Recipe) -> Rigid:
    cells = np.clip(
        (np.quantile(sizes, recipe.template_size_quantile) / features.cell_size) ** 2, *recipe.template_cells
    )
    # The longer side is whole cells; the shorter keeps the aspect exactly, and is rounded up for the root.
    stretch = min(math.exp(abs(np.median(aspects))), recipe.longest_template)
    longer = round(
        min(max(math.sqrt(cells * stretch), recipe.thinnest_template * stretch), recipe.longest_template)
    )
    extent = np.array([longer, longer / stretch])[:: 1 if np.median(aspects) > 0 else -1]
    columns, rows = np.ceil(extent - 0.25).astype(int) + recipe.context_cells
    return Rigid(
        features, np.zeros((rows, columns, features.channels), np.float32), np.zeros(1, np.float32), extent
    )


def _sizes(label: str, photos: Sequence[Photo], own_size: float, options: Options) -> Sizes:
    """`own_size` is that of the templates in an image that is not enlarged."""
    recipe, (asked_smallest, asked_largest) = options.recipe, options.size_range
    sizes = np.concatenate([boxes.sizes(photo.objects(label)) for photo in photos])
    image_sizes = np.concatenate(
        [np.full(len(photo.objects(label)), math.sqrt(math.prod(photo.size))) for photo in photos]
    )
    shares = sizes / image_sizes
    # Enlarging the image is slow, so below the templates' own size the margin is narrower.
    rare, common = np.quantile(sizes, [recipe.rare_size_quantile, recipe.template_size_quantile])
    smallest = max(rare / recipe.smaller, min(own_size, common / recipe.smaller), MIN_SIZE)
    if np.median(shares) > recipe.crop_share:
        smallest = min(smallest, own_size)
    if not options.enlarge:
        smallest = max(smallest, own_size)
    largest = max(recipe.larger * sizes.max(), smallest)
    return Sizes(
        wanted_sizes((float(smallest), float(largest)), options.size_range),
        (
            1e9 if asked_smallest else float(np.quantile(shares, recipe.rare_size_quantile) / recipe.smaller),
            0.0 if asked_largest else float(recipe.larger * shares.max()),
        ),
        float(np.quantile(image_sizes, recipe.small_image_quantile))
        * (options.enlarge and not asked_smallest),
    )


def _suppression(label: str, photos: Sequence[Photo], options: Options) -> Suppression:
    """More lenient where the labelled objects themselves often cover, or hold, one another."""
    recipe, covered, held = options.recipe, [], []
    for photo in photos:
        objects = photo.objects(label)[: recipe.max_crowd]
        others = ~np.eye(len(objects), dtype=bool)
        covered.append((boxes.coverage(objects, objects) * others).max(axis=1, initial=0))
        held.append((nested_shares(objects, objects) * others).max(axis=1, initial=0))
    crowding = np.quantile(np.concatenate(covered), recipe.crowding_quantile)
    return Suppression(
        float(np.clip(crowding + recipe.crowding_margin, *recipe.overlap_range)),
        recipe.vote_temperature if options.box_regression else 0.0,
        float(np.clip(np.quantile(np.concatenate(held), 1 - recipe.nested_objects), recipe.min_nesting, 1)),
    )
