"""An and-inverter graph. A literal is twice a node's number, plus one if it is inverted."""

import operator
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
FALSE, TRUE = 0, 1
UNKNOWN = 2  # either value, and not the same one at each use. Literal 3 means the same
Bits = list[int]  # literals, the lowest bit first


class Unprovable(Exception):
    """The design has something that the proofs do not cover. The text says what, and where."""


class Gates:
    """Equal gates are made once, so equal logic has equal literals.

    If a wire may be X, `a & ~a` is not known to be 0, and with `four_state` it stays a gate.
    """

    def __init__(self, four_state: bool = False) -> None:
        self._four_state = four_state
        self.fanins: list[tuple[int, int] | None] = [None, None]  # by node; None for a variable
        self.choices: dict[
            int, tuple[int, int]
        ] = {}  # by node: two literals, and it is one of them
        self._made: dict[tuple[int, int], int] = {}

    def variable(self) -> int:
        self.fanins.append(None)
        return 2 * len(self.fanins) - 2

    def variables(self, count: int) -> Bits:
        self.fanins += [None] * count
        return list(range(2 * (len(self.fanins) - count), 2 * len(self.fanins), 2))

    def and_(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        if a < 4:
            return (FALSE, b, UNKNOWN, UNKNOWN)[a]
        if a == b or (a ^ 1 == b and not self._four_state):
            return a if a == b else FALSE
        if not (made := self._made.get(pair := (a, b))):
            made = self._made[pair] = 2 * len(self.fanins)
            self.fanins.append(pair)
        return made

    def or_(self, a: int, b: int) -> int:
        return self.and_(a ^ 1, b ^ 1) ^ 1

    def xor(self, a: int, b: int) -> int:
        return self.or_(self.and_(a, b ^ 1), self.and_(a ^ 1, b))

    def mux(self, select: int, low: int, high: int) -> int:
        if low == high:
            return low
        chosen = self.or_(self.and_(select ^ 1, low), self.and_(select, high))
        if select > TRUE and low and high:
            self.choices[chosen >> 1] = low ^ chosen & 1, high ^ chosen & 1
        return chosen

    def all_of(self, literals: Iterable[int]) -> int:
        return in_pairs(self.and_, [*literals] or [TRUE])

    def any_of(self, literals: Iterable[int]) -> int:
        return self.all_of(literal ^ 1 for literal in literals) ^ 1

    def cone(self, roots: Iterable[int], stop: Container[int] = ()) -> list[int]:
        """The nodes that these literals read, depth first, and nothing under a node in `stop`."""
        seen: dict[int, None] = {}
        pending = [root >> 1 for root in roots][::-1]
        while pending:
            if (node := pending.pop()) not in seen:
                seen[node] = None
                if node not in stop and (pair := self.fanins[node]):
                    pending += pair[1] >> 1, pair[0] >> 1
        return list(seen)

    def support(self, roots: Iterable[int], stop: Container[int] = ()) -> list[int]:
        """The variables in that cone, and the nodes of `stop`."""
        nodes = self.cone(roots, stop)
        return [node for node in nodes if node and (node in stop or not self.fanins[node])]

    def fold(
        self,
        roots: Sequence[int],
        given: Mapping[int, T],
        both: Callable[[T, T], T] = operator.and_,
        invert: Callable[[Any], T] = operator.invert,
    ) -> list[T]:
        """The literals' values, from those of node 0 and of their support.

        A value is dropped after its last use, since a BDD can be large.
        """
        nodes = sorted(self.cone(roots, given))
        pairs = [
            (node, pair) for node in nodes if node not in given and (pair := self.fanins[node])
        ]
        uses = Counter(literal >> 1 for _, pair in pairs for literal in pair)
        uses.update(root >> 1 for root in roots)
        values = {node: given[node] for node in nodes if node in given}

        def take(literal: int) -> T:
            uses[node := literal >> 1] -= 1
            value = values[node] if uses[node] else values.pop(node)
            return invert(value) if literal & 1 else value

        for node, (a, b) in pairs:
            values[node] = both(take(a), take(b))
        return [take(root) for root in roots]

    def copy(self, source: "Gates", roots: Sequence[int], given: Mapping[int, int]) -> Bits:
        """The logic of `source`, with these literals for its variables. Others stay themselves."""
        kept = {node: 2 * node for node in source.support(roots, given)} if source is self else {}
        return source.fold(roots, {**kept, 0: FALSE, **given}, self._merged, lambda bit: bit ^ 1)

    def _merged(self, a: int, b: int) -> int:
        """`and_`, which also sees a multiplexer whose two sides have become the same."""
        one, other = self.fanins[a >> 1], self.fanins[b >> 1]
        if a & b & 1 and one and other and not self._four_state:
            for shared, select in (one, one[::-1]):
                if {*other} == {shared, select ^ 1}:
                    return shared ^ 1
        return self.and_(a, b)


def in_pairs(join: Callable[[T, T], T], items: list[T]) -> T:
    """Join neighbours until one is left."""
    while len(items) > 1:
        items = [*map(join, items[::2], items[1::2]), *items[len(items) // 2 * 2 :]]
    return items[0]


def nodes_of(literals: Iterable[int]) -> list[int]:
    return [literal >> 1 for literal in literals]


def assigned(variables: Iterable[int], values: Iterable[T]) -> dict[int, T]:
    """By node, as `Gates.fold` and `Gates.copy` take them."""
    return dict(zip(nodes_of(variables), values, strict=True))
