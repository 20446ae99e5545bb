"""Exit codes, files and messages, as a user meets them."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import popcheck
from popcheck import Network
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.sources import Agreement, Difference, Model
from popcheck.model.synthetic import random_matvec
from popcheck.scripts.cli import run
from popcheck.tb.targets import bench as verification

NASTY = '<script>alert("x")</script> & \x01'
LAYER = replace(random_matvec(np.random.default_rng(0), 3, 4, out_type=None), origin=NASTY)
NETWORK = Network((LAYER,), classes=(NASTY, "b", "c"))
X = BIPOLAR.random(np.random.default_rng(1), (30, 4))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "a b\u00e9").mkdir()
    monkeypatch.chdir(tmp_path / "a b\u00e9")
    popcheck.save_network(NETWORK, "net.npz")
    np.savez("data.npz", x=X, y=NETWORK.predict(X)[1])
    return tmp_path / "a b\u00e9"


def in_a_process(code, **env):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | env
    )


def test_verify_writes_its_files(sim, here, capsys):
    assert (
        run(["verify", "net.npz", "--data", "data.npz", "--sim", sim, "--seed", "4", "--out", "o"])
        == 0
    )
    assert "PASSED: net: model = RTL on 30 frames" in capsys.readouterr().out
    report = json.loads((here / "o/report.json").read_text())
    contract = {"passed": True, "seed": 4, "frames": 30, "mismatches": 0, "source_mismatches": 0}
    contract |= {"source_ties": 0, "accuracy": 1, "cycles_per_frame": 12, "first_failure": None}
    assert report.items() >= contract.items()
    assert report["latency_cycles"] == 12 + 2 and report["cycles"] > 30 * 12
    assert np.array_equal(np.load("o/outputs.npz")["scores"], LAYER(X))
    assert ElementTree.parse("o/junit.xml").find("testsuite").get("failures") == "0"


def test_users_text_stays_text_in_the_reports(sim, here):
    popcheck.verify(Model(NETWORK, NASTY), "data.npz", sim=sim, out="o")
    assert "<script" not in (here / "o/report.html").read_text()
    assert ElementTree.parse("o/junit.xml").find("testsuite").get("name") == NASTY[:-1] + "?"


def test_predict_and_build(here, capsys):
    assert run(["predict", "net.npz", "--data", "data.npz", "--out", "p"]) == 0
    assert "accuracy 100.00%" in capsys.readouterr().out
    assert np.array_equal(np.load("p/outputs.npz")["scores"], LAYER(X))
    assert run(["build", "net.npz", "--data", "data.npz", "--top", "mine", "--out", "b"]) == 0
    names = (here / "b/files.f").read_text().split()
    assert names[-1] == "mine.sv" and all((here / "b" / name).exists() for name in names)
    assert len((here / "b/vectors/output.mem").read_text().split()) == 30 * 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("verify gone.npz", "gone.npz: no such file"),
        ("verify data.npz", "data.npz: has no array 'n_layers'"),
        ("verify .", "not a BNN-PYNQ parameter folder"),
        ("verify net.npz --data net.npz", "name the inputs x"),
        ("verify net.npz --data wide.npy", "wide.npy: the data has shape (2, 5)"),
        ("verify net.npz --data data.npz --input-scale 2", "data.npz: inputs must be -1 or +1"),
        ("verify net.npz --rtl .", "has no design.json"),
        ("verify net.npz --stall 1", "--stall"),
        ("verify net.npz --limit 0", "--limit"),
        ("verify net.npz --target-cycles 0", "needs at least 1 cycles"),
        ("verify net.npz --folding data.npz", "cannot be read as JSON"),
        ("verify net.npz --out net.npz", "choose another --out"),
        ("mvtu 4 4 --pe 5", "PE must be a whole number from 1 to 4"),
        ("mvtu 4 4 --weight-type FLOAT", "unknown type"),
        ("setup vivado", "unknown tool"),
    ],
)
def test_bad_input_gives_exit_2_and_the_cause(arguments, cause, capsys):
    np.save("wide.npy", np.ones((2, 5)))
    assert run(arguments.split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("command", [["doctor"], ["verify", "net.npz"]])
def test_a_missing_tool_gives_exit_2(here, command):
    code = f"from popcheck.scripts.cli import run; raise SystemExit(run({command}))"
    ran = in_a_process(code, PATH="", POPCHECK_TOOLS=str(here / "none"), POPCHECK_OFFLINE="1")
    assert (ran.returncode, "popcheck setup verilator" in ran.stderr) == (2, True)


def test_verify_needs_no_torch_and_demo_says_that_it_does(sim):
    code = "import sys; sys.modules['torch'] = None; from popcheck.scripts.cli import run; "
    ran = in_a_process(code + f"print(run(['verify', 'net.npz', '--sim', '{sim}']), run(['demo']))")
    assert ran.stdout.endswith("0 2\n") and ".[train]" in ran.stderr


@pytest.mark.parametrize(
    ("name", "at_start", "status"),
    [("SIGTERM", "SIG_DFL", 130), ("SIGHUP", "SIG_DFL", 130), ("SIGHUP", "SIG_IGN", 0)],
)
def test_a_signal_unwinds_the_run_unless_under_nohup(name, at_start, status):
    ran = in_a_process(
        f"from signal import *; from popcheck.scripts import cli; signal({name}, {at_start}); "
        f"cli.run = lambda: raise_signal({name}); raise SystemExit(cli.main())"
    )
    assert ran.returncode == status


def test_an_earlier_pass_does_not_outlive_a_run_that_dies(sim, here, monkeypatch):
    assert popcheck.verify(NETWORK, sim=sim, out="o")
    monkeypatch.setattr(verification, "perform_all", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        popcheck.verify(NETWORK, sim=sim, out="o")
    assert not list(here.glob("o/[a-z]*"))


def test_someone_elses_report_is_left_alone(here, capsys):
    (here / "report.json").write_text("mine")
    assert run(["verify", "net.npz", "--out", "."]) == 2
    assert (here / "report.json").read_text() == "mine"


def test_two_runs_at_once(sim):
    with ThreadPoolExecutor(2) as pool:
        assert all(
            pool.map(lambda _: popcheck.verify(NETWORK, sim=sim, out="o", top="twice"), range(2))
        )


def test_outputs_do_not_depend_on_the_number_of_processes(sim, monkeypatch):
    monkeypatch.setattr("popcheck.tb.stimulus.plan._SHARD_CYCLES", 1)
    monkeypatch.setattr("popcheck.tb.sim.jobs._WORTH_A_PROCESS", 1)
    x = np.tile(X, (8, 1))
    one, two = (popcheck.verify(NETWORK, x, sim=sim, workers=n) for n in (1, 2))
    assert sum(each["name"] == "data" for each in two.runs) > 1
    assert one.handshakes == two.handshakes and np.array_equal(two.scores, LAYER(x))


def test_a_source_that_differs_fails_the_run(sim):
    class OffByOne:
        name = "trainer"

        def compare(self, network, x):
            return Agreement(network.predict(x)[1], 1, 0, Difference("layer0", 7, 0, 3, 2))

    report = popcheck.verify(Model(NETWORK, sources=(OffByOne(),)), X, sim=sim)
    assert (report.passed, report.mismatches, report.source_mismatches) == (False, 0, 1)
    assert (report.first_failure.check, report.first_failure.frame) == ("source_mismatch", 7)


@pytest.mark.slow
def test_the_demo(sim):
    report = popcheck.demo(sim=sim, out="o")
    assert report.passed and report.mode == "lockstep"
    assert report.accuracies["PyTorch"] == report.accuracy >= 0.9
