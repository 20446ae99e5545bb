"""Single-bit changes to weights, thresholds and tables, and whether each alters its layer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from popcheck.rtl.generate.planner import Plan
from popcheck.tb.kinds.base import kind_of


@dataclass(frozen=True)
class Flip:
    layer: str
    kind: str  # weight, threshold or table
    file: str
    line: int  # from 0
    bit: int
    what: str
    alters: bool  # some input gives another output

    def applied(self, files: Mapping[str, str]) -> dict[str, str]:
        lines = files[self.file].splitlines()
        word = lines[self.line]
        lines[self.line] = f"{int(word, 16) ^ 1 << self.bit:0{len(word)}x}"
        return {**files, self.file: "\n".join(lines) + "\n"}


def flips(design: Plan, seed: int) -> Iterator[Flip]:
    """Random changes without end, to each memory in turn. None if the design has no memory."""
    rng, nodes = np.random.default_rng(seed), design.network.nodes
    memories = [(node, each) for node in nodes for each in design.units[node.name].memories]
    while memories:
        for node, memory in memories:
            index = tuple(rng.integers(memory.bits().shape).tolist())
            meaning = kind_of(node.layer).flip(memory, index)
            yield Flip(node.name, memory.holds, memory.file, *memory.locate(index), *meaning)
