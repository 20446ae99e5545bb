"""One clock cycle of a circuit, for many cases at once.

Each wire holds a label in each case: FALSE, TRUE, UNKNOWN, or a literal of the terms. Above a
literal's low 32 bits lies the row of input that it is a function of.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.tb.formal.prover.circuit import Box, Circuit, Ram
from popcheck.tb.formal.prover.gates import TRUE, UNKNOWN, Bits, nodes_of
from popcheck.tb.formal.prover.terms import LEAST_TERM, TermGraph, addresses

Given = Iterable[tuple[Any, Array]]  # variables, and their labels as variables x cases
Reads = Mapping[Ram, Callable[[Array], Array]]  # from an address's labels to a word's
_LABELS_AT_ONCE = 2**22


class Cycle:
    """Computes `roots`. What it is not given is UNKNOWN, and so is each node of `left_out`."""

    def __init__(
        self, circuit: Circuit, roots: Bits, left_out: frozenset[int] = frozenset()
    ) -> None:
        self._size, fanins = len(circuit.gates.fanins), circuit.gates.fanins
        self.cases_at_once = max(_LABELS_AT_ONCE // self._size, 64)
        level: dict[int, int] = defaultdict(int)
        gates: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        choices: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        boxes: dict[int, dict[Box, list[int]]] = defaultdict(dict)
        box_level: dict[Box, int] = {}
        undefined = []
        known = {
            0,
            *nodes_of(circuit.flops),
            *nodes_of(b for p in circuit.pins.values() for b in p),
        }
        for node in (node for node in circuit.cone(roots) if node not in left_out):
            if pair := fanins[node]:
                level[node] = 1 + max(level[pair[0] >> 1], level[pair[1] >> 1])
                gates[level[node]].append((node, *pair))
                if pair := circuit.gates.choices.get(node):
                    choices[level[node]].append((node, *pair))
            elif box := circuit.boxes.get(node):
                if box not in box_level:
                    box_level[box] = 1 + max((level[bit >> 1] for bit in box.inputs), default=0)
                level[node] = box_level[box]
                boxes[level[node]].setdefault(box, []).append(node - (box.outputs[0] >> 1))
            elif node not in known:
                undefined.append(2 * node)
        self.undefined = undefined
        self._steps = [
            (
                _Level(gates[at]),
                _Level(choices[at]),
                [
                    (box, np.array(box.inputs, int), np.array(used))
                    for box, used in boxes[at].items()
                ],
            )
            for at in range(1, max(level.values(), default=0) + 1)
        ]

    def run(
        self,
        cases: int,
        given: Given,
        terms: TermGraph | None = None,
        rams: Reads | None = None,
    ) -> Callable[[Any], Array]:
        """Gives a function from literals to their labels. Without `terms`, no label is a term."""
        labels = np.full((self._size, cases), UNKNOWN, np.int64 if terms else np.int8)
        labels[0] = 0
        for variables, values in given:
            labels[np.asarray(variables, np.int64) >> 1] = values

        def read(literals: Any) -> Array:
            literals = np.asarray(literals, np.int64)
            found: Array = labels[literals >> 1] ^ (literals & 1).astype(np.int8)[:, None]
            found[found == UNKNOWN + 1] = UNKNOWN
            return found

        for gates, choices, boxes in self._steps:
            a, b = gates.operands(labels)
            low, high = np.minimum(a, b), np.maximum(a, b)
            both = np.where(low == TRUE, high, low)
            if terms and (new := (low >= LEAST_TERM) & (low != high)).any():
                both[new] = terms.both(low[new], high[new])
            labels[gates.nodes] = both
            if len(choices.nodes):  # between equals, it does not matter what chooses
                a, b = choices.operands(labels)
                labels[choices.nodes] = np.where((a == b) & (a >> 1 != 1), a, labels[choices.nodes])
            for box, inputs, used in boxes:
                word = _through(box, read(inputs), used, terms, rams or {})
                labels[(box.outputs[0] >> 1) + used] = word
        return read


class _Level:
    """Nodes that do not read each other, each with two literals."""

    def __init__(self, rows: list[tuple[int, int, int]]) -> None:
        table = np.array(rows, np.int64).reshape(-1, 3).T.copy()
        self.nodes, self._read = table[0], table[1:] >> 1
        self._inverted = (table[1:, :, None] & 1).astype(np.int8)

    def operands(self, labels: Array) -> Array:
        found: Array = labels[self._read]
        found ^= self._inverted
        return found


def _through(box: Box, inputs: Array, used: Ints, terms: TermGraph | None, rams: Reads) -> Array:
    """The labels of the outputs that are `used`."""
    source = box.source
    if isinstance(source, np.ndarray):
        at = addresses(inputs, len(source))
        word = source[np.minimum(at, len(source) - 1)][:, used].T
        word = np.where(at < len(source), word, UNKNOWN).astype(inputs.dtype)
        if terms and (symbolic := (inputs >= LEAST_TERM).any(axis=0)).any():
            word[:, symbolic] = terms.looked_up(box, inputs[:, symbolic], used)
        return word
    assert terms
    if isinstance(source, Ram):
        return rams[source](inputs)[used]
    return terms.applied(source, inputs)[used]
