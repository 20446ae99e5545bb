"""A RAM that is used as a ring behaves alike wherever its pointers stand.

Once that is proved, the search keeps the first pointer at zero and turns the RAM instead. A FIFO
then has a state for each occupancy, and not for each pair of pointers.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.tb.formal.prover.circuit import Circuit, Ram
from popcheck.tb.formal.prover.gates import TRUE, Bits, assigned, nodes_of
from popcheck.tb.formal.prover.solvers import Sat, TooHard
from popcheck.tb.formal.prover.terms import addresses
from popcheck.tb.formal.prover.words import Words, constant, resized

_CONFLICTS = 100_000


@dataclass(frozen=True, eq=False)
class Ring:
    ram: Ram
    pointers: Ints  # pointers x bits: where each lies among the control's flip-flops

    def turn(self, values: Array) -> Ints:
        """Turn the pointers in these flip-flops x cases, and give how far back they went."""
        size = self.ram.size
        places = np.array([addresses(values[bits], size) for bits in self.pointers])
        known = (places < size).all(axis=0)
        turned = (places[:, None] - places[0]) % size >> np.arange(self.pointers.shape[1])[:, None]
        values[self.pointers] = np.where(known, turned & 1, values[self.pointers])
        return np.where(known, places[0], 0)


def find_ring(circuit: Circuit, control: Bits, handshake: Bits, reset: int) -> Ring | None:
    """Its pointers are registers of the `control` that address it, and that no handshake needs."""
    needed: set[int] = set()
    while new := set(circuit.cone(handshake)) - needed:
        needed |= new
        handshake = [circuit.flops[2 * node] for node in new if 2 * node in circuit.flops]
    for ram in circuit.rams:
        places = [box.inputs for box in dict.fromkeys(circuit.boxes.values()) if box.source is ram]
        places.append(ram.write[1 + ram.width :])
        free = set(circuit.cone([bit for place in places for bit in place])) - needed
        free &= set(nodes_of(control))
        pointers = [
            [bits[at] for at in sorted(bits)]
            for bits in circuit.registers
            if bits
            and sorted(bits) == list(range((ram.size - 1).bit_length()))
            and free >= {*nodes_of(bits.values())}
        ]
        if pointers and _is_symmetric(circuit, ram, pointers, places, reset):
            return Ring(ram, np.array([[control.index(bit) for bit in each] for each in pointers]))
    return None


def _is_symmetric(
    circuit: Circuit, ram: Ram, pointers: list[Bits], places: list[Bits], reset: int
) -> bool:
    """Whether a step of every pointer moves their next values and the addresses, and no more."""
    gates, moved = Words(), {bit for bits in pointers for bit in bits}
    moving = [*([circuit.flops[bit] for bit in bits] for bits in pointers), *places]
    still = [following for flop, following in circuit.flops.items() if flop not in moved]
    still += [bit for bits in circuit.pins.values() for bit in bits]
    still += [
        bit for box in set(circuit.boxes.values()) if box.source is not ram for bit in box.inputs
    ]
    for each in circuit.rams:
        still += each.write[: 1 + ram.width] if each is ram else each.write
    roots = [*still, *(bit for word in moving for bit in word)]
    before = {node: gates.variable() for node in circuit.gates.support([*roots, *moved])}
    before[reset >> 1] = TRUE

    def in_range(word: Bits) -> int:
        return gates.less(resized(word, len(word) + 32), constant(ram.size, len(word) + 32))

    def one_on(word: Bits) -> Bits:
        wraps = gates.equal(word, constant(ram.size - 1, len(word)))
        return gates.choose(wraps, gates.add(word, constant(1, len(word))), constant(0, len(word)))

    starts = [[before[bit >> 1] for bit in bits] for bits in pointers]
    after = before | assigned(chain(*pointers), chain(*map(one_on, starts)))
    same = [gates.equal(*(gates.copy(circuit.gates, still, each) for each in (before, after)))]
    for word in moving:
        if len(word) < len(pointers[0]):
            return False
        old, new = (gates.copy(circuit.gates, word, each) for each in (before, after))
        same += in_range(old), gates.equal(one_on(old), new)
    with suppress(TooHard):
        goals = [*map(in_range, starts), gates.all_of(same) ^ 1]
        return Sat(gates).satisfy(goals, _CONFLICTS) is None
    return False
