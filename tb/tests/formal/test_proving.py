"""Right designs are proved, harmless edits too, and no usual road leads to a false proof."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import popcheck
from popcheck import DataType, InputError, Network
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.folder import HANDWRITTEN
from popcheck.scripts.cli import run
from popcheck.scripts.regression.corners import CORNERS, corner
from popcheck.tb.stimulus.random_networks import random_network

slow = pytest.mark.slow
PORTS = "\n);\n"
VALID = "always_ff @(posedge clk) m_valid <= rst_n && (s_valid || !s_ready);"
STORE = "always_ff @(posedge clk) if (load) m_axis_tdata <= look_up(s_axis_tdata);"
FLIPPED = STORE.replace("(s_axis_tdata)", "(s_axis_tdata ^ IN_W'(odd))")
LABEL = "8'(layer3_tdata)"


def test_a_design_is_proved_from_the_command_line(built, workers, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("POPCHECK_CACHE", str(tmp_path / "cache"))
    folder = built("binary")
    popcheck.save_network(folder.network, model := tmp_path / "network.npz")
    for cached in (False, True):
        assert run(["prove", str(model), "--rtl", str(folder.path), "--out", str(folder.out)]) == 0
        assert "PROVED: network: model = RTL for every input" in capsys.readouterr().out
        report = json.loads((folder.out / "report.json").read_text())
        rows = {(each["unit"], each["claim"]): each for each in report["claims"]}
        units = [*(each.name for each in folder.design.instances), "output"]
        claims = [(unit, claim) for unit in units for claim in ("streams", "values")]
        assert list(rows) == [("popcheck_top", "logic"), *claims, ("popcheck_top", "progress")]
        assert report["passed"] and rows["layer0", "values"]["cached"] == cached


@slow
@pytest.mark.parametrize("name", ["tables", "wide", "residual"])
def test_each_small_design_is_proved(built, name):
    assert built(name).prove()


@slow
@pytest.mark.parametrize("name", CORNERS)
def test_each_corner_is_proved(in_process, name):
    network, options = corner(name, 0)
    assert (report := popcheck.prove(network, **vars(options))), report


@pytest.mark.nightly
@pytest.mark.parametrize("seed", range(100))
def test_a_random_network_is_proved(in_process, seed):
    network, options = random_network(seed)
    assert (report := popcheck.prove(network, **vars(options))), report


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("lut-tables/cybernid.npz", marks=slow),
        pytest.param("qonnx/TFC_1W1A.onnx", marks=slow),
        *(
            pytest.param(name, marks=pytest.mark.nightly)
            for name in ("qonnx/TFC_2W2A.onnx", "bnn-pynq/lfcW1A1")
        ),
    ],
)
def test_a_published_model_is_proved(shared, name):
    assert popcheck.prove(shared / "models" / name)


@slow
@pytest.mark.parametrize("target", ["xc7", "ice40", "ecp5"])
def test_a_netlist_of_tables_is_proved_and_one_wrong_entry_is_refuted(built, target):
    folder = built("tables")
    synthesis = folder.path.parent / "synth"
    popcheck.synth(
        folder.network, target=target, rtl=folder.path, out=synthesis, route=False, verify=False
    )
    folder.path = synthesis / "netlist"
    assert (report := folder.prove()) and report.subject == "netlist"
    text = (folder.path / "netlist.v").read_text()
    flipped = re.sub(r"INIT\(16'h(\w+)", lambda m: f"INIT(16'h{int(m[1], 16) ^ 0x8001:x}", text)
    assert flipped != text
    (folder.path / "netlist.v").write_text(flipped)
    assert folder.prove().first_failure.status == "refuted"


HARMLESS = {
    "a far deeper FIFO": ("binary", "fifo", "DEPTH > 1 ? DEPTH - 1 : 1", "200 * DEPTH"),
    "another pipeline": ("binary", "top_layer0", ".PIPELINE(0)", ".PIPELINE(4)"),
    "a pipeline of products": ("wide", "top_layer0", ".PIPELINE(0)", ".PIPELINE(2)"),
    "a counter that drives nothing": (
        "binary",
        "top",
        PORTS,
        "@@  logic [63:0] age;\n  always_ff @(posedge clk) age <= age + 1;\n",
    ),
    "a comparison written another way": (
        "binary",
        "threshold",
        "wide >= step",
        "!(step > wide) && wide + 0 > int'(step) - 1",
    ),
    "a guard that no sum reaches": (
        "binary",
        "threshold",
        "level = OUT_W'(OUT_BASE);",
        "level = OUT_W'(x > 100) + OUT_W'(OUT_BASE);",
    ),
    "a sum the other way round": ("wide", "dot", "= sum + product(", "= sum - -product("),
    "logic that undoes itself": (
        "binary",
        "top",
        "(s_axis_tdata[39:0])",
        "(s_axis_tdata[39:0] & {40{s_axis_tdata[0]}} | "
        "s_axis_tdata[39:0] & {40{!s_axis_tdata[0]}})",
    ),
    "a skid buffer before the pins": (
        "binary",
        "top",
        "  assign m_axis_tdata = 8'(layer1_tdata);\n  assign m_axis_tvalid = layer1_tvalid;\n"
        "  assign layer1_tready = m_axis_tready;",
        "  popcheck_skid #(.DATA_W(8)) last (.s_axis_tdata(8'(layer1_tdata)), "
        ".s_axis_tvalid(layer1_tvalid), .s_axis_tready(layer1_tready), .*);",
    ),
    "assertions, and text for a formal tool": (
        "tables",
        "lut",
        STORE,
        "always_comb assume (s_axis_tdata == 0);\n`ifdef FORMAL\n  nonsense\n`else\n"
        f"{STORE}\n`endif",
    ),
}


@slow
@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_edit_is_proved(built, name):
    design, *edit = HARMLESS[name]
    folder = built(design).edit(*edit)
    if not (folder.path / "popcheck_skid.sv").exists():
        shutil.copy(HANDWRITTEN / "popcheck_skid.sv", folder.path)
        folder.edit("files.f", "popcheck_top.sv", "popcheck_skid.sv\n@@")
    assert (report := folder.prove()), report


# For each: the edit, and words from the reason that it is not proved.
ROADS = {
    "a gated clock": (
        (
            "stage",
            VALID,
            "wire tick = clk && (s_valid || m_valid || !rst_n);\n" + VALID.replace("clk", "tick"),
        ),
        "gated, inverted or second",
    ),
    "an inverted clock": (("stage", "posedge clk", "negedge clk"), "gated, inverted or second"),
    "a clock inverted above": (
        ("top_layer1", ".clk(clk)", ".clk(!clk)"),
        "gated, inverted or second",
    ),
    "a second clock": (
        ("top", "(\n", "(\n  input wire clk2,\n", ".clk(clk)", ".clk(clk2)"),
        "gated, inverted or second",
    ),
    "the clock as data": (("top", LABEL, "@@ & {8{clk}}"), "clk is used as data"),
    "a latch": (
        ("lut", STORE, "always_latch if (load) m_axis_tdata = look_up(s_axis_tdata);"),
        "a latch",
    ),
    "an asynchronous reset": (
        (
            "stage",
            VALID,
            "always_ff @(posedge clk or negedge rst_n)\n"
            " if (!rst_n) m_valid <= 0; else m_valid <= s_valid || !s_ready;",
        ),
        "asynchronous reset",
    ),
    "a starting value for a reset": (
        ("stage", "rst_n && ", "", "logic m_valid", "@@ = 0"),
        "high after a reset",
    ),
    "an X": (("top", LABEL, "{1'bx, 7'(layer3_tdata)}"), "should be"),
    "two Xs that would cancel": (("top", LABEL, "{1'bx ^ 1'bx, 7'(layer3_tdata)}"), "should be"),
    "an X that spoils a comparison": (
        ("top", LABEL, "low < 8'd2 ? @@ : '0", PORTS, "@@  wire [7:0] low = {7'd0, 1'bx};\n"),
        "undefined value",
    ),
    "an X that meets itself": (
        ("top", LABEL, "@@ | 8'(loose ^ loose)", PORTS, "@@  wire loose = 1'bx;\n"),
        "undefined value",
    ),
    "a register that is never set": (
        (
            "top",
            LABEL,
            "idle < 8'd2 ? @@ : '0",
            PORTS,
            "@@  logic [7:0] idle;\n  always_ff @(posedge clk) idle <= 8'(idle[0]);\n",
        ),
        "undefined value",
    ),
    "a vendor's black box": (
        ("stage", "module popcheck", "(* black_box *) @@"),
        "`black_box` may change",
    ),
    "a vendor's comment": (
        ("stage", ");", ") /* synthesis syn_black_box */;"),
        "syn_black_box` may change",
    ),
    "text that is right only for slang": (
        ("top", LABEL, "\n`ifdef __slang_major__\n@@\n`else\n0\n`endif\n"),
        "which synthesis tool",
    ),
    "a select out of range": (
        (
            "top",
            LABEL,
            "{none[layer3_tdata], 7'(layer3_tdata)}",
            PORTS,
            "@@  wire [1:0] none = 0;\n",
        ),
        "should be",
    ),
    "an undriven bit": (
        ("top", LABEL, "{loose, 7'(layer3_tdata)}", PORTS, "@@  wire loose;\n"),
        "should be",
    ),
    "a spare input": (
        ("top", "(\n", "(\n  input wire spare,\n", LABEL, "{spare, 7'(layer3_tdata)}"),
        "should be",
    ),
    "two drivers": (
        ("top", "endmodule", "  assign m_axis_tdata[7] = rst_n;\n@@"),
        "drive|multiple",
    ),
    "an input driven from inside": (
        ("top_layer1", "endmodule", "  assign m_axis_tready = 1;\n@@"),
        "drive|input",
    ),
    "a black box": (("stage", "module popcheck", "(* blackbox *) @@"), "`blackbox` may change"),
    "a missing module": (("top_layer1", "popcheck_lut ", "vendor_lut "), "unknown module"),
    "an assumption that hides a fault": (
        ("lut", STORE, f"wire odd = &s_axis_tdata;\nalways_comb assume (!odd);\n{FLIPPED}"),
        "should be",
    ),
    "an assumption that nothing meets": (
        ("lut", STORE, f"wire odd = 1;\nalways_comb assume (0);\n{FLIPPED}"),
        "should be",
    ),
    "text that is right only for a formal tool": (
        ("lut", STORE, f"wire odd = 1;\n`ifdef FORMAL\n{STORE}\n`else\n{FLIPPED}\n`endif"),
        "should be",
    ),
    "text that is right only for Yosys": (
        ("lut", STORE, f"wire odd = 1;\n`ifdef YOSYS\n{STORE}\n`else\n{FLIPPED}\n`endif"),
        "which synthesis tool",
    ),
    "a valid that reads its ready": (
        ("top", "m_axis_tvalid = layer3_tvalid", "@@ && m_axis_tready"),
        "stopped for good|falls",
    ),
    "a loop through two units": (
        ("top", ".s_axis_tvalid(layer0_tvalid)", ".s_axis_tvalid(layer0_tvalid && s_axis_tready)"),
        "not one of its own links|loop",
    ),
    "a link that is passed by": (
        ("top", ".s_axis_tdata(layer0_tdata)", ".s_axis_tdata(s_axis_tdata)"),
        "should be",
    ),
    "a renamed link": (("top", *["layer1_tready", "go"] * 3), "no wire layer1_tready"),
    "an output that is no port": (
        ("top", "m_axis_tlast\n);", "other\n);\n  logic m_axis_tlast;"),
        "no output m_axis_tlast",
    ),
    "a wrong TLAST": (("top", ".BEATS(1)", ".BEATS(2)"), "TLAST at 0"),
    "silence": (
        (
            "top",
            "m_axis_tvalid = layer3_tvalid",
            "m_axis_tvalid = 0",
            "layer3_tready = m_axis_tready",
            "layer3_tready = 0",
        ),
        "stopped for good",
    ),
    "frames that vanish": (
        ("top", "m_axis_tvalid = layer3_tvalid", "m_axis_tvalid = 0"),
        "stopped for good",
    ),
    "a beat from nowhere": (
        (
            "top",
            "m_axis_tvalid = layer3_tvalid",
            "@@ || begun",
            PORTS,
            "@@  logic early, begun;\n"
            "  always_ff @(posedge clk) {early, begun} <= {rst_n, early && rst_n};\n",
        ),
        "before any of its input",
    ),
}


@slow
@pytest.mark.parametrize("name", ROADS)
def test_a_road_to_a_false_proof_is_closed(built, name):
    edit, reason = ROADS[name]
    report = built("tables").edit(*edit).prove()
    assert not report.passed and re.search(reason, report.first_failure.detail), report


@slow
@pytest.mark.parametrize("damage", ["short", "missing", "x", "junk"])
def test_a_damaged_image_is_not_proved(built, damage):
    image = (folder := built("binary")).path / "layer1_weights.hex"
    *words, last = image.read_text().split()
    image.write_text("\n".join(words + {"x": ["x"], "junk": [last + "g"]}.get(damage, [])) + "\n")
    if damage == "missing":
        image.unlink()
    assert not folder.prove()


@slow
def test_a_word_that_is_read_as_it_is_written_is_undefined(built):
    """Simulation reads the old word, and `no_rw_check` lets synthesis give any."""
    rewrite = "if (push) words[tail] <= s_axis_tdata;"
    again = "words[push ? tail : head] <= push ? s_axis_tdata : words[head];"
    folder = built("binary").edit("fifo", rewrite, again)
    assert folder.prove().first_failure.status == "refuted"
    assert not folder.edit("fifo", "no_rw_check", 'ramstyle = "M9K, no_rw_check"').prove()
    assert folder.edit("fifo", ", no_rw_check", "").prove()


@slow
def test_a_branch_that_cannot_wait_for_the_other_is_refuted(built):
    """Each unit is right on its own, and no wrong value ever leaves."""
    folder = built("residual")
    (depth,) = [each.depth for each in folder.design.instances if each.name == "layer2_in1_fifo"]
    report = folder.edit("top", f".DEPTH({depth})", ".DEPTH(3)").prove()
    assert [(c.claim, c.status) for c in report.claims if c.status != "proved"] == [
        ("progress", "refuted")
    ]


@slow
@pytest.mark.parametrize(
    ("limit", "reason"), [({"timeout": 0.5}, "--timeout"), ({"memory": 0.15}, "memory")]
)
def test_running_out_is_undecided(built, workers, limit, reason):
    count = (
        "  logic [30:0] age;\n  always_ff @(posedge clk) age <= rst_n ? "
        "{age[29:0], m_axis_tready} : '0;\n"
    )
    folder = built("tables").edit("top", PORTS, "@@" + count, LABEL, "@@ ^ 8'(age == 31'h5a5a5a5a)")
    first = folder.prove(**limit).first_failure
    assert first.status == "undecided" and reason in first.detail


def test_another_models_folder_is_refuted_whatever_the_cache_holds(built):
    folder = built("tables")
    assert folder.prove()
    first, *others = folder.network.layers
    tables = first.tables.copy()
    tables[5, 3] ^= 1
    folder.network = replace(folder.network, layers=(replace(first, tables=tables), *others))
    report = folder.prove()
    assert report.first_failure.status == "refuted" and "another model" in str(report)


def test_bad_input_leaves_no_earlier_verdict(built):
    folder = built("tables")
    assert folder.prove()
    with pytest.raises(InputError, match="--timeout 0"):
        folder.prove(timeout=0)
    assert not (folder.out / "report.json").exists()


@slow
def test_many_wide_inputs_times_bipolar_weights_are_proved(in_process):
    layer = random_matvec(np.random.default_rng(0), 1, 48, in_type=DataType.of(8), out_type=None)
    assert popcheck.prove(Network((layer,)), target_cycles=1, timeout=20)


def test_links_that_could_vouch_for_each_other_are_refused(built):
    folder = built("binary")
    stored = json.loads((folder.path / "design.json").read_text())
    stored["instances"][1:3] = stored["instances"][2:0:-1]
    (folder.path / "design.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="lists layer1_fifo before what drives it"):
        folder.prove()
