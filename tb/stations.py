"""A station is one module under test, with its own clock, ports, probes and model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from popcheck.model.datatypes import Ints
from popcheck.model.layers import MatVec
from popcheck.model.network import Network
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folding import Fold
from popcheck.rtl.generate.streams import Beats, Stream
from popcheck.rtl.generate.syntax import Parameters

_UNIT_LATENCY = 8  # no handwritten module has more registers in a row


@dataclass(frozen=True)
class Link:
    """A stream that the bench records."""

    name: str  # of what drives it
    stream: Stream
    bits: int  # of TDATA
    depth: int  # how many of the model's layers lie before it
    wires: str = ""  # the prefix of its signals inside the module; none for a port


@dataclass(frozen=True, eq=False)
class Probe:
    """An MVTU whose PEs the bench records."""

    name: str
    layer: MatVec
    fold: Fold
    depth: int
    path: str  # to the `popcheck_mvtu` from the module under test, ending in a dot


@dataclass(frozen=True, eq=False)
class Weights:
    """A port that takes the same beats again for each vector."""

    port: str
    stream: Stream
    bits: int
    beats: Beats
    mask: Beats  # the bits of each that are not padding

    def repacked(self, stream: Stream) -> "Weights":
        """The same weights, as a layer's own port takes them."""
        beats, mask = (stream.pack(self.stream.unpack(each)) for each in (self.beats, self.mask))
        return Weights("s_axis_weights", stream, stream.bits, beats, mask)


@dataclass(frozen=True, eq=False)
class Shuffle:
    """Every second vector has its columns in another order, in its inputs and its weights alike.

    The sums stay the same, but only in a design that takes each vector's weights from the stream.
    """

    order: Ints
    weights: Weights  # for two vectors

    def inputs(self, frames: Ints, earlier: int) -> Ints:
        """What to send for `frames`, which follow `earlier` others."""
        vectors = frames.reshape(-1, len(self.order)).copy()
        second = vectors[(earlier * len(vectors) // len(frames) + 1) % 2 :: 2]
        second[:] = second[:, self.order]
        return vectors.reshape(frames.shape)


@dataclass(frozen=True, eq=False)
class Station:
    module: str
    network: Network
    links: tuple[Link, ...]  # from s_axis to m_axis
    cycles: int  # predicted, for one frame
    latency: int  # a bound, in cycles
    probes: tuple[Probe, ...] = ()
    weights: tuple[Weights, ...] = ()
    tlast: bool = False
    parameters: Parameters = field(default_factory=dict)
    reset_cycles: int = 1  # the shortest reset that the module must accept
    timed: bool = False  # every cycle takes time, for RTL that has `#` delays
    listen: int = 0  # more cycles to wait for a surplus beat
    shuffle: Shuffle | None = None  # for a run in which the weights change


def top_station(design: Design, weights: Mapping[int, Weights], probed: bool = True) -> Station:
    """The top level. Unless `probed`, only its pins are read, so it may be a netlist."""
    links, probes, depth = [Link("s_axis", design.s, design.s.port_bits, 0)], [], 0
    for unit in design.units:
        if unit in design.layers:
            layer = design.network.layers[depth]
            if isinstance(layer, MatVec) and unit.fold:
                probes.append(Probe(unit.name, layer, unit.fold, depth, f"{unit.name}.core."))
            depth += 1
        links.append(Link(unit.name, unit.m, unit.m.bits, depth, unit.name))
    output = replace(links.pop(), bits=design.m.port_bits, wires="")
    return Station(
        design.options.top,
        design.network,
        (*links, output) if probed else (links[0], replace(output, name="m_axis")),
        design.cycles,
        sum(unit.cycles + _UNIT_LATENCY for unit in design.units) + len(weights) * design.cycles,
        tuple(probes) if probed else (),
        tuple(weights.values()),
        tlast=True,
    )


def layer_station(design: Design, index: int, weights: Mapping[int, Weights]) -> Station:
    """One layer's generated module on its own. A frame is one row of its input."""
    unit, layer = design.layers[index], design.network.layers[index]
    s, m = replace(unit.s, size=layer.in_len), replace(unit.m, size=layer.out_len)
    cycles = unit.cycles // design.network.repeats(index)
    probes = []
    if isinstance(layer, MatVec) and unit.fold:
        probes.append(Probe(unit.name, layer, unit.fold, 0, "core."))
    ports = [weights[index].repacked(design.feeds[index][0])] if index in weights else []
    return Station(
        verilog.layer_module_name(design, unit),
        Network((layer,)),
        (Link("s_axis", s, s.bits, 0), Link(unit.name, m, m.bits, 1)),
        cycles,
        2 * cycles + _UNIT_LATENCY,
        tuple(probes),
        tuple(ports),
    )
