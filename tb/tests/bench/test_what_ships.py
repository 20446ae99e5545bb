"""A slip in a built folder fails `verify --rtl` wherever it hides, and harmless edits pass."""

import json
import re

import numpy as np
import pytest

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.datatypes import BINARY, BIPOLAR
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.folder import HANDWRITTEN
from popcheck.scripts.reports.text import text, verdict
from popcheck.tb.targets import trees
from popcheck.tb.targets.shipped import as_installed

RNG = np.random.default_rng(0)
NETWORK = Network((random_matvec(RNG, 16, 32), random_matvec(RNG, 4, 16)))
FOLDING = {f"MVAU_{n}": {"PE": 2, "SIMD": 8} for n in (0, 1)}
TOP, MVTU, THRESHOLD = "popcheck_top.sv", "popcheck_mvtu.sv", "popcheck_threshold.sv"
REACHED = "      reached = SIGNED ? $signed(wide) >= $signed(step) : wide >= step;\n"
STRICT = REACHED.replace(">=", ">")
CLEAR = "if (!rst_n || load[PIPELINE+1]) acc <= '0;\n      else"
slow = pytest.mark.slow


class Folder:
    def __init__(self, path, sim, network=NETWORK, x=None, **options):
        self.path, self.sim, self.network = path, sim, network
        popcheck.build(network, x, out=path, **(options or {"folding": FOLDING}))

    def edit(self, name, old, new):
        assert old in (self.path / name).read_text()
        (self.path / name).write_text((self.path / name).read_text().replace(old, new))

    def verify(self, x=None, network=None, **options):
        return popcheck.verify(network or self.network, x, rtl=self.path, sim=self.sim, **options)

    def failure(self, x=None, **options):
        failure = self.verify(x, **options).first_failure
        return failure and (failure.check, failure.layer)


@pytest.fixture
def built(tmp_path, sim):
    return lambda *given, **options: Folder(tmp_path / "rtl", sim, *given, **options)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("acc <= total;", "acc <= acc + ACC_W'(dot);"),
        pytest.param(".carry, .sum(total)", ".carry(gen_pe[0].carry), .sum(total)", marks=slow),
    ],
    ids=["the carry is dropped", "every PE gets the first one's carry"],
)
def test_the_stand_in_has_the_trees_carry(built, old, new):
    (folder := built()).edit(MVTU, old, new)
    assert folder.failure() == ("accumulator", "layer0")


@slow
def test_an_edited_tree_is_simulated_in_place(built):
    """Its carry is another lane, and after 3,000 loads, more than its own run has, it is wrong."""
    folder = built()
    folder.edit(
        "popcheck_tree.sv", "{inputs[N-1:0], weights[N-1:0]}", "{inputs[N:1], weights[N:1]}"
    )
    folder.edit("popcheck_tree.sv", "inputs[N] ~^ weights[N]", "inputs[0] ~^ weights[0]")
    assert folder.failure() is None
    late = "int n = 0; always @(posedge clk) n <= n + 1; assign carry = later_spare[1] && n < 90000"
    folder.edit("popcheck_tree.sv", "assign carry = later_spare[1]", late)
    if folder.sim == "verilator":
        assert folder.failure(BIPOLAR.random(RNG, (3000, 32))) == ("popcount", "layer0")


@pytest.mark.parametrize(
    "hidden",
    [
        f"`ifdef SYNTHESIS\n{STRICT}`else\n{REACHED}`endif\n",
        f"`ifdef VERILATOR\n{REACHED}`elsif __ICARUS__\n{REACHED}`else\n{STRICT}`endif\n",
        f"`ifdef POPCHECK_PLAIN_SUM\n{REACHED}`else\n{STRICT}`endif\n",
        pytest.param(f"`ifdef YOSYS\n{STRICT}`else\n{REACHED}`endif\n", marks=slow),
        pytest.param(f"`ifdef __slang__\n{REACHED}`else\n{STRICT}`endif\n", marks=slow),
        pytest.param(
            f"/* pragma translate_off */\n`define SIM\n/* pragma translate_on */\n"
            f"`ifdef SIM\n{REACHED}`else\n{STRICT}`endif\n",
            marks=slow,
        ),
    ],
    ids=["SYNTHESIS", "a simulator's", "ours", "Yosys's", "slang's", "one that a comment hides"],
)
def test_a_macro_hides_no_fault(built, hidden):
    (folder := built()).edit(THRESHOLD, REACHED, hidden)
    assert folder.failure() == ("link_data", "layer0")


