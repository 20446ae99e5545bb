"""The manual's commands and snippets run as written, its links resolve, and a wheel works."""

import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import pytest

import popcheck
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.synthetic import random_matvec
from popcheck.scripts import cli
from popcheck.scripts.cli.parser import COMMANDS, parser
from popcheck.scripts.pytest_plugin import PytestBench
from popcheck.tb.random_graphs.builder import Chain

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
    assert all(re.findall("^```(.*)", page.read_text(), re.M)[::2]), "a block names no language"
    assert all(parser().parse_args(command).command for command in commands(page))


def test_every_page_and_command_is_listed():
    readme, listed = PAGES[0].read_text(), (ROOT / "docs/cli.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [name for name in COMMANDS if f"`{name}" not in listed] == []


@pytest.fixture
def stand_ins(example, shared):
    """Every other file that the manual names, cut down to what runs in seconds."""
    shutil.copytree(ROOT / "examples", "examples")
    onnx.save(Chain(np.ones((1, 6))).then("MatMul", np.eye(6)[:, :3]).model(), "model.onnx")
    Path("matrix.toml").write_text(blocks(ROOT / "docs/regression.md", "toml")[0])
    with lzma.open(shared / "datasets/unsw_nb15.csv.xz") as rows:
        Path("unsw_nb15.csv.xz").write_bytes(lzma.compress(b"".join(islice(rows, 0, None, 100))))
    digits = popcheck.load_data(shared / "datasets/mnist")
    Path("MNIST_FOLDER").mkdir()
    for split in ("train", "t10k"):
        for name, array in (("images-idx3", digits.x[:256]), ("labels-idx1", digits.y[:256])):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            content = header + array.astype(np.uint8).tobytes()
            Path(f"MNIST_FOLDER/{split}-{name}-ubyte").write_bytes(content)


def having(find):
    return pytest.mark.parametrize("page", list(filter(find, PAGES)), ids=lambda page: page.name)


@pytest.mark.slow
@having(lambda page: commands(page) and page.name != "benchmarks.md")  # tests time nothing
def test_the_commands_run(stand_ins, page):
    assert [command for command in commands(page) if cli.run(command)] == []


@pytest.mark.slow
@having(lambda page: blocks(page, "python"))
def test_the_snippets_run(stand_ins, page, tmp_path, sim):
    for snippet in blocks(page, "python"):
        exec(snippet, names := {})
        assert len(names) > 1
        if test := names.get("test_layer"):
            test(PytestBench(tmp_path / "examples/own_rtl", tmp_path / "out", sim, 0))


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
