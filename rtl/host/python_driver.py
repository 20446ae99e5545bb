"""`driver.py`, which needs only NumPy."""

import textwrap
from collections.abc import Sequence
from math import prod
from pathlib import Path
from string import Template

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.host import Step, run_steps
from popcheck.rtl.board.wrapper import BAUD
from popcheck.rtl.generate.design import Design
from popcheck.rtl.host.c_driver import stream_fields
from popcheck.rtl.host.formulas import Typed, typed

_LABELS = {
    "argmax": "ranks.argmax()",
    "last_argmax": "len(ranks) - 1 - ranks[::-1].argmax()",
    "highest_bit": "np.flatnonzero(ranks > 0).max(initial=0)",
    "above": "ranks[0] > {cut!r}",
    "value": "ranks[0]",
}


def python_driver(design: Design) -> dict[str, str]:
    network, given, taken = design.network, design.s.dtype, design.m.dtype
    outputs = np.zeros((0, network.out_size), taken.storage)
    scores = run_steps(network.tail, outputs)
    cut = np.result_type(run_steps(network.ranking, scores), 0.0).type(network.label_cut)
    functions = [
        *_functions("_head", network.head, np.zeros((0, prod(network.input_shape)))),
        *_functions("_tail", network.tail, outputs),
        *_functions("_ranking", network.ranking, scores),
    ]
    whole = f"(values == rint(values)) & (values >= {given.lo}) & (values <= {given.hi})"
    values = f"codes - (codes >> {taken.bits - 1} << {taken.bits})" if taken.signed else "codes"
    fields: dict[str, object] = {
        "shape": network.input_shape,
        "inputs": prod(network.input_shape),
        "columns": ascii([(each.name, each.categories) for each in network.columns]),
        "baud": BAUD,
        "classes": ascii(network.classes),
        "legal": "fabs(values) == 1" if given.bipolar else whole,
        "codes": "values > 0" if given.bipolar else "values",
        "values": "2 * codes - 1" if taken.bipolar else values,
        "label": _LABELS[network.label_rule].format(cut=float(cut)),
        "steps": "".join(functions).rstrip(),
        **stream_fields("in", design.s),
        **stream_fields("out", design.m),
    }
    template = Template(Path(__file__).with_name("driver.py.in").read_text())
    return {"driver.py": template.substitute(fields)}


def _functions(name: str, steps: Sequence[Step], given: Array) -> list[str]:
    """One for these steps, and one for each way that a step chooses among. Operands go first."""
    before, lines = [], []
    for at, each in enumerate(typed(steps, given)):
        ways = [f"{name}_{at}_{way}" for way in range(len(each.step.choices))]
        for way, choice in zip(ways, each.step.choices, strict=True):
            before += _functions(way, choice, each.given)
        if (operand := each.step.operand).size:
            listed = textwrap.fill(str((operand + 0).tolist()), 96, subsequent_indent="    ")
            before.append(f"\n\n{name.upper()}_{at} = np.array(\n    {listed}\n)\n")
            lines.append(f"k = {name.upper()}_{at}")
        lines += _statements(each, ways)
    body = textwrap.indent("\n".join([*lines, "return x"]), "    ")
    return [*before, f"\n\ndef {name}(x):\n{body}\n"]


def _statements(each: Typed, ways: list[str]) -> list[str]:
    real = each.real
    if each.step.op == "products":
        return [
            "runs, x = x.reshape(-1, len(k), 1), 0",
            "for n, row in enumerate(k):",
            f"    x = {real}(x + {real}(runs[:, n] * row))",
            "x = x.ravel()",
        ]
    formulas = {
        "take": "x[k]",
        "append": "np.concatenate([x, k])",
        "count": "sum(where(x >= row, 1.0, 0.0) for row in k)",
        "choose": f"np.array([{', '.join(f'{way}(x)' for way in ways)}])[k, np.arange(len(x))]",
    }
    return [f"x = {formulas.get(each.step.op) or each.formula}"]
