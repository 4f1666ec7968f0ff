"""An object in a process of its own, at low priority, so that nothing it does can slow the page."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

from pliant.errors import PliantError


class WorkerError(PliantError):
    """A worker's process has ended, and what it held is gone."""


class Worker:
    """Makes the class `name` of `models` on the first `call`. Calls take turns."""

    def __init__(self, name: str, niceness: int, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far = context.Pipe()
        self._process = context.Process(target=_serve, args=(far, name, niceness, arguments), daemon=True)
        self._process.start()
        far.close()
        self._lock = threading.Lock()

    def call(self, method: str, *arguments: Any, progress: Callable[..., None] | None = None) -> Any:
        with self._lock:
            try:
                self._pipe.send((method, arguments, progress is not None))
                while (reply := self._pipe.recv())[0] == "progress" and progress:
                    progress(*reply[1])
            except (EOFError, OSError):
                raise WorkerError("the model's process has ended, perhaps for lack of memory") from None
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Any, name: str, niceness: int, arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(niceness)
    # Advice for one finished training would come after every photo.
    logging.getLogger("pliant").addHandler(logging.NullHandler())
    from pliant.numerics.blas import one_blas_thread

    kind, job = getattr(import_module("pliant.labelling.models"), name), None
    while True:
        try:
            method, given, reports = pipe.recv()
        except (EOFError, OSError):
            return
        options = {"progress": lambda *state: pipe.send(("progress", state))} if reports else {}
        try:
            with one_blas_thread():
                job = job or kind(*arguments)
                pipe.send(("result", getattr(job, method)(*given, **options)))
        except PliantError as error:
            pipe.send(("error", error))
        except Exception as error:
            pipe.send(("error", PliantError(f"{type(error).__name__}: {error}")))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
