"""`minimise`: rebuild wide truth tables as levels of small LUTs, with ABC through Yosys."""

import json
import tempfile
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np

from popcheck.model.builder import Builder
from popcheck.model.datatypes import BINARY, Bools, Ints, from_bits, to_bits
from popcheck.model.errors import InputError
from popcheck.model.importers import load_model
from popcheck.model.io.files import OutFolder, command
from popcheck.model.io.storage import save_network
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT, Hints
from popcheck.model.passes import NotEquivalentError, reachable_addresses, simplify
from popcheck.rtl.generate.lut_cells import Cells, map_to_cells
from popcheck.scripts.synthesis.flow import yosys
from popcheck.tb.kinds.lut import every_address

Gate = tuple[list[int], Ints]  # input nets, and the truth table


@dataclass(frozen=True, eq=False)
class Minimised:
    network: Network
    luts_before: int  # with each table spread over LUTs as it stands
    luts_after: int


@command
def minimise(model: object, *, lut_inputs: int = 6, out: Path | str | None = None) -> Minimised:
    """An equal network whose logic tables fit LUTs of `lut_inputs` inputs, as few as ABC finds.

    Tables in block RAM, and layers that ABC cannot improve, stay. With `out`, writes `network.npz`.
    """
    if lut_inputs not in (4, 6):
        raise InputError(f"--lut-inputs {lut_inputs}: give 4 or 6")
    network = load_model(model).network
    if out is not None:
        OutFolder(out).claim(["network.npz"])
    network = simplify(network)
    reachable, before, after = reachable_addresses(network), 0, 0
    graph, names = Builder(), {INPUT: INPUT}
    for node in network.nodes:
        layer, inputs = node.layer, [names[name] for name in node.inputs]
        if isinstance(layer, Lut) and not node.hints.memory_width:
            filled = replace(layer, tables=fill_dont_cares(layer.tables, reachable[node.index]))
            choices = [[layer], [filled], _levels(filled, *_abc(filled, lut_inputs))]
            costs = [sum(len(map_to_cells(each, lut_inputs)[0]) for each in way) for way in choices]
            best = choices[int(np.argmin(costs))]
            if reason := difference(layer, best, reachable[node.index]):
                raise NotEquivalentError(f"minimising {node.label} changed it: {reason}")
            before, after, layer = before + costs[0], after + min(costs), best[-1]
            for level in best[:-1]:
                inputs = [graph.add(level, *inputs, hints=Hints(registered=False))]
        names[node.name] = graph.add(layer, *inputs, hints=node.hints)
    network = replace(network, **graph.fields())
    if out is not None:
        save_network(network, Path(out) / "network.npz")
    return Minimised(network, before, after)


def fill_dont_cares(tables: Ints, care: Bools) -> Ints:
    """Give each unreachable address the value of a neighbour, so that halves of a table match."""
    tables, care = tables.copy(), care.copy()
    for bit in range(tables.shape[1].bit_length() - 1):
        halves, cares = (each.reshape(len(tables), -1, 2, 2**bit) for each in (tables, care))
        for side in (0, 1):
            copied = ~cares[:, :, side] & cares[:, :, 1 - side]
            halves[:, :, side][copied] = halves[:, :, 1 - side][copied]
            cares[:, :, side] |= copied
    return tables


def _abc(layer: Lut, size: int) -> tuple[dict[int, Gate], list[int]]:
    """Gates by output net, and the net of each output bit. Input bit i is net i + 2."""
    cells, outputs = map_to_cells(layer, size)
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        (Path(name) / "layer.v").write_text(_verilog(layer, cells, outputs))
        recipe = (
            f"+strash;dc2;dch;if,-a,-K,{size};mfs2,-a;lutpack;strash;dch;if,-a,-K,{size};mfs2,-a"
        )
        script = ["read_verilog layer.v", "proc", "techmap", "opt -fast"]
        yosys(
            [*script, f"abc -lut {size} -script {recipe}", "opt_clean", "write_json out.json"],
            Path(name),
        )
        module = json.loads((Path(name) / "out.json").read_text())["modules"]["layer"]
    assert module["ports"]["x"]["bits"] == list(range(2, 2 + layer.in_len * layer.in_type.bits))
    gates = {
        cell["connections"]["Y"][0]: (
            [int(net) for net in cell["connections"]["A"]],
            np.array([int(bit) for bit in reversed(cell["parameters"]["LUT"])]),
        )
        for cell in module["cells"].values()
    }
    return gates, [int(net) for net in module["ports"]["y"]["bits"]]  # "0" and "1" are nets too


