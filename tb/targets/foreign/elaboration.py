"""Let the simulator read a design: preprocess it into one text, and list the top module's ports."""

import json
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from popcheck.model.errors import InputError
from popcheck.rtl.generate.syntax import Expression, instance
from popcheck.tb.sim.processes import finish
from popcheck.tb.sim.simulator import ICARUS_FLAGS, CompileError, Simulator
from popcheck.tb.targets.foreign.settings import Dut, Value, find_files
from popcheck.tb.targets.hazards import Hazard, hazards
from popcheck.tb.targets.shipped import Files, Shipped, differing_texts

# Warnings pass, but not a design's own `$error`. Registers start at random, so a `unique case`
# may well see a bad value before the first reset.
VERILATOR_FLAGS = (
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "-Wno-BLKANDNBLK", "--no-assert-case"),
    *("-Werror-USERERROR", "-Werror-USERFATAL"),
)
_PROBE = "popcheck_port_probe"
_MACROS = {
    "verilator": ("VERILATOR", "verilator", "verilator3", "SYSTEMVERILOG"),
    "icarus": ("__ICARUS__",),
}


@dataclass(frozen=True)
class Port:
    direction: str  # input, output or inout
    bits: int  # in all; 0 unless it is a vector, or an array of them
    elements: range = range(0)  # the indices of an unpacked array, as declared


@dataclass(frozen=True, eq=False)
class Elaborated:
    text: bytes  # needs no include folder and no define
    ports: Mapping[str, Port]


def identifier(name: str) -> str:
    """Escaped, so that it is a name whatever it spells."""
    if not re.fullmatch(r"[\w$.\[\]-]+", name, re.ASCII):
        raise InputError(f"{name!r} is not a Verilog name that popcheck can use")
    return f"\\{name} "


def literal(value: Value | Expression) -> str:
    if isinstance(value, Expression):
        return value.text
    if isinstance(value, str):
        plain = re.sub(rb"[^\w ./+-]", lambda match: b"\\%03o" % match[0][0], value.encode())
        return f'"{plain.decode()}"'
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InputError(f"a parameter cannot be {value}")
        return repr(value)
    if abs(value) < 2**31:
        return str(int(value))
    return f"{'-' if value < 0 else ''}{max(value.bit_length() + 1, 64)}'sh{abs(value):x}"


def instantiation(
    module: str, parameters: Mapping[str, Value | Expression], wires: Mapping[str, str]
) -> str:
    values = {identifier(name): Expression(literal(v)) for name, v in parameters.items()}
    return instance(
        identifier(module), "core", values, {identifier(k): v for k, v in wires.items()}
    )


def elaborate(dut: Dut, folder: Path, simulator: Simulator) -> Elaborated:
    """Everything is SystemVerilog, unless it compiles only with `.v` files as Verilog-2005."""
    sources = [(folder / name).absolute() for name in find_files(folder, dut.sources)]
    includes = [(folder / name).absolute() for name in dut.includes]
    if missing := [path for path in includes if not path.is_dir()]:
        raise InputError(f"{missing[0]}: no such include folder; paths start from {folder}")
    options = [f"-I{path}" for path in dict.fromkeys([*includes, *(s.parent for s in sources)])]
    options += [_define(name, value) for name, value in dut.defines.items() if value is not False]
    read = _verilator if simulator.name == "verilator" else _icarus
    with _probing(dut) as work:
        (work / "begin.v").write_text('`begin_keywords "1364-2005"\n')
        (work / "end.v").write_text("`end_keywords\n")
        try:
            return read(simulator, work, [*options, *map(str, sources)])
        except InputError as first:
            for path in sources:
                options += ["begin.v", str(path), "end.v"] if path.suffix == ".v" else [str(path)]
            try:
                return read(simulator, work, options)
            except InputError:
                raise _with_second_opinion(first, dut, folder, simulator) from None


def _with_second_opinion(
    error: InputError, dut: Dut, folder: Path, simulator: Simulator
) -> InputError:
    design = in_slang(dut, folder, simulator)
    with suppress(CompileError):
        if design and not any(design.errors()) and not design.lacks_a_module():
            other = "icarus" if simulator.name == "verilator" else "verilator"
            return InputError(
                f"{error}\nslang accepts the design, so this may be a limit of {simulator.name} "
                f"and no fault of yours; try --sim {other}"
            )
    return error


