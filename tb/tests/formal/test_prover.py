"""The prover's own parts, each against something that shares no code with it."""

import json
import random
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popcheck
from popcheck import DataType
from popcheck.model.layers import layer_kinds
from popcheck.rtl.generate.planner import plan
from popcheck.scripts import tools
from popcheck.tb.formal.prover import cells, values
from popcheck.tb.formal.prover.flatten import Flattener, Scope
from popcheck.tb.formal.prover.gates import assigned
from popcheck.tb.formal.prover.modules import read_modules
from popcheck.tb.formal.prover.parts import parts_of
from popcheck.tb.formal.prover.solvers import simulated
from popcheck.tb.formal.prover.stand_in import are_equal
from popcheck.tb.formal.prover.statement import Statement
from popcheck.tb.formal.prover.sweeping import never_true
from popcheck.tb.formal.prover.words import Words
from popcheck.tb.kinds.base import kind_for
from popcheck.tb.stimulus.random_networks import random_network
from popcheck.tb.targets import trees
from popcheck.tb.targets.shipped import as_installed

UNARY = "$pos $not $neg $logic_not $reduce_and $reduce_or $reduce_bool $reduce_xor $reduce_xnor"


@pytest.fixture(scope="module")
def yosys():
    return tools.install("yosys").program


def random_cell(kind, rng):
    """Its parameters, and the width of each port."""
    a, b, y, signed = rng.randint(1, 9), rng.randint(1, 5), rng.randint(1, 9), rng.randint(0, 1)
    picks = {"$mux": (y, y, 1), "$bwmux": (y, y, y), "$pmux": (y, 3 * y, 3)}
    if kind in picks:
        more = {"S_WIDTH": 3} if kind == "$pmux" else {}
        return {"WIDTH": y, **more}, dict(zip("ABSY", (*picks[kind], y), strict=True))
    if kind in ("$bmux", "$demux"):
        sizes = (y, 4 * y)[:: 1 if kind == "$demux" else -1]
        return {"WIDTH": y, "S_WIDTH": 2}, {"A": sizes[0], "S": 2, "Y": sizes[1]}
    if kind == "$buf":
        return {"WIDTH": y}, {"A": y, "Y": y}
    ports = {"A": a, "Y": y} | ({} if kind in UNARY.split() else {"B": b})
    parameters = {f"{port}_WIDTH": width for port, width in ports.items()}
    parameters |= {f"{port}_SIGNED": signed for port in ports if port != "Y"}
    if "sh" in kind:
        parameters["B_SIGNED"] = rng.randint(0, 1) * kind.startswith("$shift")
        parameters["A_SIGNED"] *= kind != "$shiftx"
    return parameters, ports


@pytest.mark.slow
def test_each_cell_is_what_yosys_evaluates_and_x_just_where_it_is(yosys, tmp_path):
    rng, text, script, cases = random.Random(0), [], [], []
    for at, kind in enumerate(sorted({*cells.BITWISE, *cells.WORDWISE}) * 6):
        parameters, ports = random_cell(kind, rng)
        text += [f"module \\m{at}"]
        for number, (port, width) in enumerate(ports.items(), 1):
            text += [f"wire width {width} {'output' if port == 'Y' else 'input'} {number} \\{port}"]
        text += [f"cell {kind} \\c", *(f"parameter \\{k} {v}" for k, v in parameters.items())]
        text += [*(f"connect \\{port} \\{port}" for port in ports), "end", "end"]
        for _ in range(8):
            inputs = {p: rng.getrandbits(rng.randint(1, w)) for p, w in ports.items() if p != "Y"}
            sets = " ".join(f"-set {p} {ports[p]}'d{value}" for p, value in inputs.items())
            script.append(f"eval {sets} -show Y m{at}")
            cases.append((f"m{at}", kind, inputs))
    (tmp_path / "cells.il").write_text("\n".join(text) + "\n")
    steps = ["read_rtlil cells.il", "write_json cells.json", *script]
    (tmp_path / "cells.ys").write_text("\n".join(steps))
    log = subprocess.run([yosys, "-s", "cells.ys"], cwd=tmp_path, capture_output=True, text=True)
    lines = (line for line in log.stdout.splitlines() if line.startswith("Eval result"))
    wanted = [line.rpartition("'")[2].rstrip(".") for line in lines]
    modules = read_modules(tmp_path / "cells.json")
    for (name, kind, inputs), right in zip(cases, wanted, strict=True):
        flattener, module = Flattener(modules), modules[name]
        scope = Scope(module, lambda port, bit, inputs=inputs: inputs[port] >> bit & 1)
        got = "".join("01x"[min(bit, 2)] for bit in flattener.word(scope, module.wires["Y"]))[::-1]
        if kind == "$pmux" and inputs["S"].bit_count() > 1:
            right = "x" * len(got)  # as its manual says, and however the cases agree
        assert got == (right if right != "x" else "x" * len(got)), (kind, inputs)


