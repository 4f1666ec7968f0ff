"""A frozen pretrained network as `Features`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from pliant.errors import ImageError, OptionError
from pliant.execution.parallel import map_work
from pliant.features.backbones.cache import MemoryCache
from pliant.features.backbones.levels import LevelLayout, Levels
from pliant.features.backbones.maps import (
    chosen_maps,
    joined,
    projected,
    stored_maps,
    template_maps,
    template_stages,
)
from pliant.features.backbones.projection import ChannelWhitening, Projection
from pliant.features.networks import Network, load_network
from pliant.features.networks.devices import CPU
from pliant.features.networks.weights import NAMED, Weights
from pliant.features.quantizer import Quantizer
from pliant.features.resampling import Box
from pliant.io.images import ImageLike, read_image
from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.blas import one_blas_thread

_CHANNELS = 128
_FITTED_IMAGES = 32
_KEPT_BYTES = 400 << 20
_CELL_LENGTH = 2.0  # suits the SVM's default cost
_PATCH_LAYOUT = partial(LevelLayout, unit=1, coarsest=20, slack=1.5, enlargement=1.3, tile=48)
_CONVOLUTION_LAYOUT = partial(LevelLayout, unit=2, coarsest=20, slack=1.0, enlargement=1.5, tile=96)
_RENDERED_CELL = 20
_ROUNDED_DEVIATIONS = 9


@dataclass(eq=False)
class Backbone:
    """A network's maps, reduced by a PCA of the user's images, in cells of about one `length`.

    The last channel marks the outside of the image.
    """

    name: str
    weights: Weights
    layout: LevelLayout
    projection: Projection | None = None
    device: str = CPU
    channels: int = _CHANNELS
    length: float = _CELL_LENGTH

    legend = "Cells of one colour reward the same thing: the brighter, the more."
    fine_ratio = 1
    smoothness = 0.05
    distinctive = True
    levels_per_octave = 3

    def __post_init__(self) -> None:
        self.cell_size = self.layout.stride
        self.padding = np.zeros(self.channels, np.float32)
        self.padding[-1] = 1

    def __repr__(self) -> str:
        return f"<Backbone: {self.name}>"

    @classmethod
    def named(cls, name: str, device: str = CPU) -> "Backbone":
        """The unfitted backbone of a short name, a hub name or a folder."""
        weights = Weights.named(name)
        strides = load_network(weights, device).strides
        layout = _PATCH_LAYOUT(strides[0]) if len(strides) == 1 else _CONVOLUTION_LAYOUT(16)
        return cls(name.lower() if name.lower() in NAMED else name, weights, layout, device=device)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Backbone":
        """The network is not loaded until an image needs it."""
        projection = state["projection"] and Projection(**state["projection"])
        colours = tuple(state["weights"].get("colours") or ()) or None
        weights, layout = Weights(**state["weights"] | {"colours": colours}), LevelLayout(**state["layout"])
        if not all(isinstance(value, int | float) for value in (*state["layout"].values(), state["length"])):
            raise TypeError("the backbone's `layout` and `length` must be numbers")
        if projection and not all(isinstance(value, np.ndarray) for value in state["projection"].values()):
            raise TypeError("the backbone's `projection` must hold arrays")
        return cls(state["name"], weights, layout, projection, CPU, state["channels"], state["length"])

    def state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "weights": asdict(self.weights),
            "layout": asdict(self.layout),
            "projection": self.projection and asdict(self.projection),
            "channels": self.channels,
            "length": self.length,
        }

    @property
    def network(self) -> Network:
        return load_network(self.weights, self.device)

    def on(self, device: str) -> "Backbone":
        """The same features, computed on another device."""
        return replace(self, device=device)

    def fitted(self, images: Sequence[ImageLike], jobs: int = 1) -> "Backbone":
        if self.projection:
            return self
        if not len(images):
            raise OptionError(f"the backbone {self.name} needs at least one image to fit its PCA to")
        network, count = self.network, min(len(images), _FITTED_IMAGES)

        widths = [network.widths[stage] for stage in template_stages(network)]

        def run(packed: Array) -> Array:
            return joined(template_maps(network, packed))

        def both_ways(number: int) -> tuple[Array, Array] | ImageError:
            try:
                pixels = read_image(images[number * len(images) // count])
            except ImageError as error:  # whoever reads it next decides whether to skip it
                return error
            levels = [Levels(side, self.layout, run) for side in (pixels, pixels[:, ::-1])]
            return levels[0].level(0), levels[1].level(0)[:, ::-1]

        with one_blas_thread():
            results = list(map_work(both_ways, range(count), jobs))
            pairs = [pair for pair in results if not isinstance(pair, ImageError)]
            if not pairs:
                raise ImageError(str(results[0]))
            return replace(self, projection=Projection.fit(pairs, widths, self.channels - 1))

    def detailed(self, cells: int) -> "Backbone":
        return replace(self, layout=replace(self.layout, coarsest=max(self.layout.coarsest, cells)))

    @cached_property
    def whitening(self) -> ChannelWhitening:
        return ChannelWhitening(
            self._padded(self._fit.variances * self.length**2), self._padded(self._fit.correlations)
        )

    @cached_property
    def quantizer(self) -> Quantizer:
        deviations = self._padded(np.sqrt(self._fit.variances), 1)
        # The PCA's few images understate the weak channels of others.
        reach = self.length * np.minimum(_ROUNDED_DEVIATIONS * np.maximum(deviations, self.channels**-0.5), 1)
        reach[-1] = self.padding[-1]
        return Quantizer(-reach, reach)

    def prepare(self, pixels: Pixels, keep: bool = True) -> Levels:
        network, fit = self.network, self._fit
        # A GPU computes maps faster than a disk gives them back.
        stored = keep and self.device == CPU and self.layout.coarsest > 0

        def run(packed: Array) -> Array:
            maps = stored_maps(network, self.weights, packed) if stored else template_maps(network, packed)
            return projected(maps, fit.matrix) + fit.offset

        return Levels(pixels, self.layout, run, _memory(fit, self.device) if keep else None)

    @cached_property
    def single_level(self) -> "Backbone":
        """These features from one run of the network on the image as it is."""
        return replace(self, layout=replace(self.layout, coarsest=0, enlargement=1))

    def cells_of(self, maps: Sequence[Array]) -> Array:
        """What templates read, from all of the network's maps of one image."""
        return projected(chosen_maps(self.network, maps), self._fit.matrix) + self._fit.offset

    def sharing(self, pixels: Pixels, cells: Array) -> Levels:
        """What `single_level.prepare` gives, when the cells of these pixels are at hand."""
        return self.single_level.prepare(pixels, keep=False).holding(np.ascontiguousarray(cells))

    def sample(self, source: Levels, box: Box, rows: int, columns: int) -> Array:
        return self.sample_many(source, np.array([box]), np.array([[rows, columns]])).reshape(
            rows, columns, -1
        )

    def sample_many(self, source: Levels, boxes: Array, shapes: Array) -> Array:
        counts = shapes.prod(axis=1)
        cells = np.zeros((counts.sum(), self.channels), np.float32)
        for box, shape, some in zip(boxes, shapes, np.split(cells, counts.cumsum()), strict=False):
            source.sample(box, self.length, some.reshape(*shape, -1))
        return cells

    def mirror(self, cells: Array) -> Array:
        return np.ascontiguousarray(cells[..., ::-1, :] * self._signs)

    def render(self, weights: Array) -> Pixels:
        flat = weights.reshape(-1, self.channels)[:, :-1]
        # The same axes for every template, so that a cell keeps its colour wherever it is bent to.
        hues = (flat - flat.mean(axis=0)) @ np.random.default_rng(0).normal(size=(self.channels - 1, 3))
        strengths = np.linalg.norm(flat, axis=1, keepdims=True)
        # Cells pile up under a deformation, and the few piles must not darken the rest.
        brightness = np.minimum(strengths / (np.quantile(strengths, 0.9) + 1e-12), 1)
        colours = (0.6 + 0.4 * np.tanh(hues / (1.5 * hues.std() + 1e-12))) * brightness
        picture = (255 * colours).astype(np.uint8).reshape(*weights.shape[:2], 3)
        return picture.repeat(_RENDERED_CELL, axis=0).repeat(_RENDERED_CELL, axis=1)

    @property
    def _fit(self) -> Projection:
        if self.projection is None:
            raise OptionError(f"the backbone {self.name} has not seen any images: call its fitted() first")
        return self.projection

    @cached_property
    def _signs(self) -> Array:
        return self._padded(self._fit.signs, 1)

    def _padded(self, values: Array, filler: float = 0) -> Array:
        return np.pad(values, (0, self.channels - len(values)), constant_values=filler)


@lru_cache(maxsize=1)
def _memory(projection: Projection, device: str) -> MemoryCache:
    return MemoryCache(_KEPT_BYTES)