@pytest.mark.parametrize(
    ("off", "on", "check"),
    [
        ("synthesis translate_off", "synthesis translate_on", "accumulator"),
        ("synopsys synthesis_off", "synopsys synthesis_on", "accumulator"),
        ("Synthesis Translate Off", "Synthesis Translate On", "compile"),
        ("synopsys full_case", "", "compile"),
    ],
)
def test_a_comment_hides_no_fault(built, off, on, check):
    (folder := built()).edit(MVTU, CLEAR, f"// {off}\n{CLEAR}\n// {on}\n")
    assert folder.failure()[0] == check


def one_rare_input():
    """Two LUT layers. The first never gives the second an address above 0."""
    wiring = np.arange(4)[None]
    first = Lut(np.tile(wiring, (4, 1)), np.zeros((4, 16), np.int8), 4, BINARY, BINARY)
    return Network((first, Lut(wiring, np.arange(16)[None] % 2, 4, BINARY, BINARY)))


@pytest.mark.parametrize("way", ["copy", pytest.param("glue", marks=slow)])
def test_the_directed_runs_drive_what_the_top_level_holds(built, way):
    folder = built(one_rare_input(), target_cycles=1)
    if way == "copy":
        original = (folder.path / "popcheck_top_layer1.sv").read_text()
        copy = original.replace("popcheck_top_layer1", "mine").replace("layer1_tables", "mine")
        (folder.path / "mine.sv").write_text(copy)
        (folder.path / "mine.hex").write_text("aaa2\n")
        folder.edit("files.f", TOP, f"mine.sv\n{TOP}")
        folder.edit(TOP, "popcheck_top_layer1 layer1", "mine renamed")
    else:
        folder.edit(TOP, ".s_axis_tdata(layer0_tdata)", ".s_axis_tdata(layer0_tdata & 4'he)")
    failure = folder.verify().first_failure
    assert (failure.check, failure.run) == ("output_data", "directed layer1")


@pytest.mark.slow
def test_a_header_outside_the_folder_is_part_of_the_build(built, tmp_path):
    (header := tmp_path / "far away.inc").write_text(REACHED)
    (folder := built()).edit(THRESHOLD, REACHED, f'`include "{header}"\n')
    assert folder.failure() is None
    header.write_text(STRICT)
    assert folder.failure() == ("link_data", "layer0")


@pytest.mark.slow
def test_a_trees_pass_is_remembered_for_one_seed_and_one_bench(built, monkeypatch):
    folder, runs, perform_all = built(), [], trees.perform_all
    folder.verify()
    monkeypatch.setattr(
        trees, "perform_all", lambda *a, **k: runs.append(a) or perform_all(*a, **k)
    )
    assert folder.verify() and not runs
    monkeypatch.setattr(trees, "is_proved", lambda *_: False)
    monkeypatch.setattr(trees, "fingerprint", lambda *_: str(folder.path))
    assert folder.verify() and len(runs) == 1
    assert folder.verify(seed=1) and len(runs) == 2


FIFO_NETWORK = Network(
    (
        first := random_matvec(RNG, 5, 2, out_type=None),
        random_matvec(RNG, 2, 5, DataType.of(2), first.out_type, None),
    )
)


@pytest.mark.parametrize("depth", [1023, pytest.param(30_000, marks=slow)])
def test_a_deep_fifo_is_filled(built, depth):
    folder = built(FIFO_NETWORK, folding={"MVAU_0": {}, "MVAU_1": {}})
    planned = re.search(r"\.DEPTH\(\d+\)", (folder.path / TOP).read_text())[0]
    folder.edit(TOP, planned, f".DEPTH({depth})")
    report = folder.verify()
    assert report.passed and all(b["hit"] == b["reachable"] for b in report.coverage.values())
    folder.edit("popcheck_fifo.sv", "used != USED_W'(WORDS);", "used != USED_W'(WORDS + 1);")
    assert folder.failure()[1] == "layer1_fifo"


# Switched by an image, so that one build serves.
LATE = """
  logic [31:0] faults [2], stalled, idle, frames;
  initial $readmemh("fault.hex", faults, 0, 1);
  always_ff @(posedge clk) begin
    stalled <= rst_n && layer1_tvalid && !m_axis_tready ? stalled + 1 : 0;
    idle <= rst_n && !s_axis_tvalid ? idle + 1 : 0;
    frames <= rst_n ? frames + 32'(m_axis_tvalid && m_axis_tready && m_axis_tlast) : 0;
  end
  wire late = faults[0] == 1 && stalled == faults[1] || faults[0] == 2 && idle >= faults[1];
  assign layer1_tready = m_axis_tready || late && faults[0] == 1;
  assign m_axis_tvalid = layer1_tvalid || late;
  assign m_axis_tdata = 8'(layer1_tdata) ^ 8'(faults[0] == 3 && frames >= faults[1]);
"""


