"""Reading and drafting `dut.toml`: presets, packing, and what is refused."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest

import popcheck
from popcheck.model.errors import InputError
from popcheck.model.network import Network
from popcheck.model.synthetic import random_matvec
from popcheck.scripts import cli
from popcheck.tb.targets.foreign.draft import draft_text
from popcheck.tb.targets.foreign.elaboration import Port, elaborate
from popcheck.tb.targets.foreign.guess import guessed
from popcheck.tb.targets.foreign.presets import with_preset
from popcheck.tb.targets.foreign.recipes import matrix_layer
from popcheck.tb.targets.foreign.settings import Dut, Matrix, Pins, Reset, read_dut
from popcheck.tb.targets.foreign.wiring import check_wiring


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sorces": []}, "unknown key 'sorces'; did you mean 'sources'"),
        ({"matrix": {"smid": 3}}, "matrix: unknown key 'smid'; did you mean 'simd'"),
        ({"matrix": {"pe": "2"}}, "matrix: pe: must be a whole number"),
        ({"matrix": {"pe": 0}}, "matrix: pe must be from 1"),
        ({"matrix": {"compare": "<"}}, "compare: must be '>=' or '>'"),
        ({"reset": "rst"}, "reset: must be a table"),
        ({"top": None}, "needs `top` and `sources`"),
        ({"top": "mvu (); //"}, "is not a Verilog name"),
        ({"top": "absent"}, "absent"),
        ({"sources": ["*.sv"]}, "*.sv: no such file"),
        ({"includes": ["nowhere"]}, "no such include folder"),
        ({"includes": None}, "faults.vh"),
        ({"defines": {"DEPTH": "8\n"}}, "its value one line"),
        ({"parameters": {"PES": 2}}, "PES"),
        ({"memories": ["gone.hex"]}, "gone.hex: no such file"),
        ({"preset": "vivado"}, "unknown preset 'vivado'; use finn"),
        ({"tie": None}, "nothing drives enable"),
        ({"clock": "apclk"}, "no port 'apclk'; did you mean 'ap_clk'"),
        ({"output": {"type": "INT8"}}, "8 bits, but 2 lanes of INT8 need 16"),
        ({"input": {"type": "INT2"}}, "INT2 cannot carry UINT2"),
        ({"matrix": None}, "say what the design computes"),
        ({"skip": "output_data"}, "'output_data' cannot be skipped"),
        ({"input": {"leads": True}}, "`leads` has no meaning"),
        ({"control": {"start": "enable"}}, "for streams, tie start to 1"),
        ({"writes": {"axi_lite": "s_axi"}}, "axi_lite: awaddr: name one of the ports"),
    ],
)
def test_a_bad_file_exits_with_2_and_names_the_cause(mvu, folder, sim, capsys, changes, cause):
    arguments = ["verify", "--dut", str(mvu(**changes)), "--sim", sim, "--out", str(folder / "out")]

    assert cli.run(arguments) == 2
    assert cause in capsys.readouterr().err
    assert not (folder / "out/report.json").exists()


@pytest.mark.parametrize(
    ("body", "cause"),
    [("wire x = ;", r"bad\.sv:2"), ('if (1) begin : g $error("too wide"); end', "too wide")],
)
def test_a_design_that_does_not_compile_is_refused(folder, simulator, body, cause):
    (folder / "bad.sv").write_text(f"module bad;\n{body}\nendmodule\n")

    with pytest.raises(InputError, match=f"(?s)does not compile.*{cause}"):
        elaborate(Dut("bad", ["bad.sv"]), folder, simulator)


def test_verify_needs_a_model_or_a_dut_and_keeps_their_options_apart(mvu, folder, capsys):
    out = ["--out", str(folder / "out")]

    assert cli.run(["verify", *out]) == 2
    assert cli.run(["verify", "--dut", str(mvu()), "--target-cycles", "4", *out]) == 2
    assert "leave out --target-cycles" in capsys.readouterr().err


def test_parameters_reach_the_design_as_values_and_never_as_code(folder, simulator):
    """Each port has two bits if its parameter arrived whole."""
    (folder / "p.sv").write_text(
        'module p #(parameter TEXT = "", BIG = 0, LESS = 0, parameter real HALF = 0.0) (\n'
        "  input [TEXT == 72'h22292c5c60410ac3a9:0] text, input [BIG == 71'd1 << 70:0] big,\n"
        "  input [LESS == -3:0] less, input [HALF == 0.5:0] half, input [1:0][0:2] square);\n"
        "endmodule\n"
    )
    values = {"TEXT": '"),\\`A\né', "BIG": 2**70, "LESS": -3, "HALF": 0.5}

    ports = elaborate(Dut("p", ["p.sv"], parameters=values), folder, simulator).ports

    assert [port.bits for port in ports.values()] == [2, 2, 2, 2, 6]


def stream_ports(prefix, way, signals=("data", "valid", "ready")):
    back = "output" if way == "input" else "input"
    kinds = Port(way, 8), Port(way, 1), Port(back, 1)
    return {prefix + signal: kind for signal, kind in zip(signals, kinds, strict=True)}


def drafted(folder, ports):
    (folder / "dut.toml").write_text(draft_text(guessed(Dut("top", ["top.v"]), ports), ports))
    return with_preset(read_dut(folder / "dut.toml"), ports)


@pytest.mark.parametrize(
    ("preset", "source", "weights", "sink"),
    [
        ("finn-0.10", "in0_V_T", "weights_V_T", "out_V_T"),
        ("finn", "in0_V_T", "in1_V_T", "out0_V_T"),
        ("finn-core", "s_axis_input_t", "s_axis_weights_t", "m_axis_output_t"),
        ("finn-stitched", "s_axis_0_t", None, "m_axis_0_t"),
    ],
)
def test_each_finn_convention_is_recognised_and_wired(folder, preset, source, weights, sink):
    signals = [s.upper() if source.endswith("T") else s for s in ("data", "valid", "ready")]
    ports = dict.fromkeys(("ap_clk", "ap_clk2x", "ap_rst_n"), Port("input", 1))
    ports |= stream_ports(source, "input", signals) | stream_ports(sink, "output", signals)
    ports |= stream_ports(weights, "input", signals) if weights else {}

    dut = drafted(folder, ports)

    check_wiring(dut, ports)
    assert (dut.preset, dut.reset, dut.tie) == (
        preset,
        Reset("ap_rst_n", "low", 16),
        {"ap_clk2x": 0},
    )
    assert dut.weights.data == ([weights + signals[0]] if weights else [])


OTHER_PORTS = dict.fromkeys(("clock", "reset", "scan"), Port("input", 1))
OTHER_PORTS |= stream_ports("w_", "input") | stream_ports("x_", "input", ("dat", "vld", "rdy"))
OTHER_PORTS |= stream_ports("y_", "output")


def test_a_draft_guesses_other_names(folder):
    dut = drafted(folder, OTHER_PORTS)

    check_wiring(dut, OTHER_PORTS)
    assert (dut.clock, dut.reset, dut.tie) == ("clock", Reset("reset", "high"), {"scan": 0})
    assert [pins.valid[0] for pins in (dut.input, dut.weights, dut.output)] == [
        *("x_vld", "w_valid", "y_valid")
    ]


@pytest.mark.parametrize(
    ("inputs", "outputs", "source", "sink"),
    [
        (
            "i_data:8 i_valid i_ready",
            "o_ready o_data:8 o_valid",
            "i_data i_valid o_ready",
            "o_data o_valid i_ready",
        ),
        ("i_d:8 i_v o_r", "i_r o_d:8 o_v count:9", "i_d i_v i_r", "o_d o_v o_r"),
        ("inData:8 inValid mode:9", "outData:4 outValid", "inData inValid", "outData outValid"),
        ("x10:4 x9:4 x_valid en", "class_id:2 y_valid busy", "x9 x10 x_valid", "class_id y_valid"),
        ("go pixels:64 threshold:8", "finished label:4", "pixels", "label"),
    ],
)
def test_ports_as_people_name_them(folder, inputs, outputs, source, sink):
    ports = {
        each.partition(":")[0]: Port(direction, int(each.partition(":")[2] or 1))
        for direction, names in (("input", f"clk rst {inputs}"), ("output", outputs))
        for each in names.split()
    }

    check_wiring(dut := drafted(folder, ports), ports)

    found = [" ".join([*p.data, *p.valid, p.ready or ""]).strip() for p in (dut.input, dut.output)]
    assert found == [source, sink] and dut.tie.get("en", 1) == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"clock": None}, "clock: name one of the ports"),
        ({"clock": "y_valid"}, "y_valid is an output"),
        ({"clock": "x_dat"}, "x_dat has 8 bits"),
        ({"clock": "reset"}, "reset is already the port for `clock`"),
        ({"reset": Reset("reset")}, "say whether it is `active`"),
        ({"tie": {"scan": 2}}, "2 does not fit"),
        ({"latency": 1}, "without handshakes"),
        ({"output": Pins(["y_data"])}, "give `latency`"),
    ],
)
def test_wrong_wiring_is_refused(folder, changes, cause):
    with pytest.raises(InputError, match=cause):
        check_wiring(replace(drafted(folder, OTHER_PORTS), **changes), OTHER_PORTS)


def test_draft_reads_the_verilog_and_never_replaces_an_edited_file(folder, sim, capsys):
    out = folder / "draft"
    command = ["draft", str(folder / "mvu.v"), "--include", str(folder / "include")]
    command += ["--define", "DEPTH=8", "--sim", sim, "--out", str(out)]

    assert cli.run(command) == 0

    text = (out / "dut.toml").read_text()
    assert tomllib.loads(text).items() >= {"preset": "finn", "sources": ["../mvu.v"]}.items()
    assert cli.run(["verify", "--dut", str(out / "dut.toml"), "--sim", sim, "--out", str(out)]) == 2
    assert "say what the design computes" in capsys.readouterr().err
    (out / "dut.toml").write_text(text + "# mine\n")
    assert cli.run(command) == 2
    assert (out / "dut.toml").read_text().endswith("# mine\n")


@pytest.mark.parametrize(
    ("sums", "compare", "threshold", "fires"),
    [
        ("popcount", ">=", 1, [-1, 1, 1, 1]),
        ("popcount", ">", 1, [-1, -1, 1, 1]),
        ("popcount", ">=", 1.5, [-1, -1, 1, 1]),
        ("popcount", ">", 1.5, [-1, -1, 1, 1]),
        ("signed", ">=", 1, [-1, -1, 1, 1]),
        ("signed", ">", 1, [-1, -1, -1, 1]),
        ("signed", ">", -1.5, [-1, 1, 1, 1]),
    ],
)
def test_thresholds_are_in_the_units_of_the_sums(folder, sums, compare, threshold, fires):
    np.save(folder / "w.npy", [[1, 1, 1]])
    np.save(folder / "t.npy", [threshold])
    matrix = Matrix(sums=sums, compare=compare, weights="w.npy", thresholds="t.npy")
    agreeing = np.where(np.arange(3) < np.arange(4)[:, None], 1, -1)

    assert matrix_layer(matrix, folder, False, 0)(agreeing).ravel().tolist() == fires


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (Matrix(2, 3), "no weight stream"),
        (Matrix(3, 2, weights="w.npy"), "transpose it"),
        (
            Matrix(weights="w.npy", weight_type="BINARY"),
            "weights must be whole numbers from 0 to 1",
        ),
        (Matrix(weights="w.npy", input_type="INT2", sums="popcount"), "need BIPOLAR"),
        (Matrix(weights="w.npy", thresholds="w.npy"), "must hold 2 x 1 numbers"),
        (Matrix(weights="w.npy", output_type="UINT2"), "needs `thresholds`"),
    ],
)
def test_a_matrix_that_does_not_add_up_is_refused(folder, matrix, cause):
    np.save(folder / "w.npy", [[1, -1, 1], [1, 1, -1]])

    with pytest.raises(InputError, match=cause):
        matrix_layer(matrix, folder, False, 0)


SUMS = """
// x0 - 3 * x1. The INT3 inputs come as INT4 in bytes, x0 highest, and the result is due on TLAST.
module sums (input clock, reset, input [15:0] x, input xv, xlast, yr,
             output xr, busy, output reg yv, output reg [`TOP:0] y);
  wire signed [15:0] sum = $signed(x[11:8]) - 3 * $signed(x[3:0]);
  assign xr = !yv, busy = yv;
  always @(posedge clock or posedge reset)
    if (reset) yv <= 0;
    else if (xv && xr) {yv, y} <= {xlast, `RESULT};
    else if (yr) yv <= 0;
endmodule
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bits", "result", "passes"),
    [(16, "sum", True), (16, "1'b0, sum[14:0]", False), (4, "sum[3:0]", False)],
    ids=["right", "sign not extended", "sum too narrow"],
)
def test_lanes_may_be_wider_spaced_and_reversed(folder, describe, sim, bits, result, passes):
    (folder / "sums.v").write_text(SUMS)
    np.save(folder / "w.npy", [[1, -3]])
    packing = {"type": "INT4", "pitch": 8, "first_lane": "high"}
    settings = {
        "top": "sums",
        "sources": "sums.v",
        "defines": {"TOP": bits - 1, "RESULT": result},
        "clock": "clock",
        "reset": {"port": "reset", "active": "high"},
        "input": {"data": "x", "valid": "xv", "ready": "xr", "last": "xlast", **packing},
        "output": {"data": "y", "valid": "yv", "ready": "yr", "type": f"INT{bits}"},
        "matrix": {"weights": "w.npy", "input_type": "INT3", "weight_type": "INT3"},
    }

    report = popcheck.verify_dut(describe(settings), sim=sim, limit=64)

    assert report.warnings == ["not checked: busy"]
    assert (report.first_failure and report.first_failure.check) == (
        None if passes else "output_data"
    )


