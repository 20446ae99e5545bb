"""Faults that random stalls and uniform values never meet, and text that only synthesis reads."""

import numpy as np
import pytest

import popcheck
from popcheck.scripts.reports.text import verdict

COMPARISON = "    assign m_axis_tdata = {7'b0, x >= -20} + {7'b0, x >= 3} + {7'b0, x >= 40};\n"
STRICT = COMPARISON.replace(">= 3", "> 3")


@pytest.fixture
def steps(folder, describe, sim):
    np.save(folder / "w.npy", [[1]])
    np.save(folder / "t.npy", [[-20, 3, 40]])
    matrix = {"rows": 1, "columns": 1, "weights": "w.npy", "thresholds": "t.npy"}
    matrix |= {"input_type": "INT24", "weight_type": "BINARY", "output_type": "UINT2"}
    settings = {"preset": "axis", "top": "steps", "sources": "steps.v", "memories": "fault.hex"}
    path = describe(settings | {"matrix": matrix})

    def verify(fault=0, comparison=COMPARISON):
        text = (folder / "steps.v").read_text()
        assert COMPARISON in text
        (folder / "steps.v").write_text(text.replace(COMPARISON, comparison))
        (folder / "fault.hex").write_text(str(fault))  # with no last newline
        return popcheck.verify_dut(path, sim=sim, workers=1)

    return verify


def test_a_deep_queue_is_filled_and_the_verdict_names_the_pins(steps):
    report = steps()
    assert verdict(report).endswith("on 256 frames; only the pins were seen")
    assert report.coverage["input refused when full"] == {"hit": 1, "reachable": 1}
    assert "full buffers" in [run["name"] for run in steps(1).runs if run["failure"]]


def test_a_wide_input_is_driven_near_each_power_of_two(steps):
    assert steps(2).first_failure.check == "output_data"


@pytest.mark.parametrize(
    "hidden",
    [
        f"`ifdef SYNTHESIS\n{STRICT}`else\n{COMPARISON}`endif\n",
        pytest.param(
            f"// synopsys translate_off\n`define SIM\n// synopsys translate_on\n"
            f"`ifdef SIM\n{COMPARISON}`else\n{STRICT}`endif\n(* full_case *) wire spare;\n",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["a macro", "a comment"],
)
def test_the_text_that_synthesis_reads_is_run_too(steps, hidden):
    said = verdict(steps(comparison=hidden))
    assert "output_data failed" in said and "only the text that synthesis reads fails" in said


def test_a_text_that_cannot_be_simulated_is_named_in_the_verdict(steps):
    cell = f"`ifdef SYNTHESIS\n VENDOR_CELL cell0 ();\n`endif\n{COMPARISON}"
    report = steps(comparison=cell)
    assert report.passed and "synthesis may read other text" in verdict(report)
    assert "VENDOR_CELL" in verdict(report)


def test_a_second_driver_fails(steps):
    failure = steps(comparison=f"    assign m_axis_tdata[7] = 1'b0;\n{COMPARISON}").first_failure
    assert "both drive m_axis_tdata" in failure.actual or failure.check == "unknown_value"


def test_a_module_with_two_texts_fails(steps):
    twice = f"{COMPARISON}endmodule\nmodule spare; endmodule\nmodule spare; wire other;\n"
    try:
        said = verdict(steps(comparison=twice))
    except popcheck.InputError as error:  # Icarus refuses it itself
        said = f"FAILED: both define spare: {error}"
    assert said.startswith("FAILED") and "both define spare" in said


def test_a_race_is_named_in_the_verdict(steps):
    race = f"reg a, b; always @(posedge clk) a = put; always @(posedge clk) b <= a;\n{COMPARISON}"
    assert "the hardware may differ (steps.v:29: a is assigned with =" in verdict(
        steps(comparison=race)
    )
