"""`map_work` on a Dask cluster.

The function reaches each worker once, as a plugin, which the scheduler also gives to workers that join
later. Tasks carry only items and depend on nothing, so Dask can run them anywhere, and again if a worker
dies. Items travel in batches that take about `BATCH_SECONDS`, to spare the scheduler.
"""

import ctypes
import io
import os
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import distributed
from distributed.comm.addressing import get_address_host_port
from distributed.comm.core import CommClosedError

import pliant
from pliant.errors import ClusterError, PliantError

CONNECT_SECONDS = 10.0
WORKER_WAIT_SECONDS = 60.0
BATCH_SECONDS = 0.5
MAX_BATCH_ITEMS = 64
MAX_BATCH_BYTES = 16 << 20


def connect(address: str) -> Any:
    """A `distributed.Client` of the scheduler at `address`, such as "tcp://10.0.0.5:8786"."""
    try:
        get_address_host_port(address)  # the client would hang on a malformed address
    except (ValueError, NotImplementedError) as error:
        raise ClusterError(f"{address!r} is not a scheduler address such as tcp://HOST:8786") from error
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(f"{address}: cannot reach a Dask scheduler: {error}") from error


def map_on_cluster(function: Callable[[Any], Any], items: Iterable[Any], client: Any) -> Iterator[Any]:
    """Yield `function(item)` in the order of `items`, each exactly once."""
    items, name = iter(items), f"pliant-{uuid.uuid4().hex}"
    pending: deque[Any] = deque()
    with _explained(client):
        threads = _threads(client)
        _install(client, _Function(_Parcel.of(function)), name)
    batch_size, counted = 1, time.monotonic()
    try:
        while True:
            while len(pending) < 3 * threads and (batch := list(islice(items, batch_size))):
                parcel = _Parcel.of(batch)
                with _explained(client):
                    pending.append(client.submit(_run_batch, name, parcel, key=f"pliant-{uuid.uuid4().hex}"))
            if not pending:
                return
            with _explained(client):
                finished = _next_finished(client, pending)
                if time.monotonic() - counted > 10:  # the cluster may have grown
                    threads, counted = max(threads, _threads(client)), time.monotonic()
            for pickled, error, seconds in finished:
                results = pickle.loads(pickled)
                yield from results
                if error:
                    raise error
                load = max(seconds / BATCH_SECONDS, max(len(pickled), len(parcel.data)) / MAX_BATCH_BYTES)
                batch_size = max(1, min(int(len(results) / load), 2 * len(results), MAX_BATCH_ITEMS))
    finally:
        with suppress(Exception):  # the scheduler may be gone, and the first error is the one to tell
            if client.status == "running":
                client.cancel(list(pending))
                client.unregister_worker_plugin(name)


class _Parcel(NamedTuple):
    """A pickled value, and the files that it names with their sizes on the sender's machine."""

    data: bytes
    files: dict[str, int]

    @classmethod
    def of(cls, value: object) -> "_Parcel":
        files = {}

        class Packer(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: object) -> Any:
                if not isinstance(part, Path):
                    return super().reducer_override(part)
                path = part.absolute()  # workers have their own current folder
                if (size := _file_size(path)) is not None:
                    files[str(path)] = size
                return Path, (str(path),)

        buffer = io.BytesIO()
        Packer(buffer).dump(value)
        return cls(buffer.getvalue(), files)

    def open(self) -> Any:
        for path, size in self.files.items():
            if _file_size(Path(path)) != size:
                raise ClusterError(
                    f"{path}: the worker {distributed.get_worker().address} cannot see this file; "
                    "every worker needs the same files under the same paths"
                )
        return pickle.loads(self.data)


def _file_size(path: Path) -> int | None:
    try:
        return path.stat().st_size if path.is_file() else None
    except OSError:
        return None


class _Function(distributed.WorkerPlugin):
    def __init__(self, parcel: _Parcel) -> None:
        self.parcel = parcel
        self.version = pliant.__version__
        self.function: Callable[[Any], Any] | None = None

    def load(self) -> Callable[[Any], Any]:
        """Unpickled by the first task, not on arrival, which would hold up the worker's event loop."""
        if self.function is None:
            if self.version != pliant.__version__:
                raise ClusterError(f"a worker has pliant {pliant.__version__}; it needs {self.version}")
            _keep_freed_buffers()
            self.function = self.parcel.open()
        return self.function


def _keep_freed_buffers() -> None:
    """Dask has glibc hand every freed array back at once, and faulting them in again slows detection."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536":
        with suppress(OSError, AttributeError, TypeError):  # not glibc
            mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
            # As far as glibc raises them when left alone.
            mallopt(mmap_threshold, 32 << 20)
            mallopt(trim_threshold, 64 << 20)


def _run_batch(name: str, parcel: _Parcel) -> tuple[bytes, PliantError | None, float]:
    """The pickled results up to the first error, that error, and the time taken."""
    started, results, failure = time.perf_counter(), [], None
    try:
        plugin: Any = distributed.get_worker().plugins[name]
        function = plugin.load()
        for item in parcel.open():
            results.append(function(item))
    except PliantError as error:
        failure = error
    return cloudpickle.dumps(results), failure, time.perf_counter() - started


def _install(client: Any, plugin: _Function, name: str) -> None:
    try:
        client.register_plugin(plugin, name=name)
    except OSError:  # a worker died on the way; by now the scheduler has dropped it
        client.register_plugin(plugin, name=name)


def _threads(client: Any) -> int:
    """The threads of all workers, once there is one."""
    deadline = time.monotonic() + WORKER_WAIT_SECONDS
    while not (threads := sum(client.nthreads().values())):
        if time.monotonic() > deadline:
            raise ClusterError(f"{_address(client)}: has had no workers for {WORKER_WAIT_SECONDS:.0f} s")
        time.sleep(0.2)
    return threads


def _next_finished(client: Any, pending: deque[Any]) -> list[Any]:
    """Wait for the oldest task, and take the results of all the oldest that are done."""
    while not pending[0].done():
        try:
            pending[0].exception(timeout=2)
        except TimeoutError:
            _threads(client)
    finished = [pending.popleft()]
    while pending and pending[0].status == "finished":
        finished.append(pending.popleft())
    return client.gather(finished)


@contextmanager
def _explained(client: Any) -> Iterator[None]:
    address = _address(client)
    if client.status != "running":
        raise ClusterError(f"{address}: lost the connection to the scheduler")
    try:
        yield
    except distributed.KilledWorker as error:
        raise ClusterError(f"{address}: one task killed several workers; they may lack memory") from error
    except ImportError as error:
        raise ClusterError(f"{address}: {error}; install pliant on the scheduler and the workers") from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ClusterError(f"{address}: lost the connection to the scheduler") from error


def _address(client: Any) -> str:
    return str(getattr(client.scheduler, "address", "the Dask cluster"))
