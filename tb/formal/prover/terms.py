"""What data wires hold: functions of one row of input, as literals of one graph.

A label is such a literal, with the number of its row above it. Whatever mixes two rows, or reads
anything UNKNOWN, is UNKNOWN: no layer's output may depend on either.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.tb.formal.prover.circuit import Box, BoxLogic
from popcheck.tb.formal.prover.gates import FALSE, TRUE, UNKNOWN, Bits, assigned
from popcheck.tb.formal.prover.words import Words, resized

LEAST_TERM = 4
ROW = 1 << 32


@dataclass(frozen=True, eq=False)
class Application:
    """Variables that stand for a box's outputs, with these literals at its inputs."""

    function: BoxLogic
    inputs: Ints
    outputs: Bits


class TermGraph:
    def __init__(self) -> None:
        self.gates = Words()
        self.applications: dict[int, Application] = {}  # by the node of each output
        self._results: dict[object, dict[bytes, Any]] = {}

    def both(self, low: Ints, high: Ints) -> Ints:
        """The AND of labels that are terms, each of `low` less than its mate."""
        pairs, back = np.unique(low % ROW * ROW + high % ROW, return_inverse=True)
        made = map(self.gates.and_, (pairs // ROW).tolist(), (pairs % ROW).tolist())
        found = in_row(np.fromiter(made, np.int64, len(pairs))[back], low // ROW)
        return np.where(low // ROW == high // ROW, found, UNKNOWN)

    def applied(self, function: Any, inputs: Array) -> Array:
        """A box's outputs, for inputs x cases."""

        def apply(literals: Ints) -> Bits:
            outputs = [bit if bit <= TRUE else self.gates.variable() for bit in function.results]
            new = [bit for bit in outputs if bit > TRUE]
            self.applications |= assigned(
                new, [Application(function, literals, outputs)] * len(new)
            )
            return outputs

        return self._by_case(function, inputs, len(function.results), apply)

    def looked_up(self, rom: Box, address: Array, used: Ints) -> Array:
        """Some bits of a ROM's word, at addresses that are terms."""
        table: Any = rom.source

        def look_up(literals: Ints) -> Bits:
            gates, reach = self.gates, (len(table) - 1).bit_length()
            low, stray = resized(literals.tolist(), reach), gates.any_of(literals[reach:].tolist())
            spare = [UNKNOWN] * (2**reach - len(table))
            found = (gates.pick(low, table[:, bit].tolist() + spare) for bit in used)
            return [gates.mux(stray, bit, UNKNOWN) for bit in found]

        return self._by_case(rom, address, len(used), look_up)

    def _by_case(
        self, owner: object, inputs: Array, width: int, make: Callable[[Ints], Bits]
    ) -> Array:
        literals, rows = split(inputs)
        found, kept = np.full((len(rows), width), UNKNOWN), self._results.setdefault(owner, {})
        cases = np.ascontiguousarray(literals.T)
        for case in np.flatnonzero((literals != UNKNOWN).all(axis=0)).tolist():
            if (key := cases[case].tobytes()) not in kept:
                kept[key] = np.array(make(cases[case].copy()))
            found[case] = kept[key]
        return in_row(found.T, rows)


def in_row(literals: Array, rows: Any) -> Array:
    """Labels. Only a term has a row."""
    plain = np.where(literals == UNKNOWN + 1, UNKNOWN, literals)
    return np.where(literals >= LEAST_TERM, literals + rows * ROW, plain)


def split(labels: Array) -> tuple[Array, Ints]:
    """Wires x cases, as literals and one row for each case. A term of another row is lost."""
    rows = labels.max(axis=0, initial=FALSE) // ROW
    literals = np.where(labels < LEAST_TERM, labels, labels - rows * ROW)
    return np.where((literals < LEAST_TERM) & (labels >= LEAST_TERM), UNKNOWN, literals), rows


def addresses(bits: Array, size: int) -> Ints:
    """For each case, the number that these labels spell. It is `size` if they spell none below."""
    reach = size.bit_length()
    found = (1 << np.arange(len(bits[:reach]))) @ (bits[:reach] == TRUE)
    wrong = (bits > TRUE).any(axis=0) | bits[reach:].any(axis=0)
    return np.where(wrong, size, np.minimum(found, size))
