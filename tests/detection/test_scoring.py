"""The fast scorers against the formulas, on random templates."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from pliant.deformation.flow import warp
from pliant.detection import pyramid as pyramids
from pliant.detection.class_model import Cascade, ClassModel
from pliant.detection.correlation import Windows
from pliant.detection.locating import CANDIDATE
from pliant.detection.models import Rigid
from pliant.detection.models.alternatives import Dictionary, Unshared
from pliant.detection.models.parts import Parts
from pliant.detection.models.patches import Patches
from pliant.detection.models.regions import Regions
from pliant.detection.pyramid import Placements, Pyramid, whole_level
from pliant.detection.scanning import ScanSettings, Search
from pliant.detection.sizes import Sizes
from pliant.detection.suppression import suppress
from pliant.detection.view import View
from pliant.features import get_features
from pliant.numerics import boxes
from pliant.training.examples import Examples

HOG = get_features("hog")
KINDS = ["rigid", "dictionary", "unshared", "parts", "regions", "patches"]


def random_component(rng, kind, rows=3, columns=4):
    def weights(*shape):
        return rng.normal(0, 0.1, shape).astype(np.float32)

    count, fine = 1 if kind in ("rigid", "parts") else 7, (2 * rows, 2 * columns)
    common = HOG, weights(rows, columns, 32), weights(count), np.array([columns, rows], float)
    if kind == "dictionary":
        return Dictionary(*common, weights(*fine, 32), 10 * weights(count, *fine, 2), weights(2, *fine, 2))
    if kind == "regions":
        tiles = np.array([[0, 0, 3, 2], [3, 0, 2 * columns, 2], [0, 2, 2 * columns, 2 * rows]])
        flows = 10 * weights(count, *fine, 2)
        model = Regions(*common, weights(*fine, 32), flows, weights(2, *fine, 2), tiles)
        return replace(model, biases=weights(3, count))
    if kind == "unshared":
        return Unshared(*common, weights(count, *fine, 32))
    if kind in ("parts", "patches"):
        costs = np.abs(weights(3, 4)) * np.float32([0.1, -0.3, 0.2, 0.3])
        parts = weights(3, 3, 3, 32), np.array([[0, 0], [5, 1], [2, 3]]), costs
        if kind == "parts":
            return Parts(*common, *parts)
        model = Patches(*common, *parts, 30 * weights(19, *fine, 2), weights(2, *fine, 2))
        return replace(model, biases=0.1 * weights(19))  # more flows than a vector holds
    return Rigid(*common)


def literal_score(component, root, fine):
    """`fine` has a margin of 4 cells."""
    score, inner = np.vdot(component.root, root), fine[4:-4, 4:-4]
    if isinstance(component, Dictionary):
        return score + max(
            component.biases + [np.vdot(component.fine, warp(inner, f)) for f in component.flows]
        )
    if isinstance(component, Regions):
        products = np.stack([(component.fine * warp(inner, flow)).sum(axis=2) for flow in component.flows])
        return score + sum(
            max(biases + products[:, top:bottom, left:right].sum(axis=(1, 2)))
            for biases, (left, top, right, bottom) in zip(component.biases, component.regions, strict=True)
        )
    if isinstance(component, Unshared):
        return score + max(component.biases + [np.vdot(cells, inner) for cells in component.fine])
    if isinstance(component, Patches):
        totals = component.biases.astype(float)
        dy, dx = np.mgrid[-2:3, -2:3].reshape(2, -1)
        for part, (x, y), cost in zip(component.parts, component.anchors, component.costs, strict=True):
            responses = [np.vdot(part, fine[top:, left:][:3, :3]) for top, left in np.c_[y + dy, x + dx] + 4]
            for index, flow in enumerate(component.flows):
                u, v = np.array([dx, dy]) - flow[y : y + 3, x : x + 3].mean(axis=(0, 1))[:, None]
                totals[index] += max(responses - cost @ [u * u, u, v * v, v])
        return score + totals.max()
    if isinstance(component, Parts):
        for part, (x, y), cost in zip(component.parts, component.anchors, component.costs, strict=True):
            score += max(
                np.vdot(part, fine[y + dy + 4 :, x + dx + 4 :][:3, :3]) - cost @ [dx * dx, dx, dy * dy, dy]
                for dx in range(-4, 5)
                for dy in range(-4, 5)
            )
    return score + component.biases[0]


def rounding_deviation(component):
    """Cells and weights are each off by a uniform share of a step, with a variance of step² / 12."""
    weights = np.concatenate([cells.reshape(-1, 32) for cells in (component.root, *read_filters(component))])
    scaled = weights * HOG.quantizer.steps
    from_cells = np.sum(scaled**2) / 12
    # A weight's step is 1/127 of the largest. A HOG cell's codes have a mean square below 64².
    from_weights = scaled.size * (np.abs(scaled).max() / 127 * 64) ** 2 / 12
    return np.sqrt(from_cells + from_weights)


def read_filters(component):
    """The fine filters that one window's score reads."""
    if isinstance(component, Rigid):
        return []
    if isinstance(component, Parts):
        return component.parts
    return component.fine[:1] if isinstance(component, Unshared) else [component.fine]


def random_view(rng, height=48, width=64):
    image = gaussian_filter(rng.normal(128, 200, (height, width, 3)), (1, 1, 0)).clip(0, 255).astype(np.uint8)
    return View.of(image, HOG, 4)


