"""Keeping BLAS on one thread: ours already fill the cores, and it sums in another order with more."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock, _limits, _users = threading.Lock(), ExitStack(), [0]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the libraries that are loaded now. The limit is process-wide, so the last user lifts it."""
    with _lock:
        _limits.enter_context(_controller(len(sys.modules)).limit(limits=1))
        _users[0] += 1
    try:
        yield
    finally:
        with _lock:
            _users[0] -= 1
            if not _users[0]:
                _limits.close()


@lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> ThreadpoolController:
    return ThreadpoolController()