def in_slang(dut: Dut, folder: Path, simulator: Simulator | None) -> Shipped | None:
    """The design, as `core` in a module of its own. Without a simulator, as synthesis reads it.

    slang reads on past what it takes for errors, so most of such a design can still be seen.
    """
    with _probing(dut) as work:
        files = _files(dut, folder)
        files = replace(files, paths=[*files.paths, work / "dut.toml.sv"])
        design = (
            Shipped(files, _PROBE, _MACROS[simulator.name], ())
            if simulator
            else Shipped(files, _PROBE)
        )
    with suppress(CompileError):
        return design if design.body else None
    return None


def as_synthesis_reads(dut: Dut, folder: Path, simulator: Simulator) -> Iterator[Elaborated]:
    """The texts that synthesis tools read, if they are not the simulator's.

    Raises `InputError` if there is such a text and it cannot be simulated.
    """
    read = _verilator if simulator.name == "verilator" else _icarus
    try:
        for text in differing_texts(_files(dut, folder), _MACROS[simulator.name]):
            with _probing(dut) as work:
                (work / "synthesis.sv").write_text(text)
                yield read(simulator, work, ["synthesis.sv"])
    except CompileError as error:
        raise InputError(str(error)) from None


def sole_top(dut: Dut, folder: Path) -> str | None:
    """The module that uses others and that none uses, if there is just one. Or the only module."""
    design = Shipped(_files(dut, folder))
    used = {each for name in design.modules for each in design.under(name) - {name}}
    tops = [name for name in design.modules if name not in used]
    tops = [name for name in tops if len(design.under(name)) > 1] if tops[1:] else tops
    return (
        tops[0]
        if len(tops) == 1
        and Path(dut.sources[0]).stem not in design.modules.keys() - design.under(tops[0])
        else None
    )


def hazards_in(dut: Dut, folder: Path) -> list[Hazard]:
    """Of a design that slang takes to be in error, only its races are told."""
    with suppress(CompileError):
        if design := in_slang(dut, folder, None):
            if design.redefined:
                return [Hazard(design.redefined, certain=True)]
            found = dict.fromkeys(hazards(design, set()))
            return [each for each in found if each.race or not design.error]
    return []


def _files(dut: Dut, folder: Path) -> Files:
    sources = [(folder / name).absolute() for name in find_files(folder, dut.sources)]
    includes = [(folder / name).absolute() for name in dut.includes]
    defines = [_define(k, v).removeprefix("-D") for k, v in dut.defines.items() if v is not False]
    return Files(sources, [*includes, *(path.parent for path in sources)], defines)


@contextmanager
def _probing(dut: Dut) -> Iterator[Path]:
    """A folder to work in, with a module that instantiates the design."""
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        probe = f"module {_PROBE};\n{instantiation(dut.top, dut.parameters, {})}\nendmodule\n"
        Path(name, "dut.toml.sv").write_text(probe)
        yield Path(name)


def _define(name: str, value: Value) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or not str(value).isprintable():
        raise InputError(f"defines: {name!r} must be a Verilog name, and its value one line")
    return f"-D{name}={1 if value is True else value}"


def _run(simulator: Simulator, work: Path, arguments: Sequence[str], program: str = "") -> bytes:
    log = work / "log"
    log.unlink(missing_ok=True)
    env = {k: v for k, v in os.environ.items() if not k.startswith("VERILATOR_")}
    if finish([program or simulator.program, *arguments], work, log, env | dict(simulator.env)):
        text = log.read_text(errors="replace")
        errors = re.findall(
            r"^%Error(?!: Exiting).*|^.*(?:error|ERROR|not found|sorry).*", text, re.M
        )
        cause = "\n".join(errors[:3]) or text[-500:]
        cause = re.sub(r"dut\.toml\.sv:[\d:]+", "`top` or `parameters`:", cause)
        raise InputError(f"the design does not compile in {simulator.name}:\n{cause}")
    return log.read_bytes()


