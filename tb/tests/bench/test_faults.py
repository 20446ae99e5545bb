"""Every check fails on a design that breaks it, and names the right place.

All the faults are planted in one folder and switched on by a memory image, so one build serves.
"""

import json
import shlex
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import popcheck
from popcheck import Network
from popcheck.model.datatypes import BINARY, BIPOLAR
from popcheck.model.layers.lut import Lut
from popcheck.model.synthetic import random_matvec
from popcheck.scripts.cli import run

DECLARED = """
  logic [7:0] faults [1], idle, sent;
  logic stalled, ends;
  wire [7:0] fault = faults[0];
  initial $readmemh("fault.hex", faults, 0, 0);
"""
# (file, text, the same with faults). Fault 0 is none.
PLANTED = [
    (
        "popcheck_top.sv",
        "  assign m_axis_tvalid = layer2_tvalid;\n  assign layer2_tready = m_axis_tready;",
        """
        wire dropped = fault == 6 && sent > 2;
        wire hidden = dropped || fault == 1 && stalled || fault == 5 && !m_axis_tready
          || fault == 8 && sent > 2 || fault == 9 && idle < 30;
        always_ff @(posedge clk) begin
          stalled <= rst_n && m_axis_tvalid && !m_axis_tready;
          idle <= !rst_n || layer2_tvalid && layer2_tready ? 0 : idle + 8'(idle != 255);
          sent <= !rst_n ? 0 : sent + 8'(layer2_tvalid && layer2_tready);
          if (rst_n && fault == 12 && sent == 2) $finish;
        end
        assign m_axis_tvalid = layer2_tvalid && !hidden || fault == 3 && !rst_n
          || fault == 7 && idle == 20 && sent == 24;
        assign layer2_tready = m_axis_tready && !hidden || dropped;
        """,
    ),
    (
        "popcheck_top.sv",
        "assign m_axis_tdata = 8'(layer2_tdata);",
        """assign m_axis_tdata = 8'(layer2_tdata)
          ^ {7'b0, fault == 2 && stalled || fault == 15 && sent > 0}
          ^ {fault == 17, 7'b0} ^ (fault == 16 ? 8'bx : 8'b0);""",
    ),
    (
        "popcheck_last.sv",
        ".last(tlast)\n  );",
        ".last(ends)\n  );\n  assign tlast = ends && fault != 4;",
    ),
    (
        "popcheck_mvtu.sv",
        "else if (fire) acc <= total;",
        "else if (fire) acc <= total ^ ACC_W'(fault == 10 && pe == 2);",
    ),
    ("popcheck_mvtu.sv", "in_tail ? widened", "in_tail && fault != 13 ? widened"),
    (
        "popcheck_mvtu.sv",
        "if (!rst_n || load[PIPELINE+1]) acc",
        "if (!rst_n && (fault != 14 || young) || load[PIPELINE+1]) acc",
    ),
    (
        "popcheck_mvtu.sv",
        "  // ---- Issue",
        "bit young = 1; always @(posedge clk) young <= young && !rst_n; //",
    ),
    (
        "popcheck_width.sv",
        "M_BEATS == 1 ? word[M_W-1:0] :",
        "fault == 11 ? ~word[M_W-1:0] : M_BEATS == 1 ? word[M_W-1:0] :",
    ),
]


def make_network():
    rng = np.random.default_rng(5)
    tables = Lut(
        rng.permuted(np.tile(np.arange(6), (3, 1)), axis=1)[:, :5],
        BINARY.random(rng, (3, 32)),
        6,
        BIPOLAR,
        BINARY,
    )
    return Network((random_matvec(rng, 8, 13), random_matvec(rng, 6, 8), tables))


NETWORK = make_network()
X = BIPOLAR.random(np.random.default_rng(0), (24, 13))
FOLDING = {"MVAU_0": {"PE": 4, "SIMD": 5}, "MVAU_1": {"PE": 3, "SIMD": 4, "mem_mode": "external"}}


@pytest.fixture
def folder(tmp_path):
    return popcheck.build(NETWORK, X[:3], out=tmp_path / "rtl \u00e9", folding=FOLDING).folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def faulty(folder):
    for name in {name for name, _, _ in PLANTED}:
        text = (folder / name).read_text()
        (folder / name).write_text(text.replace("\n);\n", f"\n);\n{DECLARED}", 1))
    for name, old, new in PLANTED:
        edit(folder / name, old, new)

    def switch(fault):
        (folder / "fault.hex").write_text(f"{fault:02x}\n")
        return folder

    return switch


