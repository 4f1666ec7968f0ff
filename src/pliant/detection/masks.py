"""An object's mask, from the small grid that covers its box."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pliant.numerics.arrays import Array


class MaskPatch(NamedTuple):
    """The (h, w) bool part of a mask whose first pixel is at `left`, `top`. The rest is False."""

    left: int
    top: int
    inside: Array

    @classmethod
    def from_grid(
        cls, grid: Array, box: Array, image_size: tuple[int, int], margin: float = 0.0
    ) -> "MaskPatch":
        """The pixels where the interpolated `grid` is at least 0.5.

        It covers `box`, and a `margin` beyond each edge, in sides of the box.
        """
        box = box + margin * (box - box[[2, 3, 0, 1]])
        left, top, right, bottom = np.ceil(box - 0.5).clip(0, np.tile(image_size, 2)).astype(int).tolist()
        if right <= left or bottom <= top:
            return cls(left, top, np.zeros((0, 0), bool))
        cells = np.tile(grid.shape[::-1] / (box[2:] - box[:2]), 2)
        window = (np.array([left, top, right, bottom]) - np.tile(box[:2], 2)) * cells
        # The outer pixels reach past the box by up to half of themselves.
        padding = int(np.ceil(cells.max()))
        padded = Image.fromarray(np.pad(grid.astype(np.float32), padding, mode="edge"))
        values = padded.resize(
            (right - left, bottom - top), Image.Resampling.BILINEAR, tuple(window + padding)
        )
        return cls(left, top, np.asarray(values) >= 0.5)

    def paste(self, mask: Array) -> None:
        mask[self.top :, self.left :][: len(self.inside), : self.inside.shape[1]] = self.inside

    def rle(self, image_size: tuple[int, int]) -> dict[str, Any]:
        """COCO's compressed run lengths, in time that depends on the patch and not on the image."""
        from pycocotools.mask import frPyObjects

        width, height = image_size
        columns, rows = np.nonzero(np.diff(self.inside.T, prepend=False, append=False))
        places, repeats = np.unique((columns + self.left) * height + rows + self.top, return_counts=True)
        # A run that goes on in the next column ends and starts at one place.
        edges = places[(repeats == 1) & (places < width * height)]
        counts = np.diff(edges, prepend=0, append=width * height).tolist()
        packed = frPyObjects({"size": [height, width], "counts": counts}, height, width)
        return {"size": [int(height), int(width)], "counts": packed["counts"].decode()}
