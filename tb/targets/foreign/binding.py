"""From `dut.toml` and a model to a `Bench`, which is verified like any other."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError, about
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.rtl.generate.folding import matrices
from popcheck.rtl.generate.options import Fold
from popcheck.rtl.generate.streams import Stream, ceil_div
from popcheck.rtl.units.matvec import tiled, weight_mask, weight_stream
from popcheck.tb.sim.env import Env, LinkProbe, Shuffle, Weights
from popcheck.tb.sim.harness import HARNESS
from popcheck.tb.sim.simulator import Sources, with_last_newline
from popcheck.tb.targets.bench import Result
from popcheck.tb.targets.foreign.adapter import ADAPTER, PREFIXES, Packing, adapter_text
from popcheck.tb.targets.foreign.elaboration import VERILATOR_FLAGS, Elaborated, Port
from popcheck.tb.targets.foreign.presets import streams
from popcheck.tb.targets.foreign.settings import Dut, Matrix, Pins, find_files

_LEAST_TIMEOUT, _MOST_TIMEOUT = 256, 100_000  # cycles, unless `dut.toml` says
_LISTEN = 256  # cycles after the last beat, since the design's depth is not known
_CYCLE_MICROSECONDS, _PRODUCT_MICROSECONDS = 0.5, 0.003  # of a clock that takes time; a guess
_WITHOUT_HANDSHAKES = ("output_data", "memory_image", "unknown_value")


@dataclass(frozen=True, eq=False)
class Adapted:
    env: Env
    sources: Sources
    warnings: list[str]


def adapt(dut: Dut, design: Elaborated, network: Network) -> Adapted:
    """`dut` has its preset filled in and its wiring checked."""
    matrix, ports = dut.matrix or Matrix(), design.ports
    (first, _), last = network.layers[0].operands[0], network.layers[-1].out_len
    with about("input"):
        whole = Stream(network.in_type, network.in_size, first, first)
        source = _packing(dut.input, _lanes(whole, dut.input, matrix.simd), ports, gives=False)
    with about("output"):
        whole = Stream(network.out_type, network.out_size, last, last)
        sink = _packing(dut.output, _lanes(whole, dut.output, matrix.pe), ports, gives=True)
    packings, s, m = {"input": source, "output": sink}, source.stream, sink.stream
    if dut.latency is not None and (s.beats, m.beats) != (1, 1):
        raise InputError("without handshakes a frame is one beat; leave out lanes, pe and simd")
    weights, shuffle, cycles = [], None, max(s.beats, m.beats)
    if dut.matrix or "weights" in streams(dut):
        cycles = s.beats * m.vector_beats
    if "weights" in streams(dut):
        with about("weights"):
            port, shuffle = _weights(network, Fold(m.lanes, s.lanes), dut)
            packings["weights"] = _packing(dut.weights, port.stream, ports, gives=False)
        weights.append(port)
    # Even a design with one multiplier gives a sign of life after all of a frame's products.
    work = sum(
        network.nodes[i].repeats * layer.weights.size for i, layer in matrices(network).items()
    )
    patience = max(min(work + _LEAST_TIMEOUT, _MOST_TIMEOUT), 4 * (dut.cycles or 0))
    env = Env(
        ADAPTER,
        network.nodes,
        (
            LinkProbe(str(dut.input.data), INPUT, s, s.port_bits, "s_axis"),
            LinkProbe(str(dut.output.data), network.out_name, m, m.port_bits, "m_axis"),
        ),
        dut.cycles or cycles,
        (dut.timeout or patience) + (dut.latency or 0),
        weights=tuple(weights),
        tlast=bool(dut.output.last),
        reset_cycles=dut.reset.cycles or 1,
        timed=True,
        shuffle=shuffle,
        effort=_CYCLE_MICROSECONDS + work / cycles * _PRODUCT_MICROSECONDS,
        listen=_LISTEN if dut.latency is None else 0,
    )
    files = {"design.sv": design.text, f"{ADAPTER}.sv": adapter_text(dut, ports, packings).encode()}
    sources = Sources(HARNESS, files, flags=VERILATOR_FLAGS, optimise=False)
    return Adapted(env, sources, _unchecked(dut, sink, ports))


def _lanes(whole: Stream, pins: Pins, folded: int | None) -> Stream:
    if pins.lanes and folded and pins.lanes != folded:
        raise InputError(f"`lanes` is {pins.lanes}, but [matrix] makes it {folded}; keep one")
    lanes = pins.lanes or folded or whole.length
    if lanes > whole.size:
        raise InputError(f"{lanes} lanes are more than the {whole.size} values of a frame")
    return replace(whole, lanes=lanes, length=whole.size if lanes > whole.length else whole.length)


def _packing(pins: Pins, stream: Stream, ports: Mapping[str, Port], gives: bool) -> Packing:
    values = stream.dtype
    lane = DataType.parse(pins.type) if pins.type else values
    # An output may be narrower than the model's worst case: its values will show if it overflows.
    holds = (gives and not values.bipolar) or (lane.lo <= values.lo and values.hi <= lane.hi)
    if not holds or lane.bipolar > values.bipolar:
        raise InputError(f"`type` {lane} cannot carry {values} values")
    if gives and lane != values:
        # Every bit of a lane is compared, and no expected value is cut down to fit.
        both = DataType(min(lane.lo, values.lo), max(lane.hi, values.hi))
        stream = replace(stream, dtype=both)
    packing = Packing(pins, stream, lane, pins.pitch or lane.bits, ports[str(pins.data)].bits)
    if packing.pitch < lane.bits:
        raise InputError(f"`pitch` is {packing.pitch}, but {lane} needs {lane.bits} bits")
    if packing.span > packing.bits:
        raise InputError(
            f"{pins.data} has {packing.bits} bits, but {stream.lanes} lanes of {lane} need "
            f"{packing.span}; check `lanes` (or `pe` and `simd`), `type` and the parameters"
        )
    return packing


def _weights(network: Network, fold: Fold, dut: Dut) -> tuple[Weights, Shuffle]:
    layer = network.layers[0]
    if len(network.layers) > 1 or not isinstance(layer, MatVec):
        raise InputError("a weight stream needs a [matrix], or a model that is one matrix")
    if dut.matrix:  # signed sums of bipolar weights are modelled with a wider type
        layer = MatVec(layer.weights, DataType.parse(dut.matrix.weight_type), layer.in_type)
    stream = weight_stream(layer, fold)
    if dut.weights.lanes not in (None, stream.lanes):
        raise InputError(f"a beat has PE x SIMD = {stream.lanes} lanes; leave out `lanes`")
    beats, mask = stream.pack(tiled(layer.weights, fold)), weight_mask(layer, fold, stream)
    port = Weights(PREFIXES["weights"], stream, stream.port_bits, beats, mask)
    return port, Shuffle.of(port, layer, fold)


def _unchecked(dut: Dut, sink: Packing, ports: Mapping[str, Port]) -> list[str]:
    named = {n for p in streams(dut).values() for n in (p.data, p.valid, p.ready, p.last)}
    spare = [
        name for name, port in ports.items() if port.direction != "input" and name not in named
    ]
    if sink.bits > 8 * ceil_div(sink.stream.lanes * sink.pitch, 8):
        spare.append(f"the top {sink.bits - sink.span} bits of {sink.pins.data}")
    return [f"not checked: {', '.join(spare)}"] if spare else []


def copy_memories(dut: Dut, folder: Path, to: Path) -> Path:
    """Copy the memory files under `to`, and return the folder to simulate in.

    From there each is found by the path that `dut.toml` gives, and by its bare name if no other
    has that name.
    """
    paths = [Path(name) for name in find_files(folder, dut.memories)]
    depth = max((path.parts.count("..") for path in paths), default=0)
    home = to.joinpath("run", *["run"] * depth)
    home.mkdir(parents=True, exist_ok=True)
    names = Counter(path.name for path in paths)
    for path in paths:
        places = [] if path.is_absolute() else [path]
        if names[path.name] == 1:
            places.append(Path(path.name))
        for place in places:
            (home / place).parent.mkdir(parents=True, exist_ok=True)
            (home / place).write_bytes(with_last_newline((folder / path).read_bytes()))
    return home


def explained(result: Result, dut: Dut, env: Env) -> Result:
    """Put the result in terms of the design, leaving out what concerns only the adapter."""
    failure, (source, sink) = result.failure, env.links
    if failure and failure.check == "compile":
        raise InputError(f"the design does not compile: {failure.actual}")
    if dut.latency is not None:
        checks = tuple(check for check in result.checks if check in _WITHOUT_HANDSHAKES)
        return replace(result, checks=checks)
    # Surplus beats in mid-stream first show as wrong values. The count of beats gives them away.
    for _, outcome in result.runs:
        if failure and outcome.failure is failure and failure.check in ("output_data", "tlast"):
            taken, given = outcome.moved[source.name], outcome.moved[sink.name]
            if given > (most := ceil_div(taken, source.stream.beats) * sink.stream.beats):
                counts = f"at most {most} beats out for {taken} in", f"{given} by the run's end"
                surplus = replace(
                    failure, check="surplus_beat", expected=counts[0], actual=counts[1]
                )
                return replace(result, failure=surplus)
    return result
