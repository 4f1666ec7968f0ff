"""The jobs of `models`, each in a process of its own and at low priority, so that none can slow the page."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

from pliant.errors import PliantError

NICENESS = {"Searcher": 4, "QuickTrainer": 6, "FullTrainer": 19}


class WorkerError(PliantError):
    """A worker's process has ended, and what it held is gone."""


class Workers:
    """Each job, named by its class, starts with its first call and again after its process has died."""

    def __init__(self, arguments: Callable[[str], tuple[Any, ...]]) -> None:
        self._arguments, self._lock, self._closed = arguments, threading.RLock(), False
        self._running: dict[str, Worker] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._running

    def call(self, name: str, method: str, *arguments: Any) -> Any:
        with self._lock:
            if self._closed:
                raise WorkerError("labelling has ended")
            if name not in self._running:
                self._running[name] = Worker(name, self._arguments(name))
            worker = self._running[name]
        try:
            return worker.call(method, arguments)
        except WorkerError:
            if self._running.get(name) is worker:
                self.drop(name)
            raise

    def drop(self, name: str) -> None:
        with self._lock:
            if name in self._running:
                self._running.pop(name).close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for name in list(self._running):
                self.drop(name)


class Worker:
    """One job's process. Calls take turns."""

    def __init__(self, name: str, arguments: tuple[Any, ...]) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far = context.Pipe()
        self._process = context.Process(target=_serve, args=(far, name), daemon=True)
        self._process.start()
        far.close()
        self._lock, self._unsent = threading.Lock(), [arguments]

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        with self._lock:
            try:
                if self._unsent:
                    self._pipe.send(self._unsent.pop())
                self._pipe.send((method, arguments))
                result, error = self._pipe.recv()
            except (EOFError, OSError):
                raise WorkerError("the model's process has ended, perhaps for lack of memory") from None
        if error:
            raise error
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Any, name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(NICENESS[name])
    # Advice for one finished training would come after every photo.
    logging.getLogger("pliant").addHandler(logging.NullHandler())
    from pliant.numerics.blas import one_blas_thread

    kind, job = getattr(import_module("pliant.labelling.models"), name), None
    arguments = pipe.recv()
    while True:
        try:
            method, given = pipe.recv()
        except (EOFError, OSError):
            return
        try:
            with one_blas_thread():
                job = job or kind(*arguments)
                pipe.send((getattr(job, method)(*given), None))
        except PliantError as error:
            pipe.send((None, error))
        except Exception as error:
            pipe.send((None, PliantError(f"{type(error).__name__}: {error}")))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