def _verilator(simulator: Simulator, work: Path, sources: Sequence[str]) -> Elaborated:
    # The text comes on the same channel as warnings would.
    quiet = ["--quiet", "-Wno-REDEFMACRO", "-Wno-DEFOVERRIDE", "--no-timing", *VERILATOR_FLAGS]
    text = _run(simulator, work, ["-E", *quiet, *sources])
    (work / "design.sv").write_bytes(text)
    top = ["--top-module", _PROBE, "--timescale", "1ns/1ps", "--max-num-width", "4194304"]
    tree = ["--json-only", "--json-only-output", "tree.json"]
    _run(simulator, work, [*tree, *quiet, *top, "design.sv", "dut.toml.sv"])
    netlist = json.loads((work / "tree.json").read_bytes(), strict=False)
    nodes = {node["addr"]: node for node in _nodes(netlist)}
    probe = next(module for module in netlist["modulesp"] if module["name"] == _PROBE)
    cell = next(node for node in _nodes(probe) if node["type"] == "CELL")
    ports = {
        node["name"]: _port(node["direction"].lower(), nodes[node["dtypep"]], nodes)
        for node in nodes[cell["modp"]]["stmtsp"]
        if node["type"] == "VAR" and node["direction"] != "NONE"
    }
    return Elaborated(_without_folders(text), ports)


def _without_folders(text: bytes) -> bytes:
    """Messages keep the file and the line, and a project that moves keeps its cached builds."""
    return re.sub(rb'^(`line \d+ ").*/', rb"\1", text, flags=re.M)


def _nodes(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += [child for each in node.values() if isinstance(each, list) for child in each]


def _port(direction: str, kind: dict[str, Any], nodes: Mapping[str, dict[str, Any]]) -> Port:
    if kind["type"] != "UNPACKARRAYDTYPE":
        return Port(direction, _bits(kind, nodes))
    elements = indices(*map(int, kind["declRange"].strip("[]").split(":")))
    return Port(direction, len(elements) * _bits(nodes[kind["refDTypep"]], nodes), elements)


def indices(left: int, right: int) -> range:
    return range(left, right + 1) if left <= right else range(left, right - 1, -1)


def _bits(kind: dict[str, Any], nodes: Mapping[str, dict[str, Any]]) -> int:
    def span(text: str) -> int:
        left, right = map(int, text.strip("[]").split(":"))
        return abs(left - right) + 1

    if kind["type"] == "BASICDTYPE":
        return span(kind.get("range", "0:0"))
    if kind["type"] == "STRUCTDTYPE" and kind.get("packed"):
        return sum(_bits(member, nodes) for member in kind["membersp"])
    if kind["type"] == "PACKARRAYDTYPE":
        return span(kind["declRange"]) * _bits(nodes[kind["refDTypep"]], nodes)
    if kind["type"] in ("REFDTYPE", "MEMBERDTYPE", "ENUMDTYPE") and kind.get("refDTypep") in nodes:
        return _bits(nodes[kind["refDTypep"]], nodes)
    return 0


def _icarus(simulator: Simulator, work: Path, sources: Sequence[str]) -> Elaborated:
    probe = [*ICARUS_FLAGS, "-o", "probe.vvp", "-s", _PROBE, *sources, "dut.toml.sv"]
    _run(simulator, work, probe)
    # `iverilog -E` leaves out the line marks that an assertion's message needs. So its
    # preprocessor, whose path `-v` shows, is run with the flags file that ivlpp's manual describes.
    shown = _run(simulator, work, ["-v", "-E", "-o", "design.sv", "dut.toml.sv"]).decode()
    flags = [f"{each[1]}:{each[2:]}" for each in ("-D__ICARUS__=1", *sources) if each[0] == "-"]
    (work / "flags").write_text("".join(f"{flag}\n" for flag in flags))
    files = [each for each in sources if each[0] != "-"]
    preprocessor = re.findall(r"^preprocess: (.*?ivlpp)", shown, re.M)[0]
    _run(simulator, work, ["-L", "-F", "flags", "-o", "design.sv", *files], preprocessor)
    # In the compiled program, a scope's line is followed by one line for each port.
    program = (work / "probe.vvp").read_text(errors="replace")
    scope = program.partition('.scope module, "core" ')[2].partition(".scope ")[0]
    found = re.findall(r'\.port_info \d+ /(\w+) (\d+) "(.*)";', scope)
    ports = {name: Port(direction.lower(), int(bits)) for direction, bits, name in found}
    return Elaborated(_without_folders((work / "design.sv").read_bytes()), ports)
