"""The compressor tree equals the plain sum: by proof at small widths, by simulation at large."""

import subprocess

import pytest

from popcheck.rtl.generate.folder import handwritten
from popcheck.scripts import tools
from popcheck.tb.harness import HARNESS, harness_files
from popcheck.tb.jobs import perform_all
from popcheck.tb.simulator import Sources, build
from popcheck.tb.trees import Shape, tree_runs, tree_station

MITER = """
module miter #(parameter int N = 5, parameter bit SHARE = 0) (input [N-1:0] x, w, output same);
  localparam int W = $clog2(N + 1);
  logic [W-1:0] count, sum;
  logic carry;
  popcheck_tree #(.LANES(N), .SHARE(SHARE), .COUNT_W(W)) tree (
    .clk(1'b0), .load(1'b0), .inputs(x), .weights(w), .count, .carry);
  popcheck_dot #(.SIMD(N), .XNOR(1), .IN_W(1), .WEIGHT_W(1), .DOT_W(W)) plain (
    .clk(1'b0), .load(1'b0), .inputs(x), .weights(w), .dot(sum));
  assign same = count + W'(carry) == sum;
endmodule
"""


def proved(folder, files, lanes, share):
    (folder / "all.sv").write_text("".join([*files.values(), MITER]))
    script = f"read_slang --top miter -G N={lanes} -G SHARE={share} all.sv; "
    script += "setattr -mod -unset keep_hierarchy; setattr -unset keep_hierarchy; flatten; "
    ran = subprocess.run(
        [tools.install("yosys").program, "-p", f"{script} opt; sat -prove same 1"],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "SAT proof finished" in ran.stdout
    return "SUCCESS" in ran.stdout


@pytest.mark.parametrize(
    ("lanes", "share"), [*((n, 0) for n in range(5, 14)), *((n, 1) for n in range(9, 14))]
)
def test_tree_and_sum_are_equivalent(tmp_path, lanes, share):
    assert proved(tmp_path, handwritten({"popcheck_tree", "popcheck_dot"}), lanes, share)


def test_the_proof_fails_on_a_damaged_tree(tmp_path):
    files = handwritten({"popcheck_tree", "popcheck_dot"})
    files = {
        name: text.replace("a & b | a & c | b & c", "a & b | a & c") for name, text in files.items()
    }
    assert not proved(tmp_path, files, 7, 0)


def test_wide_trees_equal_the_model(simulator, tmp_path):
    shapes = [Shape(38, False, 4), Shape(39, False, 1), Shape(113, False, 3), Shape(80, True, 2)]
    stations = [tree_station(shape, "tree") for shape in shapes]
    files = handwritten({"popcheck_mvtu"}) | harness_files(stations)
    built = build(simulator, Sources(HARNESS, files, optimise=False))
    outcomes, _ = perform_all(
        built, stations, tree_runs(stations, simulator), tmp_path, tmp_path / "work"
    )
    assert [(outcome.failure, outcome.frames > 100) for outcome in outcomes] == [(None, True)] * 4
