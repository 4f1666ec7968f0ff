"""HOG with the colour of each cell: the best features that need no download.

Eight channels follow HOG's 32, all from the cell's mean colour: how far it leans to each of six hues,
relative to its brightness, and how far it is darker or lighter than middle grey. Each is zero on its
other side, so that a linear template can ask for "red or green, but not grey".
"""

import numpy as np

from pliant.features.glyphs import GLYPH_SIZE
from pliant.features.gradients import CHANNELS, HIGHEST
from pliant.features.hog import Hog
from pliant.features.quantizer import Quantizer
from pliant.features.resampling import Octaves, cut_box
from pliant.numerics.arrays import Array, Pixels
from pliant.numerics.kernels import kernel

_WEIGHT = np.float32(1.5)  # beside the gradient channels
_STRONGEST = np.float32(0.75)  # so that a vivid colour cannot outweigh all shape
_SHOWN_AS = np.array(
    [[2, -1, -1], [-2, 1, 1], [-1, 2, -1], [1, -2, 1], [-1, -1, 2], [1, 1, -2], [-1, -1, -1], [1, 1, 1]]
)


class ColourHog(Hog):
    name = "colour"
    channels = CHANNELS + 8
    quantizer = Quantizer(np.zeros(channels), np.append(HIGHEST, [_STRONGEST] * 8))

    def sample_many(self, source: Octaves, boxes: Array, shapes: Array) -> Array:
        cells = super().sample_many(source, boxes, shapes)
        _colour_boxes(*source, boxes, shapes, cells)
        return cells

    def render(self, weights: Array) -> Pixels:
        tints = weights[..., CHANNELS:] @ _SHOWN_AS
        tints = 45 + 45 * tints / max(float(np.abs(tints).max()), float(4 * weights.max()), 1e-12)
        ground = tints.repeat(GLYPH_SIZE, axis=0).repeat(GLYPH_SIZE, axis=1)
        return (ground + (1 - ground / 255) * super().render(weights)).astype(np.uint8)


@kernel
def _colour_boxes(pixels: Array, layout: Array, boxes: Array, shapes: Array, cells: Array) -> None:
    for number in range(len(boxes)):
        means = cut_box(pixels, layout, boxes[number], shapes[number, 0], shapes[number, 1]).reshape(-1)
        _add_colours(means, cells)
        cells = cells[len(means) :]


@kernel
def _add_colours(packed: Array, cells: Array) -> None:
    zero = np.float32(0)
    for i in range(len(packed)):
        red, green, blue = packed[i] & 255, packed[i] >> 8 & 255, packed[i] >> 16 & 255
        brightness = np.float32(red + green + blue) / np.float32(3)
        # The offset keeps the noise of dark cells from passing for colour.
        scale = _WEIGHT / (brightness + np.float32(32))
        for primary in range(3):
            lean = (np.float32(packed[i] >> 8 * primary & 255) - brightness) * scale
            cells[i, CHANNELS + 2 * primary] = min(max(lean, zero), _STRONGEST)
            cells[i, CHANNELS + 2 * primary + 1] = min(max(-lean, zero), _STRONGEST)
        shade = _WEIGHT * (brightness / np.float32(255) - np.float32(0.5))
        cells[i, CHANNELS + 6] = max(-shade, zero)
        cells[i, CHANNELS + 7] = max(shade, zero)
