"""From a module whose streams are understood to the env that verifies it."""

from collections.abc import Sequence

import numpy as np

from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError, about
from popcheck.model.layers.matvec import MatVec
from popcheck.model.nodes import Node
from popcheck.rtl.generate.options import Fold
from popcheck.rtl.generate.streams import ceil_div
from popcheck.rtl.units.matvec import tiled, weight_mask, weight_stream
from popcheck.tb.checking.checks import STREAM_RULES
from popcheck.tb.sim.env import Env, LinkProbe, Shuffle, Weights
from popcheck.tb.targets.foreign.adapter import PREFIXES, data_bits, reset_cycles
from popcheck.tb.targets.foreign.function import Function
from popcheck.tb.targets.foreign.hierarchy import Module
from popcheck.tb.targets.foreign.layouts import stated
from popcheck.tb.targets.foreign.matches import Match
from popcheck.tb.targets.foreign.settings import Dut

_LEAST_TIMEOUT, _MOST_TIMEOUT = 256, 100_000  # cycles, unless `dut.toml` says
_LISTEN = 256  # cycles after the last beat, since the design's depth is not known
_CYCLE_MICROSECONDS, _PRODUCT_MICROSECONDS = 0.5, 0.003  # of a clock that takes time; a guess


def probe(name: str, match: Match, dut: Dut, port: str = "", wire: str = "") -> LinkProbe:
    """A link inside the design owes the stream rules to nobody, and may always lead."""
    packing, skipped = match.packing, frozenset(dut.skip if port else STREAM_RULES)
    leads = packing.stream.beats > 1 and ((port == "m_axis" and dut.output.leads) or not port)
    bits = packing.bits + packing.last
    return LinkProbe(
        name, match.tensor, packing.stream, bits, port, False, packing, leads, skipped, wire
    )


def steady_ports(dut: Dut) -> frozenset[str]:
    """Without ready at either end, nothing could hold the input back while the output waits."""
    steady = {PREFIXES[stream] for stream, pins in dut.streams.items() if not pins.stalls}
    can_wait = dut.output.ready and (dut.input.ready or dut.control)
    return frozenset(steady if can_wait else {*steady, "m_axis"})


def bound_env(
    name: str,
    module: Module,
    nodes: Sequence[Node],
    links: Sequence[tuple[LinkProbe, Match]],
    measured: int = 0,
) -> Env:
    """`links` run from the input to the output. `measured` is cycles a frame, if that is known."""
    dut, probes = module.dut, tuple(link for link, _ in links)
    s, m = probes[0].stream, probes[-1].stream
    weights, shuffle, cycles = [], None, max(link.stream.beats for link in probes)
    if dut.matrix or "weights" in dut.streams:
        cycles = s.beats * m.vector_beats
    if "weights" in dut.streams:
        with about("weights"):
            port, shuffle = weights_of(nodes, Fold(m.lanes, s.lanes), module)
        weights.append(port)
    cycles = max(cycles, s.beats * (dut.input.interval or 1), measured)
    # Even a design with one multiplier gives a sign of life after all of a frame's products.
    work = sum(node.repeats * _products(node) for node in nodes)
    patience = max(
        min(work + _LEAST_TIMEOUT, _MOST_TIMEOUT),
        4 * (dut.cycles or 0),
        2 * (dut.input.interval or 0),
    )
    variables = {f"{link.prefix}_mask": match.packing.used for link, match in links[1:]}
    variables |= {f"{link.prefix}_latency": r.latency for link, r in links if r.latency is not None}
    for signal in (signal for signal in ("keep", "strb") if getattr(dut.output, signal)):
        variables[f"{signal}_wanted"] = _bytes_in_use(
            links[-1][1], module.ports[getattr(dut.output, signal)].bits
        )
    return Env(
        name,
        tuple(nodes),
        probes,
        dut.cycles or cycles,
        (dut.timeout or patience) + (links[-1][1].latency or 0),
        weights=tuple(weights),
        tlast=bool(dut.output.last),
        reset_cycles=reset_cycles(dut),
        timed=True,
        shuffle=shuffle,
        effort=_CYCLE_MICROSECONDS + work / cycles * _PRODUCT_MICROSECONDS,
        listen=_LISTEN if dut.latency is None else 0,
        steady=steady_ports(dut),
        skipped=frozenset(dut.skip),
        resets_in_frame=dut.reset.in_mid_frame,
        variables=variables,
        opaque=isinstance(nodes[0].layer, Function),
    )


def _products(node: Node) -> int:
    """A function's are not known, so it is given the time of a few dense layers."""
    layer = node.layer
    if isinstance(layer, Function):
        return min(4 * layer.in_len * max(layer.in_len, layer.out_len, 64), _MOST_TIMEOUT)
    return int(np.size(getattr(layer, "weights", ())))


def _bytes_in_use(match: Match, width: int) -> int:
    """A 1 for each byte that has a value in it in every beat."""
    packing, stream = match.packing, match.packing.stream
    lanes = stream.length % stream.lanes or stream.lanes
    if packing.reverse and lanes < stream.lanes:
        return 0
    return (1 << min(ceil_div((lanes - 1) * packing.pitch + packing.lane.bits, 8), width)) - 1


def weights_of(nodes: Sequence[Node], fold: Fold, module: Module) -> tuple[Weights, Shuffle]:
    layer, dut = nodes[0].layer, module.dut
    if len(nodes) > 1 or not isinstance(layer, MatVec):
        raise InputError("a weight stream needs a [matrix], or a model that is one matrix")
    if dut.matrix:  # signed sums of bipolar weights are modelled with a wider type
        layer = MatVec(layer.weights, DataType.parse(dut.matrix.weight_type), layer.in_type)
    stream = weight_stream(layer, fold)
    if dut.weights.lanes not in (None, "auto", stream.lanes):
        raise InputError(f"a beat has PE x SIMD = {stream.lanes} lanes; leave out `lanes`")
    packing = stated(dut.weights, stream, data_bits(module, dut.weights), gives=False)
    beats, mask = stream.pack(tiled(layer.weights, fold)), weight_mask(layer, fold, stream)
    port = Weights(PREFIXES["weights"], stream, packing.bits + packing.last, beats, mask, packing)
    return port, Shuffle.of(port, layer, fold)
