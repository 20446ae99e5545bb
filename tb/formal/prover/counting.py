"""Cut a wide count of agreeing lanes where its logic has turned three bits into a one and a two.

A tree that shares logic between PEs does that round after round, on lanes that lie far apart, so
no order of the lanes gives it a small BDD. Above the cut there is a plain count.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

from popcheck.tb.formal.prover.gates import FALSE, Bits
from popcheck.tb.formal.prover.solvers import MUCH_ROOM, Diagrams, by_diagrams, simulated
from popcheck.tb.formal.prover.words import Words

Lanes = Sequence[tuple[Bits, Bits]]  # each one's input and weight
_SAMPLES = 256


def counts_above_a_cut(gates: Words, got: Bits, lanes: Lanes) -> bool:
    """Whether that shows `got` to be the count. Raises `TooHard`."""
    finder = _Finder(gates, got, lanes)
    cut: dict[int, int] = {}
    worth: dict[int, int] = {}  # the bit that each new variable counts towards, by its node
    # By a mask of lanes. Their sum, with twice that of the twos that are cut, stays the count.
    ones = {1 << at: gates.equal(x, w) for at, (x, w) in enumerate(lanes)}

    def cut_at(literal: int, place: int) -> bool:
        if equal := finder.equal_to(literal):
            worth[(variable := gates.variable()) >> 1] = place
            cut.update({each >> 1: variable ^ each & 1 for each in equal})
        return bool(equal)

    for mask in finder.masks:
        parts = [each for each in ones if each & mask]
        if len(parts) == 3 and sum(parts) == mask:
            a, b, c = (ones[each] for each in parts)
            one, two = gates.add([a, FALSE], [b, FALSE], c)
            if cut_at(two, place=1):
                ones = {each: kept for each, kept in ones.items() if each not in parts} | {
                    mask: one
                }
    if not all(cut_at(one, place=0) for one in ones.values()):
        return False
    above, total = gates.copy(gates, got, cut), [FALSE] * len(got)
    if set(order := gates.support(above)) != worth.keys():
        return False
    for node in reversed(order):
        place = worth[node]
        total[place:] = gates.add(total[place:], [FALSE] * (len(got) - place), 2 * node)
    return by_diagrams(gates, gates.equal(above, total) ^ 1, order, MUCH_ROOM) is None


class _Finder:
    """Finds a function among the gates under `got`: by samples, and then for sure by its BDD."""

    def __init__(self, gates: Words, got: Bits, lanes: Lanes) -> None:
        self._gates, self._diagrams, rng = gates, Diagrams(MUCH_ROOM), random.Random(0)
        masks = {bit >> 1: 1 << at for at, (x, w) in enumerate(lanes) for bit in (*x, *w)}
        self._diagrams.known |= {node: self._diagrams.variable() for node in masks}
        self._samples = {node: rng.getrandbits(_SAMPLES) for node in masks}
        inner = []
        for node in sorted(gates.cone(got)):
            if pair := gates.fanins[node]:
                masks[node] = masks[pair[0] >> 1] | masks[pair[1] >> 1]
                inner.append(2 * node)
        self.masks = sorted(set(masks.values()), key=int.bit_count)  # of the lanes that gates read
        self._by_sample: dict[int, Bits] = defaultdict(list)
        for literal, sample in zip(inner, simulated(gates, inner, self._samples), strict=True):
            self._by_sample[sample].append(literal)
            self._by_sample[~sample].append(literal ^ 1)

    def equal_to(self, literal: int) -> Bits:
        likely = self._by_sample[simulated(self._gates, [literal], self._samples)[0]]
        wanted, *found = self._diagrams.of(self._gates, [literal, *likely])
        return [each for each, function in zip(likely, found, strict=True) if function == wanted]
