"""Correct designs in another style pass, and each faulty one fails with the right check named."""

import json
import shlex

import numpy as np
import pytest

import popcheck
from popcheck.scripts import cli
from popcheck.scripts.reports.text import verdict
from popcheck.tb.targets.foreign.settings import SKIPPABLE


def test_the_correct_design_passes_and_its_pins_give_the_scores(mvu, folder, sim, capsys):
    x = np.random.default_rng(0).integers(4, size=(40, 6))
    np.save(folder / "x.npy", x)
    options = ["--data", folder / "x.npy", "--sim", sim, "--out", folder / "out"]

    assert cli.run(list(map(str, ["verify", "--dut", mvu(cycles=4), *options]))) == 0

    sums = x @ np.load(folder / "w.npy").T
    expected = (sums[:, :, None] >= np.load(folder / "t.npy")).sum(axis=2)
    np.testing.assert_array_equal(np.load(folder / "out/outputs.npz")["scores"], expected)
    report = json.loads((folder / "out/report.json").read_text())
    assert (report["cycles_per_frame"], report["warnings"]) == (4, [])
    assert {"tlast", "cycles_per_frame", "surplus_beat"} <= set(report["checks"])
    assert report["coverage"]["on a threshold"] == {"hit": 12, "reachable": 12}
    assert all(bins["hit"] == bins["reachable"] for bins in report["coverage"].values())
    assert "PASSED: mvu" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("WEIGHT_STALL", "surplus_beat"),
        ("DROPS_RESULT", "valid_held"),
        ("FIRST_DOUBLED", "output_data"),
        ("SLOW_DEADLOCK", "hang"),
        ("FULL_DEADLOCK", "hang"),
        ("NO_TLAST", "tlast"),
        ("FIRST_FRAME", "output_data"),
        ("KEEPS_WEIGHTS", "output_data"),
        ("WAITS_ON_READY", "valid_waits_on_ready"),
        pytest.param("LATE_BEAT", "surplus_beat", marks=pytest.mark.slow),
        pytest.param("LOUD_RESET", "quiet_in_reset", marks=pytest.mark.slow),
        pytest.param("STRICT_COMPARE", "output_data", marks=pytest.mark.slow),
        pytest.param("READS_PADDING", "output_data", marks=pytest.mark.slow),
    ],
)
def test_a_faulty_design_fails_the_right_check(mvu, sim, fault, check):
    report = popcheck.verify_dut(mvu(fault), sim=sim, limit=32, workers=1)

    assert not report.passed
    assert report.first_failure.check == check
    assert (report.first_failure.run == "changing weights") == (fault == "KEEPS_WEIGHTS")
    assert ("the weights stream never stalls" in (report.hint or "")) == (fault == "WEIGHT_STALL")
    if fault.startswith("FIRST"):
        assert (report.first_failure.frame == 0) == (fault == "FIRST_DOUBLED")


def test_a_missing_memory_file_is_an_error_and_not_zeros(mvu, sim):
    report = popcheck.verify_dut(mvu(memories=["fault.hex"]), sim=sim, limit=8, workers=1)

    assert report.first_failure.check == "memory_image"
    assert "the steps.hex" in report.first_failure.actual


@pytest.mark.slow
def test_data_that_gives_one_output_draws_a_warning(mvu, sim):
    (warning,) = popcheck.verify_dut(mvu(), np.zeros((4, 6)), sim=sim).warnings

    assert "same output" in warning


@pytest.mark.slow
def test_a_short_memory_file_is_an_error(mvu, folder, sim):
    (folder / "mem/the steps.hex").write_text("fd\n0\n")

    assert popcheck.verify_dut(mvu(), sim=sim, limit=8).first_failure.check == "memory_image"


@pytest.mark.slow
def test_a_design_slower_than_promised_fails(mvu, sim):
    failure = popcheck.verify_dut(mvu(cycles=3), sim=sim, limit=8).first_failure

    assert (failure.check, failure.expected, failure.actual) == ("cycles_per_frame", 3, 4)


@pytest.mark.slow
def test_a_strict_comparison_passes_once_it_is_declared(mvu, sim):
    assert popcheck.verify_dut(mvu("STRICT_COMPARE", matrix={"compare": ">"}), sim=sim, limit=8)


