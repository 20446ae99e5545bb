"""However a run ends, it ends at once and leaves no simulator behind."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import popcheck
from popcheck.tb.sim.processes import finish, in_background


def wait_for(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("it never happened")


def test_ctrl_c_kills_what_another_thread_started(tmp_path):
    command = ["sh", "-c", "echo $$; exec sleep 100000"]
    log = tmp_path / "log"
    with (
        pytest.raises(KeyboardInterrupt),
        in_background(lambda: finish(command, tmp_path, log, os.environ)),
    ):
        pid = int(wait_for(lambda: log.exists() and log.read_text()))
        raise KeyboardInterrupt
    assert not psutil.pid_exists(pid)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGKILL])
def test_a_simulator_does_not_outlive_a_python_caller(sim, sent, tmp_path):
    call = f"import popcheck; popcheck.verify_mvtu(2, 3, limit=10**7, workers=1, sim={sim!r})"
    env = os.environ | {
        "PYTHONPATH": str(Path(popcheck.__file__).parents[1]),
        "TMPDIR": str(tmp_path),
    }
    with subprocess.Popen([sys.executable, "-c", call], env=env) as caller:

        def simulators():
            try:
                children = psutil.Process(caller.pid).children()
                return [each for each in children if "+popcheck_job" in " ".join(each.cmdline())]
            except psutil.NoSuchProcess:
                return []

        (simulator,) = wait_for(simulators)
        caller.send_signal(sent)
    wait_for(lambda: not simulator.is_running() or simulator.status() == "zombie")


@pytest.mark.slow
def test_a_temporary_folder_may_have_a_space(sim, tmp_path, monkeypatch):
    (scratch := tmp_path / "my temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    top = f"t{abs(hash(tmp_path))}"  # so that it is built
    assert popcheck.verify_mvtu(2, 3, limit=2, top=top, mode="burst", sim=sim)