@pytest.mark.parametrize(
    ("fault", "check", "layer"),
    [
        (0, None, None),
        (1, "valid_held", "layer2"),
        (2, "data_held", "layer2"),
        (3, "quiet_in_reset", "layer2"),
        (4, "tlast", "layer2"),
        (5, "valid_waits_on_ready", "layer2"),
        (6, "missing_beat", "layer2"),
        (7, "surplus_beat", "layer2"),
        (8, "hang", "layer2"),
        (9, "cycles_per_frame", None),
        (10, "accumulator", "layer0"),
        (11, "link_data", "layer2_width"),
        (12, "simulator", None),
        (17, "padding", "layer2"),
        pytest.param(13, "popcount", "layer0", id="pad bits read as data"),
        pytest.param(14, "accumulator", "layer0", id="an accumulator survives reset"),
        pytest.param(15, "output_data", "layer2", id="only the first frame is right"),
    ],
)
def test_a_fault_fails_its_check(sim, faulty, fault, check, layer):
    stall = 0 if fault in (5, 7) else 0.3
    report = popcheck.verify(NETWORK, X, rtl=faulty(fault), sim=sim, stall=stall)
    failure = report.first_failure
    assert report.passed == bool(report) == (check is None)
    if fault == 5:  # a valid that follows ready is also seen to fall with it
        assert any("valid_waits_on_ready" in str(each["failure"]) for each in report.runs)
    elif check:
        assert (failure.check, failure.layer) == (check, layer), str(failure)


def test_x_on_a_valid_beat_fails_in_icarus(faulty):
    report = popcheck.verify(NETWORK, X, rtl=faulty(16), sim="icarus", limit=2)
    assert report.first_failure.check == "unknown_value"


@pytest.mark.parametrize("fault", [0, 2, 10])
def test_lockstep_and_burst_see_the_same(sim, faulty, fault):
    burst, lockstep = (
        popcheck.verify(NETWORK, X, rtl=faulty(fault), sim=sim, mode=mode, seed=7, stall=0.5)
        for mode in ("burst", "lockstep")
    )
    assert (burst.handshakes, burst.first_failure) == (lockstep.handshakes, lockstep.first_failure)
    assert np.array_equal(burst.scores, lockstep.scores)


@pytest.mark.slow
def test_both_simulators_see_the_same_and_another_seed_does_not(faulty):
    reports = [
        popcheck.verify(NETWORK, X, rtl=faulty(0), sim=sim, seed=seed)
        for sim, seed in (("verilator", 1), ("icarus", 1), ("verilator", 2))
    ]
    assert all(reports)
    assert reports[0].handshakes == reports[1].handshakes != reports[2].handshakes


def test_outputs_come_from_the_pins(sim, faulty):
    report = popcheck.verify(NETWORK, (X, NETWORK.predict(X)[1]), rtl=faulty(15), sim=sim)
    expected = NETWORK.predict(X)[0]
    expected[1:, 0] ^= 1
    assert np.array_equal(report.scores, expected)
    assert (report.mismatches, report.first_failure.frame, report.first_failure.channel) == (
        23,
        1,
        0,
    )
    assert report.accuracy < report.accuracies["model"] == 1


@pytest.mark.slow
def test_the_printed_command_replays_a_failure_with_waves(sim, faulty, tmp_path, capsys):
    report = popcheck.verify(NETWORK, X, rtl=faulty(10), sim=sim, seed=3, out=tmp_path / "o ut")
    first = json.loads((tmp_path / "o ut/report.json").read_text())["first_failure"]
    assert run(shlex.split(report.replay)[1:]) == 1
    assert json.loads((tmp_path / "o ut/report.json").read_text())["first_failure"] == first
    assert str(report.first_failure) in capsys.readouterr().out
    assert (tmp_path / "o ut/waves.fst").stat().st_size > 2000
    assert ElementTree.parse(tmp_path / "o ut/junit.xml").find(".//failure") is not None


def flip(path, line, bit):
    words = path.read_text().split()
    words[line] = f"{int(words[line], 16) ^ 1 << bit:0{len(words[line])}x}"
    path.write_text("\n".join(words) + "\n")


