"""Stop work in this process that takes too long, or too much memory."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from popcheck.tb.formal.prover.gates import Unprovable
from popcheck.tb.options import Effort

_TICK_SECONDS = 0.1


@contextmanager
def limited(effort: Effort) -> Iterator[None]:
    """Raises `Unprovable` in the block, which must run in the main thread."""
    deadline, process = time.monotonic() + effort.timeout, psutil.Process()

    def check(*_: object) -> None:
        if time.monotonic() > deadline:
            raise Unprovable(f"out of time after {effort.timeout:g} s; raise --timeout")
        if process.memory_info().rss > effort.memory * 2**30:
            raise Unprovable(f"out of memory at {effort.memory:g} GB; raise --memory")

    before = signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield
    except MemoryError:
        raise Unprovable("out of memory") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
