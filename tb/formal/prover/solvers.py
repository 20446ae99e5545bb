"""Questions about literals, put to CUDD's BDDs and to CaDiCaL, each with a budget."""

import random
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dd.cudd import BDD
from pysat.solvers import Cadical195

from popcheck.tb.formal.prover.gates import Bits, Gates
from popcheck.tb.formal.prover.words import Words

Assignment = dict[int, bool]  # by node
_LEAST_ROOM, LITTLE_ROOM, MUCH_ROOM = 2**23, 2**25, 2**30  # bytes


class TooHard(Exception):
    """A solver used up its budget."""


class Diagrams:
    """BDDs in at most `room` bytes. Past that, `of` raises `TooHard`."""

    def __init__(self, room: int) -> None:
        self._manager = BDD(memory_estimate=room, initial_cache_size=2**12)
        self._manager.configure(reordering=False, max_memory=room, max_cache_hard=room >> 8)
        self.known: dict[int, Any] = {0: self._manager.false}  # by node of the gates

    def variable(self) -> Any:
        """It comes after all earlier ones."""
        self._manager.add_var(name := str(len(self._manager.vars)))
        return self._manager.var(name)

    def of(self, gates: Gates, literals: Sequence[int]) -> list[Any]:
        try:
            return gates.fold(literals, self.known)
        except (ValueError, RuntimeError):  # as `dd` reports that CUDD gave no node
            raise TooHard from None

    def example(self, function: Any) -> dict[int, bool] | None:
        """Values that make it true, by each variable's place in the order."""
        found = self._manager.pick(function)
        return None if found is None else {int(name): value for name, value in found.items()}


def by_diagrams(gates: Gates, goal: int, order: Sequence[int], room: int) -> Assignment | None:
    """Values of the variables in `order` that make `goal` true, if there are any."""
    diagrams = Diagrams(room)
    diagrams.known |= {node: diagrams.variable() for node in order}
    if (found := diagrams.example(diagrams.of(gates, [goal])[0])) is None:
        return None
    return {node: found.get(at, False) for at, node in enumerate(order)}


def equal_above_shared(gates: Words, one: Bits, other: Bits) -> bool:
    """Whether they are equal even with any values in the place of the logic that they share."""
    if not (differs := gates.equal(one, other) ^ 1):
        return True
    shared = set(gates.cone(one)) & set(gates.cone(other))
    if not any(gates.fanins[node] for node in gates.support([differs], shared)):
        return False
    with suppress(TooHard):
        order = sorted(gates.support([differs], shared), reverse=True)
        return by_diagrams(gates, differs, order, _LEAST_ROOM) is None
    return False


def plainest(gates: Gates, literal: int) -> int:
    """A constant or one of its own variables, perhaps inverted, if it always equals one."""
    diagrams = Diagrams(_LEAST_ROOM)
    diagrams.known |= {node: diagrams.variable() for node in gates.support([literal])}
    with suppress(TooHard):
        (function,) = diagrams.of(gates, [literal])
        for node, each in diagrams.known.items():
            if function in (each, ~each):
                return 2 * node + int(function != each)
    return literal


class Sat:
    """One solver, which takes in more of the gates as it is asked about them."""

    def __init__(self, gates: Gates) -> None:
        self._gates, self._solver, self._numbers = gates, Cadical195([[-1]]), {0: 1}

    def satisfy(self, goals: Bits, conflicts: int) -> Assignment | None:
        """Values of their variables that make all `goals` true, if there are any."""
        fanins, numbers = self._gates.fanins, self._numbers
        for node in sorted(set(self._gates.cone(goals, numbers)) - numbers.keys()):
            numbers[node] = out = len(numbers) + 1
            if pair := fanins[node]:
                a, b = self._signed(pair)
                self._solver.append_formula([[-out, a], [-out, b], [out, -a, -b]])
        self._solver.conf_budget(conflicts)
        if (solved := self._solver.solve_limited(self._signed(goals))) is None:
            raise TooHard
        if not solved:
            return None
        true = set(self._solver.get_model())
        return {node: numbers[node] in true for node in self._gates.support(goals)}

    def _signed(self, literals: Iterable[int]) -> list[int]:
        return [self._numbers[bit >> 1] * (-1 if bit & 1 else 1) for bit in literals]


def unlikely(gates: Gates, roots: Bits, most: int) -> Bits:
    """Literals in this cone that random inputs never make true, the least likely first.

    A fault that sampling misses lies behind such a literal.
    """
    nodes, rng = sorted(gates.cone(roots)), random.Random(0)
    samples: dict[int, int] = {0: 0}
    odds: dict[int, tuple[float, float]] = {0: (0.0, 1.0)}  # of true and of false, if independent
    for node in (node for node in nodes if node):
        if pair := gates.fanins[node]:
            a, b = (~samples[bit >> 1] if bit & 1 else samples[bit >> 1] for bit in pair)
            (p, not_p), (q, not_q) = (odds[bit >> 1][:: -1 if bit & 1 else 1] for bit in pair)
            samples[node], odds[node] = a & b, (p * q, not_p + p * not_q)
        else:
            samples[node], odds[node] = rng.getrandbits(1024), (0.5, 0.5)
    mask = 2**1024 - 1
    rare = {node for node in nodes if node and samples[node] & mask in (0, mask)}
    # Of a chain of such gates only the last matters, which is where it meets ordinary logic.
    last = {bit >> 1 for node in nodes if node not in rare for bit in gates.fanins[node] or ()}
    last |= {root >> 1 for root in roots}
    literals = [2 * node + bool(samples[node] & 1) for node in sorted(rare & last)]
    return sorted(literals, key=lambda bit: odds[bit >> 1][bit & 1])[:most]


def simulated(gates: Gates, roots: Bits, patterns: Mapping[int, int]) -> list[int]:
    """Each variable has an integer with a bit for each case, and so has each result."""
    return gates.fold(roots, {0: 0, **patterns})
