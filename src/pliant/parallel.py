"""Map over work: the one place that starts threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from pliant.errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread = threading.local()


def thread_count(jobs: int | None) -> int:
    """Threads to use: `jobs`, or every core that this process may run on. Nested maps get one."""
    if jobs is not None and jobs < 1:
        raise OptionError(f"jobs must be at least 1, not {jobs}")
    if getattr(_thread, "is_worker", False):
        return 1
    if jobs is not None:
        return jobs
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_work(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`, with only a few items in flight at a time."""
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
