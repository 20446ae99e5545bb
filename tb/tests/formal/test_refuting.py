"""Faults too rare for simulation to meet. `prove` refutes each, and `verify` passes each."""

import json
import shlex

import numpy as np
import pytest

import popcheck
from popcheck.scripts.cli import run

KEY = "40'h9c3a71e5b2"
# High once the output's ready has spelt these 40 bits, one a cycle.
SPELT = f"""  localparam logic [39:0] SONG = {KEY};
  logic [5:0] sung;
  always_ff @(posedge clk) begin
    sung <= rst_n && sung < 6'd40 && m_axis_tready == SONG[sung] ? sung + 1'b1 : '0;
  end
  wire rare = sung == 6'd40;
"""
PORTS = "\n);\n"


def spelt(module, *pairs):
    return module, PORTS, "@@" + SPELT, *pairs


def keyed(module, wires, *pairs):
    return module, PORTS, f"@@  wire rare = 40'({wires}) == {KEY};\n", *pairs


FAULTS = {
    # Arithmetic
    "a tree miscounts one 40-bit input": (
        "binary",
        "layer0",
        *keyed(
            "lanes",
            "inputs",
            ".weights, .count(dot), .carry\n    );\n`endif",
            ".weights(weights ^ SIMD'(rare)), .count(dot), .carry\n    );\n`endif",
        ),
    ),
    "a block of a tree miscounts": (
        "binary",
        "layer0",
        "tree",
        "assign carry = later_spare[1]",
        f"@@ ^ (40'(inputs ~^ weights) == {KEY})",
    ),
    "a dot product is one short": (
        "wide",
        "layer0",
        *keyed("dot", "inputs", ".in(sum)", ".in(sum - DOT_W'(rare))"),
    ),
    "an accumulator drops a beat": (
        "wide",
        "layer0",
        "mvtu",
        "else if (fire) acc",
        f"else if (fire && 40'(inputs) != {KEY}) acc",
    ),
    "a requantizer rounds one beat up": (
        "wide",
        "layer1",
        "requantize",
        "rows[pe*ROW_W+:ROW_W])",
        "@@ + SUM_W'(s_axis_tdata == {IN_W'(71), IN_W'(-203), IN_W'(338)})",
    ),
    "a table layer flips a bit": (
        "tables",
        "layer0",
        *keyed(
            "lut", "s_axis_tdata", "<= look_up(s_axis_tdata)", "@@ ^ $bits(m_axis_tdata)'(rare)"
        ),
    ),
    # Control
    "a stage takes no notice of one input": (
        "tables",
        "layer0",
        *keyed(
            "lut", "s_axis_tdata", ".s_valid(s_axis_tvalid)", ".s_valid(s_axis_tvalid && !rare)"
        ),
    ),
    "one input makes the next row wrong": (
        "tables",
        "layer0",
        *keyed(
            "lut",
            "s_axis_tdata",
            "    logic load;\n",
            "@@    logic was;\n    always_ff @(posedge clk) was <= rst_n && (load ? rare : was);\n",
            "<= look_up(s_axis_tdata)",
            "@@ ^ $bits(m_axis_tdata)'(was)",
        ),
    ),
    "a FIFO withdraws a beat": (
        "binary",
        "layer1_fifo",
        *spelt("fifo", "&& !m_axis_tready);", "&& !m_axis_tready && !rare);"),
    ),
    "a FIFO doubles a beat": (
        "binary",
        "layer1_fifo",
        *spelt(
            "fifo",
            "(m_axis_tvalid && !m_axis_tready);",
            "(m_axis_tvalid && (!m_axis_tready || rare));",
        ),
    ),
    "a converter starts a word again": (
        "binary",
        "layer1_width",
        *spelt("width", "if (load) beat", "if (load || rare) beat"),
    ),
    "an accumulator is cleared": (
        "binary",
        "layer0",
        *spelt(
            "mvtu",
            "if (!rst_n || load[PIPELINE+1]) acc",
            "if (!rst_n || rare || load[PIPELINE+1]) acc",
        ),
    ),
    "a pool falls silent for good": (
        "residual",
        "layer4",
        *spelt(
            "pool",
            "  assign s_axis_tready = !last_tap || free;",
            "  logic dead;\n  always_ff @(posedge clk) dead <= rst_n && (dead || "
            "(rare && !last_tap));\n"
            "  assign s_axis_tready = !dead && (!last_tap || free);",
            "s_axis_tvalid && last_tap)",
            "s_axis_tvalid && last_tap && !dead)",
        ),
    ),
    "a reset is ignored in one state": (
        "binary",
        "layer0",
        "mvtu",
        "if (!rst_n || load[PIPELINE+1]) acc",
        f"if ((!rst_n && 40'(fresh) != {KEY}) || load[PIPELINE+1]) acc",
    ),
    # Memories
    "a buffer does not store one beat": (
        "binary",
        "layer0",
        *keyed("mvtu", "s_axis_tdata", "first_pass) buffer[sf]", "first_pass && !rare) buffer[sf]"),
    ),
    "a buffer stores one beat wrongly": (
        "binary",
        "layer0",
        *keyed(
            "mvtu",
            "s_axis_tdata",
            "buffer[sf] <= s_axis_tdata",
            "buffer[sf] <= rare ? ~s_axis_tdata : s_axis_tdata",
        ),
    ),
    "a FIFO reads the wrong word": (
        "binary",
        "layer1_fifo",
        *spelt("fifo", "words[head]", "words[rare ? '0 : head]"),
    ),
    "a ring misses a write": (
        "residual",
        "layer3",
        *spelt("window", "if (push) ring", "if (push && !rare) ring"),
    ),
    "the weights are not read": (
        "binary",
        "layer0",
        *spelt("mvtu", ".read(load[0])", ".read(load[0] && !rare)"),
    ),
    # The top level
    "the input is changed on its way in": (
        "tables",
        "layer0",
        *keyed("top", "s_axis_tdata", "(s_axis_tdata[47:0])", "(s_axis_tdata[47:0] ^ {48{rare}})"),
    ),
    "one input overrides the label": (
        "tables",
        "popcheck_top",
        *keyed("top", "s_axis_tdata", "8'(layer3_tdata)", "@@ | {8{rare}}"),
    ),
    "TLAST is lost": (
        "binary",
        "output",
        *spelt(
            "top",
            ".tlast(m_axis_tlast)",
            ".tlast(ends)",
            "endmodule",
            "  assign m_axis_tlast = ends && !rare;\n@@",
            "  wire rare",
            "  logic ends;\n@@",
        ),
    ),
    "the padding is not zero": (
        "binary",
        "output",
        *spelt("top", "assign m_axis_tdata = ", "@@{rare, 7'b0} | "),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_rare_fault_is_refuted_in_its_unit(built, name):
    design, unit, *edit = FAULTS[name]
    report = built(design).edit(*edit).prove()
    refuted = [claim.unit for claim in report.claims if claim.status == "refuted"]
    assert not report.passed and unit in refuted, report


@pytest.mark.nightly
@pytest.mark.parametrize("name", FAULTS)
def test_simulation_misses_it(built, whole_long_runs, name):
    design, _, *edit = FAULTS[name]
    folder = built(design).edit(*edit)
    assert popcheck.verify(folder.network, rtl=folder.path).first_failure is None


@pytest.mark.slow
def test_a_refutation_leaves_a_trace_and_a_command_that_shows_it(built, workers, capsys):
    folder = built("tables").edit(*FAULTS["a table layer flips a bit"][2:])
    popcheck.save_network(folder.network, model := folder.path.parent / "network.npz")
    assert run(["prove", str(model), "--rtl", str(folder.path), "--out", str(folder.out)]) == 1
    assert "REFUTED: network: layer0: in cycle" in capsys.readouterr().out
    report = json.loads((folder.out / "report.json").read_text())
    assert (report["passed"], report["first_failure"]["unit"]) == (False, "layer0")
    assert f"{0x9C3A71E5B2:040b} s_axis_tdata" in (folder.out / "trace.vcd").read_text()
    assert run(shlex.split(report["replay"])[1:]) == 1
    shown = json.loads((folder.out / "replay/verify/report.json").read_text())["first_failure"]
    assert (shown["check"], shown["layer"]) == ("link_data", "layer0")
    assert (folder.out / "replay/verify/waves.fst").exists()


@pytest.mark.slow
def test_an_input_is_found_for_a_fault_in_a_later_layer(built):
    folder = built("tables")
    reached = folder.network.activations(
        folder.network.in_type.random(np.random.default_rng(1), (1, 48))
    )
    key = sum(int(bit) << at for at, bit in enumerate(reached["layer0"][0, :40]))
    rare = f"(40'(s_axis_tdata) == 40'h{key:x})"
    report = folder.edit(
        "top_layer1", "(s_axis_tdata)", f"(s_axis_tdata ^ {{48{{{rare}}}}})"
    ).prove()
    assert (report.first_failure.unit, report.first_failure.status) == ("layer1", "refuted")
    assert run(shlex.split(report.replay)[1:]) == 1


@pytest.mark.parametrize("image", ["layer0_weights.hex", "layer0_thresholds.hex"])
def test_one_wrong_bit_in_an_image_is_refuted(built, image):
    folder = built("binary")
    first = (folder.path / image).read_text().split()[0]
    report = folder.edit(image, first, f"{int(first, 16) ^ 1:0{len(first)}x}").prove()
    first = report.first_failure
    assert (first.unit, first.claim, first.status) == (
        "layer0",
        "values",
        "refuted",
    ) and report.replay


@pytest.mark.slow
def test_a_fault_in_frame_two_to_the_thirty_is_undecided(built, monkeypatch):
    monkeypatch.setattr("popcheck.tb.formal.prover.control._MOST_CYCLES", 2000)
    count = (
        "  logic [30:0] frames;\n  always_ff @(posedge clk) frames <= rst_n ? "
        "frames + 31'(m_axis_tvalid && m_axis_tready) : '0;\n"
    )
    report = (
        built("tables")
        .edit("top", PORTS, "@@" + count, "8'(layer3_tdata)", "@@ ^ 8'(frames[30])")
        .prove()
    )
    assert (report.first_failure.unit, report.first_failure.status) == ("output", "undecided")
    assert "still reaching new states" in report.first_failure.detail and not report.trace


@pytest.mark.slow
def test_no_command_is_given_for_a_fault_that_needs_some_power_up_state(built):
    kept = "@@  logic bad = 0;\n  always_ff @(posedge clk) bad <= bad;\n"
    report = built("tables").edit("top", PORTS, kept, "8'(layer3_tdata)", "@@ ^ 8'(bad)").prove()
    assert report.first_failure.status == "refuted" and report.trace and not report.replay