def _verilog(layer: Lut, cells: Cells, outputs: list[str]) -> str:
    width = layer.in_len * layer.in_type.bits
    lines = [f"module layer (input [{width - 1}:0] x, output [{len(outputs) - 1}:0] y);"]
    lines.append(f"wire [{width - 1}:0] s_axis_tdata = x;")
    for (inputs, table), name in cells.items():
        lines.append(
            f"wire {name} = {8 * len(table)}'h{table.hex()} >> {{{', '.join(reversed(inputs))}}};"
        )
    return "\n".join([*lines, f"assign y = {{{', '.join(reversed(outputs))}}};", "endmodule\n"])


def _levels(layer: Lut, gates: dict[int, Gate], outputs: list[int]) -> list[Lut]:
    """The gates as LUT layers without registers between. A net skips a level as a plain wire."""
    depth: dict[int, int] = {}
    for net in TopologicalSorter({net: gate[0] for net, gate in gates.items()}).static_order():
        depth[net] = 1 + max(depth[each] for each in gates[net][0]) if net in gates else 0
    levels: list[Lut] = []
    wanted, bits = outputs, layer.out_type.bits
    # Built from the last level back. A last level of wires groups the bits into values.
    for level in range(max(1, *depth.values(), 0) + (bits > 1), 0, -1):
        wires: list[Gate] = [
            ([2], np.full(2, net)) if net < 2 else ([net], np.arange(2)) for net in wanted
        ]
        made = [
            gates[net] if depth.get(net) == level else wire
            for net, wire in zip(wanted, wires, strict=True)
        ]
        wanted = sorted({net for inputs, _ in made for net in inputs})
        place = {net: net - 2 if level == 1 else at for at, net in enumerate(wanted)}
        width = max(len(inputs) for inputs, _ in made)
        wiring = np.array([[place[net] for net in (inputs * width)[:width]] for inputs, _ in made])
        tables = np.array([np.resize(table, 2**width) for _, table in made], np.uint8)
        given = (layer.in_len, layer.in_type) if level == 1 else (len(wanted), BINARY)
        if levels:
            levels.append(Lut(wiring, tables, *given, BINARY, layer.origin))
            continue
        if bits > 1:
            wiring, address = wiring.reshape(-1, bits), np.arange(2**bits)
            picked = [tables[bit::bits][:, address >> bit & 1] for bit in range(bits)]
            tables = np.stack(picked, axis=2).reshape(len(wiring), -1)
        # Codes that the type lacks cannot occur here, so any value will do for them.
        values = np.clip(from_bits(tables, layer.out_type), layer.out_type.lo, layer.out_type.hi)
        levels.append(
            replace(layer, wiring=wiring, tables=values, in_len=given[0], in_type=given[1])
        )
    return levels[::-1]


def difference(layer: Lut, levels: list[Lut], reachable: Bools) -> str | None:
    """None if `levels` equal `layer` on every reachable address of every neuron.

    That is a proof, given that no neuron's logic reads an input that the neuron does not.
    """
    reads = [{bit} for bit in range(layer.in_len * layer.in_type.bits)]
    for level in levels:
        bits, address = to_bits(level.tables.T, level.out_type).T, np.arange(2**level.address_bits)
        wiring = np.repeat(level.wiring, level.out_type.bits, axis=0)
        used = np.stack(
            [(bits != bits[:, address ^ 1 << j]).any(1) for j in range(level.address_bits)], 1
        )
        reads = [
            set().union(*(reads[wire] for wire in wires[pins]))
            for wires, pins in zip(wiring, used, strict=True)
        ]
    for bit, inputs in enumerate(reads):
        if not inputs <= set(layer.wiring[bit // layer.out_type.bits].tolist()):
            return f"output bit {bit} reads an input that its neuron does not"
    network = Network(tuple(levels))
    for x in every_address(layer, np.random.default_rng(0)):
        wrong = (network.run(x) != layer(x)) & reachable[
            np.arange(layer.out_len), layer.addresses(x)
        ]
        if wrong.any():
            return f"neuron {np.argwhere(wrong)[0, 1]} gives another value"
    return None
