"""The training photos at the working scale of a second stage, and how that scale is chosen."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pliant.detection.second_stage import FINEST_CELL, SecondStage, backbone_of, working_view
from pliant.detection.view import View
from pliant.execution.parallel import map_work
from pliant.features import Features
from pliant.features.resampling import unpack
from pliant.numerics import boxes
from pliant.numerics.arrays import Pixels
from pliant.refinement.scale import WorkingScale
from pliant.training.options import Options
from pliant.training.photos import Photo, Photos
from pliant.training.recipe import Recipe

_KEPT_BYTES = 400 << 20
_BYTES_A_PIXEL = 9  # in RGB, and packed with its halvings
_DETAIL = 1.6


def choose_scale(photos: Sequence[Photo], labels: Sequence[str], options: Options) -> WorkingScale:
    """The zoom that brings the typical object to the size that the heads like, within a budget of pixels."""
    recipe = options.recipe
    own = [photo.boxes[np.isin(photo.labels, labels) & ~photo.ignore] for photo in photos]
    image_sizes = np.sqrt([math.prod(photo.size) for photo in photos])
    sizes, holders = boxes.sizes(np.concatenate(own)), image_sizes.repeat(list(map(len, own)))
    power = int(np.log(sizes / holders).std() < np.log(sizes).std() + recipe.share_preference)
    typical = float(np.median(holders))
    sizes = sizes * (typical / holders) ** power
    smallest, small, middle = np.quantile(sizes, [0.02, 0.1, 0.5])
    least, most = (side / typical for side in recipe.working_image_size)
    zoom = min(recipe.working_object_size / middle, max(most, recipe.working_small_size / small))
    zoom = min(max(zoom, min(least, recipe.free_zoom)), recipe.max_zoom if options.enlarge else 1)
    known = max(smallest * zoom, recipe.known_sizes[0]), max(sizes.max() * zoom, recipe.known_sizes[1])
    scale = WorkingScale(
        float(zoom * typical**power),
        power,
        (float(image_sizes.min()), float(image_sizes.max())),
        (float(min(known[0], 3 * recipe.known_sizes[0])), float(known[1])),
    )
    return scale if options.enlarge else replace(scale, max_zoom=1.0)


class WorkingPhotos(Photos):
    """Templates get the working view. The heads cut their windows from the `detailed` one."""

    def __init__(self, photos: list[Photo], features: Features, stage: SecondStage) -> None:
        super().__init__(photos, features, ())
        self.stage, self._room = stage, _KEPT_BYTES
        zooms = np.array([stage.scale.zoom(photo.size) for photo in photos])
        areas = np.array([math.prod(photo.size) for photo in photos])
        self.zoom, self.working_pixels = float(np.median(zooms)), float(np.mean(areas * zooms**2))
        held = _BYTES_A_PIXEL * np.mean(areas * np.minimum(_DETAIL * zooms, 1) ** 2)
        self.at_once = max(int(_KEPT_BYTES / held), 2)

    @property
    def finest_cell(self) -> float:
        """So that generated backgrounds are at the working scale as they are."""
        return self.features.cell_size / self.zoom

    def detailed(self, photo: Photo) -> View:
        """The photo in more than the working resolution, if it has that, for the crops of small objects."""
        if view := self._kept.get(photo.number):
            return view
        view = View.of(photo.image, self.features, self.stage.finest_cell(photo.size))
        if (reduction := 1 / (_DETAIL * self.stage.scale.zoom(photo.size))) > view.reduction:
            width, height = (math.ceil(side / reduction) for side in photo.size)
            step = reduction / view.reduction
            pixels = unpack(view.octaves.cut((0, 0, width * step, height * step), height, width))
            view = replace(view, pixels=pixels, reduction=reduction)
        if (need := _BYTES_A_PIXEL * math.prod(view.pixels.shape[:2])) <= self._room:
            self._room -= need
            self._kept[photo.number] = view
        return view

    def view(self, photo: Photo) -> View:
        if photo.number >= len(self):
            view = replace(super().view(photo), min_cell=FINEST_CELL / self.zoom)
        else:
            view = working_view(self.detailed(photo), self.stage.scale.zoom(photo.size))
        return replace(view, features=backbone_of(self.features).single_level, revisited=True)

    def places(self) -> float:
        return 3 * self.working_pixels / FINEST_CELL**2

    def fit_features(self, labels: Sequence[str], recipe: Recipe, threads: int) -> None:
        """Fit the templates' PCA to squares around objects, at the working scale."""
        if backbone_of(self.features).projection:
            return
        showing, side = self.showing(labels), recipe.fitted_side

        def square(count: int) -> Pixels:
            photo = showing[count * len(showing) // recipe.fitted_squares]
            middle = boxes.centres(photo.boxes[count % len(photo.boxes)]) * self.stage.scale.zoom(photo.size)
            pixels = self.view(photo).pixels
            left, top = np.clip(
                middle - side / 2, 0, np.maximum(np.subtract(pixels.shape[1::-1], side), 0)
            ).astype(int)
            return pixels[top : top + side, left : left + side]

        backbone = backbone_of(self.features)
        fitted = backbone.single_level.fitted(
            list(map_work(square, range(recipe.fitted_squares), threads)), threads
        )
        self.features = replace(fitted, layout=backbone.layout)
        self._kept = {number: replace(view, features=self.features) for number, view in self._kept.items()}
