"""Rows of input for trying a doubt: at random, and around what a solver has found."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints, from_bits, to_bits
from popcheck.tb.formal.prover.gates import Bits, assigned
from popcheck.tb.formal.prover.solvers import Assignment, Sat, TooHard, unlikely
from popcheck.tb.formal.prover.statement import Statement

Rows = dict[str, Ints]  # by tensor, each cases x values
Shapes = Mapping[str, tuple[int, DataType]]
_MOST_UNLIKELY, _CONFLICTS = 48, 2_000


def random_rows(shapes: Shapes, cases: int, rng: np.random.Generator) -> Rows:
    return {name: dtype.random(rng, (cases, count)) for name, (count, dtype) in shapes.items()}


def columns(bits: Array) -> list[int]:
    """Cases x wires, as an integer for each wire."""
    packed = np.packbits(np.ascontiguousarray(bits.T), axis=1, bitorder="little")
    return [int.from_bytes(each.tobytes(), "little") for each in packed]


def patterns(statement: Statement, rows: Rows) -> dict[int, int]:
    """For `simulated`."""
    found: dict[int, int] = {}
    for name, codes in statement.inputs.items():
        found |= assigned(
            codes.ravel().tolist(), columns(to_bits(rows[name], statement.types[name]))
        )
    return found


def rows_with(
    statement: Statement, fixed: Assignment, cases: int, rng: np.random.Generator
) -> Rows:
    """Random rows, but for the bits that are `fixed`."""
    found = {}
    for name, codes in statement.inputs.items():
        dtype, nodes = statement.types[name], (codes.ravel() >> 1).tolist()
        bits = to_bits(dtype.random(rng, (cases, len(codes))), dtype)
        places = [at for at, node in enumerate(nodes) if node in fixed]
        bits[:, places] = [fixed[nodes[at]] for at in places]
        found[name] = from_bits(bits, dtype)
    return found


def wakings(statement: Statement, roots: Bits) -> Iterator[Assignment]:
    """For each literal under `roots` that random inputs leave false, legal ones that do not."""
    gates = statement.gates
    solver = Sat(gates)
    for literal in unlikely(gates, roots, _MOST_UNLIKELY):
        with suppress(TooHard):
            if found := solver.satisfy(
                [literal, statement.legal(gates.support([literal]))], _CONFLICTS
            ):
                yield found
