"""Count a flat netlist's cells, in all and by layer, and its depth of logic."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from typing import Any

from popcheck.model.errors import InputError
from popcheck.scripts.synthesis.targets import Target

Netlist = Mapping[str, Any]  # a module of Yosys's JSON
_LOGIC = r"LUT[1-6]|INV|SB_LUT4"


@dataclass(frozen=True)
class Area:
    luts: int  # every LUT site, as logic or as memory
    ffs: int
    brams: int
    dsps: int
    cells: dict[str, int]


def area_of(kinds: Iterable[str], target: Target) -> Area:
    cells = dict(sorted(Counter(kinds).items()))

    def count(pattern: str) -> int:
        return sum(number for kind, number in cells.items() if re.fullmatch(pattern, kind))

    known = "|".join([*target.lut_sites, target.ffs, target.brams, target.dsps, target.free])
    if unknown := [kind for kind in cells if not re.fullmatch(known, kind)]:
        raise InputError(
            f"the netlist has a {unknown[0]}, which {target.name} lacks; look in the RTL for a "
            f"tri-state driver or a latch, or run `popcheck doctor` for the Yosys"
        )
    luts = sum(sites * count(pattern) for pattern, sites in target.lut_sites.items())
    return Area(luts, count(target.ffs), count(target.brams), count(target.dsps), cells)


class CellGraph:
    """Which cell drives which."""

    def __init__(self, netlist: Netlist, target: Target) -> None:
        self.netlist, self.target = netlist, target
        cells = {n: c for n, c in netlist["cells"].items() if c["type"] != "$scopeinfo"}
        self.kinds: dict[str, str] = {name: cell["type"] for name, cell in cells.items()}

        def bits(cell: Any, direction: str) -> list[int]:
            ports = [port for port, way in cell["port_directions"].items() if way == direction]
            return [bit for port in ports for bit in cell["connections"].get(port, [])]

        self.drivers = {bit: name for name, cell in cells.items() for bit in bits(cell, "output")}
        self.inputs = {
            name: {self.drivers[bit] for bit in bits(cell, "input") if bit in self.drivers}
            for name, cell in cells.items()
        }
        combinational = cache(lambda kind: re.fullmatch(f"{_LOGIC}|CCU2C|{target.free}", kind))
        self.logic = {name for name, kind in self.kinds.items() if combinational(kind)}

    def depth(self) -> int:
        """The most LUTs on a path between registers or ports. Carry chains are not counted."""
        before = {name: self.inputs[name] & self.logic for name in self.logic}
        levels: dict[str, int] = {}
        for name in TopologicalSorter(before).static_order():
            own = bool(re.fullmatch(_LOGIC, self.kinds[name]))
            levels[name] = own + max((levels[each] for each in before[name]), default=0)
        return max(levels.values(), default=0)

    def pass_through_luts(self) -> int:
        """An AMD carry chain takes each select through the LUT beside it, even a plain one."""
        cells = self.netlist["cells"]
        chains = (cells[name] for name, kind in self.kinds.items() if kind in ("CARRY4", "CARRY8"))
        selects = (
            bit for cell in chains for bit in cell["connections"]["S"] if isinstance(bit, int)
        )
        return sum(
            not re.fullmatch(_LOGIC, self.kinds.get(self.drivers.get(bit, ""), ""))
            for bit in selects
        )

    def by_unit(self, units: Sequence[str]) -> dict[str, Area]:
        """Flattening blurs the borders, so each cell goes to the first unit that it serves.

        A register belongs to the first unit that has a name for its output, as data flows forward,
        and any other cell to the nearest register that it feeds.
        """
        order = {unit: at for at, unit in enumerate(units)}
        owners: dict[str, int] = {}
        for net, wire in self.netlist["netnames"].items():
            if (at := order.get(net.partition(".")[0])) is not None and "." in net:
                for cell in {self.drivers[bit] for bit in wire["bits"] if bit in self.drivers}:
                    if cell not in self.logic:
                        owners[cell] = min(at, owners.get(cell, at))
        queue = deque(sorted(owners, key=lambda cell: (owners[cell], cell)))
        while queue:
            cell = queue.popleft()
            for before in sorted(self.inputs[cell] - owners.keys()):
                owners[before] = owners[cell]
                queue.append(before)
        kinds: list[list[str]] = [[] for _ in units]
        for name, kind in self.kinds.items():
            kinds[owners.get(name, -1)].append(kind)
        return {unit: area_of(each, self.target) for unit, each in zip(units, kinds, strict=True)}
