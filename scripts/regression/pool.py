"""Share work out among threads, each of which makes its calls in a worker, here or on Dask."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from tqdm import tqdm

from popcheck.model.errors import InputError
from popcheck.scripts.regression.worker import Lost, Worker
from popcheck.tb.sim.jobs import cores

T = TypeVar("T")
U = TypeVar("U")
_CONNECT_SECONDS = 30


class WorkerPool:
    def __init__(self, threads: ThreadPoolExecutor, client: Any, progress: bool) -> None:
        self._threads, self._client, self._progress = threads, client, progress
        self._workers: dict[int, Worker] = {}
        self._closing = threading.Event()

    def map(self, function: Callable[[T], U], items: Iterable[T], unit: str) -> list[U]:
        """`function` runs in a thread of this process, and hands its heavy work to `call`."""
        futures = [self._threads.submit(function, item) for item in items]
        quiet = None if self._progress else True  # None: unless there is a terminal
        bar = tqdm(futures, unit=unit, delay=2, leave=False, disable=quiet)
        return [future.result() for future in bar]

    def call(self, task: Callable[[], T], timeout: float) -> T:
        """A task whose worker dies gets one more try. Raises `Lost` if there is no answer."""
        try:
            return self._call(task, timeout)
        except Lost as lost:
            if lost.cause != "worker":
                raise
        return self._call(task, timeout)

    def _call(self, task: Callable[[], T], timeout: float) -> T:
        try:
            if self._client:
                return self._call_dask(task, timeout)
            worker = self._workers.setdefault(threading.get_ident(), Worker())
            return worker.call(task, timeout, self._closing.is_set)
        except Lost:
            if self._closing.is_set():
                raise CancelledError from None  # an interruption is not a verdict
            raise

    def _call_dask(self, task: Callable[[], T], timeout: float) -> T:
        from distributed import KilledWorker

        future = self._client.submit(_on_dask, _Opaque(task), timeout, pure=False)
        while not self._closing.is_set():
            try:
                with suppress(TimeoutError):
                    answer: T = future.result(0.2)
                    return answer
            except KilledWorker as error:
                raise Lost("worker", str(error)) from None
            except CancelledError:
                raise ConnectionError("lost the Dask scheduler; run again to resume") from None
        future.cancel()
        raise CancelledError

    def close(self) -> None:
        self._closing.set()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            worker.close()


class _Opaque:
    """Keeps Dask from looking inside a task for parts of its own graph."""

    def __init__(self, task: Callable[[], Any]) -> None:
        self.task = task


def _on_dask(wrapped: _Opaque, timeout: float) -> Any:
    from distributed import get_worker

    host = get_worker()
    state = host.state.tasks[host.get_current_task()]
    with closing(Worker()) as worker:
        return worker.call(wrapped.task, timeout, lambda: state.state == "cancelled")


@contextmanager
def open_pool(
    workers: int | None, dask: str | None = None, progress: bool = False
) -> Iterator[WorkerPool]:
    """At most `workers` calls run at once: by default one for each core, or each Dask thread."""
    if workers is not None and workers < 1:
        raise InputError(f"--workers {workers}: give 1 or more")
    with _connected(dask) as client:
        count = workers or (sum(client.nthreads().values()) if client else cores())
        with closing(WorkerPool(ThreadPoolExecutor(count), client, progress)) as pool:
            yield pool


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask {address}: no scheduler answers there ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, _CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"--dask {address}: no workers; start `dask worker`") from None
        yield client
