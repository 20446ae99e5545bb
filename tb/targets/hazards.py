"""Verilog to which a simulator gives one meaning, and synthesis another.

No run can show such a fault, since the simulator's meaning may be just what the model computes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pyslang import analysis, ast

from popcheck.tb.targets.shipped import Shipped

_Symbol, _Statement, _Expression = ast.SymbolKind, ast.StatementKind, ast.ExpressionKind
_ONLY_SIMULATED = ("$value$plusargs", "$test$plusargs", "$isunknown", "$random", "$urandom")
_SIGNALS = (_Symbol.Net, _Symbol.Variable)
_FLOATING = re.compile(r"'s?[bodh]?\s*[\da-fx_]*z", re.IGNORECASE)


@dataclass(frozen=True)
class Hazard:
    message: str
    certain: bool = False  # the hardware is wrong, and not just perhaps unlike the simulation
    race: bool = False


@dataclass
class _Use:
    """How a module's processes, assignments and instances use one signal."""

    symbol: Any
    users: set[int] = field(default_factory=set)
    blocking: set[int] = field(default_factory=set)  # the processes that assign it with `=`
    clocked: Any = None  # the place of such an assignment after a clock edge
    indexed: bool = False  # whether a variable chooses which part of it is assigned

    @property
    def is_scratch(self) -> bool:
        """Whether it carries nothing from one process to another, as a loop's variable does not."""
        return self.users == self.blocking


def hazards(shipped: Shipped, known: set[str]) -> Iterator[Hazard]:
    """In all that the top module elaborates, but for the modules that are `known` to have none."""
    bodies = list(_bodies(shipped, shipped.body, known))
    shipped.compilation.getAllDiagnostics()  # the analysis needs it all elaborated
    manager = analysis.AnalysisManager()
    manager.analyze(shipped.compilation)
    for body in bodies:
        uses: dict[str, _Use] = {}
        for number, member in enumerate(members_of(body)):
            yield from _note_uses(shipped, member, number, uses)
        for use in (use for use in uses.values() if not use.is_scratch):
            name = use.symbol.name
            if rivals := _rival_drivers(manager, use):
                places = " and ".join(shipped.place(each.sourceRange.start) for each in rivals)
                yield Hazard(f"{places} both drive {name}; leave it to one", certain=True)
            elif use.clocked:
                yield Hazard(
                    f"{shipped.place(use.clocked)}: {name} is assigned with = after a clock edge "
                    "and read elsewhere, which is a race; write <=",
                    race=True,
                )


def _bodies(shipped: Shipped, body: Any, known: set[str]) -> Iterator[Any]:
    if body.name not in known:
        yield body
    for member in members_of(body):
        if member.kind == _Symbol.Instance and not shipped.under(member.definition.name) <= known:
            yield from _bodies(shipped, member.body, known)


def members_of(scope: Any) -> Iterator[Any]:
    """With those of its generate blocks and arrays of instances."""
    for member in scope:
        if member.kind in (_Symbol.GenerateBlockArray, _Symbol.InstanceArray):
            yield from members_of(member)
        elif member.kind != _Symbol.GenerateBlock:
            yield member
        elif not member.isUninstantiated:
            yield from members_of(member)


def _note_uses(shipped: Shipped, member: Any, number: int, uses: dict[str, _Use]) -> list[Hazard]:
    found, edges, assigned = [], [], []

    def use_of(symbol: Any) -> _Use:
        return uses.setdefault(symbol.hierarchicalPath, _Use(symbol))

    def refuse(node: Any, what: str) -> None:
        place = shipped.place(node.sourceRange.start)
        found.append(Hazard(f"{place}: {what} means nothing inside an FPGA; remove it"))

    def call(node: Any) -> Any:
        if node.isSystemCall and node.subroutineName in _ONLY_SIMULATED:
            refuse(node, node.subroutineName)
        return ast.VisitAction.Skip if node.isSystemCall and node.type.isVoid else None

    def assignment(node: Any) -> None:
        if not node.isNonBlocking and (symbol := node.left.getSymbolReference()):
            assigned.append((use_of(symbol), node.sourceRange.start))
        for select in found_in(node.left, _Expression.ElementSelect, _Expression.RangeSelect):
            where = select.selector if select.kind == _Expression.ElementSelect else select.left
            names = (each.symbol.kind for each in found_in(where, _Expression.NamedValue))
            if (symbol := select.getSymbolReference()) and any(kind in _SIGNALS for kind in names):
                use_of(symbol).indexed = True
        if node.right.syntax and _FLOATING.search(str(node.right.syntax)):
            refuse(node, "z")

    visits = {
        _Expression.NamedValue: lambda node: use_of(node.symbol).users.add(number),
        _Expression.Assignment: assignment,
        _Expression.Call: call,
        _Statement.ProceduralAssign: lambda node: refuse(node, "force"),
        _Statement.ImmediateAssertion: lambda _: ast.VisitAction.Skip,
        _Statement.ConcurrentAssertion: lambda _: ast.VisitAction.Skip,
        ast.TimingControlKind.SignalEvent: lambda node: edges.append(
            node.edge.name.endswith("Edge")
        ),
    }
    if member.kind == _Symbol.Port and member.internalSymbol:
        use_of(member.internalSymbol).users.add(number)
    elif member.kind == _Symbol.Instance:
        for port in (port for port in member.portConnections if port.expression):
            port.expression.visit(lookup_table=visits)
    elif member.kind in (_Symbol.ProceduralBlock, _Symbol.ContinuousAssign, _Symbol.Net):
        member.visit(lookup_table=visits)
    for use, place in assigned if member.kind == _Symbol.ProceduralBlock else ():
        use.blocking.add(number)
        use.clocked = use.clocked or (place if any(edges) else None)
    return found


def found_in(node: Any, *kinds: Any) -> list[Any]:
    found: list[Any] = []
    node.visit(lookup_table=dict.fromkeys(kinds, found.append))
    return found


def _rival_drivers(manager: Any, use: _Use) -> tuple[Any, Any] | None:
    """Two that are sure to drive the same bit. A memory may well have two ports that write it."""
    if use.symbol.kind not in _SIGNALS:
        return None
    drivers = [each for each in manager.getDrivers(use.symbol) if _is_exact(each, use)]
    drivers.sort(key=lambda each: each.bounds)
    reach: Any = None  # the driver that reaches furthest so far
    for each in drivers:
        overlaps = reach is not None and each.bounds[0] <= reach.bounds[1]
        if overlaps and (
            each.kind.name == "Continuous" or each.containingSymbol is not reach.containingSymbol
        ):
            return reach, each
        reach = each if reach is None or each.bounds[1] > reach.bounds[1] else reach
    return None


def _is_exact(driver: Any, use: _Use) -> bool:
    """Whether it is more than a first value, and its bits are known, as in an unrolled loop."""
    if driver.kind.name == "Continuous":
        return True
    known = not use.indexed or driver.overrideRange is not None
    return known and driver.source.name.startswith("Always")
