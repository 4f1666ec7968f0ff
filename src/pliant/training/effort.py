"""How long the learned heads train."""

import numpy as np

from pliant.training.recipe import Recipe
from pliant.training.working_photos import WorkingPhotos


def usual_rounds(photos: WorkingPhotos, recipe: Recipe) -> float:
    """The second stage's rounds on these photos, from pretrained heads."""
    more = len(photos) / recipe.usual_photos
    area = np.clip(photos.working_pixels / recipe.usual_pixels, *recipe.area_range) ** recipe.area_power
    return float(recipe.rounds * area * more ** recipe.rounds_power[more > 1])
