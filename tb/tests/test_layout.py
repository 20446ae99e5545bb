"""Each folder imports only from those above it, and keeps out what it must never hold."""

import ast
import subprocess
import sys
from collections import Counter
from inspect import isabstract
from pathlib import Path

import pytest

import popcheck
from popcheck.model.layers import layer_kinds
from popcheck.model.layers.base import counterpart
from popcheck.rtl.units.base import UnitKind
from popcheck.tb.kinds.base import kind_for
from popcheck.tb.stimulus.random_networks import random_network

ROOT = Path(__file__).resolve().parents[2]
ORDER = ["model", "rtl", "tb", "scripts"]


def imports(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def offences(path, text):
    below = ORDER[ORDER.index(path.parts[0]) + 1 :]
    banned = [f"popcheck.{folder}" for folder in below] + ORDER
    banned += ["torch", "brevitas"] * (path.parts[:2] != ("model", "nn") and bool(below))
    banned += ["cocotb"] * (path.parts[0] in ORDER[:2]) + ["argparse"] * bool(below)
    return [
        name
        for name in imports(text)
        if name.startswith(".")
        or (name == "popcheck" and below)
        or any(f"{name}.".startswith(f"{b}.") for b in banned)
    ]


@pytest.mark.parametrize("folder", ORDER)
def test_imports_only_go_upwards(folder):
    sources = [
        path
        for path in (ROOT / folder).rglob("*.py")
        if "tests" not in path.relative_to(ROOT).parts
    ]
    found = {str(path): offences(path.relative_to(ROOT), path.read_text()) for path in sources}
    assert sources and not {path: names for path, names in found.items() if names}


def test_an_import_from_below_is_seen():
    text = "def f():\n    from popcheck.tb import runs\nimport torch"
    assert sorted(offences(Path("model/x.py"), text)) == ["popcheck.tb", "torch"]


def test_every_public_name_loads_and_is_documented():
    page = (ROOT / "docs/python.md").read_text()
    assert [
        name for name in dir(popcheck) if f"`{name}" not in page or not getattr(popcheck, name)
    ] == []


def test_no_class_name_stands_for_two_things():
    sources = [
        path for name in ORDER for path in (ROOT / name).rglob("*.py") if "tests" not in path.parts
    ]
    names = Counter(
        node.name
        for path in sources
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("name", layer_kinds())
def test_each_kind_of_layer_has_its_three_files_and_all_their_parts(name):
    layer = layer_kinds()[name]
    kind, unit = kind_for(layer), counterpart(layer, "popcheck.rtl.units", UnitKind)
    assert not isabstract(kind) and not isabstract(unit) and unit.title
    assert kind.proofs() and kind.corners()
    assert getattr(popcheck.model.layers, name) is layer
    assert any(
        isinstance(each, layer) for seed in range(40) for each in random_network(seed)[0].layers
    )


def test_help_needs_no_numpy():
    code = "import sys, popcheck.scripts.cli; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
