"""Show that two words are equal for all legal inputs, or find a row on which they are not."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Bools
from popcheck.tb.formal.prover.gates import Bits, assigned
from popcheck.tb.formal.prover.parts import Part
from popcheck.tb.formal.prover.samples import Rows, patterns, random_rows, rows_with, wakings
from popcheck.tb.formal.prover.solvers import (
    LITTLE_ROOM,
    MUCH_ROOM,
    Assignment,
    Sat,
    TooHard,
    by_diagrams,
    equal_above_shared,
    simulated,
)
from popcheck.tb.formal.prover.statement import Statement
from popcheck.tb.formal.prover.sums import SumReader
from popcheck.tb.formal.prover.sweeping import never_true
from popcheck.tb.kinds.base import kind_of

Difference = tuple[Rows, dict[str, Bools]]  # one row, and the bits of it that matter most
_CONFLICTS = 300_000


class Differences:
    def __init__(self, part: Part, statement: Statement, sums: SumReader, abc: Path) -> None:
        self._part, self._statement, self._sums, self._abc = part, statement, sums, abc
        self._gates, self._rng = statement.gates, np.random.default_rng(0)

    def between(self, got: Bits, right: Bits) -> Difference | None:
        """None if they are equal. Raises `TooHard` if that is not settled. Cheap ways go first."""
        gates, summed = self._gates, self._sums.with_totals(got)
        if equal_above_shared(gates, summed, right):
            return None
        goal = self._legally(gates.equal(summed, right) ^ 1)
        orders = list(self._orders(goal))
        for order in orders[:2]:
            with suppress(TooHard):
                if (fixed := by_diagrams(gates, goal, order, LITTLE_ROOM)) is None:
                    return None
                if fixed.keys().isdisjoint(self._statement.totals):
                    return self._with(fixed)
                orders = []  # only some value of a sum differs, which no input may give
                break
        spelt, wanted = self._sums.spelt_out(got), self._sums.spelt_out(right)
        whole = self._legally(gates.equal(spelt, wanted) ^ 1)
        for rows, nodes in self._candidates(spelt, gates.support([whole])):
            cases = len(next(iter(rows.values())))
            if hits := simulated(gates, [whole], patterns(self._statement, rows))[0] % 2**cases:
                row = {name: each[[hits.bit_length() - 1]] for name, each in rows.items()}
                return row, self._needed(nodes)
        if never_true(gates, goal, self._abc):
            return None
        for order in orders[2:]:
            with suppress(TooHard):
                if by_diagrams(gates, goal, order, MUCH_ROOM) is None:
                    return None
        fixed = Sat(gates).satisfy([whole], _CONFLICTS)
        return None if fixed is None else self._with(fixed)

    def _legally(self, goal: int) -> int:
        return self._gates.and_(goal, self._statement.legal(self._gates.support([goal])))

    def _with(self, fixed: Assignment) -> Difference:
        return rows_with(self._statement, fixed, 1, self._rng), self._needed(fixed)

    def _needed(self, nodes: Iterable[int]) -> dict[str, Bools]:
        inputs, listed = self._statement.inputs, list(nodes)
        return {name: np.isin(codes.ravel() >> 1, listed) for name, codes in inputs.items()}

    def _orders(self, goal: int) -> Iterator[list[int]]:
        """Wide words need their bits interleaved, and many narrow ones need them apart.

        There is no order for a goal that still reads a box.
        """
        apart, statement = sorted(self._gates.support([goal])), self._statement
        words = [each.bits for each in dict.fromkeys(map(statement.totals.get, apart)) if each]
        for codes in statement.inputs.values():
            words += codes[np.isin(codes >> 1, apart).any(axis=1)].tolist()
        places: dict[int, int] = {}
        for word in words:
            places |= assigned(word, range(len(word)))
        if places.keys() >= set(apart):
            yield sorted(apart, key=lambda node: -places[node])
            yield apart
            yield sorted(apart, key=lambda node: places[node])

    def _candidates(self, got: Bits, support: list[int]) -> Iterator[tuple[Rows, Iterable[int]]]:
        """Rows at random, those that simulation aims with, and those that wake sleeping logic."""
        part, seen = self._part, random_rows(self._part.given, 1024, self._rng)
        yield seen, support
        for node in part.nodes if len(part.nodes) == 1 else ():
            ends = np.cumsum([length for length, _ in node.layer.operands])[:-1]
            both = np.hstack([seen[name] for name in node.inputs])
            for rows in (
                kind_of(node.layer).directed(self._rng, both) if node.repeats == part.rows else ()
            ):
                split = zip(node.inputs, np.split(rows, ends, 1), node.layer.operands, strict=True)
                yield {name: np.clip(x, t.lo, t.hi) for name, x, (_, t) in split}, support
        for fixed in wakings(self._statement, got):
            yield rows_with(self._statement, fixed, 4096, self._rng), fixed