@pytest.mark.slow
def test_ready_that_depends_on_valid_gives_the_same_handshakes_in_both_modes(mvu, sim):
    path = mvu(matrix={"weights": None})
    burst, lockstep = (
        popcheck.verify_dut(path, sim=sim, limit=32, mode=mode) for mode in ("burst", "lockstep")
    )

    assert burst.passed and lockstep.passed
    assert burst.handshakes == lockstep.handshakes


@pytest.mark.slow
def test_the_correct_design_passes_on_every_seed(mvu, sim, seeds):
    path = mvu(matrix={"weights": None})
    reports = [popcheck.verify_dut(path, sim=sim, seed=s, limit=16, workers=1) for s in seeds]

    assert [report.first_failure for report in reports if not report.passed] == []
    assert len({report.handshakes for report in reports}) == len(seeds)


def test_a_fixed_latency_design_takes_a_sample_every_clock(net, sim):
    report = popcheck.verify_dut(net(), sim=sim, limit=32, workers=1)

    assert report.passed, report.first_failure
    assert (report.cycles_per_frame, report.latency_cycles) == (1, 3)
    assert "valid_held" not in report.checks


@pytest.mark.parametrize("fault", ["MISALIGNED", "WIDE_CUT"])
def test_a_faulty_fixed_latency_design_fails(net, sim, fault):
    report = popcheck.verify_dut(net(fault), sim=sim, limit=32, workers=1)

    assert report.first_failure.check == "output_data"


@pytest.mark.parametrize("latency", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_a_wrong_latency_fails(net, sim, latency):
    report = popcheck.verify_dut(net(latency=latency), sim=sim, limit=32, workers=1)

    assert report.first_failure.check in ("output_data", "unknown_value")


@pytest.mark.slow
def test_a_bus_of_2049_bits_arrives_whole_over_vpi(net, sim):
    assert popcheck.verify_dut(net(), sim=sim, limit=32, mode="lockstep")


@pytest.mark.slow
def test_the_replay_command_fails_alike_and_writes_waves(mvu, folder, sim):
    x, out = np.random.default_rng(0).integers(4, size=(20, 6)), folder / "my out"
    report = popcheck.verify_dut(mvu("DROPS_RESULT"), x, sim=sim, seed=5, out=out)

    assert cli.run(shlex.split(report.replay)[1:]) == 1

    failure = json.loads((out / "report.json").read_text())["first_failure"]
    assert (failure["check"], failure["cycle"]) == ("valid_held", report.first_failure.cycle)
    assert (out / "waves.fst").stat().st_size > 1000


def test_a_design_passes_under_the_assumption_that_it_needs_and_the_verdict_says_so(mvu, sim):
    def said(fault, **changes):
        return verdict(popcheck.verify_dut(mvu(fault, **changes), sim=sim, limit=8, workers=1))

    steady = said("WEIGHT_STALL", weights={"stalls": False})
    assert steady.startswith("PASSED") and "assumed: the weights stream never stalls" in steady
    assert said("WEIGHT_STALL", output={"stalls": False}).startswith("FAILED")
    assert said("NO_TLAST", skip="tlast").endswith("skipped: tlast")
    assert said("STRICT_COMPARE", skip=list(SKIPPABLE)).startswith("FAILED")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "changes"),
    [
        ("DROPS_RESULT", {"output": {"stalls": False}}),
        ("SLOW_DEADLOCK", {"input": {"stalls": False}, "reset": {"in_mid_frame": False}}),
        ("LOUD_RESET", {"skip": "quiet_in_reset"}),
        ("WAITS_ON_READY", {"skip": ["valid_waits_on_ready", "valid_held"]}),
    ],
)
def test_each_waiver_lets_its_fault_pass(mvu, sim, fault, changes):
    report = popcheck.verify_dut(mvu(fault, **changes), sim=sim, limit=8, workers=1)

    assert report.passed, verdict(report)
    assert ("quiet_in_reset" in report.checks) == (fault != "LOUD_RESET")


def test_a_threshold_failure_shows_the_sum_and_the_threshold(mvu, folder, sim):
    failure = popcheck.verify_dut(mvu("STRICT_COMPARE"), sim=sim, limit=32, workers=1).first_failure

    assert failure.sum == failure.threshold in np.load(folder / "t.npy")[failure.channel]
    assert f"(the sum is {failure.sum}, and the threshold {failure.sum})" in str(failure)
