"""LUT layers in the FPGA's own terms: tables in block RAM, or as a netlist of LUT cells."""

import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.layers.lut import Lut
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.generate.syntax import CLOCK_WIRES, instance

Cells = dict[tuple[tuple[str, ...], bytes], str]  # the output net, by input nets and table
FAMILIES = {"xilinx": ("LUT6", "INIT", 6), "ice40": ("SB_LUT4", "LUT_INIT", 4)}
_ZERO, _ONE = "1'b0", "1'b1"
# Not every input bit has to feed a neuron.
_UNUSED = "  wire unused_inputs = ^s_axis_tdata;"


def _stage() -> str:
    handshake = {f"{side}_{s}": f"{side}_axis_t{s}" for side in "sm" for s in ("valid", "ready")}
    wires = CLOCK_WIRES | handshake | {"load": "load"}
    return "  logic load;\n" + instance("popcheck_stage", "stage", {}, wires)


def _joined(low_first: Iterable[str]) -> str:
    text = ", ".join(reversed(list(low_first)))
    return "{\n" + textwrap.fill(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6) + "}"


def in_block_ram(layer: Lut, memories: Sequence[Memory]) -> list[str]:
    """A module's body. Each memory's read register is the layer's pipeline register."""
    body, bits = [_UNUSED, _stage()], layer.out_type.bits
    for memory in memories:
        neurons = memory.channels
        sizes = {"WORD_W": len(neurons) * bits, "WORDS": 2**layer.address_bits}
        wires = {
            "clk": "clk",
            "read": "load",
            "address": _joined(f"s_axis_tdata[{wire}]" for wire in layer.wiring[neurons[0]]),
            "word": _joined(f"m_axis_tdata[{neuron * bits}+:{bits}]" for neuron in neurons),
        }
        parameters = {**sizes, "BLOCK": 1, "FILE": memory.file}
        body.append(instance("popcheck_rom", f"table{len(body) - 2}", parameters, wires))
    return body


def map_to_cells(layer: Lut, size: int) -> tuple[Cells, list[str]]:
    """The layer as LUTs of `size` inputs, and the net of each of its output bits.

    A table with more inputs is spread over several, joined by multiplexers. Inputs that a table
    ignores cost nothing, and equal cells are made once.
    """
    cells: Cells = {}

    def make(table: Ints, inputs: list[str]) -> str:
        for bit in reversed(range(len(inputs))):
            halves = table.reshape(-1, 2, 2**bit)
            if np.array_equal(halves[:, 0], halves[:, 1]):
                table, inputs = halves[:, 0].ravel(), inputs[:bit] + inputs[bit + 1 :]
        if not inputs:
            return _ONE if table[0] else _ZERO
        if table.tolist() == [0, 1]:
            return inputs[0]
        if len(inputs) <= size:
            whole = np.packbits(np.resize(table, 2**size), bitorder="little")[::-1].tobytes()
            return cells.setdefault((tuple(inputs), whole), f"lut{len(cells)}_out")
        selects = 2 if size == 6 and (len(inputs) - size) % 2 == 0 else 1
        parts = [make(part, inputs[:-selects]) for part in table.reshape(2**selects, -1)]
        address = np.arange(2 ** (len(parts) + selects))
        return make(address >> (address >> len(parts)) & 1, parts + inputs[-selects:])

    codes = layer.out_type.encode(layer.tables)
    outputs = [
        make((table >> bit) & 1, [f"s_axis_tdata[{wire}]" for wire in wires])
        for table, wires in zip(codes, layer.wiring, strict=True)
        for bit in range(layer.out_type.bits)
    ]
    return cells, outputs


def as_cells(layer: Lut, family: str, registered: bool) -> list[str]:
    """A module's body, of cells that need no technology mapping."""
    cell, init, size = FAMILIES[family]
    (cells, outputs), lines = map_to_cells(layer, size), []
    for (inputs, table), out in cells.items():
        pins = [f".I{i}({wire})" for i, wire in enumerate(inputs + (_ZERO,) * (size - len(inputs)))]
        head = f"{cell} #(.{init}({2**size}'h{table.hex()})) {out.removesuffix('_out')} (.O({out}),"
        wrapped = textwrap.fill(
            ", ".join(pins), 96, initial_indent="    ", subsequent_indent="    "
        )
        lines.append(f"  wire {out};\n  {head}\n{wrapped});")
    if registered:
        ending = [
            _stage(),
            f"  always_ff @(posedge clk) if (load) m_axis_tdata <= {_joined(outputs)};",
        ]
    else:
        ending = [
            "  wire unused_clock = clk ^ rst_n;\n  assign s_axis_tready = m_axis_tready;\n"
            f"  assign m_axis_tvalid = s_axis_tvalid;\n  assign m_axis_tdata = {_joined(outputs)};"
        ]
    return [_UNUSED, "\n".join(lines), *ending]
