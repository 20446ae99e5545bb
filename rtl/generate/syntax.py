"""Pieces of SystemVerilog text: ports, modules, instances and literals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pyslang import SourceManager
from pyslang.syntax import SyntaxTree

from popcheck.model.datatypes import DataType, Ints
from popcheck.rtl.generate.streams import Stream, to_hex


@dataclass(frozen=True, eq=False)
class Packed:
    """A parameter that holds many values, the first in the low bits."""

    values: Ints
    dtype: DataType


@dataclass(frozen=True)
class Expression:
    """A parameter's value that is Verilog already."""

    text: str


Value = int | str | Packed | Expression
Parameters = Mapping[str, Value]

Port = tuple[str, int, str]  # direction, width, name
CLOCK: list[Port] = [("input", 1, "clk"), ("input", 1, "rst_n")]
CLOCK_WIRES = {"clk": "clk", "rst_n": "rst_n"}
SIGNALS = ("tdata", "tvalid", "tready")
_LITERAL_BITS, _GROUP = 256, 8


def plain(text: str) -> str:
    """Users' text as one word that can neither end a comment nor be read as a tool's directive."""
    return re.sub(r"[^\w./-]+", "_", text, flags=re.ASCII)[:48]


def is_keyword(name: str) -> bool:
    return bool(SyntaxTree.fromText(f"module {name}; endmodule", SourceManager()).diagnostics)


def stream_ports(prefix: str, bits: int) -> list[Port]:
    along, back = ("input", "output") if prefix.startswith("s_") else ("output", "input")
    return [
        (along, bits, f"{prefix}_tdata"),
        (along, 1, f"{prefix}_tvalid"),
        (back, 1, f"{prefix}_tready"),
    ]


def connect(port: str, links: Sequence[str], data: Sequence[str] = ()) -> dict[str, str]:
    """Wire a port to one link, or to several side by side. `data` stands in for their TDATA."""
    wires = {signal: [f"{link}_{signal}" for link in links] for signal in SIGNALS}
    wires["tdata"] = list(data) or wires["tdata"]
    return {
        f"{port}_{signal}": each[0] if len(each) == 1 else f"{{{', '.join(reversed(each))}}}"
        for signal, each in wires.items()
    }


def module(comment: str, name: str, ports: Iterable[Port], body: Iterable[str]) -> str:
    declared = [
        f"  {'input  wire ' if way == 'input' else 'output logic'} "
        f"{f'[{bits - 1}:0] ' if port.endswith('data') or bits > 1 else ''}{port}"
        for way, bits, port in ports
    ]
    header = f"// {comment}\n`default_nettype none\n\nmodule {name} (\n" + ",\n".join(declared)
    return header + "\n);\n" + "\n\n".join(body) + "\nendmodule\n\n`default_nettype wire\n"


def instance(kind: str, name: str, parameters: Parameters, wires: Mapping[str, str]) -> str:
    def listed(pairs: Iterable[tuple[str, str]]) -> str:
        return "(\n" + ",\n".join(f"    .{key}({value})" for key, value in pairs) + "\n  )"

    values = [(key, _literal(value)) for key, value in parameters.items()]
    return f"  {kind} {f'#{listed(values)} ' if values else ''}{name} {listed(wires.items())};"


def _literal(value: Value) -> str:
    if isinstance(value, Expression):
        return value.text
    if not isinstance(value, Packed):
        return f'"{value}"' if isinstance(value, str) else str(int(value))
    step, lines = _LITERAL_BITS // value.dtype.bits, []
    for start in range(0, len(value.values), step):
        part = value.values[start : start + step]
        stream = Stream(value.dtype, len(part), len(part), len(part))
        lines.append(f"{stream.bits}'h{to_hex(stream.pack(part), stream.bits).strip()}")
    return f"{{\n      {_nested(lines[::-1])}\n    }}"


def _nested(parts: list[str]) -> str:
    """A concatenation's items, in groups: Verilator's time grows as the square of a flat one."""
    while len(parts) > _GROUP:
        parts = [f"{{{_nested(parts[at : at + _GROUP])}}}" for at in range(0, len(parts), _GROUP)]
    return ",\n      ".join(parts)
