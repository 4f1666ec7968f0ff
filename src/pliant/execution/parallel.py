"""Map over work: the one place that starts threads, or hands work to a Dask cluster."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from pliant.errors import OptionError

if TYPE_CHECKING:
    from distributed import Client

Jobs: TypeAlias = "int | Client | None"
"""A number of threads, None for every core, or a `dask.distributed.Client`."""

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()


def is_cluster(jobs: Jobs) -> bool:
    distributed = sys.modules.get("distributed")  # whoever holds a client has imported it
    return distributed is not None and isinstance(jobs, distributed.Client)


def thread_count(jobs: Jobs) -> int:
    """Threads to use on this machine: `jobs`, or every core that this process may run on.

    Nested maps get one.
    """
    if is_cluster(jobs):
        jobs = None
    if jobs is not None and not (isinstance(jobs, Integral) and int(jobs) >= 1):
        raise OptionError(f"jobs must be at least 1, or a Dask client, not {jobs!r}")
    if getattr(_thread, "is_worker", False):
        return 1
    if jobs is not None:
        return int(jobs)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_work(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: Jobs = None
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`, with only a few items in flight at a time.

    On a cluster, `function`, the items and the results are pickled, `function` once for each worker. It may
    run twice on an item if a worker dies, and what it logs stays on the worker. Name files by `Path`, not
    `str`: those are made absolute, and checked to be visible to the worker.
    """
    if is_cluster(jobs):
        from pliant.execution.cluster import map_on_cluster

        yield from map_on_cluster(partial(_as_worker, function), items, jobs)
        return
    threads = thread_count(jobs)
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_thread, "is_worker", True))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _as_worker(function: Callable[[Item], Result], item: Item) -> Result:
    _thread.is_worker = True
    return function(item)