@pytest.mark.parametrize(
    ("fault", "after", "run"),
    [
        (1, 255, "full buffers"),
        (1, 65_535, "full buffers"),
        (2, 4095, "long stalls"),
        (3, 300, "long run"),
        pytest.param(3, 2**17, "long run", marks=slow),
    ],
)
@pytest.mark.usefixtures("whole_long_runs")
def test_a_fault_that_needs_time_is_given_it(built, fault, after, run):
    folder = built()
    if folder.sim == "icarus" and (after > 4095 or fault == 3):
        pytest.skip("that is minutes of work for Icarus")
    top = (folder.path / TOP).read_text()
    folder.edit(
        TOP, top[top.index("  assign m_axis_tdata") : top.index("= m_axis_tready;") + 16], LATE
    )
    (folder.path / "fault.hex").write_text(f"{fault:x}\n{after:x}\n")
    report = folder.verify()
    assert not report.passed and run in [each["name"] for each in report.runs if each["failure"]]


def test_a_beats_sum_is_driven_to_its_extremes(built):
    """The row with the greatest beat has neither the greatest sum nor the least."""
    int4, weights = DataType.parse("INT4"), np.full((6, 32), 2)
    weights[3] = [-8] * 8 + [0] * 24
    weights[:, 8:] = np.where(np.arange(6)[:, None] == 3, 0, 7)
    network = Network((MatVec(weights, int4, int4),))
    folder = built(network, folding={"MVAU_0": {"PE": 1, "SIMD": 8}})
    folder.edit("popcheck_top_layer0.sv", ".DOT_W(11)", ".DOT_W(10)")
    assert folder.failure(np.zeros((1, 32))) == ("popcount", "layer0")


def test_our_own_streamed_weights_change(built):
    folder = built(folding=FOLDING | {"MVAU_1": {"PE": 4, "SIMD": 16, "mem_mode": "external"}})
    once = "bit seen; always_ff @(posedge clk) seen <= rst_n && (seen || load[0]);\n"
    load = "always_ff @(posedge clk) if (load[0]"
    folder.edit(MVTU, f"{load}) weights", f"{once}{load} && !seen) weights")
    assert folder.verify().first_failure.run == "changing weights layer1"


@pytest.mark.slow
def test_the_outputs_padding_is_what_the_golden_vectors_hold(built):
    x = BIPOLAR.random(RNG, (2, 32))
    folder = built(NETWORK, x, folding=FOLDING | {"MVAU_1": {"PE": 3, "SIMD": 8}})
    assert "padding" in folder.verify().checks
    golden = (folder.path / "vectors/output.mem").read_text()
    (folder.path / "vectors/output.mem").write_text("8" + golden[1:])
    assert folder.failure() == ("golden_vectors", None)
    (folder.path / "vectors/output.mem").write_text(golden)

    folder.edit(TOP, "8'(padded)", "8'(layer1_tdata)")  # as a build without a version has it
    assert folder.failure() == ("padding", "layer1")
    manifest = {"options": json.loads((folder.path / "design.json").read_text())["options"]}
    (folder.path / "design.json").write_text(json.dumps(manifest))
    report = folder.verify()
    assert report.passed and "padding was not compared" in verdict(report)


def test_harmless_edits_pass_and_the_longest_run_is_reported(built):
    folder = built()
    folder.edit("files.f", TOP, f"// the top level\n# comes\n/* after\nall */\n{TOP}  // others")
    folder.edit(THRESHOLD, REACHED, f"{REACHED}`ifndef SYNTHESIS\n$display(step);\n`endif\n")
    with (folder.path / MVTU).open("ab") as file:
        file.write("// \u00e9t\u00e9\n".encode("latin-1"))
    for image in folder.path.glob("*.hex"):
        image.write_text(image.read_text().strip())
    report = folder.verify()
    assert report.passed and not report.unseen
    assert report.longest_run_frames == max(
        r["frames"] for r in report.runs if "layer" not in r["name"]
    )
    assert f"{report.longest_run_frames:,} frames" in text(report)


@slow
def test_a_register_added_to_the_top_level_passes(built):
    folder = built(one_rare_input(), target_cycles=1)
    for signal in ("data", "valid", "ready"):
        folder.edit(TOP, f".s_axis_t{signal}(layer0_t{signal})", f".s_axis_t{signal}({signal})")
    register = """logic [3:0] data; logic valid, ready;
      assign layer0_tready = !valid;
      always_ff @(posedge clk) if (!valid) data <= layer0_tdata;
      always_ff @(posedge clk) valid <= rst_n && (valid ? !ready : layer0_tvalid);
    """.replace("!valid", "(!valid || ready)").replace("valid ? !ready : ", "!layer0_tready || ")
    folder.edit(TOP, "  popcheck_top_layer1 layer1", f"{register} popcheck_top_layer1 layer1")
    assert folder.failure() is None


