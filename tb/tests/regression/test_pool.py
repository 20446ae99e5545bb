"""Workers that die, hang or raise."""

import os
import subprocess
from functools import partial

import psutil
import pytest

from popcheck.scripts.regression.pool import open_pool
from popcheck.scripts.regression.worker import Lost


def shell(script, folder):
    return partial(subprocess.check_output, script, shell=True, cwd=folder)


def test_a_killed_worker_is_replaced_and_its_children_go_with_it(copy):
    script = "test -e pid || { sleep 600 & echo $! > pid; kill -9 $PPID; wait; }; echo again"
    with open_pool(1) as pool:
        assert pool.call(shell(script, copy.path), 200) == b"again\n"
        pid = int((copy.path / "pid").read_text())
        assert not psutil.pid_exists(pid) or copy.gone(psutil.Process(pid))


@pytest.mark.parametrize(
    ("task", "timeout", "cause"),
    [
        (partial(os._exit, 0), 200, "worker"),
        (shell("sleep 600", None), 0.2, "timeout"),
        (partial(int, "x"), 200, "error"),
    ],
)
def test_a_lost_call_does_not_harm_the_next(task, timeout, cause):
    with open_pool(1) as pool:
        with pytest.raises(Lost) as lost:
            pool.call(task, timeout)
        assert lost.value.cause == cause
        assert pool.call(partial(int, "7"), 200) == 7
