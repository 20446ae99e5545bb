"""Look inside a design, through slang: its signals' widths, and its instances."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pyslang import ast

from popcheck.model.errors import InputError
from popcheck.rtl.generate.syntax import Expression
from popcheck.tb.targets.foreign.elaboration import Port, indices, literal
from popcheck.tb.targets.foreign.guess import guessed
from popcheck.tb.targets.foreign.settings import Dut, LinkPins
from popcheck.tb.targets.foreign.wiring import check_wiring
from popcheck.tb.targets.hazards import found_in, members_of
from popcheck.tb.targets.shipped import Shipped

_PATH = re.compile(r"(?:[A-Za-z_][\w$]*(?:\[-?\d+\])*(?:\.(?!$)|$))+", re.ASCII)
_UNNAMED = re.compile(r"\.genblk\d")  # a block without a label, into which no path may lead
_MOST_LINKS = 256
_MOVES_ONLY = re.compile(r"fifo|dwc|width_?conv|skid", re.IGNORECASE)  # by a module's name
_Symbol = ast.SymbolKind


@dataclass(frozen=True, eq=False)
class Module:
    """A module with its parameters, and the jobs of its ports."""

    dut: Dut
    ports: dict[str, Port]
    parameters: dict[str, Any]


class Hierarchy:
    def __init__(self, design: Shipped) -> None:
        self._design = design  # which owns the symbols
        self._top = next(each for each in design.body if each.kind == _Symbol.Instance)

    def _symbol(self, path: str) -> Any:
        if not _PATH.fullmatch(path):
            raise InputError(f"{path!r} is not a path of Verilog names, such as layer1.out_tdata")
        scope, _, name = path.rpartition(".")
        if symbol := self._top.body.lookupName(path):
            return symbol
        parent = self._symbol(scope) if scope else self._top
        members = (
            parent.body if parent.kind == _Symbol.Instance else parent if parent.isScope else ()
        )
        names = list(dict.fromkeys(each.name for each in members if each.name))
        raise InputError(
            f"{scope or self._top.definition.name} has no {name!r}; it has {', '.join(names[:40])}"
        )

    def bits(self, path: str) -> int:
        """Of a signal, or of an element of an array of them."""
        array, selects = re.findall(r"(.*?)((?:\[-?\d+\])*)$", path)[0]
        symbol = self._symbol(array)
        kind = symbol.type if symbol.kind in (_Symbol.Net, _Symbol.Variable) else None
        for _ in range(selects.count("[")):
            kind = kind and kind.arrayElementType
        if not kind or not kind.isIntegral:
            raise InputError(f"{path} is not a packed signal")
        return int(kind.bitWidth)

    def module(self, path: str) -> Module:
        if (symbol := self._symbol(path)).kind != _Symbol.Instance:
            raise InputError(f"{path} is not an instance of a module")
        return _module(symbol)

    def links(self) -> list[LinkPins]:
        """The output of each instance that data passes through, in the order in which it does."""
        if "weights" in _module(self._top).dut.streams:  # so it is one layer
            return []
        chain = _in_order(self._top)
        while len(chain) == 1 and (inner := _in_order(chain[0][0])):  # a wrapper
            chain = inner
        if len(chain) < 2:
            return []
        # Where layers have no clock, what has one only holds their values.
        chain = [each for each in chain if not each[1].dut.clock] or chain
        return [self._link(symbol, module) for symbol, module in chain[:_MOST_LINKS]]

    def _link(self, symbol: Any, module: Module) -> LinkPins:
        path = symbol.hierarchicalPath.removeprefix(f"{self._top.hierarchicalPath}.")
        link = inside(path, module, "output")
        with suppress(InputError):
            check_drivable(module)
            return (
                link if _MOVES_ONLY.search(symbol.definition.name) else replace(link, instance=path)
            )
        return link


def check_drivable(module: Module) -> None:
    """The bench knows only what goes into an instance's data, its clock and its reset."""
    dut = module.dut
    if dut.tie or dut.writes or "weights" in dut.streams:
        spare = ", ".join([*dut.tie, *dut.weights.data]) or "for writes"
        raise InputError(f"it has other inputs ({spare})")
    check_wiring(dut, module.ports)


