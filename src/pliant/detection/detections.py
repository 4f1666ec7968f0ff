"""What a detector finds in one image."""

from dataclasses import dataclass, fields, replace

import numpy as np

from pliant.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best first.

    `boxes` is (N, 4) `x1, y1, x2, y2` in pixels. `scores` are log-odds, comparable between classes, and
    `confidences` the same as probabilities. `components`, `mirrored` and `deformations` say which template
    fired; `angles` are degrees anticlockwise. `image_size` is the image's width and height.
    """

    boxes: Array
    labels: Array
    scores: Array
    confidences: Array
    components: Array
    mirrored: Array
    deformations: Array
    angles: Array
    image_size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: int | slice | Array) -> "Detections":
        """The detections chosen by an index, a slice, a mask or an array of indices."""
        chosen = np.atleast_1d(np.arange(len(self))[which])
        arrays = (field.name for field in fields(self) if field.name != "image_size")
        return replace(self, **{name: getattr(self, name)[chosen] for name in arrays})
