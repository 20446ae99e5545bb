"""A process that makes calls for its parent, and that leaves nothing behind however either ends.

It leads a session, to which its compilers and simulators belong even after it has died.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from popcheck.model.errors import InputError
from popcheck.tb.sim.processes import kill_session, python_path

T = TypeVar("T")


class Lost(Exception):
    """A call gave no answer. The `cause` is "timeout", "worker" or "error"."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause, self.detail = cause, detail


class Worker:
    """The process starts with the first call, and again after one that is lost."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, task: Callable[[], T], timeout: float, abandoned: Callable[[], bool]) -> T:
        if not self._process:
            self._start()
        deadline = time.monotonic() + timeout
        try:
            self._pipe.send(task)
            while not self._pipe.poll(0.1):
                if abandoned() or time.monotonic() > deadline:
                    self.close()
                    raise Lost("timeout", f"no answer in {timeout:g} s")
            answer: T | Exception = self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            raise Lost("worker", "the worker process died") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._process:
            kill_session(self._process.pid)
            self._process.communicate()
            self._pipe.close()
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._process = None

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        self._scratch = tempfile.mkdtemp(prefix="popcheck-")
        env = {"PYTHONPATH": python_path(), "TMPDIR": self._scratch, "OPENBLAS_NUM_THREADS": "1"}
        call = f"from {__name__} import serve; serve({theirs.fileno()})"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", call],
                stdin=subprocess.PIPE,
                env=os.environ | env,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )


def serve(descriptor: int) -> None:
    def follow_the_parent() -> None:
        os.read(0, 1)  # it never writes, so this returns when it has died
        kill_session(os.getpid())
        shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
        os._exit(1)

    threading.Thread(target=follow_the_parent).start()
    pipe = Connection(descriptor)
    with suppress(EOFError, OSError):
        while True:
            message = pipe.recv_bytes()
            pipe.send(_answer(message))


def _answer(message: bytes) -> object:
    try:
        return pickle.loads(message)()  # from our parent, through a pipe that only we hold
    except InputError as error:
        return error
    except Exception:
        return Lost("error", traceback.format_exc()[-2000:])