@given(st.integers(-40, 40), st.integers(0, 80), st.integers(-300, 300))
def test_a_comparison_and_the_legal_codes_are_those_of_the_integers(lo, span, least):
    dtype, gates = DataType(lo, lo + span), Words()
    code, every = gates.variables(dtype.bits), np.arange(2**dtype.bits)
    columns = [sum(int(each >> bit & 1) << int(each) for each in every) for bit in range(len(code))]
    asked = [gates.reaches(code, dtype, least), gates.is_legal(code, dtype)]
    reached, legal = simulated(gates, asked, assigned(code, columns))
    for at, value in enumerate(dtype.decode(every).tolist()):
        assert (reached >> at & 1, legal >> at & 1) == (value >= least, lo <= value <= lo + span)


def statements(seed):
    network, options = random_network(seed)
    for part in parts_of(plan(network, replace(options, folds={}, target_cycles=None)), {}, True):
        statement = Statement(Words(), part.given)
        yield part, statement, values.stated(part, statement)[part.result]


def test_each_kinds_statement_is_its_model():
    seen = set()
    for seed in range(40):
        for part, statement, result in statements(seed):
            values._check_statement(part, statement, result)
            seen |= {type(node.layer) for node in part.nodes}
    assert seen == set(layer_kinds().values())


def test_a_statement_that_is_not_the_model_proves_nothing(built, monkeypatch):
    folder = built("tables")
    kind = kind_for(type(folder.network.layers[2]))
    stated = kind.stated
    monkeypatch.setattr(kind, "stated", lambda *given: stated(*given)[::-1])
    monkeypatch.setenv("POPCHECK_CACHE", str(folder.out))
    with pytest.raises(AssertionError, match="layer2: the statement to prove is not the model"):
        folder.prove()


@pytest.mark.parametrize("slip", [0, 1])
def test_abc_tells_equal_sums_from_those_that_differ_once(yosys, slip):
    gates = Words()
    a, b = gates.variables(24), gates.variables(24)
    other = gates.subtract(a, gates.negate(b))
    other[0] = gates.xor(other[0], gates.all_of([*a, *b, slip]))
    differs = gates.equal(gates.add(a, b), other) ^ 1
    assert never_true(gates, differs, yosys.with_name("yosys-abc")) != slip


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("a & b | a & c | b & c", "a & b | a & c"),
        ("SHARE ? ^(agree & CARRIED)", "SHARE ? ^agree"),
        (
            "if (load[i-1]) value <= gen_stage[i-1].value;\n    end\n  end\n  assign carry",
            "if (load[0]) value <= gen_stage[i-1].value;\n    end\n  end\n  assign carry",
        ),
    ],
    ids=["as they are", "a tree that miscounts", "another carry", "another register"],
)
def test_a_tree_is_proved_equal_to_its_stand_in_only_if_it_is(yosys, old, new):
    text, shape = as_installed().text(), {"LANES": 22, "SHARE": 1, "PIPELINE": 2, "COUNT_W": 5}
    assert old in text
    assert are_equal(text.replace(old, new), (trees.TREE, trees.STAND_IN), shape, yosys) == (
        not old
    )


@pytest.mark.slow
def test_verify_proves_its_trees_and_does_not_simulate_them(yosys, built, monkeypatch):
    monkeypatch.setattr(trees, "check_shapes", lambda *_, **__: pytest.fail("simulated"))
    folder = built("binary")
    report = popcheck.verify(folder.network, rtl=folder.path)
    assert report.passed and "compressor_tree" in json.loads(report.to_json())["checks"]