@pytest.mark.slow
def test_a_built_folder_passes_as_a_foreign_design(folder, describe, sim):
    rng = np.random.default_rng(0)
    layers = random_matvec(rng, 6, 7), random_matvec(rng, 5, 6, out_type=None)
    folding = {"MVAU_0": {"PE": 2, "SIMD": 3}, "MVAU_1": {"PE": 2, "SIMD": 2}}
    popcheck.build(Network(layers), folding=folding, argmax=True, out=folder / "rtl")
    settings = {"preset": "axis", "top": "popcheck_top", "memories": "rtl/*.hex", "argmax": True}
    settings["sources"] = [f"rtl/{name}" for name in (folder / "rtl/files.f").read_text().split()]

    report = popcheck.verify_dut(
        describe(settings, input={"lanes": 3}), model=Network(layers), sim=sim, limit=32
    )

    assert report.passed, report.first_failure


def test_draft_takes_parameters_that_have_no_default(folder, sim):
    (folder / "p.sv").write_text(
        "module p #(parameter int N, parameter F) (input [N-1:0] a, output [1:0] b);\nendmodule\n"
    )
    command = ["draft", str(folder / "p.sv"), "--sim", sim, "--out", str(folder / "draft")]

    assert cli.run(command) == cli.run([*command, "--parameter", "N"]) == 2
    assert cli.run([*command, "--parameter", "N=0x10", "--parameter", "F=w.hex"]) == 0

    assert read_dut(folder / "draft/dut.toml").parameters == {"N": 16, "F": "w.hex"}
    assert "16 bits of data" in (folder / "draft/dut.toml").read_text()