@pytest.mark.parametrize(
    ("old", "new"), [('"lanes": 8', '"lanes": 4'), ("1 is +1, 0", "0 is +1, 1"), ("{", "")]
)
def test_an_edited_stream_map_fails(built, old, new):
    (folder := built()).edit("streams.json", old, new)
    assert folder.failure() == ("stream_map", None)


def test_a_retrained_model_is_told_that_the_folder_is_anothers(built):
    retrained = Network((NETWORK.layers[0], random_matvec(RNG, 4, 16)))
    folder = built()
    said = verdict(folder.verify(network=retrained))
    assert "popcount failed at layer1" in said and "built from another model" in said
    with pytest.raises(InputError, match="built from another model"):
        folder.verify(network=Network(NETWORK.layers[:1]))
    folder.edit(THRESHOLD, REACHED, STRICT)
    assert "another model" not in verdict(folder.verify())


def test_an_option_in_the_file_list_is_refused_by_name(built):
    (folder := built()).edit("files.f", TOP, f"+define+FAST\n{TOP}")
    with pytest.raises(InputError, match=r"files\.f: '\+define\+FAST' is an option"):
        folder.verify()


@pytest.mark.parametrize("top", ["module", "logic", "popcheck_harness", "popcheck_tb_layer0"])
def test_a_top_name_that_cannot_be_is_refused_by_name(built, top):
    with pytest.raises(InputError, match=f"--top {top}: "):
        built(top=top)


TAIL = "    if (load[0]) in_tail <= last_sf;\n  end\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (
            MVTU,
            TAIL,
            f"{TAIL}logic late, later; always @(posedge clk) late = last_sf; assign later = late;",
            "late is assigned with = after a clock edge",
        ),
        (
            MVTU,
            TAIL,
            f"{TAIL}always @(posedge clk) if (!rst_n) in_tail <= 0;\n",
            "both drive in_tail",
        ),
        (TOP, "endmodule", "assign m_axis_tvalid = 1'b1;\nendmodule", "both drive m_axis_tvalid"),
        (
            TOP,
            "endmodule",
            "initial force m_axis_tvalid = layer1_tvalid;\nendmodule",
            "force means",
        ),
        (TOP, "8'(layer1_tdata)", "{6'bz, layer1_tdata}", "z means nothing"),
        (TOP, "= layer1_tvalid;", "= layer1_tvalid && !$isunknown(rst_n);", "$isunknown means"),
        (
            TOP,
            "endmodule",
            "endmodule\nmodule popcheck_last;\nendmodule",
            "both define popcheck_last",
        ),
        (MVTU, "s_valid(valid[PIPELINE+1] &&", "s_valid(valid[PIPELINE-1] &&", "element -1"),
    ],
)
def test_text_that_synthesis_may_read_in_another_way_fails(built, file, old, new, cause):
    (folder := built()).edit(file, old, new)
    report = folder.verify()
    assert report.first_failure.check == "compile" and cause in report.first_failure.actual
    assert "frames at the output" not in text(report)


def test_an_assertion_a_debug_port_and_a_loose_width_are_harmless(built):
    folder = built()
    folder.edit(TOP, "8'(layer1_tdata)", "layer1_tdata")
    folder.edit(TOP, "m_axis_tlast\n);", "m_axis_tlast,\noutput logic [7:0] ones\n);")
    half = "always @(posedge clk) for (i = {0}; i < {0} + 4; i++) ones[i] <= m_axis_tdata[i];"
    scratch = f"int i; {half.format(0)} {half.format(4)}"
    held = "m_axis_tvalid && !m_axis_tready |=> m_axis_tvalid"
    rule = f"assert property (@(posedge clk) disable iff (!rst_n) {held});"
    folder.edit(
        TOP, "endmodule", f"{scratch}\n{rule if folder.sim == 'verilator' else ''}\nendmodule"
    )
    assert folder.failure() is None


def test_weights_that_pause_within_a_frame_are_no_hang(sim):
    network = Network((random_matvec(RNG, 3, 4),), (400,))
    report = popcheck.verify(
        network, folding={"MVAU_0": {"mem_mode": "external"}}, sim=sim, limit=2
    )
    assert report.passed, report.first_failure


def test_line_marks_lead_each_process_back_to_its_own_line():
    marked = re.split(r'^`line (\d+) "(.*)" 0\n', as_installed().text(), flags=re.M)[1:]
    found = [
        ((HANDWRITTEN / file).read_text().splitlines()[int(start) - 1 + at], line)
        for start, file, text in zip(marked[::3], marked[1::3], marked[2::3], strict=True)
        for at, line in enumerate(text.splitlines())
        if "always_" in line
    ]

    assert len(found) > 30 and all(source.strip() == line.strip() for source, line in found)
