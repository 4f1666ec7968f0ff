"""Ranges of object sizes: square roots of box areas, in pixels."""

import math

from pliant.errors import OptionError

Range = tuple[float, float]
SizeRange = tuple[float | None, float | None]
"""As a user gives it: either end may be left open."""

SMALLEST_SIZE = 4


def check_size_range(size_range: SizeRange | None) -> SizeRange:
    try:
        smallest, largest = (
            None if size is None else float(size)
            for size in ((None, None) if size_range is None else size_range)
        )
    except (TypeError, ValueError):
        raise OptionError(
            f"size_range is the smallest and largest size in pixels, not {size_range!r}"
        ) from None
    for size in (smallest, largest):
        if size is not None and (not size >= SMALLEST_SIZE or smallest == math.inf):
            raise OptionError(
                f"an object size must be a number of at least {SMALLEST_SIZE} pixels, not {size:g}"
            )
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
