"""The manual's commands and snippets run as written, its links resolve, and a wheel works."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import popcheck
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.synthetic import random_matvec
from popcheck.scripts import cli

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("popcheck ")]


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    popcheck.save_network(
        popcheck.Network((random_matvec(rng, 4, 6, out_type=None),)), "network.npz"
    )
    np.savez("test.npz", x=BIPOLAR.random(rng, (30, 6)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_commands_parse(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert all(cli._parser().parse_args(command).command for command in commands(page))


def test_every_page_and_command_is_listed():
    readme, listed = PAGES[0].read_text(), (ROOT / "docs/cli.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [name for name in cli._COMMANDS if f"`{name}" not in listed] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["verify.md", "synthesis.md"])
def test_the_commands_run(example, name):
    statuses = [cli.run(command) for command in commands(ROOT / "docs" / name)]
    assert statuses and not any(statuses)


def test_the_python_snippet_runs(example):
    names = {}
    exec(blocks(ROOT / "docs/python.md", "python")[0], names)
    assert names["report"].frames == 50 and names["buffer"]


def test_a_wheel_verifies_outside_the_checkout_and_read_only(example, tmp_path, sim):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    site = tmp_path / "site packages"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    before = sorted(site.rglob("*"))
    code = "import popcheck.scripts.cli as cli; print(cli.__file__); exit(cli.main())"
    env = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    ran = subprocess.run(
        [sys.executable, "-c", code, "verify", "network.npz", "--sim", sim],
        env=env,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0 and ran.stdout.startswith(str(site)), ran.stderr
    assert sorted(site.rglob("*")) == before