def inside(path: str, module: Module, stream: str) -> LinkPins:
    """One of an instance's streams."""
    dut, pins = module.dut, module.dut.streams[stream]
    control = [dut.control.done if stream == "output" else dut.control.start] if dut.control else []
    ready = pins.ready or (dut.control.ready if dut.control and stream == "input" else None)
    valid = pins.valid[:1] or control
    data, valid = ([f"{path}.{name}" for name in names] for names in (pins.data, valid))
    return LinkPins(data, valid, ready and f"{path}.{ready}")


def _module(symbol: Any) -> Module:
    ports = {port.name: _port(port) for port in symbol.body.portList if port.kind == _Symbol.Port}
    parameters = {
        each.name: Expression(
            _literal(each.value.value)
            if each.kind == _Symbol.Parameter
            else str(each.targetType.type.canonicalType)
        )
        for each in symbol.body.parameters
        if not each.isLocalParam and each.isOverridden
    }
    return Module(guessed(Dut(symbol.definition.name), ports), ports, parameters)


def _port(port: Any) -> Port:
    direction = {"In": "input", "Out": "output"}.get(port.direction.name, "inout")
    kind = port.type.canonicalType
    if kind.isUnpackedArray and kind.hasFixedRange:
        elements = indices(kind.fixedRange.left, kind.fixedRange.right)
        return Port(direction, len(elements) * kind.arrayElementType.bitWidth, elements)
    return Port(direction, kind.bitWidth)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return "'{" + ", ".join(_literal(each.value) for each in value) + "}"
    if isinstance(value, str | float):
        return literal(value)
    sign, octets = "s" if value.isSigned else "", value.bitWidth // 8
    number = int(value) % 2**value.bitWidth
    text = number.to_bytes(octets + 1)[1:]
    if not sign and value.bitWidth % 8 == 0 and re.fullmatch(rb"[ -~]{4,}", text):
        return literal(text.decode())  # the same bits, and a path among them can still be moved
    return f"{value.bitWidth}'{sign}h{number:x}"


def _in_order(parent: Any) -> list[tuple[Any, Module]]:
    """Its instances that take and give data as it does, each after those that feed it."""
    handshaken = _module(parent).dut.latency is None
    pending: list[tuple[Any, Module, set[str], set[str]]] = []
    for symbol in (each for each in members_of(parent.body) if each.kind == _Symbol.Instance):
        if len(pending) > 4 * _MOST_LINKS:
            return []
        if not _PATH.fullmatch(symbol.hierarchicalPath) or _UNNAMED.search(symbol.hierarchicalPath):
            continue
        dut = (module := _module(symbol)).dut
        if dut.input.data and dut.output.data and (dut.latency is None) == handshaken:
            reads, drives = (set(_nets(symbol, pins.data)) for pins in (dut.input, dut.output))
            pending.append((symbol, module, reads, drives))
    drivers = [net for *_, drives in pending for net in drives]
    joins = any(module.dut.input.data[1:] or module.dut.tie for _, module, _, _ in pending)
    if not handshaken and (joins or len(set(drivers)) < len(drivers)):
        return []  # they are neurons or adders, and not layers in a row
    ordered = []
    while pending:
        driven = set().union(*(drives for *_, drives in pending))
        first = next((each for each in pending if not each[2] & driven), pending[0])
        pending.remove(first)
        ordered.append(first[:2])
    return ordered


def _nets(symbol: Any, ports: list[str]) -> Iterator[str]:
    """What these ports of an instance are wired to."""
    for each in symbol.portConnections:
        if each.port.name in ports and each.expression:
            for value in found_in(each.expression, ast.ExpressionKind.NamedValue):
                if value.symbol.kind in (_Symbol.Net, _Symbol.Variable):
                    yield value.symbol.hierarchicalPath + _element(each.expression)


def _element(expression: Any) -> str:
    """The constant index, where stages are joined by an array of nets."""
    selects = found_in(expression, ast.ExpressionKind.ElementSelect)
    wide = [each for each in selects if each.type.bitWidth > 1]
    return "".join(f"[{each.selector.constant}]" for each in wide)
