"""Each style of interface: its draft runs as it stands, and its faults fail the right check."""

import sys

import numpy as np
import pytest

import popcheck
from popcheck.model.datatypes import DataType
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Network
from popcheck.scripts.reports.text import verdict

WEIGHTS = np.array([[1, -2, 0, 1], [-1, 1, -2, 0]])
NETWORK = Network((MatVec(WEIGHTS, DataType.of(2, True), DataType.of(4)),))
slow = pytest.mark.slow


@pytest.fixture
def style(folder, describe, sim):
    def verify(top, fault=None, model=NETWORK, edits=(), **options):
        describe({}, fault)
        path = folder / f"{top}/dut.toml"
        if not path.exists():
            popcheck.draft_dut([folder / "styles.v"], top=top, out=path.parent, sim=sim)
        text = path.read_text()
        for old, new in dict(edits).items():
            assert old in text
            text = text.replace(old, new)
        path.with_name("edited.toml").write_text(text)
        options = {"sim": sim, "limit": 64, "workers": 1} | options
        return popcheck.verify_dut(path.with_name("edited.toml"), model=model, **options)

    return verify


@pytest.mark.parametrize(
    ("top", "found"),
    [
        pytest.param("valid_only", "4 x UINT4 and the output as 2 x INT8", marks=slow),
        ("start_done", "assumed: the input is held until done"),
        ("hls", "4 x UINT4 and the output as 2 x INT8"),
        pytest.param(
            "spread", "4 x UINT8 and the output as 2 x INT16, at a latency of 3", marks=slow
        ),
        pytest.param("kept", "2 x UINT8 and the output as 1 x INT16", marks=slow),
        ("written", "4 x UINT4 and the output as 2 x INT8"),
    ],
)
def test_a_draft_runs_as_it_stands_on_every_seed(style, seeds, top, found):
    said = {verdict(style(top, seed=seed)) for seed in seeds}

    assert len(said) == 1 and all(each.startswith("PASSED") and found in each for each in said)


@pytest.mark.parametrize(
    ("top", "fault", "check"),
    [
        pytest.param("valid_only", "NEEDS_A_GAP", "output_data", marks=slow),
        pytest.param("valid_only", "LATE_BEAT", "surplus_beat", marks=slow),
        ("start_done", "EARLY_DONE", "output_data"),
        pytest.param("start_done", "NO_DONE", "hang", marks=slow),
        ("hls", "IGNORES_VALID", "output_data"),
        pytest.param("hls", "NO_DONE", "missing_beat", marks=slow),
        ("hls", "IGNORES_START", "surplus_beat"),
        ("written", "BAD_PARAMETER", "assertion"),
        ("hls", "LATE_BEAT", "surplus_beat"),
        pytest.param("spread", "MISALIGNED", "output_data", marks=slow),
        pytest.param("spread", "WIDE_CUT", "output_data", marks=slow),
        pytest.param("kept", "NO_TKEEP", "tkeep", marks=slow),
    ],
)
def test_a_fault_fails_the_right_check(style, top, fault, check):
    assert style(top, fault).first_failure.check == check


@slow
def test_assumptions_about_the_input(style):
    spaced = style("valid_only", "NEEDS_A_GAP", edits={"[input]": "[input]\ninterval = 2"})
    assert spaced.passed and "a beat at most every 2 cycles" in verdict(spaced)
    assert not style("start_done", edits={"[control]": "[control]\nhold = false"}).passed


@slow
def test_the_trial_does_not_take_a_wrong_sign_for_padding(style):
    model = Network((MatVec(WEIGHTS[:1], DataType(-2, 1), DataType.of(4)),))

    assert style("first_sum", model=model).passed
    assert not style("first_sum", "WIDE_CUT", model=model).passed


def biased(x):
    return x @ WEIGHTS.T - 3


def with_writes(values, more=""):
    return {"# values =": f"values = {values}\n{more}\n#", "[input]": "[input]\nsize = 4"}


@slow
def test_axi_lite_is_written_after_every_reset(style):
    def run(fault=None, more=""):
        return style(
            "kept", fault, biased, with_writes([[0, 7], [4, -3]], more), input_type="UINT4"
        )

    assert run().passed and "register_write" in run().checks
    assert run(more="once = true").first_failure.check == "output_data"
    assert not run("IGNORES_VALID").passed
    assert run("WRITE_ERROR").first_failure.actual == "SLVERR for the write at 0x0"


@slow
def test_a_write_that_gets_no_response_fails(style):
    failure = style("kept", "NO_RESPONSE", edits=with_writes([[4, 0]])).first_failure

    assert (failure.check, failure.actual) == ("register_write", "no response to the write at 0x4")


@slow
def test_plain_writes_and_a_function_in_a_file(style, folder):
    (folder / "f.py").write_text(f"def g(x):\n    return x @ {WEIGHTS.T.tolist()} + [5, -6]\n")
    given = {"model": f"{folder / 'f.py'}:g", "input_type": "UINT4"}

    assert style("written", edits=with_writes([[0, 5], [1, -6]], "once = true"), **given).passed
    assert not style("written", "IGNORES_VALID", edits=with_writes([[0, 5], [1, -6]]), **given)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: WEIGHTS @ x, "frames x inputs"),
        (lambda x: x - x[0], "other outputs in other company"),
        (lambda x: x[:, :2] / 2, "must be whole numbers"),
        (lambda x: sys.exit(0), "raised SystemExit"),
        ("absent.py", "no such file"),
    ],
)
def test_a_bad_function_is_refused(style, model, cause):
    with pytest.raises(popcheck.InputError, match=cause):
        style("written", model=model, input_type="UINT4")


@pytest.mark.parametrize("fault", ["ASSERTS", "FATAL"])
def test_the_designs_own_assertion_fails_with_its_place_and_keeps_the_results(style, folder, fault):
    x = np.zeros((9, 4), int)
    x[6] = 15
    lines = (folder / "styles.v").read_text().splitlines()
    line = next(at for at, text in enumerate(lines, 1) if f"`{fault}" in text)

    report = style("written", fault, data=x, stall=0)

    failure = report.first_failure
    assert (failure.check, failure.run, failure.actual) == (
        "assertion",
        "data",
        f"styles.v:{line}: all 1",
    )
    assert failure.cycle == 4 + 1 + 6  # the reset, the source's register, and the frames before
    np.testing.assert_array_equal(report.scores, x @ WEIGHTS.T)


def test_an_assertion_may_be_skipped_and_one_in_reset_is_only_named(style):
    assert style("written", "ASSERTS", edits={"top =": 'skip = "assertion"\ntop ='}).passed
    said = verdict(style("written", "LOUD_RESET"))
    assert said.startswith("PASSED") and "an assertion failed in reset" in said


@slow
@pytest.mark.parametrize("top", ["hls", "start_done", "kept", "written"])
def test_the_components_drive_each_style_in_a_users_bench(folder, describe, sim, top):
    settings = {"top": top, "sources": "styles.v", "memories": "fault.hex"}
    cases = folder / "cases.py"
    cases.write_text(f"from popcheck.tb.tests.foreign.style_cases import {top}\n")
    fault = {
        "hls": "NO_DONE",
        "start_done": "NO_DONE",
        "kept": "WRITE_ERROR",
        "written": "IGNORES_VALID",
    }

    popcheck.run_cocotb(describe(settings), cases, sim=sim)
    with pytest.raises(AssertionError, match="1 of 1 cocotb tests failed"):
        popcheck.run_cocotb(describe(settings, fault[top]), cases, sim=sim)
