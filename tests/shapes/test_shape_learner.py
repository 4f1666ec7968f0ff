from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, log_softmax, softmax

from pliant.detection.shapes import Shape, ShapeModel
from pliant.detection.view import View
from pliant.features import get_features
from pliant.refinement import shape_network
from pliant.training.shape_examples import Labelled, find_flip, mean_shape
from pliant.training.shape_learner import Patch, ShapeLearner, mask_gradient, point_gradients
from pliant.training.shape_recipe import ShapeRecipe

RECIPE = ShapeRecipe()


def test_point_gradients_are_those_of_the_literal_loss(rng):
    recipe = replace(RECIPE, shown_weight=0)
    outputs, cells = rng.normal(size=(4, 2, 8, 8, 3)), shape_network.grid_places(8, 64)[None, :, None]
    truth, usual, reach = rng.random((2, 3, 2)), rng.random((2, 3, 2)), np.full((2, 3), 0.4)
    shown = np.array([[True, False, True], [True, True, True]])

    def loss(values):
        weight, x, y, _ = values.reshape(4, 2, 64, 3)
        logits = weight - np.square(cells - usual[:, None]).sum(axis=3) / (2 * 0.4**2)
        near = softmax(-np.square(cells - truth[:, None]).sum(axis=3) / (2 * recipe.vote_spread**2), axis=1)
        errors = cells + 0.1 * np.stack([x, y], axis=3) - truth[:, None]
        mean = (softmax(logits, axis=1)[..., None] * errors).sum(axis=1)
        total = recipe.point_weight * np.linalg.norm(mean, axis=2) / 0.1
        total += recipe.vote_weight * (near * np.linalg.norm(errors, axis=3)).sum(axis=1) / 0.1
        return (total - recipe.share_weight * (near * log_softmax(logits, axis=1)).sum(axis=1))[shown].mean()

    gradients = point_gradients(outputs, np.where(shown[..., None], truth, np.nan), usual, reach, recipe)
    for at in range(3):
        step = np.zeros_like(outputs)
        step[at] = 1e-4 * rng.normal(size=step.shape[1:])
        expected = (loss(outputs + step) - loss(outputs - step)) / 2
        np.testing.assert_allclose(np.vdot(gradients[at], step[at]), expected, rtol=0.02)


def test_the_mask_gradient_is_that_of_the_literal_loss(rng):
    logits, step, masks = *rng.normal(size=(2, 3, 4, 4, 16)), rng.random((3, 4, 4, 16))
    masks[2] = np.nan

    def loss(values):
        total = 0
        for chances, mask in zip(expit(values[:2]), masks, strict=False):
            total -= np.mean(mask * np.log(chances) + (1 - mask) * np.log(1 - chances))
            total -= RECIPE.overlap_weight * np.sum(chances * mask) / np.sum(chances + mask - chances * mask)
        return RECIPE.mask_weight * total / 3

    expected = (loss(logits + 1e-4 * step) - loss(logits - 1e-4 * step)) / 2e-4
    np.testing.assert_allclose(np.vdot(mask_gradient(logits, masks, RECIPE), step), expected, rtol=0.01)


def test_points_and_masks_move_with_the_pixels():
    pixels, points = np.zeros((200, 200, 3), np.uint8), np.array([[80.0, 90], [120, 104]])
    pixels[87:93, 77:83, 0] = pixels[101:107, 117:123, 1] = 255
    labelled = Labelled("a", np.array([50.0, 65, 150, 135]), pixels[..., 0] > 0, points)
    recipe = replace(RECIPE, colour_spreads=(0, 0, 0), brightness=0)
    patch = Patch.of(labelled, View.of(pixels, get_features("hog"), 0), 160, True, recipe)
    own = mean_shape("a", [patch.shape], np.ones((1, 1)), np.arange(2), recipe)
    model = ShapeModel((own,), True, 2, shape_network.first_weights(True, 2), 160)
    batch = ShapeLearner(model, [patch], SimpleNamespace(maps=np.copy), 90, recipe)._batch([0])

    def middle(image):
        return image.ravel() @ shape_network.grid_places(len(image), 160) / image.sum()

    for crop, mask, moved in zip(batch.maps, shape_network.unstacked(batch.masks), batch.points, strict=True):
        colours = crop.astype(int) * (np.ptp(crop, axis=2, keepdims=True) > 20)  # not the grey beyond
        found = [middle(colours[..., 0]), middle(colours[..., 1]), middle(mask)]
        np.testing.assert_allclose(found, moved[[0, 1, 0]], atol=0.004)


def test_a_mirror_swaps_points_only_where_the_shapes_say_so(rng):
    def flip(*layouts, stated=None):
        shapes = [Shape(None, layout + rng.normal(0, 0.01, (4, 2))) for layout in np.array(layouts * 6)]
        found = find_flip(shapes, stated, 4, RECIPE)
        return None if found is None else found.tolist()

    face = [[0.3, 0.3], [0.5, 0.5], [0.7, 0.3], [0.5, 0.8]]
    animal = np.array([[0.1, 0.1], [0.9, 0.4], [0.3, 0.9], [0.8, 0.9]])
    assert flip(face) == [2, 1, 0, 3]
    assert flip(animal, animal * [-1, 1] + [1, 0]) == [0, 1, 2, 3]
    assert flip(animal) is None
    assert flip(animal, stated=[0, 1, 3, 2]) == [0, 1, 3, 2]
