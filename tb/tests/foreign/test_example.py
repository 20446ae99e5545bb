"""examples/own_rtl, run as a user's own pytest project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import popcheck

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(ROOT / "examples/own_rtl", tmp_path / "own rtl")


def run_pytest(project, sim):
    """The plugin is named, so that this checkout's is the one under test."""
    env = os.environ | {"PYTHONPATH": str(ROOT / "src"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "popcheck.scripts.pytest_plugin"]
    command += ["--popcheck-sim", sim, "--basetemp", str(project.parent / "temp"), project.name]
    return subprocess.run(command, cwd=project.parent, env=env, capture_output=True, text=True)


def test_the_example_passes(project, sim):
    ran = run_pytest(project, sim)

    assert (ran.returncode, "2 passed" in ran.stdout) == (0, True), ran.stdout


def test_one_wrong_threshold_fails_both_of_its_tests(project, sim):
    (project / "thresholds.hex").write_text("07\n09\n07\n08\n")

    ran = run_pytest(project, sim)

    assert "2 failed" in ran.stdout
    assert "output_data failed at out_V_TDATA" in ran.stdout
    assert "2 of 2 cocotb tests failed" in ran.stdout


def test_a_file_without_cocotb_tests_fails(project, sim):
    (project / "no_cases.py").write_text("")

    with pytest.raises(AssertionError, match="of 0 cocotb tests"):
        popcheck.run_cocotb(project / "dut.toml", project / "no_cases.py", sim=sim)