@pytest.mark.parametrize(
    ("image", "line", "bit", "channel"),
    [
        ("layer0_weights.hex", 5, 17, 7),
        ("layer0_thresholds.hex", 1, 4, 5),
        ("layer1_weights.hex", 2, 0, 3),
        ("layer1_thresholds.hex", 0, 8, 2),
        ("layer2_tables.hex", 1, 31, 1),
    ],
)
def test_one_changed_bit_names_its_layer_even_on_one_frame(sim, faulty, image, line, bit, channel):
    flip(faulty(0) / image, line, bit)
    failure = popcheck.verify(NETWORK, X, rtl=faulty(0), sim=sim, limit=1).first_failure
    assert (failure.layer, failure.channel) == (image[:6], channel), str(failure)


@pytest.mark.parametrize("image", ["layer0_thresholds.hex", "layer1_weights.hex"])
@pytest.mark.parametrize("shortened", [False, True])
def test_a_missing_or_short_image_fails(sim, faulty, image, shortened):
    path = faulty(0) / image
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:-1])) if shortened else path.unlink()
    failure = popcheck.verify(NETWORK, rtl=faulty(0), sim=sim, limit=1).first_failure
    assert (failure.check, failure.layer) == ("memory_image", image[:6])


def test_a_wrong_golden_vector_fails(sim, faulty):
    flip(faulty(0) / "vectors/output.mem", 2, 1)
    failure = popcheck.verify(NETWORK, rtl=faulty(0), sim=sim, limit=1).first_failure
    assert (failure.check, failure.frame, failure.channel) == ("golden_vectors", 2, 1)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("popcheck_mvtu.sv", "fire", "fired"),
        ("popcheck_top_layer1.sv", "endmodule", ""),
        ("files.f", "rom", "gone"),
    ],
    ids=["a missing probe", "a syntax error", "a missing file"],
)
def test_rtl_that_cannot_be_simulated_fails(sim, folder, file, old, new):
    edit(folder / file, old, new)
    assert popcheck.verify(NETWORK, rtl=folder, sim=sim).first_failure.check == "compile"


def test_a_damaged_tree_fails_after_a_remembered_pass(sim, faulty, tmp_path):
    moved = shutil.copytree(faulty(0), tmp_path / "moved")
    assert popcheck.verify(NETWORK, rtl=moved, sim=sim, limit=1).passed  # and is remembered
    edit(moved / "popcheck_tree_triples.sv", "a & b | a & c | b & c", "a & b | a & c")
    failure = popcheck.verify(NETWORK, rtl=moved, sim=sim, limit=1).first_failure
    assert (failure.check, failure.layer) == ("compressor_tree", "layer0")


@pytest.mark.parametrize("parameter", ["1 + 2", pytest.param("2", marks=pytest.mark.slow)])
def test_the_tree_is_checked_in_the_shape_that_its_layer_now_has(sim, folder, parameter):
    edit(folder / "popcheck_tree.sv", "= later_spare[1]", "= later_spare[1] ^ (PIPELINE == 3)")
    edit(folder / "popcheck_top_layer0.sv", ".PIPELINE(0)", f".PIPELINE({parameter})")
    failure = popcheck.verify(NETWORK, rtl=folder, sim=sim, limit=1).first_failure
    expected = None if parameter == "2" else ("compressor_tree", "layer0")
    assert (failure and (failure.check, failure.layer)) == expected


@pytest.mark.slow
def test_a_simulator_that_dies_on_a_tree_is_neither_a_pass_nor_the_trees_fault(sim, folder):
    edit(folder / "popcheck_tree.sv", "endmodule", "always @(posedge clk) $finish;\nendmodule")
    for _ in range(2):  # nothing is remembered
        assert popcheck.verify(NETWORK, rtl=folder, sim=sim).first_failure.check == "simulator"


def test_a_tree_for_lanes_that_are_not_xnor_fails_although_a_sum_stands_in(sim, tmp_path):
    network = Network((random_matvec(np.random.default_rng(0), 2, 5, BINARY, BINARY, None),))
    popcheck.build(network, out=tmp_path, folding={"MVAU_0": {"SIMD": 5}})
    edit(tmp_path / "popcheck_lanes.sv", "XNOR && SIMD", "XNOR || SIMD")
    assert popcheck.verify(network, rtl=tmp_path, sim=sim).first_failure.check == "popcount"


def test_the_trees_are_found_under_the_longest_top_name(sim):
    report = popcheck.verify_mvtu(2, 5, simd=5, top="t" * 100, limit=2, mode="burst", sim=sim)
    assert report.passed and "compressor_tree" in report.checks, report.first_failure
