"""Ranges of object sizes: square roots of box areas, in pixels."""

import math
from dataclasses import dataclass

from pliant.errors import OptionError

Range = tuple[float, float]
SizeRange = tuple[float | None, float | None]
"""As a user gives it: either end may be left open."""

MIN_SIZE = 4
_MAX_SHRINKING = 4


@dataclass(frozen=True)
class Sizes:
    """The sizes of a class in training: in `pixels`, and as `shares` of their image's size.

    An image whose size is below `small_image` is taken for a reduced copy of such a photo.
    """

    pixels: Range
    shares: Range
    small_image: float = 0.0

    def within(self, image_size: tuple[int, int], unenlarged: float) -> Range:
        """The sizes to look for in an image. Those below `unenlarged` need it enlarged, which is slow."""
        side = math.sqrt(math.prod(image_size))
        smallest = min(self.pixels[0], max(self.shares[0] * side, unenlarged))
        if side < self.small_image:
            reduced = self.pixels[0] * max(side / self.small_image, 1 / _MAX_SHRINKING)
            smallest = min(smallest, max(reduced, MIN_SIZE))
        return smallest, max(self.pixels[1], self.shares[1] * side)


def check_size_range(size_range: SizeRange | None) -> SizeRange:
    try:
        if isinstance(size_range, str):
            raise TypeError
        smallest, largest = (
            None if size is None else float(size)
            for size in ((None, None) if size_range is None else size_range)
        )
    except (TypeError, ValueError):
        raise OptionError(
            f"size_range is the smallest and largest size in pixels, not {size_range!r}"
        ) from None
    for size in (smallest, largest):
        if size is not None and (not size >= MIN_SIZE or smallest == math.inf):
            raise OptionError(f"an object size must be a number of at least {MIN_SIZE} pixels, not {size:g}")
    if smallest is not None and largest is not None and smallest > largest:
        raise OptionError(f"the smallest size, {smallest:g} pixels, is above the largest, {largest:g}")
    return smallest, largest


def wanted_sizes(default: Range, size_range: SizeRange) -> Range:
    """`size_range` with its open ends taken from `default`, and kept an octave clear of the given end."""
    smallest, largest = size_range
    if smallest is None:
        smallest = default[0] if largest is None or largest > default[0] else largest / 2
    if largest is None:
        largest = max(default[1], 2 * smallest)
    return smallest, largest
