"""What the heads learn from: tiles and crops of the photos, moved, scaled, turned and recoloured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pliant.features.resampling import Octaves
from pliant.numerics import boxes
from pliant.numerics.arrays import Array, Pixels
from pliant.refinement import decoding, windows
from pliant.refinement.losses import Truth
from pliant.refinement.windows import Turn
from pliant.training.recipe import Recipe

_GREY = np.array([0.3, 0.59, 0.11])


class Scene(NamedTuple):
    """A photo and its boxes, in the pixels of `image`, which `zoom` brings to the working scale."""

    number: int
    image: Octaves
    size: Array
    zoom: float
    truth: Truth
    weight: float = 1.0


class Cutting(NamedTuple):
    """Where a picture came from. Its `truth` is in sides of the picture."""

    scene: Scene
    window: Array
    turn: Turn
    truth: Truth

    def to_scene(self, found: Array) -> Array:
        return boxes.clip(windows.from_window(self.turn.inverse.boxes(found), self.window), *self.scene.size)


@dataclass(frozen=True)
class Symmetry:
    """The chances of flipping x, of flipping y, and of swapping them."""

    chances: tuple[float, float, float]

    def draw(self, random: np.random.Generator) -> Turn:
        return Turn(*(random.random(3) < self.chances).tolist())


class Sampler:
    """Rare classes, and objects with few others in their photo, are drawn more often than their share."""

    def __init__(
        self, scenes: Sequence[Scene], symmetry: Symmetry, recipe: Recipe, random: np.random.Generator
    ) -> None:
        self.scenes, self.symmetry, self.recipe, self.random = scenes, symmetry, recipe, random
        self._objects = [(scene, at) for scene in scenes for at in np.flatnonzero(~scene.truth.ignore)]
        classes = np.array([scene.truth.classes[at] for scene, at in self._objects], int)
        shares = [
            scene.weight * len(scene.truth.boxes) ** -recipe.crowd_balance for scene, _ in self._objects
        ]
        self._object_odds = np.cumsum(shares * np.bincount(classes)[classes] ** -recipe.class_balance)
        self._scene_odds = np.cumsum([scene.weight for scene in scenes])

    def tile(self, out: Pixels) -> Cutting:
        """A square at about the working scale, mostly around an object."""
        recipe, random = self.recipe, self.random
        scene, box = self.object() if random.random() < recipe.tiles_on_objects else (self.scene(), None)
        spread = random.uniform(-recipe.zoom_spread, recipe.zoom_spread) + random.normal(
            0, recipe.stretch_spread, 2
        )
        sides = len(out) / scene.zoom * np.exp(spread)
        if box is None:
            middle = random.random(2) * scene.size
        else:
            middle = boxes.centres(box) + random.uniform(-0.5, 0.5, 2) * np.maximum(
                sides - boxes.sides(box), sides / 5
            )
        # Detection sees an image's edges both at the edge of the network's input and against grey.
        overhang = sides * recipe.tile_overhang * random.random((2, 2)) * (random.random((2, 1)) < 0.5)
        room = scene.size - sides
        corner = np.clip(
            middle - sides / 2, np.minimum(room, 0) - overhang[0], np.maximum(room, 0) + overhang[1]
        )
        return self.cut(scene, np.concatenate([corner, corner + sides]), out, box)

    def crop(
        self, scene: Scene, box: Array, spread: float, out: Pixels, shown: Array | None = None
    ) -> Cutting:
        """The refiner's view of a box whose edges are moved by about `spread` of its sides."""
        sides = boxes.sides(box)
        shift, growth = self.random.normal(0, spread, (2, 2)) * np.c_[list(self.recipe.box_moves)]
        moved = boxes.around(boxes.centres(box) + shift * sides, sides * np.exp(growth))
        moved = boxes.clip(moved, *scene.size)
        window = decoding.crop_windows(boxes.around(boxes.centres(moved), np.maximum(boxes.sides(moved), 3)))
        return self.cut(scene, window, out, shown)

    def cut(self, scene: Scene, window: Array, out: Pixels, shown: Array | None = None) -> Cutting:
        """At times only the box `shown` is kept, with a narrow margin, as in a photo cropped to it."""
        turn, truth, kept = self.symmetry.draw(self.random), scene.truth, None
        if shown is not None and self.random.random() < self.recipe.close_crops:
            margins = self.random.uniform(0, self.recipe.close_margin, 4) * np.tile(boxes.sides(shown), 2)
            kept = shown + decoding.OUTWARDS * margins
            truth = visible_part(truth, kept, self.recipe.min_visible)
        windows.cut(scene.image, window, out, turn, self._colours(), kept)
        return Cutting(
            scene, window, turn, truth._replace(boxes=turn.boxes(windows.to_window(truth.boxes, window)))
        )

    def scene(self) -> Scene:
        return self.scenes[self.draw(self._scene_odds)]

    def object(self) -> tuple[Scene, Array | None]:
        if not self._objects:
            return self.scene(), None
        scene, at = self._objects[self.draw(self._object_odds)]
        return scene, scene.truth.boxes[at]

    def draw(self, cumulative: Array) -> int:
        return int(np.searchsorted(cumulative, self.random.random() * cumulative[-1]))

    def _colours(self) -> Array:
        """Hues hardly change: they may be all that tells two classes apart."""
        saturation, contrast, brightness, tint = self.recipe.colour_spreads
        random = self.random
        vivid = np.exp(random.normal(0, saturation))
        matrix = (vivid * np.eye(3) + (1 - vivid) * _GREY) * np.exp(
            random.normal(0, contrast) + random.normal(0, tint, (3, 1))
        )
        offsets = (1 - matrix.sum() / 3) * random.uniform(0, 128) + 255 * random.normal(0, brightness)
        return np.column_stack([matrix, offsets + 64 * random.normal(0, tint, 3)]).astype(np.float32)


def visible_part(truth: Truth, window: Array, least: float) -> Truth:
    """The boxes clipped to the window. Those that keep under the `least` share of their area are ignored."""
    seen = np.clip(truth.boxes, np.tile(window[:2], 2), np.tile(window[2:], 2))
    shares = boxes.areas(seen) / boxes.areas(truth.boxes)
    return Truth(*(column[shares > 0] for column in (seen, truth.classes, truth.ignore | (shares < least))))
