"""`design.json`: a built folder's own description, so that no later planner has a say in it."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from popcheck.model.builder import with_thresholds_inside
from popcheck.model.content import content
from popcheck.model.errors import InputError, about
from popcheck.model.io.files import read_settings, reading
from popcheck.model.io.settings import between, parse
from popcheck.model.layers.argmax import Argmax
from popcheck.model.layers.requantize import Requantize
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.rtl.generate.design import FIRST_LINK, Design, Instance, Link
from popcheck.rtl.generate.folding import check_fold, matrices
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.generate.unversioned import unversioned_design

MANIFEST = "design.json"
VERSION = 1  # a file without one is version 0, which has no links or instances
ANOTHERS = "the folder was built from another model; give that one, or build again"
_MOST_CYCLES = 2**34


@dataclass(frozen=True)
class Manifest:
    options: Hardware
    version: int = VERSION
    input_type: str | None = None
    netlist: bool = False  # the folder holds what synthesis made of that design
    hollow_cells: tuple[str, ...] = ()  # in that netlist, whose models have no behaviour
    network: str | None = None  # `layers_hash` of the one that it was built from
    links: tuple[Link, ...] = ()
    instances: tuple[Instance, ...] = ()

    @classmethod
    def of(cls, design: Design, input_type: str | None = None) -> "Manifest":
        parts = layers_hash(design.network), design.links, design.instances
        return cls(design.options, VERSION, input_type, False, (), *parts)

    @property
    def zero_padding(self) -> bool:
        """Whether the output's padding is promised to be zero."""
        return self.version >= 1

    def is_anothers(self, network: Network) -> bool:
        """Whether the folder is known to have been built from some other network."""
        return self.network not in (None, layers_hash(network))

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"

    def design(self, network: Network, folder: Path) -> Design:
        """The folder's design, to be held against `network`. Refused if the two do not fit."""
        try:
            if not self.version and network.out_shape:
                # Version 0 has an ONNX graph's thresholds of up to 8 bits inside its MVTUs.
                network = with_thresholds_inside(network)
            network = network.with_argmax() if self.options.argmax else network
            if self.version:
                found = Design(network, self.options, self.links, self.instances)
            else:
                found = unversioned_design(network, self.options, folder)
            return _fitted(found)
        except InputError as error:
            way_out = "give the model that it was built from, or build again"
            cause = ANOTHERS if self.is_anothers(network) else f"{error}; {way_out}"
            raise InputError(f"{folder / MANIFEST}: {cause}") from None


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder}: has no {MANIFEST}; give a folder that `popcheck build` wrote")
    stored = read_settings(folder / MANIFEST)
    with reading(folder / MANIFEST, "popcheck's record of a build"):
        if isinstance(version := stored.setdefault("version", 0), int) and version > VERSION:
            raise InputError(f"has version {version}, so a newer popcheck built it; use that one")
        if "argmax" in stored and isinstance(stored.get("options"), dict):  # as version 0 has it
            stored["options"]["argmax"] = stored.pop("argmax")
        manifest = parse(Manifest, stored)
        folds = {int(index): fold for index, fold in manifest.options.folds.items()}
        return replace(manifest, options=replace(manifest.options, folding=None, folds=folds))


def layers_hash(network: Network) -> str:
    """Equal for networks whose layers hold the same numbers, whatever the source calls them.

    What `--argmax` adds is left out: an argmax, and a layer with no name in the source before it.
    """
    nodes = list(network.nodes)
    if isinstance(nodes[-1].layer, Argmax):
        nodes.pop()
        if nodes and isinstance(nodes[-1].layer, Requantize) and not nodes[-1].layer.origin:
            nodes.pop()
    found = hashlib.sha256()

    def add(value: object) -> None:
        for part in value if isinstance(value, tuple) else ():
            add(part)
        if not isinstance(value, tuple):
            found.update(value if isinstance(value, bytes) else repr(value).encode())

    for node in nodes:
        add((content(node.layer, without=("origin",)), node.inputs))
    return found.hexdigest()[:32]


def _fitted(design: Design) -> Design:
    """The design with the network's own types, once it is seen to cover all of the network."""
    network, links = design.network, []
    if list(design.layers) != list(network.named) or len(design.link) != len(design.links):
        raise InputError("does not list each of the model's layers, and each link, once")
    if design.options.folds.keys() != matrices(network).keys():
        raise InputError("does not fold the model's matrices")
    for link in design.links:
        with about(_checked_name(link.name)):
            if link.tensor not in network.sizes or link.stream.size != network.sizes[link.tensor]:
                raise InputError(f"does not carry the model's {link.tensor!r}")
            if not link.stream.dtype.codes_like(dtype := network.types[link.tensor]):
                raise InputError(f"carries {link.stream.dtype}, but the model has {dtype}")
            links.append(replace(link, stream=replace(_checked(link.stream), dtype=dtype)))
    ends = [(link.name, link.tensor) for link in links[:1]], [link.tensor for link in links[-1:]]
    if ends != ([(FIRST_LINK, INPUT)], [network.out_name]):
        raise InputError("does not lead from the model's input to its output")
    for each in design.instances:
        with about(_checked_name(each.name)):
            _check_instance(each, design)
    if not design.opaque:
        driven = Counter(name for each in design.instances for name in each.outputs)
        read = Counter(name for each in design.instances for name in each.inputs)
        if (driven, read) != (Counter(list(design.link)[1:]), Counter(list(design.link)[:-1])):
            raise InputError("has a link without one driver and one reader")
        made = {name: at for at, each in enumerate(design.instances) for name in each.outputs}
        for at, each in enumerate(design.instances):
            if any(made.get(name, -1) >= at for name in each.inputs):
                raise InputError(f"lists {each.name} before what drives it")
    return replace(design, links=tuple(links))


def _check_instance(instance: Instance, design: Design) -> None:
    network, node = design.network, design.network.named.get(instance.name)
    between(1, _MOST_CYCLES, cycles=instance.cycles)
    between(0, _MOST_CYCLES, weight_cycles=instance.weight_cycles, depth=instance.depth)
    fold = design.options.folds.get(node.index) if node else None
    if bool(instance.weights) != bool(fold and fold.streamed):
        raise InputError("has a port for weights that its folding does not stream, or the reverse")
    if node and fold:
        check_fold(fold, layer := matrices(network)[node.index])
        if instance.weights and not _checked(instance.weights).dtype.codes_like(layer.weight_type):
            raise InputError(f"takes {instance.weights.dtype} weights, not {layer.weight_type}")
    if design.opaque:
        return
    names = (*instance.inputs, *instance.outputs)
    if not (instance.inputs and instance.outputs and design.link.keys() >= set(names)):
        raise InputError("lacks a link")
    tensors = [design.link[name].tensor for name in names]
    if tensors != ([*node.inputs, node.name] if node else [tensors[0]] * len(names)):
        raise InputError("does not join the tensors that the model does")


def _checked(stream: Stream) -> Stream:
    between(1, stream.size, length=stream.length, lanes=stream.lanes)
    if stream.size % stream.length:
        raise InputError(f"vectors of {stream.length} do not make a frame of {stream.size}")
    return stream


def _checked_name(name: str) -> str:
    """It is written into the bench's Verilog."""
    if not re.fullmatch(r"[a-z]\w{0,99}", name, re.ASCII):
        raise InputError(f"{name!r} is not the name of a link or an instance")
    return name
