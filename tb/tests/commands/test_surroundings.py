"""popcheck where others run it: in a notebook, and in CI with or without the public data."""

import asyncio
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from popcheck import InputError
from popcheck.scripts import tools

ROOT = Path(__file__).resolve().parents[3]
BASH = shutil.which("bash")


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def in_a_notebook(tmp_path, monkeypatch):
    """Calls a function with no tool installed, a loop running, and a stderr that is no file."""
    monkeypatch.setenv("POPCHECK_TOOLS", str(tmp_path / "tools"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("POPCHECK_OFFLINE", raising=False)

    async def cell(function, *arguments):
        monkeypatch.setattr(sys, "stderr", io.StringIO())
        return function(*arguments)

    return lambda *call: asyncio.run(cell(*call))


def test_a_tool_installs_from_a_notebook(in_a_notebook, monkeypatch):
    async def install(need, prefix):
        await asyncio.sleep(0)
        program(prefix / "bin" / need.program, "echo 99.0")

    monkeypatch.setattr(tools, "_conda_install", install)
    assert in_a_notebook(tools.install, "yosys").version == "99.0"


def test_an_install_that_fails_in_a_notebook_gives_its_cause(in_a_notebook, monkeypatch):
    async def install(need, prefix):
        raise OSError("no route to host")

    monkeypatch.setattr(tools, "_conda_install", install)
    with pytest.raises(InputError, match="no route to host"):
        in_a_notebook(tools.install, "yosys")


def test_the_router_installs_from_a_notebook(in_a_notebook, tmp_path, monkeypatch):
    program(tmp_path / "python", "echo from pip")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    in_a_notebook(tools._pip_install, "router", tmp_path)
    assert (tmp_path / "installed").exists() and "from pip" in sys.stderr.getvalue()


@pytest.fixture
def runner(tmp_path):
    """The environment of a machine whose `make` only says what it was told about the data."""
    program(tmp_path / "bin/make", 'echo "make with [$POPCHECK_DATA] [$POPCHECK_REQUIRE_DATA]"')
    program(tmp_path / "bin/google-chrome", "")
    (tmp_path / "env").touch()
    paths = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ENV": str(tmp_path / "env")}
    return paths | {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}"}


def shell(script, env):
    command = [BASH, "-eo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def workflow(env, url):
    """Run the workflow's shell steps as GitHub does, up to the first that fails."""
    steps = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())["jobs"]["test"]["steps"]
    for step in (step for step in steps if "run" in step):
        lines = Path(env["GITHUB_ENV"]).read_text().splitlines()
        ran = shell(step["run"], env | dict(line.split("=", 1) for line in lines) | {"URL": url})
        if ran.returncode:
            break
    return ran


def test_the_workflow_passes_on_a_fork_and_says_what_it_skips(runner):
    ran = workflow(runner, "")
    assert ran.returncode == 0 and "skipped" in ran.stdout and "make with [] []" in ran.stdout


def test_the_workflow_needs_the_data_that_it_was_promised(runner, tmp_path):
    program(tmp_path / "bin/curl", "exit 22")
    assert workflow(runner, "data.tar.gz").returncode
    (tmp_path / "served/models").mkdir(parents=True)
    program(tmp_path / "bin/curl", f"tar -cz -C '{tmp_path}/served' models")
    assert f"make with [{tmp_path}/data] [1]" in workflow(runner, "data.tar.gz").stdout


def test_ci_fails_when_the_data_is_missing(runner, tmp_path):
    ran = shell("bash .ci/run", runner | {"POPCHECK_DATA": str(tmp_path)})
    assert ran.returncode == 1 and "POPCHECK_NO_DATA" in ran.stderr


@pytest.mark.parametrize(("works", "result"), [(True, "1 passed"), (False, "1 error")])
def test_a_browser_that_does_not_start_is_passed_over(tmp_path, works, result):
    program(tmp_path / "bin/google-chrome", "exit 133")
    program(tmp_path / "bin/chromium", "echo 42 shown" if works else "")
    shutil.copy(ROOT / "conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text("def test_it(browser, tmp_path): assert browser(tmp_path)")
    env = {"PATH": str(tmp_path / "bin"), "CI": "true", "PYTHONPATH": str(ROOT / "src")}
    env = os.environ | env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q"]
    ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result in ran.stdout
