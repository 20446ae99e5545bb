"""A design cut at its links into parts, and what each link's wires must carry.

A part is all the logic that its outgoing wires depend on, back to its incoming ones, wherever in
the hierarchy that logic lies. So logic that was added to the top level falls into some part.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from popcheck.model.content import content
from popcheck.model.datatypes import Array, DataType, Ints, to_bits
from popcheck.model.nodes import Node
from popcheck.rtl.generate.design import Design, Link
from popcheck.rtl.generate.memory import in_lines
from popcheck.rtl.generate.streams import Stream
from popcheck.tb.formal.prover.circuit import Circuit
from popcheck.tb.formal.prover.flatten import Flattener, Scope
from popcheck.tb.formal.prover.gates import FALSE, UNKNOWN, Unprovable
from popcheck.tb.formal.prover.modules import YosysModule
from popcheck.tb.sim.env import Weights

OUTPUT, LAST_LINK, RESET = "output", "m_axis", "rst_n"
FIRST_BIT = UNKNOWN + 1  # in a layout


@dataclass(frozen=True, eq=False)
class Channel:
    """A link as one part sees it."""

    name: str
    tensor: str | None  # None for weights
    # A row's beats x wires: FALSE, TRUE, UNKNOWN for padding, or FIRST_BIT + a bit of the row.
    layout: Ints

    @property
    def beats(self) -> int:
        return len(self.layout)

    @property
    def data(self) -> list[str]:
        """The wires that `layout` describes."""
        return [f"{self.name}_tdata", *([f"{self.name}_tlast"] if self.name == LAST_LINK else [])]

    @property
    def valid(self) -> str:
        return f"{self.name}_tvalid"

    @property
    def ready(self) -> str:
        return f"{self.name}_tready"

    def laid_out(self, bits: Array) -> Array:
        """... x a row's bits, as ... x beats x wires."""
        fixed = np.broadcast_to(np.arange(FIRST_BIT, dtype=bits.dtype), (*bits.shape[:-1], 3))
        return np.concatenate([fixed, bits], axis=-1)[..., self.layout]


@dataclass(frozen=True, eq=False)
class Part:
    """A row is the least share of a frame that is whole on every channel and for every layer."""

    name: str
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    nodes: tuple[Node, ...]  # none if it only passes values on
    rows: int  # in a frame
    tensors: Mapping[str, tuple[int, DataType]]  # the values in a row of each, and their type
    cycles: int  # for a row
    lanes: Mapping[str, int]  # in which each layer takes its first input

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.inputs + self.outputs

    @cached_property
    def given(self) -> dict[str, tuple[int, DataType]]:
        """The tensors that enter."""
        return {each.tensor: self.tensors[each.tensor] for each in self.inputs if each.tensor}

    @property
    def result(self) -> str:
        return str(self.outputs[0].tensor)

    def model(self, given: Mapping[str, Ints]) -> dict[str, Ints]:
        """Every tensor, each as rows x values."""
        tensors = dict(given)
        for node in self.nodes:
            operands = zip(node.inputs, node.layer.operands, strict=True)
            rows = (tensors[name].reshape(-1, length) for name, (length, _) in operands)
            tensors[node.name] = node.layer(*rows).reshape(-1, self.tensors[node.name][0])
        return tensors

    def beats_of(self, channel: Channel, tensors: Mapping[str, Ints]) -> Array:
        """Rows x beats x wires, with UNKNOWN as padding."""
        name = channel.tensor or self.result
        bits = to_bits(tensors[name], self.tensors[name][1]).view(np.int8)
        return channel.laid_out(bits)

    @property
    def content(self) -> object:
        """Equal for parts that are the same but for their names."""
        names = [None, *self.tensors]
        channels = [(names.index(each.tensor), content(each.layout)) for each in self.channels]
        layers = [
            (content(node.layer, without=("origin",)), [names.index(n) for n in node.inputs])
            for node in self.nodes
        ]
        return len(self.inputs), channels, layers, list(self.tensors.values())


def parts_of(design: Design, weights: Mapping[str, Weights], zero_padding: bool) -> list[Part]:
    """One for each instance, and one from the last link to the output's pins."""
    parts = []
    for each in design.instances:
        nodes = [design.network.named[each.name]] if each.role == "layer" else []
        inputs, outputs = ([design.link[n] for n in names] for names in (each.inputs, each.outputs))
        parts.append(_part(design, each.name, inputs, outputs, nodes, weights, each.cycles))
    last = design.links[-1]
    return [*parts, _part(design, OUTPUT, [last], [], [], {}, design.m.beats, zero_padding)]


