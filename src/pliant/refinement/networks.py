"""The two learned heads, written once over `Layers`, which may compute, differentiate or export them.

- The *proposer* sees a whole image, through a feature pyramid of its own on the backbone's maps: top-down,
  then bottom-up, in residual blocks of a depthwise 5×5 convolution and two dense layers. At each cell of
  strides 8, 16 and 32 it gives a logit for each class, and the logarithms of the distances to the four sides
  of the box.
- The *refiner* sees one box with its surroundings, stretched to a square. It is a perceptron on a fixed
  summary of the maps, cheap enough to go over every crop many times. It gives a logit for each class, and
  four shifts.
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

Tensor = TypeVar("Tensor")

STRIDES = (8, 16, 32)
CROP_SIDE = 96
CONTEXT = 1.75
"""The side of the refiner's window, in sides of its box."""
SUMMARY_LENGTH = 5520
_BOX_BANDS = (5, 19), (3, 9)  # the cells of strides 4 and 8 that the box covers


class Layers(Protocol[Tensor]):
    """Operations on (images, rows, columns, channels) tensors. A `name` says whose weights to use."""

    def standardise(self, maps: Tensor, name: str) -> Tensor:
        """Each channel less its mean, times its gain."""

    def root(self, maps: Tensor) -> Tensor:
        """Signed square roots, for a rectified map, whose long tail would rule the rest."""

    def dense(self, cells: Tensor, name: str, relu: bool = False) -> Tensor: ...

    def depthwise(self, cells: Tensor, name: str) -> Tensor: ...

    def add(self, first: Tensor, second: Tensor) -> Tensor: ...

    def upsample(self, cells: Tensor) -> Tensor:
        """Each cell repeated 2×2 times."""

    def pool(self, cells: Tensor) -> Tensor:
        """The mean of each 2×2 cells."""

    def stack(self, cells: Tensor, side: int) -> Tensor:
        """The channels of each side×side cells, end to end, row by row."""

    def mean(self, maps: Tensor, axis: int, start: int, stop: int) -> Tensor:
        """The mean of these rows (axis 1) or columns (axis 2), as one."""

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        """All their values, end to end, as one cell."""


def proposer(layers: Layers[Tensor], maps: Sequence[Tensor]) -> list[Tensor]:
    """The class logits and the box outputs of stride 8, then those of 16 and of 32."""
    outputs = []
    for level in pyramid(layers, maps):
        cells = residual_block(layers, level, "head")
        outputs += [layers.dense(cells, "classes"), layers.dense(cells, "sides")]
    return outputs


def crop_summary(layers: Layers[Tensor], maps: Sequence[Tensor]) -> Tensor:
    """Profiles of the fine maps across and down the box, which show its edges; and the coarse maps."""
    profiles = [
        layers.mean(cells, axis, start, stop)
        for cells, (start, stop) in zip(maps, _BOX_BANDS, strict=False)
        for axis in (1, 2)
    ]
    side = CROP_SIDE // STRIDES[2]
    kinds = layers.mean(layers.mean(layers.root(maps[4]), 1, 0, side), 2, 0, side)
    return layers.join([*profiles, layers.pool(maps[2]), maps[3], kinds])


def refiner(layers: Layers[Tensor], summaries: Sequence[Tensor]) -> list[Tensor]:
    """The class logits and the shifts, from the one standardised summary."""
    hidden = layers.dense(layers.dense(summaries[0], "read", relu=True), "judge", relu=True)
    return [layers.dense(hidden, "classes"), layers.dense(hidden, "shifts")]


def look_again(layers: Layers[Tensor], maps: Sequence[Tensor]) -> list[Tensor]:
    return refiner(layers, [layers.standardise(crop_summary(layers, maps), "summary")])


def pyramid(layers: Layers[Tensor], maps: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Cells of strides 8, 16 and 32."""
    inputs = [
        layers.standardise(cells, f"input{at}") for at, cells in enumerate([*maps[:3], layers.root(maps[4])])
    ]
    coarse = residual_block(layers, layers.dense(inputs[3], "lateral32"), "down32")
    middle = layers.add(layers.dense(inputs[2], "lateral16"), layers.upsample(coarse))
    middle = residual_block(layers, residual_block(layers, middle, "down16a"), "down16b")
    fine = layers.add(
        layers.dense(layers.stack(inputs[0], 2), "lateral4"), layers.dense(inputs[1], "lateral8")
    )
    fine = residual_block(layers, layers.add(fine, layers.upsample(middle)), "down8")
    middle = residual_block(layers, layers.add(middle, layers.dense(layers.pool(fine), "rise16")), "up16")
    coarse = residual_block(layers, layers.add(coarse, layers.dense(layers.pool(middle), "rise32")), "up32")
    return fine, middle, coarse


def residual_block(layers: Layers[Tensor], cells: Tensor, name: str) -> Tensor:
    wide = layers.dense(layers.depthwise(cells, f"{name}.mix"), f"{name}.expand", relu=True)
    return layers.add(layers.dense(wide, f"{name}.project"), cells)
