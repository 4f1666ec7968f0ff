"""How long jobs say where they are."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pliant.errors import OptionError

Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]
"""Called with the name of the stage, the steps done, and the steps that the stage has."""


def tracked(items: Iterable[Item], total: int, stage: str, progress: Progress | None) -> Iterator[Item]:
    """Pass `items` through, reporting each one as a step of `stage`."""
    if not (progress is None or callable(progress)):
        raise OptionError(f"progress must be a function of (stage, done, total), not {progress!r}")
    if progress:
        progress(stage, 0, total)
    for done, item in enumerate(items, 1):
        if progress:
            progress(stage, done, total)
        yield item
