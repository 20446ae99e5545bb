"""`driver.h` and `driver.c`. Each step is a function that gives one value, so nothing is stored."""

import textwrap
from collections.abc import Sequence
from math import prod
from pathlib import Path
from string import Template

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.host import Step, run_steps
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.host.formulas import Typed, typed

_TEMPLATES = Path(__file__).parent
# Whether class i takes the label from class `label`, whose rank is `best`.
_LABELS = {
    "argmax": "if (i == 0 || rank > best) label = i, best = rank;",
    "last_argmax": "if (i == 0 || rank >= best) label = i, best = rank;",
    "highest_bit": "if (rank > 0) label = i;",
    "above": "if (i == 0) label = rank > {cut};",
    "value": "if (i == 0) label = (long)rank;",
}


def c_driver(design: Design) -> dict[str, str]:
    network, steps = design.network, _Steps()
    inputs = np.zeros((0, prod(network.input_shape)), np.float32)
    outputs = np.zeros((0, network.out_size), network.out_type.storage)
    scores = run_steps(network.tail, outputs)
    ranks = run_steps(network.ranking, scores)
    cut = np.result_type(ranks, 0.0).type(network.label_cut)
    fields: dict[str, object] = {
        "inputs": inputs.shape[1],
        "shape": " x ".join(map(str, network.input_shape)),
        "scores": scores.shape[1],
        "ranks": ranks.shape[1],
        "classes": len(network.classes),
        "names": _listed([*map(_string, network.classes), "0"]),
        "label": _LABELS[network.label_rule].format(cut=_number(cut)),
        "code": steps.chain(network.head, inputs, "input", "const float *"),
        "score": (score := steps.chain(network.tail, outputs, "output", "const uint8_t *")),
        "rank": steps.chain(network.ranking, scores, score, "const uint8_t *"),
        "steps": "".join(steps.texts),
        **stream_fields("in", design.s),
        **stream_fields("out", design.m),
    }
    names = "driver.h", "driver.c"
    return {n: Template((_TEMPLATES / f"{n}.in").read_text()).substitute(fields) for n in names}


def stream_fields(side: str, stream: Stream) -> dict[str, int]:
    dtype, width = stream.dtype, stream.port_bits // 8
    fields = {"size": stream.size, "length": stream.length, "lanes": stream.lanes}
    fields |= {"beats": stream.vector_beats, "width": width, "bytes": width * stream.beats}
    fields |= {"bits": dtype.bits, "lo": dtype.lo, "hi": dtype.hi}
    fields |= {"bipolar": int(dtype.bipolar), "signed": int(dtype.signed)}
    return {f"{side}_{name}": value for name, value in fields.items()}


class _Steps:
    def __init__(self) -> None:
        self.texts: list[str] = []

    def chain(self, steps: Sequence[Step], given: Array, before: str, source: str) -> str:
        """Add a function for each step, and give the last one's name."""
        for each in typed(steps, given):
            body = textwrap.indent("\n".join(self._body(each, before, source)), "  ")
            before = f"{each.step.op}_{len(self.texts)}"
            self.texts.append(f"static double {before}({source}from, long i) {{\n{body}\n}}\n\n")
        return before

    def _body(self, each: Typed, before: str, source: str) -> list[str]:
        op, operand, length = each.step.op, each.step.operand, each.given.shape[1]
        kind = "long" if op in ("take", "choose") else "double"
        table = f"static const {kind} table[] = {_listed(list(map(_number, operand.ravel())))};"
        value = f"const double x = {before}(from, i);"
        if op == "take":
            return [table, f"return {before}(from, table[i]);"]
        if op == "append":
            return [table, f"return i < {length} ? {before}(from, i) : table[i - {length}];"]
        if op == "choose":
            ways = (self.chain(steps, each.given, before, source) for steps in each.step.choices)
            cases = [f"if (table[i] == {at}) return {way}(from, i);" for at, way in enumerate(ways)]
            return [table, *cases, "return 0;"]
        if op == "count":
            width = operand[0].size
            reached = f"sum += x >= table[n * {width} + i % {width}];"
            return [table, value, *_summed(len(operand), reached)]
        if op == "products":
            run, width = operand.shape
            term = f"{before}(from, i / {width} * {run} + n) * table[n * {width} + i % {width}]"
            return [table, *_summed(run, f"sum = {each.real}(sum + {each.real}({term}));")]
        constant = [table, f"const double k = table[i % {operand.size}];"]
        return [*constant * ("k" in each.formula), value, f"return {each.formula};"]


def _summed(count: int, statement: str) -> list[str]:
    return ["double sum = 0;", f"for (long n = 0; n < {count}; n++) {statement}", "return sum;"]


def _number(value: np.generic) -> str:
    return repr(value.item() + 0).replace("inf", "INFINITY").replace("nan", "NAN")


def _listed(items: list[str]) -> str:
    line = ", ".join(items)
    if len(line) < 60:
        return f"{{{line}}}"
    rows = (", ".join(items[at : at + 4]) for at in range(0, len(items), 4))
    return "{\n  " + ",\n  ".join(rows) + "\n}"


def _string(text: str) -> str:
    """Octal escapes leave no quote, backslash or trigraph to be misread."""
    plain = (chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(plain)}"'