def padded_level(view, cell, margin):
    width, height = view.size
    cells = view.sample((0, 0, width, height), height // cell, width // cell)
    level = np.tile(HOG.padding, (cells.shape[0] + 2 * margin, cells.shape[1] + 2 * margin, 1))
    level[margin:-margin, margin:-margin] = cells
    return level


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_equal_the_formula_at_every_place(rng, kind, mirrored):
    view, component = random_view(rng), random_component(rng, kind)
    exact, pyramid = (
        Pyramid(view, [whole_level(view, 8)], component.footprint, exact=floats) for floats in (True, False)
    )
    scores, choices = component.score(exact.placements(slice(None), (3, 4)), mirrored)
    roots, fines = padded_level(view, 8, 2), padded_level(view, 4, 8)
    turn = HOG.mirror if mirrored else np.asarray
    expected = [
        literal_score(
            component, turn(roots[y + 1 :, x:][:3, :4]), turn(fines[2 * y + 2 :, 2 * x :][:14, :16])
        )
        for y, x in np.ndindex(7, 9)
    ]
    np.testing.assert_allclose(scores, expected, atol=1e-4)

    rounded, rounded_choices = component.score(pyramid.placements(slice(None), (3, 4)), mirrored)
    assert np.abs(rounded - scores).max() < 4 * rounding_deviation(component)
    assert np.mean(rounded_choices == choices) > 0.8

    # The windows that training keeps score as they did in the image.
    kept = Examples.cut(pyramid, np.arange(len(pyramid)), mirrored, component.footprint, 0)
    np.testing.assert_allclose(kept.scored_by(component).scores, rounded, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_score_is_the_weights_times_phi(rng, kind):
    view, component = random_view(rng), random_component(rng, kind)
    head, count, _ = component.blocks(np.zeros(1, int))
    weights = rng.normal(0, 0.1, head + count * (component.length - head)).astype(np.float32)
    component = component.with_weights(weights, np.full(count, 0.5, np.float32))
    pyramid = Pyramid(view, [whole_level(view, 8)], component.footprint)
    examples = Examples.cut(pyramid, np.arange(20), False, component.footprint, 0)
    # The same bytes as floats, so that the weights are not rounded.
    cells = np.pad(HOG.quantizer.decode(pyramid._flat), (0, 32))
    windows = pyramid.placements(np.arange(20), (3, 4))
    scores, choices = component.score(Placements(*(replace(some, cells=cells) for some in windows)), False)
    rows = np.empty((20, component.length), np.float32)
    for chunk, root, fine in examples.crops():
        component.feature_vector(root, fine, choices[chunk], rows[chunk])
    own = weights[head:].reshape(count, component.length - head)[component.blocks(choices)[2]]
    expected = rows[:, :head] @ weights[:head] + (rows[:, head:] * own).sum(axis=1) + 0.5
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_cutting_a_pyramid_into_pieces_keeps_every_window(rng, monkeypatch):
    component = random_component(rng, "dictionary")
    component.biases[:] = 100  # every window is a candidate
    cascade, view = Cascade((random_component(rng, "rigid"),), 0), random_view(rng, 160, 208)
    model = ClassModel("thing", (component,), True, Sizes((28, 56), (1, 0)), 1, cascade=cascade)

    def candidates():
        found = Search(view, [model], ScanSettings(1, exact=True)).candidates(jobs=2)[0]
        return found[np.lexsort([found["mirrored"], *found["box"].T])]

    whole = candidates()
    monkeypatch.setattr(pyramids, "_TILE_SIDE", 7)
    monkeypatch.setattr(pyramids, "_PLACES_AT_ONCE", 100)
    np.testing.assert_array_equal(candidates()["box"], whole["box"])
    # The outermost pixels of a piece have no gradient, which touches the norms of its edge cells.
    np.testing.assert_allclose(candidates()["score"], whole["score"], atol=whole["score"].std() / 4)


def test_continuous_search_finds_a_flow_between_the_dictionarys(rng):
    template = gaussian_filter(rng.normal(size=(6, 8, 32)), (1, 1, 0)).astype(np.float32)
    shift = np.zeros((1, 6, 8, 2), np.float32)
    shift[..., 0] = 1 / np.sqrt(48)
    flows = np.concatenate([-2 * np.sqrt(48) * shift, 2 * np.sqrt(48) * shift])
    component = Dictionary(HOG, np.zeros((3, 4, 32)), np.zeros(2), np.array([4, 3]), template, flows, shift)
    window = Windows(template.ravel(), 32, np.array([0]), np.array([8]))
    gain = component.continuous_gains(window, np.array([1]), mirrored=False)[0]
    assert np.isclose(gain, np.vdot(template, template - warp(template, flows[1])), rtol=1e-4)


def test_patches_report_their_flow_and_refine_it(rng):
    view, component = random_view(rng), random_component(rng, "patches")
    windows = Pyramid(view, [whole_level(view, 8)], component.footprint).placements(slice(None), (3, 4))
    _, choices = component.score(windows, True)
    assert len(set(component.reported_choices(choices)) & set(range(19))) > 1
    assert component.reported_choices(choices).max() < 19
    gains = component.continuous_gains(windows.fine, choices, True)
    assert gains.min() >= 0 and gains.max() > 0


@pytest.mark.parametrize("overlap", [0.3, 0.5, 0.7])
def test_suppression_equals_the_greedy_rule(rng, overlap):
    candidates = np.zeros(300, CANDIDATE)
    candidates["box"] = boxes.around(rng.uniform(0, 300, (300, 2)), rng.uniform(10, 90, (300, 2)))
    candidates["score"] = rng.random(300)
    kept = []
    for index in np.argsort(-candidates["score"]):
        if not (boxes.coverage(candidates["box"][[index]], candidates["box"][kept]) > overlap).any():
            kept.append(index)
    np.testing.assert_array_equal(suppress(candidates, overlap), candidates[kept])
