"""The modules of a design as Yosys elaborated them, read from its JSON."""

import json
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from popcheck.tb.formal.prover.gates import Unprovable

Net = int | str  # a number, or one of the constants "0", "1", "x" and "z"
Cell = Mapping[str, Any]


class YosysModule:
    def __init__(self, name: str, stored: Mapping[str, Any]) -> None:
        self.name = name.partition("$")[0] or name  # slang adds the instance's path
        self.cells: Mapping[str, Cell] = stored["cells"]
        self.wires: dict[str, list[Net]] = {
            n: w["bits"] for n, w in (stored["netnames"] | stored["ports"]).items()
        }
        self.directions: dict[str, str] = {n: p["direction"] for n, p in stored["ports"].items()}
        self.is_empty = "blackbox" in stored["attributes"]

    @cached_property
    def drivers(self) -> dict[Net, tuple[str | None, str, int]]:
        """By net: the cell, or None for an input of this module, then the port and its bit."""
        if self.is_empty:
            raise Unprovable(f"{self.name} is a black box; give its logic")
        ports: list[tuple[str | None, str, str, list[Net]]] = [
            (None, port, way, self.wires[port])
            for port, way in self.directions.items()
            if way != "output"
        ]
        for name, cell in self.cells.items():
            ways = cell.get("port_directions", {})
            ports += [
                (name, port, ways.get(port, "inout"), nets)
                for port, nets in cell["connections"].items()
                if ways.get(port) != "input"
            ]
        found: dict[Net, tuple[str | None, str, int]] = {}
        for owner, port, way, nets in ports:
            if way == "inout":
                raise Unprovable(f"{self.name}: {port} has no one direction; give it one")
            for bit, net in enumerate(nets):
                if net in found or isinstance(net, str):
                    raise Unprovable(f"{self.name}: {self.label(net, port)} has two drivers")
                found[net] = owner, port, bit
        return found

    def label(self, net: Net, otherwise: str = "a wire") -> str:
        named = (name for name, nets in self.wires.items() if name[0] != "$" and net in nets)
        return next(named, otherwise) if isinstance(net, int) else otherwise


@lru_cache(1)
def read_modules(path: Path) -> dict[str, YosysModule]:
    stored = json.loads(path.read_bytes())["modules"]
    return {name: YosysModule(name, each) for name, each in stored.items()}


def parameters_of(cell: Cell) -> dict[str, int]:
    """Those that are numbers."""
    numbers = cell["parameters"].items()
    return {k: int(v, 2) for k, v in numbers if k != "INIT" and v and not v.strip("01")}


def place_of(cell: Cell, module: YosysModule) -> str:
    """Its file and line."""
    file, _, position = cell["attributes"].get("src", "").partition(":")
    return f"{Path(file).name}:{position.partition('.')[0]}" if file else module.name
