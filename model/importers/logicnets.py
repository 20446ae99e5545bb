"""The Verilog that LogicNets generates, read back into truth tables.

Only its own forms are taken. Anything else in a layer or a neuron is refused, never passed over.
"""

import re
from pathlib import Path

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import BINARY, DataType
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network
from popcheck.model.sources import Model

# They are matched against text that has no comments, attributes or white space.
_PORTS = r"\(input\[(\d+):0\]M0,output\[(\d+):0\]M1\);"
_NEURON = re.compile(
    r"wire\[\d+:0\](?P<wire>\w+)=\{(?P<bits>M0\[\d+\](?:,M0\[\d+\])*)\};"
    r"(?P<module>\w+?)(?P=module)_inst\(\.M0\((?P=wire)\),\.M1\(M1\[(?P<high>\d+):(?P<low>\d+)\]\)\);"
)
_TABLE = re.compile(
    _PORTS + r"reg\[\d+:0\]M1r;assignM1=M1r;always@\(M0\)begincase\(M0\)(.*)endcaseend"
)
_ENTRY = re.compile(r"\d+'b([01]+):M1r=\d+'b([01]+);")
_REFUSAL = "is not as LogicNets writes it; give its tables as an .npz, or a Python function"


def is_logicnets(path: Path) -> bool:
    return path.suffix.lower() == ".v" or (path / "logicnet.v").is_file()


def import_logicnets(path: Path) -> Model:
    """`path` is the folder, or the top module's file in it. The inputs are the bits of M0."""
    top = path / "logicnet.v" if path.is_dir() else path
    files = sorted({top, *top.parent.glob("layer*.v")})
    modules = {name: body for file in files for name, body in _modules(file)}
    with about(top):
        names = [
            name for _, body in _modules(top) for name in re.findall(r"(layer\d+)\1_inst\(", body)
        ]
        if not names or names != [f"layer{index}" for index in range(len(names))]:
            raise InputError(_REFUSAL)
        layers: list[Lut] = []
        for name in names:
            with about(name):
                layers.append(_layer(name, modules, layers[-1] if layers else None))
    network = Network(tuple(layers))
    if network.out_size == 1:
        network = Network(network.layers, label_rule="above", label_cut=network.out_type.hi / 2)
    return Model(network, top.resolve().parent.name, files=tuple(file.resolve() for file in files))


def _modules(file: Path) -> list[tuple[str, str]]:
    text = re.sub(r"//.*|(?s:/\*.*?\*/|\(\*\s*\w.*?\*\))", "", file.read_text(errors="replace"))
    parts = (re.search(r"\bmodule\s+(\w+)(.*)", part, re.S) for part in text.split("endmodule"))
    return [(found[1], "".join(found[2].split())) for found in parts if found]


def _body(name: str, modules: dict[str, str]) -> str:
    if name not in modules:
        raise InputError(f"no layer*.v beside it has the module {name}; copy the whole folder")
    return modules[name]


def _layer(name: str, modules: dict[str, str], before: Lut | None) -> Lut:
    body = _body(name, modules)
    ports, neurons = re.fullmatch(_PORTS, _NEURON.sub("", body)), list(_NEURON.finditer(body))
    if not ports or not neurons:
        raise InputError(_REFUSAL)
    bits, width = (int(ports[2]) + 1) // len(neurons), int(ports[1]) + 1
    in_len, in_type = (before.out_len, before.out_type) if before else (width, BINARY)
    neurons.sort(key=lambda each: int(each["low"]))
    places = [(int(each["low"]), int(each["high"]) + 1) for each in neurons]
    wiring = [list(map(int, re.findall(r"\[(\d+)", each["bits"])))[::-1] for each in neurons]
    if (
        places != [(at, at + bits) for at in range(0, int(ports[2]) + 1, max(bits, 1))]
        or width != in_len * in_type.bits
        or len(set(map(len, wiring))) > 1
    ):
        raise InputError(_REFUSAL)
    at_most(len(wiring[0]), limits.TABLE_ADDRESS_BITS, "address bits", "use fewer inputs")
    tables = [_table(each["module"], modules, len(wiring[0]), bits) for each in neurons]
    return Lut(np.array(wiring), np.array(tables), in_len, in_type, DataType.of(bits))


def _table(name: str, modules: dict[str, str], address_bits: int, bits: int) -> list[int]:
    found = _TABLE.fullmatch(_body(name, modules))
    if (
        not found
        or _ENTRY.sub("", found[3])
        or (int(found[1]) + 1, int(found[2]) + 1) != (address_bits, bits)
    ):
        raise InputError(f"{name} {_REFUSAL}")
    entries = _ENTRY.findall(found[3])
    table = {int(address, 2): int(value, 2) for address, value in entries}
    if len(entries) != 2**address_bits or sorted(table) != list(range(2**address_bits)):
        raise InputError(f"{name} must list each of its {2**address_bits} addresses once")
    return [table[address] for address in range(2**address_bits)]
