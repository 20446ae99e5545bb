"""Plan the hardware for a network: a unit for each layer, and forks, converters and buffers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, about
from popcheck.model.io.files import read_settings
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT, Node
from popcheck.rtl.generate.design import FIRST_LINK, Design, Instance, Link, Role
from popcheck.rtl.generate.finn_folding import read_folds
from popcheck.rtl.generate.folding import (
    check_fold,
    choose_folds,
    default_target,
    fold_cycles,
    matrices,
)
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.generate.schedule import meet
from popcheck.rtl.units.base import Place, Unit, unit_kind
from popcheck.rtl.units.buffer import buffer
from popcheck.rtl.units.converter import converters
from popcheck.rtl.units.fork import fork


@dataclass(frozen=True, eq=False)
class Plan(Design):
    """A design, with all that it takes to write its files."""

    units: Mapping[str, Unit] = field(default_factory=dict)  # by instance
    # By layer: the converters, with their names, between its weights' port and it.
    feeds: Mapping[str, Mapping[str, Unit]] = field(default_factory=dict)


def plan(network: Network, options: Hardware | None = None) -> Plan:
    options = options or Hardware()
    network = network.with_argmax() if options.argmax else network
    options = _settled(network, options)
    assert options.target_cycles
    # A window's ring depends on the rate, which is known once every layer has its lanes.
    layers = _layer_units(network, options, options.target_cycles)
    layers = _layer_units(network, options, max(unit.cycles for unit in layers.values()))
    return _Wiring(network, options, layers).plan()


def _given_folds(network: Network, options: Hardware) -> Mapping[int, Fold]:
    if options.folding is None:
        return options.folds
    if isinstance(options.folding, Mapping):
        with about("the folding"):
            return read_folds(network, options.folding)
    settings = read_settings(Path(options.folding), "JSON")
    with about(options.folding):
        return read_folds(network, settings)


def _settled(network: Network, options: Hardware) -> Hardware:
    target, folds = options.target_cycles, _given_folds(network, options)
    if folds and folds.keys() != matrices(network).keys():
        raise InputError("the folding was made for another network; build from this model again")
    for index, fold in folds.items():
        with about(network.nodes[index].label):
            check_fold(fold, matrices(network)[index])
    least = [min(unit_kind(node).lane_choices().values()) for node in network.nodes]
    if target is None:
        given = [fold_cycles(network, index, fold) for index, fold in folds.items()]
        target = max(*least, *given or [default_target(network)])
    if target < max(least):
        raise InputError(
            f"--target-cycles {target}: {network.nodes[least.index(max(least))].label} needs at "
            f"least {max(least)} cycles a frame; ask for that many or more"
        )
    if not folds and (chosen := choose_folds(network, target)):
        return _settled(network, replace(options, target_cycles=target, folding=None, folds=chosen))
    return replace(options, target_cycles=target, folding=None, folds=folds)


def _layer_units(network: Network, options: Hardware, period: int) -> dict[str, Unit]:
    assert options.target_cycles
    made: dict[str, Unit] = {}
    for node in network.nodes:
        kind = unit_kind(node)
        enough = {n for n, cycles in kind.lane_choices().items() if cycles <= options.target_cycles}
        # Matching a neighbour saves a converter.
        readers = (reader.index for reader in network.readers[node.name])
        liked = [options.folds[index].simd for index in readers if index in options.folds]
        liked += [made[name].m.lanes for name in node.inputs if name in made]
        lanes = next(n for n in (*liked, min(enough)) if n in enough)
        fold, last = options.folds.get(node.index), node.name == network.out_name
        place = Place(lanes, period, fold, options, made.get(node.inputs[0]), last)
        with about(node.label):
            made[node.name] = kind.unit(place)
    return made


def _named(prefix: str, found: Sequence[Unit]) -> dict[str, Unit]:
    return {f"{prefix}_width{count or ''}": unit for count, unit in enumerate(found)}


class _Wiring:
    """Joins the layers in the graph's order, and keeps the cycles in which each link has a beat."""

    def __init__(self, network: Network, options: Hardware, layers: Mapping[str, Unit]) -> None:
        self._network, self._options, self._layers = network, options, layers
        given = {name: unit.m for name, unit in layers.items()}
        given[INPUT] = layers[network.nodes[0].name].s.narrowed(options.port_bits)
        self._converters = {
            (node.name, slot): converters(given[name], layers[node.name].inputs[slot])
            for node in network.nodes
            for slot, name in enumerate(node.inputs)
        }
        last = given[network.out_name]
        self._to_port = converters(last, last.narrowed(options.port_bits))
        others = [unit for each in (*self._converters.values(), self._to_port) for unit in each]
        self._period = max(unit.cycles for unit in (*layers.values(), *others))
        self._links = {FIRST_LINK: Link(FIRST_LINK, INPUT, given[INPUT])}
        # The source is taken to send each beat just when its first reader wants it.
        reader = [*self._converters[network.nodes[0].name, 0], layers[network.nodes[0].name]][0]
        self._offers: dict[str, Ints] = {FIRST_LINK: reader.takes[0].times(self._period)}
        self._instances: dict[str, Instance] = {}
        self._units: dict[str, Unit] = {}
        self._feeds: dict[str, dict[str, Unit]] = {}

    def plan(self) -> Plan:
        unread = {INPUT: self._branches(FIRST_LINK)}
        for node in self._network.nodes:
            links = [unread[name].pop(0) for name in node.inputs]
            unread[node.name] = self._branches(self._add_layer(node, links))
        last = self._network.out_name
        self._convert(last, "output", self._to_port, last)
        parts = tuple(self._links.values()), tuple(self._instances.values())
        return Plan(self._network, self._options, *parts, units=self._units, feeds=self._feeds)

    def _branches(self, link: str) -> list[str]:
        """A link for each reader of this one's tensor."""
        tensor, stream = self._links[link].tensor, self._links[link].stream
        if (count := len(self._network.readers[tensor])) < 2:
            return [link]
        name = f"{tensor}_fork"
        outputs = [f"{name}{branch}" for branch in range(count)]
        self._place(name, "fork", tensor, fork(stream, count), [link], outputs, tensor)
        self._offers |= dict.fromkeys(outputs, self._offers[link])
        return outputs

    def _add_layer(self, node: Node, links: list[str]) -> str:
        name, unit = node.name, self._layers[node.name]
        ports = [name] if len(links) == 1 else [f"{name}_in{slot}" for slot in range(len(links))]
        for slot, port in enumerate(ports):
            links[slot] = self._convert(links[slot], port, self._converters[name, slot], name)
        self._add(name, "layer", name, unit, dict(zip(ports, links, strict=True)), name)
        files = f"{self._options.top}_{name}.sv", *(memory.file for memory in unit.memories)
        self._instances[name] = instance = replace(self._instances[name], files=files)
        if wide := unit.weights:
            narrow = wide.narrowed(self._options.port_bits)
            self._feeds[name] = feed = _named(f"{name}_weights", converters(narrow, wide))
            cycles = max([wide.beats, *(each.cycles for each in feed.values())])
            self._instances[name] = replace(instance, weights=narrow, weight_cycles=cycles)
        return name

    def _convert(self, link: str, prefix: str, found: Sequence[Unit], layer: str) -> str:
        for name, unit in _named(prefix, found).items():
            self._add(name, "converter", layer, unit, {name: link}, self._links[link].tensor)
            link = name
        return link

    def _add(
        self, name: str, role: Role, layer: str, unit: Unit, links: Mapping[str, str], tensor: str
    ) -> None:
        """Add a unit, after any buffers that it needs. Each is named for its key in `links`."""
        given = [self._offers[link] for link in links.values()]
        start, depths = meet(given, [each.times(self._period) for each in unit.takes], self._period)
        inputs = list(links.values())
        for slot, (prefix, depth) in enumerate(zip(links, depths, strict=True)):
            if depth:
                into, room = self._links[inputs[slot]], buffer(unit.inputs[slot], depth)
                held = inputs[slot] = f"{prefix}_{room.module.removeprefix('popcheck_')}"
                self._place(held, "buffer", layer, room, [into.name], [held], into.tensor)
                self._instances[held] = replace(self._instances[held], depth=depth)
        self._place(name, role, layer, unit, inputs, [name], tensor)
        self._offers[name] = start + unit.offers(self._period)

    def _place(
        self,
        name: str,
        role: Role,
        layer: str,
        unit: Unit,
        inputs: Sequence[str],
        outputs: Sequence[str],
        tensor: str,
    ) -> None:
        self._units[name] = unit
        self._instances[name] = Instance(name, role, layer, (*inputs,), (*outputs,), unit.cycles)
        self._links |= {link: Link(link, tensor, unit.m) for link in outputs}
