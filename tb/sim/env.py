"""An env, as in UVM, is one module under test with its own clock, ports, probes and model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import DataType, Ints
from popcheck.model.layers.matvec import MatVec
from popcheck.model.nodes import Node, batches, evaluate
from popcheck.rtl.generate.design import Instance, Link
from popcheck.rtl.generate.options import Fold
from popcheck.rtl.generate.streams import Beats, Stream
from popcheck.rtl.generate.syntax import Parameters
from popcheck.rtl.units.matvec import tiled
from popcheck.tb.sim.packing import Packing


@dataclass(frozen=True)
class LinkProbe(Link):
    """A link that the bench records."""

    bits: int  # of TDATA
    port: str = ""  # of the module under test; none for a link inside it
    zero_padding: bool = False  # otherwise its padding may be anything
    packing: Packing | None = None  # unless TDATA is the stream's own beats
    leads: bool = False  # a frame may begin here before any of it has gone in
    skipped: frozenset[str] = frozenset()  # checks
    wire: str = ""  # the prefix of its signals inside the module, if that is not its name

    @property
    def prefix(self) -> str:
        return self.port or self.wire or self.name


@dataclass(frozen=True, eq=False)
class PeProbe:
    """An MVTU whose PEs the bench records."""

    name: str
    layer: MatVec
    fold: Fold
    tensor: str  # that it reads
    repeats: int
    path: str  # to the `popcheck_mvtu` from the module under test, ending in a dot


@dataclass(frozen=True, eq=False)
class Weights:
    """A port that takes the same beats again for each vector."""

    port: str
    stream: Stream
    bits: int
    beats: Beats
    mask: Beats  # the bits of each that are not padding
    packing: Packing | None = None


@dataclass(frozen=True, eq=False)
class Writes:
    """What is written to a design after each reset, before it is given any input."""

    values: tuple[tuple[int, int], ...]  # address and value
    axi_lite: bool
    once: bool = False  # they outlast a reset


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
        both = [tiled(weights, fold) for weights in (layer.weights, layer.weights[:, order])]
        return cls(order, replace(port, beats=port.stream.pack(np.stack(both))))

    def inputs(self, frames: Ints, earlier: int) -> Ints:
        """What to send for `frames`, which follow `earlier` others."""
        vectors = frames.reshape(-1, len(self.order)).copy()
        second = vectors[(earlier * len(vectors) // len(frames) + 1) % 2 :: 2]
        second[:] = second[:, self.order]
        return vectors.reshape(frames.shape)


@dataclass(frozen=True, eq=False)
class Env:
    module: str
    nodes: tuple[Node, ...]  # the model
    links: tuple[LinkProbe, ...]  # the inputs first, and m_axis last
    cycles: int  # predicted, for one frame
    latency: int  # a bound, in cycles
    probes: tuple[PeProbe, ...] = ()
    weights: tuple[Weights, ...] = ()
    tlast: bool = False
    parameters: Parameters = field(default_factory=dict)
    reset_cycles: int = 1  # the shortest reset that the module must accept
    timed: bool = False  # every cycle takes time, for RTL that has `#` delays
    listen: int = 0  # more cycles to wait for a surplus beat
    shuffle: Shuffle | None = None  # for a run in which the first layer's weights change
    name: str = ""  # under which its bins go, if not that of its output
    effort: float = 0.0  # microseconds a cycle, for logic that the links and probes do not tell of
    instances: tuple[Instance, ...] = ()  # between the links, if it has any inside
    spare_outputs: tuple[str, ...] = ()  # ports that are left open
    block_bytes: int = 2**24  # of a block's trace, for which the simulator keeps room
    steady: frozenset[str] = frozenset()  # ports that never stall
    skipped: frozenset[str] = frozenset()  # checks
    resets_in_frame: bool = True
    writes: Writes | None = None
    variables: Mapping[str, int] = field(default_factory=dict)  # of the module, set before a run
    opaque: bool = False  # the model is a function, whose kind the bench does not know
    # Every link that the harness records, where it is built before the useful ones are known.
    wired: tuple[LinkProbe, ...] = ()

    @property
    def recorded(self) -> tuple[LinkProbe, ...]:
        return self.wired or self.links

    @property
    def leads(self) -> bool:
        return any(link.leads for link in self.links)

    @cached_property
    def inputs(self) -> list[LinkProbe]:
        return [link for link in self.links[:-1] if link.port]

    @property
    def operands(self) -> list[tuple[int, DataType]]:
        """A frame holds these side by side, one for each input."""
        return [(link.stream.size, link.stream.dtype) for link in self.inputs]

    def batches(self, frames: Ints) -> Iterator[Ints]:
        return batches(frames, max(frames.shape[1], *(node.size for node in self.nodes)))

    def tensors(self, frames: Ints) -> dict[str, Ints]:
        parts = np.split(frames, np.cumsum([size for size, _ in self.operands[:-1]]), axis=1)
        names = (link.tensor for link in self.inputs)
        return evaluate(self.nodes, dict(zip(names, parts, strict=True)))
