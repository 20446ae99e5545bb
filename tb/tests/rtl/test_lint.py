"""`verilator --lint-only -Wall`, on each handwritten module and on generated designs."""

import os
import subprocess

import pytest

from popcheck.model.io.files import OutFolder
from popcheck.rtl.generate.folder import HANDWRITTEN, folder_files, handwritten
from popcheck.rtl.generate.planner import plan
from popcheck.scripts import tools
from popcheck.scripts.regression.corners import CORNERS, corner
from popcheck.tb.stimulus.random_networks import random_network
from popcheck.tb.targets.folder_files import listed_files
from popcheck.tb.targets.hazards import hazards
from popcheck.tb.targets.shipped import Shipped


def lint(folder, top, *arguments):
    verilator = tools.simulator("verilator")
    command = [verilator.program, "--lint-only", "-Wall", "--top-module", top, *arguments]
    ran = subprocess.run(
        command, cwd=folder, env=os.environ | verilator.env, capture_output=True, text=True
    )
    return ran.stderr if ran.returncode else None


@pytest.mark.parametrize("module", sorted(path.stem for path in HANDWRITTEN.glob("*.sv")))
def test_a_handwritten_module_is_clean(module):
    assert lint(HANDWRITTEN, module, *handwritten({module})) is None


@pytest.mark.parametrize("seed", range(16))
def test_a_generated_design_is_clean(tmp_path, seed):
    OutFolder(tmp_path).write(folder_files(plan(*random_network(seed)), "random"))
    cells = HANDWRITTEN.parent / "tb/targets/hdl/vendor_luts.svh"
    assert lint(tmp_path, "popcheck_top", "-v", cells, "-f", "files.f") is None


@pytest.mark.parametrize(
    ("module", "parameter"),
    [
        ("popcheck_counter", "COUNT=0"),
        ("popcheck_fifo", "DEPTH=0"),
        ("popcheck_concat", "BEATS=1"),
        ("popcheck_width", "WORD=4"),
        ("popcheck_threshold", "IN_W=6"),
        ("popcheck_mvtu", "PE=6"),
        ("popcheck_mvtu", "STEPS=0"),
        ("popcheck_pool", "LANES=3"),
        ("popcheck_window", "LANES=3"),
        ("popcheck_window", "TAPS_W=2"),
        ("popcheck_tree", "PIPELINE=5"),
        ("popcheck_tree_adder", "MORE_W=6"),
    ],
)
def test_a_bad_parameter_is_refused(module, parameter):
    assert f"{module}: " in lint(HANDWRITTEN, module, f"-G{parameter}", *handwritten({module}))


@pytest.mark.parametrize("name", CORNERS)
def test_our_own_rtl_has_one_meaning(tmp_path, name):
    """`verify` takes that on trust wherever the text is unedited."""
    OutFolder(tmp_path).write(folder_files(plan(*corner(name, 0)), name))
    shipped = Shipped(listed_files(tmp_path), "popcheck_top")
    assert [*shipped.errors(), *hazards(shipped, known=set())] == []
