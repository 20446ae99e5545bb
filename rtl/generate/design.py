"""Plan the hardware for a network: a chain of units, with converters and buffers between."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from popcheck.model.errors import InputError, about
from popcheck.model.layers import Argmax, GroupSum, Lut, MatVec, Pool, Threshold, Window
from popcheck.model.network import Network, layer_name
from popcheck.rtl.generate import tables, units
from popcheck.rtl.generate.folding import Fold, choose_folds, default_target, fold_cycles, matrices
from popcheck.rtl.generate.images import weight_stream
from popcheck.rtl.generate.pacing import link_depth
from popcheck.rtl.generate.streams import Stream, ceil_div
from popcheck.rtl.generate.units import Unit

DEFAULT_TOP = "popcheck_top"


@dataclass(frozen=True)
class Options:
    """Everything beside the network that shapes the hardware."""

    target_cycles: int | None = None
    folds: Mapping[int, Fold] = field(default_factory=dict)  # by layer; chosen if empty
    top: str = DEFAULT_TOP
    register_every: int = 1  # LUT layers for each pipeline register
    port_bits: int | None = None  # the widest TDATA at the top level, to save pins
    primitives: str | None = None  # write LUT layers as this family's own cells


@dataclass(frozen=True, eq=False)
class Design:
    network: Network
    options: Options  # with nothing left to choose
    layers: tuple[Unit, ...]  # one for each layer of the network
    units: tuple[Unit, ...]  # those, and the converters and buffers before each
    # For each layer with streamed weights: what it takes, and any converter between port and it.
    feeds: Mapping[int, tuple[Stream, list[Unit]]] = field(default_factory=dict)

    @property
    def cycles(self) -> int:
        """Predicted, for one frame."""
        fed = [
            self.network.repeats(i) * u.cycles for i, (_, feed) in self.feeds.items() for u in feed
        ]
        return max([unit.cycles for unit in self.units] + fed)

    @property
    def s(self) -> Stream:
        return self.units[0].s

    @property
    def m(self) -> Stream:
        return self.units[-1].m


def plan(network: Network, options: Options | None = None) -> Design:
    options = _settle(network, options or Options())
    assert options.target_cycles
    # A window's ring depends on the rate, which is known once every layer has its lanes.
    layers = _layer_units(network, options, options.target_cycles)
    period = max(unit.cycles for unit in layers)
    layers = _layer_units(network, options, period)
    paced: list[Unit] = []
    for unit in layers:
        given = paced[-1].m if paced else _narrowed(unit.s, options.port_bits)
        paced += [*_converters(unit.name, given, unit.s), unit]
    paced += _converters("output", paced[-1].m, _narrowed(paced[-1].m, options.port_bits))
    period, chain = max(unit.cycles for unit in paced), paced[:1]
    for producer, consumer in pairwise(paced):
        if depth := link_depth(producer.gives, consumer.takes, period):
            chain.append(units.buffer(consumer.name, consumer.s, depth))
        chain.append(consumer)
    feeds = {}
    for index, layer in matrices(network).items():
        if options.folds[index].streamed:
            wide = weight_stream(layer, options.folds[index])
            name = f"{layer_name(index)}_weights"
            feeds[index] = wide, _converters(name, _narrowed(wide, options.port_bits), wide)
    return Design(network, options, tuple(layers), tuple(chain), feeds)


def _converters(name: str, s: Stream, m: Stream) -> list[Unit]:
    found = enumerate(units.converters(s, m))
    return [replace(unit, name=f"{name}_width{count or ''}") for count, unit in found]


def _narrowed(stream: Stream, bits: int | None) -> Stream:
    """The stream with at most `bits` a beat, by a whole ratio if that wastes few of them."""
    if bits is None or stream.port_bits <= bits:
        return stream
    if not (most := bits // 8 * 8 // stream.dtype.bits):
        raise InputError(
            f"--port-bits {bits}: one value needs {8 * ceil_div(stream.dtype.bits, 8)}"
        )
    even = max(lanes for lanes in units.divisors(stream.lanes) if lanes <= most)
    return replace(stream, lanes=even if 4 * even >= most else most)


def _settle(network: Network, options: Options) -> Options:
    if not re.fullmatch(r"[A-Za-z]\w{0,99}", options.top, re.ASCII):
        raise InputError(f"--top {options.top!r}: use a letter, then letters, digits or _")
    if options.primitives not in (None, *tables.FAMILIES):
        raise InputError(f"--primitives {options.primitives}: give {' or '.join(tables.FAMILIES)}")
    if options.port_bits is not None and options.port_bits < 8:
        raise InputError(f"--port-bits {options.port_bits}: use 8 or more")
    if options.register_every < 1:
        raise InputError(f"--register-every {options.register_every}: use 1 or more")
    least = [_least_cycles(network, index) for index in range(len(network.layers))]
    target, folds = options.target_cycles, dict(options.folds)
    if folds and folds.keys() != matrices(network).keys():
        raise InputError("the folding was made for another network; build from this model again")
    if target is None:
        given = [fold_cycles(network, index, fold) for index, fold in folds.items()]
        target = max(*least, *given or [default_target(network)])
    if target < max(least):
        raise InputError(
            f"--target-cycles {target}: {layer_name(least.index(max(least)))} needs at least "
            f"{max(least)} cycles a frame; ask for that many or more"
        )
    folds = folds or choose_folds(network, target)
    for index, layer in matrices(network).items():
        with about(layer_name(index)):
            folds[index].check(layer)
    return replace(options, target_cycles=target, folds=folds)


def _lane_choices(network: Network, index: int) -> dict[int, int]:
    """Cycles a frame for each number of lanes that a layer without a matrix can have."""
    layer, repeats = network.layers[index], network.repeats(index)
    if isinstance(layer, Window):
        return {
            lanes: repeats * max(layer.out_len // lanes, layer.in_len // min(lanes, layer.shape[2]))
            for lanes in units.window_lanes(layer)
        }
    if isinstance(layer, Pool):
        return {lanes: repeats * layer.in_len // lanes for lanes in units.divisors(layer.channels)}
    if isinstance(layer, Threshold | Argmax):
        return {n: repeats * ceil_div(layer.in_len, n) for n in range(1, layer.in_len + 1)}
    return {layer.in_len: repeats}


def _least_cycles(network: Network, index: int) -> int:
    return min(_lane_choices(network, index).values())


def _layer_units(network: Network, options: Options, period: int) -> list[Unit]:
    assert options.target_cycles
    made: list[Unit] = []
    luts = 0  # in a row since the last register
    for index, layer in enumerate(network.layers):
        name, repeats = layer_name(index), network.repeats(index)
        choices = _lane_choices(network, index)
        enough = [lanes for lanes, cycles in choices.items() if cycles <= options.target_cycles]
        # Matching a neighbour saves a converter.
        liked = [options.folds[index + 1].simd] if index + 1 in options.folds else []
        liked += [unit.m.lanes for unit in made[-1:]]
        lanes = next(n for n in (*liked, min(enough)) if n in enough)
        luts = luts + layer.registered if isinstance(layer, Lut) else 0
        with about(name):
            match layer:
                case MatVec():
                    made.append(units.mvtu(name, layer, repeats, options.folds[index]))
                case Threshold():
                    made.append(units.threshold(name, layer, repeats, lanes))
                case Window():
                    made.append(units.window(name, layer, repeats, lanes, period))
                case Pool():
                    made.append(units.pool(name, layer, repeats, lanes))
                case Argmax():
                    made.append(units.argmax(name, layer, repeats, lanes))
                case GroupSum():
                    made.append(units.group_sum(name, layer, repeats))
                case Lut():
                    ends = index + 1 == len(network.layers)
                    registered = ends or (layer.registered and luts % options.register_every == 0)
                    made.append(
                        units.lut(name, layer, repeats, registered, bool(options.primitives))
                    )
    return made
