"""The compressor tree equals the plain sum: by proof at small widths, by simulation at large."""

import subprocess

import pytest

from popcheck.rtl.generate.folder import handwritten
from popcheck.scripts import tools
from popcheck.tb.sim.harness import HARNESS
from popcheck.tb.sim.simulator import Sources
from popcheck.tb.targets.trees import Shape, beside_the_stand_in, check_shapes

MITER = """
module miter #(parameter int N = 5, parameter bit SHARE = 0) (input [N-1:0] x, w, output same);
  localparam int W = $clog2(N + 1);
  logic [W-1:0] count, sum;
  logic carry, sum_carry;
  popcheck_tree #(.LANES(N), .SHARE(SHARE), .COUNT_W(W)) tree (
    .clk(1'b0), .load(1'b0), .inputs(x), .weights(w), .count, .carry);
  popcheck_tree_sum #(.LANES(N), .SHARE(SHARE), .COUNT_W(W)) plain (
    .clk(1'b0), .load(1'b0), .inputs(x), .weights(w), .count(sum), .carry(sum_carry));
  assign same = {count, carry} == {sum, sum_carry} && count + W'(carry) == W'($countones(x ~^ w));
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
    assert proved(tmp_path, handwritten({"popcheck_tree", "popcheck_tree_sum"}), lanes, share)


def test_the_proof_fails_on_a_damaged_tree(tmp_path):
    files = handwritten({"popcheck_tree", "popcheck_tree_sum"})
    files = {
        name: text.replace("a & b | a & c | b & c", "a & b | a & c") for name, text in files.items()
    }
    assert not proved(tmp_path, files, 7, 0)


def checked(shapes, text, simulator, folder):
    shapes = {Shape(*shape, shape[0].bit_length()): f"tree{at}" for at, shape in enumerate(shapes)}
    return check_shapes(shapes, Sources(HARNESS, {"all.sv": text}), folder, simulator, 0)


def test_wide_trees_equal_the_model(simulator, tmp_path):
    shapes = [(38, False, 4), (39, False, 1), (113, False, 3), (80, True, 2), (27, True, 0)]
    assert checked(shapes, beside_the_stand_in(), simulator, tmp_path) is None


def test_a_stand_in_with_the_right_sum_and_another_carry_fails(simulator, tmp_path):
    text = beside_the_stand_in().replace(": agree[LANES-1];", ": agree[0];")
    assert checked([(7, False, 0)], text, simulator, tmp_path).check == "compressor_tree"
