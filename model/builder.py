"""Put a `Network` together one layer at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from popcheck.model.layers.base import Layer
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT, NO_HINTS, Hints, Node, layer_name
from popcheck.model.thresholds import fused


class Builder:
    def __init__(self) -> None:
        self.layers: dict[str, Layer] = {}  # by name; one may be replaced by a like one
        self._reads: list[tuple[str, ...]] = []
        self._hints: list[Hints] = []

    @property
    def last(self) -> str:
        """The name of the newest tensor."""
        return next(reversed(self.layers), INPUT)

    def add(self, layer: Layer, *inputs: str, hints: Hints = NO_HINTS) -> str:
        """Add a layer that reads `inputs`, or else the newest tensor. Returns its name."""
        self._reads.append(inputs or (self.last,))
        self._hints.append(hints)
        self.layers[layer_name(len(self.layers))] = layer
        return self.last

    def fields(self) -> dict[str, Any]:
        """Those of a `Network` that hold its graph."""
        layers = tuple(self.layers.values())
        return {"layers": layers, "reads": tuple(self._reads), "hints": tuple(self._hints)}

    def network(self, input_shape: tuple[int, ...], **others: Any) -> Network:
        return Network(input_shape=input_shape, **self.fields(), **others)


def part_of(network: Network, nodes: Sequence[Node] = ()) -> Network:
    """These nodes, or all, with no host steps. They must read only one tensor from outside."""
    nodes = nodes or network.nodes
    builder, names = Builder(), {nodes[0].inputs[0]: INPUT}
    for node in nodes:
        inputs = (names[name] for name in node.inputs)
        names[node.name] = builder.add(node.layer, *inputs, hints=node.hints)
    return builder.network((network.sizes[nodes[0].inputs[0]],))


def with_thresholds_inside(network: Network) -> Network:
    """The same network, with the quantizer that alone reads a matrix's sums made part of it."""
    builder, names = Builder(), {INPUT: INPUT}
    for node in network.nodes:
        source = names[node.inputs[0]]
        before, alone = builder.layers.get(source), len(network.readers[node.inputs[0]]) == 1
        if alone and isinstance(before, MatVec) and (both := fused(before, node.layer)):
            builder.layers[source], names[node.name] = both, source
        else:
            inputs = (names[name] for name in node.inputs)
            names[node.name] = builder.add(node.layer, *inputs, hints=node.hints)
    return replace(network, **builder.fields())
