"""`popcheck regress`, run as a user would, on sound RTL and on broken RTL."""

import json
import shlex
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError
from popcheck.model.io.storage import save_network
from popcheck.model.layers.argmax import Argmax
from popcheck.model.network import Network
from popcheck.scripts.regression.execution import execute
from popcheck.scripts.regression.matrix import read_matrix

QUICK = "[[corner]]\nname = 'argmax_signed'\n"
ENDLESS = QUICK + "mode = 'lockstep'\nlimit = 1000000\n"
MODEL = "[[model]]\nmodel = 'net.npz'\ndata = 'x.npy'\ntarget_cycles = 3\n"


def write_model(folder):
    """Only frame 37 has a tie for the greatest value."""
    save_network(Network((Argmax(7, DataType.of(2, signed=True)),)), folder / "net.npz")
    x = np.eye(7, dtype=np.int8)[np.arange(60) % 7]
    x[37, 5] = 1
    np.save(folder / "x.npy", x)


@pytest.mark.slow
@pytest.mark.parametrize(
    "stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_a_stopped_run_leaves_nothing_behind_and_resumes(copy, sim, stop):
    run = copy.regress(QUICK + ENDLESS, "--workers", 1, "--sim", sim)
    copy.until(lambda: list(copy.out.glob("done/*")) or run.poll() is not None)
    copy.simulator_under(run)
    family = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(stop)
    assert run.wait() != 0
    copy.until(lambda: all(map(copy.gone, family)))
    assert not list((copy.path / "scratch").iterdir()) and not list(copy.out.glob("report*"))

    assert copy.regress(QUICK, "--sim", sim).wait() == 0
    assert [job["resumed"] for job in copy.report["jobs"]] == [True]
    if sim == "verilator":
        line = copy.report["coverage"]["line"]
        assert 0 < line["hit"] < line["reachable"]
        assert "popcheck_argmax.sv" in (copy.out / "coverage.info").read_text()


def test_a_killed_simulator_fails_its_job_alone(copy, sim):
    run = copy.regress(ENDLESS + QUICK, "--workers", 1, "--sim", sim)
    copy.simulator_under(run).kill()
    assert run.wait() == 1
    assert [job["cause"] for job in copy.report["jobs"]] == ["simulator", None]


def test_a_job_that_takes_too_long_fails(copy, sim):
    assert copy.regress(ENDLESS, "--timeout", 0.5, "--sim", sim).wait() == 1
    assert list(copy.report["causes"]) == ["timeout"]


def test_a_design_that_cannot_be_built_is_a_failure(copy, sim):
    assert copy.regress("[[mvtu]]\nrows = 2\ncolumns = 2\npe = 3", "--sim", sim).wait() == 1
    assert "PE must be" in copy.report["jobs"][0]["failure"]


@pytest.mark.slow
def test_a_fault_outdates_passes_and_is_cut_down_to_one_frame_that_replays(copy, sim):
    write_model(copy.path)
    assert copy.regress(MODEL, "--sim", sim).wait() == 0
    copy.edit("argmax", "VALUE_W] > earlier", "VALUE_W] >= earlier")

    assert copy.regress(MODEL + QUICK, "--workers", 1, "--sim", sim).wait() == 1

    jobs = copy.report["jobs"]
    assert copy.report["causes"] == {"output_data in Argmax": [job["name"] for job in jobs]}
    assert [job["replay_frames"] for job in jobs] == [1, 1]
    words = shlex.split(jobs[0]["replay"])
    kept = np.load(words[words.index("--data") + 1])["x"]
    assert kept.tolist() == np.load(copy.path / "x.npy")[[37]].tolist()
    assert copy.popcheck(*words[1:]).wait() == 1
    replayed = Path(words[words.index("--out") + 1], "report.json")
    assert json.loads(replayed.read_text())["first_failure"]["run"] == "data"


@pytest.mark.slow
def test_a_dask_cluster_needs_no_shared_folder_and_survives_a_killed_worker(copy, sim):
    pytest.importorskip("distributed")
    local = ("--host", "127.0.0.1", "--no-dashboard")
    contact = copy.path / "scheduler.json"
    scheduler = ("-m", "distributed.cli.dask_scheduler", "--port", 0, "--scheduler-file", contact)
    copy.python(*scheduler, *local, "--dashboard-address", "127.0.0.1:0")
    copy.until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    address = json.loads(contact.read_text())["address"]

    def start_worker(name):
        (copy.path / name).mkdir()
        worker = ("-m", "distributed.cli.dask_worker", address, "--nthreads", 1, "--no-nanny")
        return copy.python(
            *worker, *local, "--dashboard-address", "127.0.0.1:0", cwd=copy.path / name
        )

    write_model(copy.path)
    doomed = start_worker("first")
    run = copy.regress(MODEL + "seeds = 3", "--dask", address, "--workers", 2, "--sim", sim)
    simulator = copy.simulator_under(doomed)
    simulator.suspend()
    for name in ("net.npz", "x.npy"):
        (copy.path / name).unlink()
    other = start_worker("second")
    copy.simulator_under(other)
    doomed.kill()

    assert run.wait() == 0
    assert [job["frames"] for job in copy.report["jobs"]] == [60] * 3
    assert copy.gone(simulator)

    run = copy.regress(ENDLESS, "--dask", address, "--sim", sim)
    simulator = copy.simulator_under(other)
    run.send_signal(signal.SIGINT)
    copy.until(lambda: copy.gone(simulator))


def test_a_worker_with_other_code_is_refused(tmp_path, sim):
    (tmp_path / "matrix.toml").write_text(QUICK)
    with pytest.raises(InputError, match="differs"):
        execute(read_matrix(tmp_path / "matrix.toml", sim)[0], "another hash")
