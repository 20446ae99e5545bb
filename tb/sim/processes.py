"""Child processes that end when their caller does, in whichever thread it runs."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Process: TypeAlias = "subprocess.Popen[bytes]"
_ABANDONED: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def started(
    command: Sequence[str | Path], cwd: Path, log: Path, env: Mapping[str, str]
) -> Iterator[Process]:
    """Run a command in a process group that dies with the block, however that ends."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def kill_session(leader: int) -> None:
    """Go round until none is left, since a compiler may start another meanwhile."""
    import psutil  # slow to import, and seldom needed

    found = True
    while found:
        found = False
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == leader and psutil.Process(pid).status() != "zombie":
                    os.kill(pid, signal.SIGKILL)
                    found = True


def python_path() -> str:
    """A PYTHONPATH with which a child imports what this process does, from any folder."""
    return os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)


def stop_if_abandoned() -> None:
    """Call this while waiting. Only the main thread hears Ctrl-C, so the others must ask."""
    if (abandoned := _ABANDONED.get()) and abandoned.is_set():
        raise CancelledError


def has_ended(process: Process) -> bool:
    """Waits a moment for it."""
    stop_if_abandoned()
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.02)
    return process.returncode is not None


def finish(command: Sequence[str | Path], cwd: Path, log: Path, env: Mapping[str, str]) -> int:
    """Run a command to its end, and give its exit status."""
    with started(command, cwd, log, env) as process:
        while not has_ended(process):
            pass
        return process.returncode


@contextmanager
def in_background(work: Callable[[], T]) -> Iterator[Future[T]]:
    """Do `work` in a thread. If it is unfinished when the block ends, its processes are killed."""
    abandoned = threading.Event()
    with ThreadPoolExecutor(1, initializer=_ABANDONED.set, initargs=(abandoned,)) as pool:
        try:
            yield pool.submit(work)
        finally:
            abandoned.set()
