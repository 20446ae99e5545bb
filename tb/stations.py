"""A station is one module under test, with its own clock, ports, probes and model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.layers import Layer, MatVec, Pool
from popcheck.model.network import Network
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folding import Fold
from popcheck.rtl.generate.images import tiled
from popcheck.rtl.generate.streams import Beats, Stream
from popcheck.rtl.generate.syntax import Parameters
from popcheck.rtl.generate.units import Unit

_UNIT_LATENCY = 8  # no handwritten module has more registers in a row


@dataclass(frozen=True)
class Link:
    """A stream that the bench records."""

    name: str  # of what drives it
    stream: Stream
    bits: int  # of TDATA
    depth: int  # how many of the model's layers lie before it
    wires: str = ""  # the prefix of its signals inside the module; none for a port
    zero_padding: bool = False  # otherwise its padding may be anything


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


@dataclass(frozen=True, eq=False)
class Shuffle:
    """Every second vector has its columns in another order, in its inputs and its weights alike.

    The sums stay the same, but only in a design that takes each vector's weights from the stream.
    """

    order: Ints
    weights: Weights  # for two vectors

    @classmethod
    def of(cls, port: Weights, layer: MatVec, fold: Fold) -> "Shuffle":
        order = np.roll(np.arange(layer.in_len), 1)
        both = [tiled(weights, layer, fold) for weights in (layer.weights, layer.weights[:, order])]
        return cls(order, replace(port, beats=port.stream.pack(np.stack(both))))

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
    shuffle: Shuffle | None = None  # for a run in which the first layer's weights change
    name: str = ""  # under which its bins go, if not that of its output
    effort: float = 0.0  # microseconds a cycle, for logic that the links and probes do not tell of


def top_station(
    design: Design, weights: Mapping[int, Weights], zero_padding: bool, probed: bool = True
) -> Station:
    """The top level. Unless `probed`, only its pins are read, so it may be a netlist."""
    links, probes, depth = [Link("s_axis", design.s, design.s.port_bits, 0)], [], 0
    for unit in design.units:
        if unit in design.layers:
            layer = design.network.layers[depth]
            if isinstance(layer, MatVec) and unit.fold:
                probes.append(Probe(unit.name, layer, unit.fold, depth, f"{unit.name}.core."))
            depth += 1
        links.append(Link(unit.name, unit.m, unit.m.bits, depth, unit.name))
    output = replace(links.pop(), bits=design.m.port_bits, wires="", zero_padding=zero_padding)
    shuffle = None
    if 0 in weights and not probed:  # else the layer's own station has that run
        shuffle = Shuffle.of(weights[0], probes[0].layer, probes[0].fold)
    return Station(
        design.options.top,
        design.network,
        (*links, output) if probed else (links[0], replace(output, name="m_axis")),
        design.cycles,
        sum(unit.cycles + _UNIT_LATENCY for unit in design.units) + len(weights) * design.cycles,
        tuple(probes) if probed else (),
        tuple(weights.values()),
        tlast=True,
        name=design.options.top,
        shuffle=shuffle,
    )


def unit_station(
    design: Design, top: Station, unit: Unit, weights: Mapping[int, Weights]
) -> Station:
    """A layer or a buffer, as a slice of the top level. A frame is one row of its input."""
    at, module = design.units.index(unit), f"popcheck_tb_{unit.name}"
    layer: Layer = Pool(1, unit.s.length, unit.s.dtype)  # one tap: the identity
    cycles, probes, ports, shuffle = unit.s.vector_beats, [], [], None
    if unit in design.layers:
        index = design.layers.index(unit)
        layer, cycles = design.network.layers[index], unit.cycles // design.network.repeats(index)
        if isinstance(layer, MatVec) and unit.fold:
            probes.append(Probe(unit.name, layer, unit.fold, 0, f"top.{unit.name}.core."))
            if port := weights.get(index):
                cycles = max([cycles, *(each.cycles for each in design.feeds[index][1])])
                ports, shuffle = [port], Shuffle.of(port, layer, unit.fold)
    s, m = replace(unit.s, size=layer.in_len), replace(unit.m, size=layer.out_len)
    links = (
        Link("s_axis", s, top.links[at].bits, 0),
        replace(top.links[at + 1], stream=m, depth=1, wires=""),
    )
    latency = (2 + len(ports)) * cycles + _UNIT_LATENCY
    network = Network((layer,))
    return Station(
        module, network, links, cycles, latency, tuple(probes), tuple(ports), shuffle=shuffle
    )
