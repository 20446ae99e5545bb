"""Plan the hardware for a network: a chain of units, with converters and buffers between."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from popcheck.model.errors import InputError, about
from popcheck.model.layers import Argmax, GroupSum, Lut, MatVec, Pool, Threshold, Window
from popcheck.model.network import Network, layer_name
from popcheck.rtl.generate import units
from popcheck.rtl.generate.folding import Fold, choose_folds, default_target, fold_cycles, matrices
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


@dataclass(frozen=True, eq=False)
class Design:
    network: Network
    options: Options  # with nothing left to choose
    layers: tuple[Unit, ...]  # one for each layer of the network
    units: tuple[Unit, ...]  # those, and the converters and buffers before each

    @property
    def cycles(self) -> int:
        """Predicted, for one frame."""
        return max(unit.cycles for unit in self.units)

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
    chain = layers[:1]
    for before, after in pairwise(layers):
        glue = [
            replace(unit, name=f"{after.name}_width{count or ''}")
            for count, unit in enumerate(units.converters(before.m, after.s))
        ]
        for producer, consumer in pairwise([before, *glue, after]):
            if depth := link_depth(producer.gives, consumer.takes, period):
                chain.append(units.buffer(consumer.name, consumer.s, depth))
            chain.append(consumer)
    return Design(network, options, tuple(layers), tuple(chain))


def _settle(network: Network, options: Options) -> Options:
    if not re.fullmatch(r"[A-Za-z]\w{0,99}", options.top, re.ASCII):
        raise InputError(f"--top {options.top!r}: use a letter, then letters, digits or _")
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
        luts = luts + 1 if isinstance(layer, Lut) else 0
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
                    registered = ends or luts % options.register_every == 0
                    made.append(units.lut(name, layer, repeats, registered))
    return made
