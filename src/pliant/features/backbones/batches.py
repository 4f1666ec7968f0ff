"""Joining the work of several threads into batches, for a device that they share."""

import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future

from pliant.numerics.arrays import Array

# Few sizes, because a GPU's run is recorded for each.
_SIZES = (8, 4, 2, 1)


class Batches:
    """One batch runs at a time. What arrives meanwhile forms the next, so nobody waits for company."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Hashable, Array, Future[Array]]] = []
        self._listing, self._turn = threading.Lock(), threading.Lock()

    def result(self, run: Callable[[list[Array]], Iterable[Array]], kind: Hashable, item: Array) -> Array:
        """What `run` makes of `item`, perhaps in one call with other threads' items of the same `kind`."""
        own: Future[Array] = Future()
        with self._listing:
            self._waiting.append((kind, item, own))
        while not own.done():
            with self._turn:
                if not own.done():
                    self._run_next(run, kind)
        return own.result()

    def _run_next(self, run: Callable[[list[Array]], Iterable[Array]], kind: Hashable) -> None:
        with self._listing:
            alike = {future: item for other, item, future in self._waiting if other == kind}
            taken = list(alike)[: next(size for size in _SIZES if size <= len(alike))]
            self._waiting = [one for one in self._waiting if one[2] not in taken]
        try:
            results = list(run([alike[future] for future in taken]))
        except BaseException as error:  # an interrupt too, or the other threads would wait for nothing
            for future in taken:
                future.set_exception(error)
            if not isinstance(error, Exception):
                raise
        else:
            for future, result in zip(taken, results, strict=True):
                future.set_result(result)
