"""One part of a design as gates, flip-flops, memories and boxes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.tb.formal.prover.gates import Bits, nodes_of
from popcheck.tb.formal.prover.words import Words


@dataclass(frozen=True, eq=False)
class BoxLogic:
    """Combinational logic with named ports, which a circuit holds as one box."""

    module: str
    gates: Words
    inputs: dict[str, Bits]
    outputs: dict[str, Bits]

    @cached_property
    def variables(self) -> Bits:
        return [bit for port in self.inputs.values() for bit in port]

    @cached_property
    def results(self) -> Bits:
        return [bit for port in self.outputs.values() for bit in port]

    @cached_property
    def content(self) -> object:
        return self.module, self.gates.fanins, self.inputs, self.outputs


@dataclass(eq=False)
class Ram:
    """It has one write port, which writes whole words."""

    size: int
    width: int
    write: Bits = field(default_factory=list)  # the enable, then the data, then the address


@dataclass(frozen=True, eq=False)
class Box:
    """New variables that stand for a function of `inputs`, or for the word at that address."""

    source: BoxLogic | Ram | Array  # an array is a ROM of words x bits, each a literal
    inputs: Bits
    outputs: Bits


@dataclass(eq=False)
class Circuit:
    """A variable that is no pin, flip-flop or output of a box is undefined, as X is."""

    gates: Words = field(default_factory=lambda: Words(four_state=True))
    pins: dict[str, Bits] = field(default_factory=dict)  # by wire of the top level
    flops: dict[int, int] = field(default_factory=dict)  # the next value, by variable
    registers: list[dict[int, int]] = field(default_factory=list)  # flip-flops, by their bit
    rams: list[Ram] = field(default_factory=list)
    boxes: dict[int, Box] = field(default_factory=dict)  # by the node of each output

    def cone(self, roots: Bits) -> list[int]:
        """The nodes that these literals read in the same cycle, each after all that it reads."""
        found: set[int] = set()
        while roots:
            found.update(new := self.gates.cone(roots, found))
            boxes = {self.boxes[node] for node in new if node in self.boxes}
            roots = [bit for box in boxes for bit in box.inputs if bit >> 1 not in found]
        return sorted(found)

    def carrying(self, data: Bits) -> set[int]:
        """The nodes that these variables or any RAM can reach, now or in a later cycle."""
        readers: list[list[int]] = [[] for _ in self.gates.fanins]
        for node, pair in enumerate(self.gates.fanins):
            for bit in pair or ():
                readers[bit >> 1].append(node)
        for flop, following in self.flops.items():
            readers[following >> 1].append(flop >> 1)
        pending, found = nodes_of(data), set()
        for box in dict.fromkeys(self.boxes.values()):
            first, *others = nodes_of(box.outputs)
            readers[first] += others
            for bit in box.inputs:
                readers[bit >> 1].append(first)
            pending += [] if isinstance(box.source, np.ndarray) else [first]
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += readers[node]
        return found

    @property
    def content(self) -> object:
        """Equal for circuits that are the same but for their names."""

        def held(source: BoxLogic | Ram | Array) -> object:
            if isinstance(source, np.ndarray):
                return source.shape, source.tobytes()
            return self.rams.index(source) if isinstance(source, Ram) else source.content

        boxes = [(held(b.source), b.inputs, b.outputs) for b in dict.fromkeys(self.boxes.values())]
        return self.gates.fanins, list(self.pins.values()), self.flops, self.rams, boxes
