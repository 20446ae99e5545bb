"""Cut one unit out of the top level, so that the bench can drive it directly.

A slice is the top level's own text, with all the logic between two links and none that only serves
the others. So it holds whatever the top level instantiates there, and any glue around that.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyslang import ast

from popcheck.rtl.generate import syntax, verilog
from popcheck.rtl.generate.design import Design, Instance
from popcheck.tb.sim.env import Env
from popcheck.tb.targets.shipped import Shipped

_Symbol, _Expression = ast.SymbolKind, ast.ExpressionKind
_BLOCKS = (_Symbol.GenerateBlock, _Symbol.GenerateBlockArray, _Symbol.InstanceArray)
_DECLARATIONS = (_Symbol.Net, _Symbol.Variable)
_PROCESSES = (_Symbol.ContinuousAssign, _Symbol.ProceduralBlock, _Symbol.PrimitiveInstance)


@dataclass(frozen=True, eq=False)
class _Statement:
    """A member of the top module, and the names there that it drives and reads."""

    member: Any
    drives: set[str]
    reads: set[str]


class Slicer:
    def __init__(self, design: Design, shipped: Shipped, spare_outputs: Sequence[str]) -> None:
        self._design, self._shipped, self._spare_outputs = design, shipped, spare_outputs
        self._module = shipped.modules[shipped.body.name]
        self._statements: list[_Statement] = []
        self._declared: set[str] = set()  # what declarations read; they are never left out
        for symbol in shipped.body:
            drives, reads = _connections(symbol)
            if symbol.kind in _DECLARATIONS:
                self._declared |= reads
            elif drives or reads:
                member = symbol.syntax
                while member.parent is not self._module:
                    member = member.parent
                self._statements.append(_Statement(member, drives, reads))

    def text(self, env: Env, instance: Instance, output: str) -> str:
        """The module `env.module`, from the instance's links in to its link `output`.

        Any other output is always ready.
        """
        names = [*instance.inputs, "m_axis" if output == self._design.links[-1].name else output]
        links = {link.port: (name, link.bits) for link, name in zip(env.links, names, strict=True)}
        links |= {port.port: (port.port, port.bits) for port in env.weights}
        ports, ours = list(syntax.CLOCK), dict[str, tuple[str, str]]()
        for prefix, (link, bits) in links.items():
            for way, width, port in syntax.stream_ports(prefix, bits):
                ports.append((way, width, port))
                ours[link + port.removeprefix(prefix)] = way, port
        pins, body = dict(syntax.CLOCK_WIRES), []
        for way, _, pin in verilog.top_ports(self._design)[len(pins) :]:
            pins[pin] = ours[pin][1] if pin in ours else "'0" if way == "input" else ""
        pins |= dict.fromkeys(self._spare_outputs, "")
        inner = {wire: each for wire, each in ours.items() if wire not in pins}
        for wire, (way, port) in inner.items():
            left, right = (f"top.{wire}", port) if way == "input" else (port, f"top.{wire}")
            body.append(f"  assign {left} = {right};")
        driven = {wire for wire, (way, _) in inner.items() if way == "input"}
        others = [f"{link}_tready" for link in instance.outputs if link != output]
        body += [f"  assign top.{wire} = 1'b1;" for wire in others]
        driven.update(others)
        seen = {wire for wire, (way, _) in ours.items() if way == "output"}
        name = f"{env.module}_top"
        body.append(syntax.instance(name, "top", {}, pins))
        text = self._shipped.printed(self._module, self._outside(seen, driven), name)
        return text + syntax.module("A slice of the top level.", env.module, ports, body)

    def _outside(self, seen: set[str], driven: set[str]) -> list[Any]:
        """The members that have no say in `seen`, once the bench drives `driven`."""
        rivals = [each.member for each in self._statements if each.drives & driven]
        needed, outside = seen | self._declared, list(self._statements)
        while inside := [
            each for each in outside if each.drives & needed and each.member not in rivals
        ]:
            needed = needed.union(*(each.reads for each in inside))
            outside = [each for each in outside if each not in inside]
        kept = [each.member for each in self._statements if each not in outside]
        return [each.member for each in outside if each.member not in kept]


def _connections(symbol: Any) -> tuple[set[str], set[str]]:
    """The names in the top level that a member drives, and those that it reads.

    An instance or a block drives its own name, which is how others reach into it.
    """
    drives, reads, nodes = {symbol.name}, set[str](), [symbol]
    if symbol.kind == _Symbol.Instance:
        nodes = [each.expression for each in symbol.portConnections if each.expression]
    elif symbol.kind in _BLOCKS:
        for more_drives, more_reads in map(_connections, symbol):
            drives, reads, nodes = drives | more_drives, reads | more_reads, []
    elif symbol.kind not in (*_DECLARATIONS, *_PROCESSES):
        return set(), set()
    for node in nodes:
        reads |= _names(node)
        node.visit(lookup_table={_Expression.Assignment: lambda a: drives.update(_names(a.left))})
    return drives - {""}, reads


def _names(node: Any) -> set[str]:
    found = set()

    def note(value: Any) -> None:
        found.update(re.split(r"[.\[]", value.symbol.hierarchicalPath)[1:2])

    node.visit(lookup_table={_Expression.NamedValue: note, _Expression.HierarchicalValue: note})
    return found
