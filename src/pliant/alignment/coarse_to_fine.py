"""Align two images: place the source on the target, bend it on WHO cells, and refine it on HOG cells."""

import numpy as np
from numpy.typing import ArrayLike

from pliant.alignment import soft_matches, voting
from pliant.alignment.costs import add_guide
from pliant.alignment.fit import Alignment, Terms
from pliant.alignment.grids import Subject, checked_box
from pliant.alignment.levels import (
    DATA_TERMS,
    Level,
    Mapping,
    between_cells,
    chosen_costs,
    smoothed,
)
from pliant.alignment.placement import place
from pliant.alignment.solvers import (
    DEFAULT_SOLVER,
    SOLVERS,
    check_choice,
    check_smoothness,
    roughness,
    solve_flow,
)
from pliant.deformation.flow import warp
from pliant.features import Features, get_features
from pliant.io.images import ImageLike, read_image
from pliant.numerics.arrays import Array

METHODS = ("coarse-to-fine", "who", "hog")

_FINE_RATIO, _FINE_REACH = 2, 6
_GUIDE_SHARE = 0.03 / 0.35  # the poster's δ for each fine cell, in the features' default λ


def align(
    source: ImageLike,
    target: ImageLike,
    features: str | Features | None = None,
    *,
    source_box: ArrayLike | None = None,
    target_box: ArrayLike | None = None,
    method: str = "coarse-to-fine",
    data_term: str = "both",
    smoothness: float | None = None,
    solver: str = DEFAULT_SOLVER,
) -> Alignment:
    """Find where each pixel of `source` lies in `target`.

    Parameters
    ----------
    source, target : path, PIL image or (H, W, 3) array
        Their sizes may differ.
    features : str or Features, optional
        "hog" by default. A backbone, such as "dinov2-small", matches objects that look less alike.
    source_box, target_box : (4,) array_like, optional
        `x1, y1, x2, y2` of the object in each image. Its surroundings are still used.
    method : {"coarse-to-fine", "who", "hog"}
        "who" bends coarse, whitened cells, and "hog" fine ones. By default the first flow guides the second.
    data_term : {"both", "l1", "dot"}
        How two cells are compared.
    smoothness : float, optional
        λ: larger gives a stiffer flow. The default is the features' own.
    solver : str
        One of `solve_flow`'s.

    Returns
    -------
    alignment : Alignment

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> photo = load_sample_image("china.jpg")
    >>> source, target = photo[100:300, 100:340], photo[104:304, 92:332]
    >>> pliant.align(source, target).transfer([120, 100]).round()
    array([128.,  96.])
    """
    check_choice("method", method, METHODS)
    check_choice("data term", data_term, DATA_TERMS)
    check_choice("solver", solver, SOLVERS)
    kind = get_features(features or "hog")
    smoothness = check_smoothness(kind.smoothness if smoothness is None else smoothness)
    pixels = read_image(source), read_image(target)
    kind = kind.fitted(pixels).detailed(voting.CELLS)
    first, second = (
        Subject(rgb, checked_box(box, (rgb.shape[1], rgb.shape[0]), name), kind)
        for name, rgb, box in zip(("source", "target"), pixels, (source_box, target_box), strict=True)
    )

    def solved(costs: Array) -> Array:
        return solve_flow(costs[..., : costs.shape[2]], smoothness, solver)

    level = place(first, second, data_term, smoothness, whiten=method != "hog")
    flow, guided = solved(level.costs), level.costs
    if method != "who":
        coarse = Mapping(level.source_grid, level.target_grid, flow).straightened(level.strengths)
        grids = coarse.source.divided(_FINE_RATIO), coarse.target.divided(_FINE_RATIO)
        level = Level.between((first, second), grids, _FINE_REACH, data_term, whiten=False)
        guided = level.costs.copy()
        if method == "coarse-to-fine":
            guide = _FINE_RATIO * coarse.source.interpolate(
                smoothed(coarse.flow, 0.7), level.source_grid.centres()
            )
            weights = np.full(guide.shape[:2], _GUIDE_SHARE * kind.smoothness, np.float32)
            add_guide(guided, guide.astype(np.float32), weights)
        flow = solved(guided)

    data = chosen_costs(level.costs, flow)
    terms = Terms(data, roughness(flow), smoothness, chosen_costs(guided, flow) - data)
    matched = warp(level.target, flow + level.costs.shape[2] // 2)
    cosine = np.vdot(level.source, matched) / (np.linalg.norm(level.source) * np.linalg.norm(matched) + 1e-9)
    refined = between_cells(level, flow)
    if kind.distinctive and method != "who":
        surrounded = first.cells(level.source_grid, _FINE_REACH, whiten=False, salient=False)[0]
        soft = soft_matches.refined(level, flow, surrounded, smoothness / kind.smoothness)
        refined += soft_matches.shares(level.source, matched) * (soft - refined)
    mapping = Mapping(level.source_grid, level.target_grid, refined)
    distance = max(1 - float(cosine), 0.0) + smoothness * terms.deformation / (flow.size // 2)
    return Alignment(*pixels, mapping, terms, distance)