def whole_of(design: Design, weights: Mapping[str, Weights], zero_padding: bool) -> Part:
    """The design from pins to pins."""
    nodes, cycles = design.network.nodes, design.cycles * (len(design.instances) + 1)
    return _part(
        design, design.options.top, design.links[:1], [], nodes, weights, cycles, zero_padding
    )


def _part(
    design: Design,
    name: str,
    inputs: Sequence[Link],
    outputs: Sequence[Link],
    nodes: Sequence[Node],
    weights: Mapping[str, Weights],
    cycles: int,
    zero_padding: bool = False,
) -> Part:
    """One with no `outputs` ends at the pins, where TLAST makes a row of a whole frame."""
    network, streams = design.network, [link.stream for link in (*inputs, *outputs)]
    periods = [each.size // (each.lanes if each.dense else each.length) for each in streams]
    rows = gcd(*periods, *(node.repeats for node in nodes)) if outputs else 1
    names = dict.fromkeys([*(link.tensor for link in inputs), *(node.name for node in nodes)])
    tensors = {each: (network.sizes[each] // rows, network.types[each]) for each in names}

    def channel(link: Link) -> Channel:
        width = link.stream.port_bits if link is design.links[0] else link.stream.bits
        return Channel(link.name, link.tensor, _layout(link.stream, rows, width, UNKNOWN))

    given, taken = list(map(channel, inputs)), list(map(channel, outputs))
    for node in nodes:
        if port := weights.get(node.name):
            bits = np.unpackbits(port.beats.view(np.uint8), 1, port.stream.bits, "little")
            bits = np.pad(
                bits,
                ((0, 0), (0, port.stream.port_bits - port.stream.bits)),
                constant_values=UNKNOWN,
            )
            given.append(
                Channel(
                    design.layers[node.name].weight_port,
                    None,
                    np.tile(bits, (node.repeats // rows, 1)),
                )
            )
    if not outputs:
        layout = _layout(design.m, 1, design.m.port_bits, FALSE if zero_padding else UNKNOWN)
        tlast = np.arange(len(layout)) == len(layout) - 1
        taken = [Channel(LAST_LINK, network.out_name, np.column_stack([layout, tlast]))]
    lanes = {
        name: design.link[link].stream.lanes
        for name, each in design.layers.items()
        for link in each.inputs[:1]
    }
    return Part(name, (*given,), (*taken,), (*nodes,), rows, tensors, -(-cycles // rows), lanes)


def _layout(stream: Stream, rows: int, width: int, padding: int) -> Ints:
    numbers = FIRST_BIT + np.arange(stream.size // rows * stream.dtype.bits)
    vector = stream.bits if stream.dense else stream.length * stream.dtype.bits
    beats = np.pad(
        in_lines(numbers.reshape(-1, vector), stream.bits), ((0, 0), (0, width - stream.bits))
    )
    return np.where(beats, beats, padding)


def circuit_of(
    part: Part, top: YosysModule, flattener: Flattener, links: Collection[str] = ()
) -> Circuit:
    """The part's logic, which may not read the wires of any other of `links`.

    Its `pins` are rst_n, then each channel's data, valid and ready.
    """
    circuit, gates = flattener.circuit, flattener.circuit.gates
    widths = {RESET: 1}
    for channel in part.channels:
        tdata, *tlast = channel.data
        widths |= {tdata: channel.layout.shape[1] - len(tlast), **dict.fromkeys(tlast, 1)}
        widths |= {channel.valid: 1, channel.ready: 1}
    for wire, width in {**widths, "clk": 1}.items():
        if len(top.wires.get(wire, ())) != width:
            raise Unprovable(f"{top.name} has no wire {wire} of {width} bits; keep it as built")
    read = [RESET, *(each.ready for each in part.outputs)]
    read += [wire for each in part.inputs for wire in (*each.data, each.valid)]
    scope = Scope(top, lambda port, _: flattener.clock if port == "clk" else gates.variable())
    others = {f"{link}_t{signal}" for link in links for signal in ("data", "valid", "ready")}
    own = {net for wire in widths for net in top.wires[wire]}
    for wire in sorted(others - widths.keys()):
        for net in top.wires.get(wire, ()):
            scope.foreign.update({} if net in own else {net: wire})
    circuit.pins = {wire: gates.variables(width * (wire in read)) for wire, width in widths.items()}
    for wire in reversed(read):
        scope.nets |= zip(top.wires[wire], circuit.pins[wire], strict=True)
    for wire in (wire for wire in widths if wire not in read):
        circuit.pins[wire] = flattener.word(scope, top.wires[wire])
    return flattener.finish([bit for bits in circuit.pins.values() for bit in bits])
