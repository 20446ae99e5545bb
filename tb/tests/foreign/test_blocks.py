"""Recipes for bare blocks, tried on popcheck's own modules as if they were someone else's."""

import numpy as np
import pytest

import popcheck
from popcheck.model.datatypes import DataType
from popcheck.model.layers.threshold import Threshold
from popcheck.model.layers.window import Window
from popcheck.model.network import Network
from popcheck.scripts.reports.text import verdict
from popcheck.tb.targets.foreign.writes import _as_finn_has_them

STEPS = np.array([[-9, 0, 3], [-5, -5, 6], [1, 2, 3]])
WINDOW = {"height": 3, "width": 4, "channels": 2, "type": "UINT4", "kernel": [2, 3], "padding": 1}
BLOCKS = {
    "threshold": (
        Threshold(STEPS, DataType.of(8, True), DataType.of(2)),
        {"thresholds": "t.npy", "input_type": "INT8", "output_type": "UINT2"},
        {"compare": ">"},
    ),
    "window": (
        Window((3, 4, 2), (2, 3), DataType.of(4), padding=(1, 1, 1, 1)),
        WINDOW,
        {"padding": [2, 1, 0, 1]},
    ),
}
PORTS = """(input clk, rst_n, input [7:0] s_axis_tdata, input s_axis_tvalid, output s_axis_tready,
  output logic [`TOP:0] m_axis_tdata, output logic m_axis_tvalid, input m_axis_tready);"""
# Each frame of two beats comes out after a zero, which does not wait for it.
PADDING = f"""module block {PORTS}
  logic [1:0] at;
  logic on;
  assign s_axis_tready = at != 0 && m_axis_tready;
  assign m_axis_tvalid = on && (at == 0 || s_axis_tvalid);
  assign m_axis_tdata = at == 0 ? `FILL : s_axis_tdata;
  always @(posedge clk) on <= rst_n;
  always @(posedge clk) at <= rst_n ? (at + (m_axis_tvalid && m_axis_tready)) % 3 : 0;
endmodule
"""
WIDENS = f"""module block {PORTS}
  logic odd;
  assign s_axis_tready = !m_axis_tvalid;
  always @(posedge clk) begin
    if (s_axis_tvalid && s_axis_tready)
      {{odd, m_axis_tvalid, m_axis_tdata}} <= {{!odd, odd, `NEXT}};
    if (m_axis_tready && m_axis_tvalid || !rst_n) {{odd, m_axis_tvalid}} <= 0;
  end
endmodule
"""
# A shift register that is right only if `first` is read before it is assigned.
RACES = f"""module block {PORTS}
  logic [7:0] first [2], next, second;
  logic [1:0] held;
  wire put = s_axis_tvalid && s_axis_tready, get = m_axis_tvalid && m_axis_tready;
  assign {{s_axis_tready, m_axis_tvalid, m_axis_tdata}} = {{held == 0, held == 2, second}};
  always @(posedge clk) first[0] = s_axis_tdata;
  always @* next = first[held[1]];
  always @(posedge clk) if (held != 2) second <= next;
  always @(posedge clk) held <= !rst_n || get ? 0 : held + (put || held == 1);
endmodule
"""


@pytest.fixture
def block(folder, describe, sim):
    def verify(text, **settings):
        (folder / "block.sv").write_text(text)
        path = describe({"preset": "axis", "top": "block", "sources": "block.sv"} | settings)
        return popcheck.verify_dut(path, sim=sim, limit=16, workers=1)

    return verify


@pytest.mark.slow
@pytest.mark.parametrize("name", BLOCKS)
def test_a_recipe_describes_a_block_and_a_wrong_one_fails(folder, describe, sim, name):
    layer, recipe, change = BLOCKS[name]
    np.save(folder / "t.npy", STEPS)
    popcheck.build(Network((layer,)), out=folder / "rtl")
    settings = {"preset": "axis", "top": "popcheck_top", "sources": "rtl/files.f", name: recipe}
    settings |= {"memories": "**/*.hex", "output": {"leads": True}}

    assert popcheck.verify_dut(describe(settings), sim=sim, limit=16)
    assert not popcheck.verify_dut(describe(settings, **{name: change}), sim=sim, limit=16)


@pytest.mark.slow
def test_an_output_may_lead_if_that_is_said_and_is_still_compared(block):
    window = {"height": 1, "width": 2, "channels": 1, "type": "UINT8", "padding": [0, 1, 0, 0]}
    given = {"window": window, "defines": {"TOP": 7, "FILL": 0}}

    assert "put `leads = true` under [output]" in verdict(block(PADDING, **given))
    given["output"] = {"leads": True}
    said = verdict(block(PADDING, **given))
    assert said.startswith("PASSED") and "assumed: the output may lead the input" in said
    given["defines"]["FILL"] = "8'(!s_axis_tvalid)"
    assert not block(PADDING, **given, skip="data_held")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "passes"),
    [("s_axis_tdata,m_axis_tdata[15:8]", True), ("m_axis_tdata[7:0],s_axis_tdata", False)],
)
def test_a_width_converter_gives_the_lowest_bits_first(block, word, passes):
    assert block(WIDENS, width_converter={}, defines={"TOP": 15, "NEXT": word}).passed == passes


def test_a_fifo_has_one_width(block):
    with pytest.raises(popcheck.InputError, match=r"8 bits in and 16 out is a \[width_converter\]"):
        block(WIDENS, fifo={}, defines={"TOP": 15, "NEXT": 0})


@pytest.mark.slow
def test_a_race_on_which_the_simulators_differ_is_named(folder, describe):
    (folder / "block.sv").write_text(RACES)
    path = describe(
        {"preset": "axis", "top": "block", "sources": "block.sv", "fifo": {}, "defines": {"TOP": 7}}
    )

    failed = popcheck.verify_dut(path, sim="verilator", limit=16, workers=1)

    assert (
        "pass in icarus, so the simulators differ (block.sv:7: first is assigned with ="
        in failed.hint
    )


def test_finns_thresholds_have_a_field_each_for_fold_pe_and_step():
    layer = Threshold(np.arange(18).reshape(6, 3), DataType.of(8), DataType.of(2))

    writes = _as_finn_has_them(Network((layer,)).nodes, pe=3)

    assert writes[:4] == [(0, 0), (4, 1), (8, 2), (16, 3)] and writes[9] == (64, 9)
