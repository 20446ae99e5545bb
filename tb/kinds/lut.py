"""Every address of every table."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import BINARY, Bools, DataType, Ints, from_bits, to_bits
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network
from popcheck.model.nodes import Hints
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.kinds.base import UINT2, UINT3, Corners, Hits, Kind, Rng, unit_of
from popcheck.tb.stimulus.draft import NARROW_TYPES, Draft

ADDRESSES = "table addresses"
_BATCH_VALUES = 2**20


class LutKind(Kind[Lut]):
    odds = 2
    steered = (ADDRESSES,)

    def bins(self) -> dict[str, Bools]:
        return {ADDRESSES: self.layer.reachable()}

    def see(self, hit: Hits, x: Ints) -> None:
        hit[ADDRESSES][np.arange(self.layer.out_len), self.layer.addresses(x)] = True

    def finders(self, hit: Hits, x: Ints) -> Ints:
        first = np.arange(self.layer.out_len)[:, None] << self.layer.address_bits
        bins = (self.layer.addresses(x).T + first).ravel()
        new = np.flatnonzero(~hit[ADDRESSES].take(bins))
        return new[np.unique(bins[new], return_index=True)[1]] % len(x)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        return every_address(self.layer, rng)

    def directed_rows(self) -> int:
        return len(_disjoint_groups(self.layer)) << self.layer.address_bits

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        neuron, address, bit = int(memory.channels[index[0]]), *index[1:]
        alone = replace(
            self.layer, wiring=self.layer.wiring[[neuron]], tables=self.layer.tables[[neuron]]
        )
        alters = alone.reachable(alone.legal_values)[0, address]
        return f"neuron {neuron}, address {address}, bit {bit}", bool(alters)

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer, addresses = self.layer, rows[0].ravel()[self.layer.wiring].tolist()
        planes = to_bits(layer.tables[:, :, None], layer.out_type).swapaxes(1, 2)
        return [
            [statement.gates.pick(address, table) for table in tables.tolist()]
            for address, tables in zip(addresses, planes, strict=True)
        ]

    @classmethod
    def example(cls, draft: Draft) -> None:
        tip, neurons, bits = draft.tip, draft.between(1, 45), draft.between(1, 8)
        out_type, in_ram = draft.pick(NARROW_TYPES[3:]), draft.maybe(0.25)
        wiring = draft.rng.integers(
            tip.channels * tip.dtype.bits, size=(3 if in_ram else neurons, bits)
        )
        tables = out_type.random(draft.rng, (neurons, 2**bits))
        layer = Lut(np.resize(wiring, (neurons, bits)), tables, tip.channels, tip.dtype, out_type)
        draft.add(layer, hints=Hints(memory_width=9 if in_ram else 0))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "tables": lambda rng: (
                Network((_lut(rng, 5, 3, 3, UINT2, UINT2), _lut(rng, 3, 4, 5, UINT2, UINT3))),
                Hardware(register_every=2),
            ),
            "tables_in_ram": lambda rng: (
                Network((_lut(rng, 2, 3, 5, BINARY, UINT2),), hints=(Hints(memory_width=9),)),
                Hardware(1),
            ),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        wiring, tables = np.array([[0, 1], [1, 2]]), np.array([[0, 1, 1, 0], [0, 0, 0, 1]])
        layer = Lut(wiring, tables, 3, BINARY, BINARY)
        early = Place(3, hardware=Hardware(register_every=2), last=False)
        return {
            "lut-registered": Proof(unit_of(layer, Place(3))),
            "lut-combinational": Proof(unit_of(layer, early)),
        }


def _lut(rng: Rng, neurons: int, bits: int, size: int, given: DataType, out: DataType) -> Lut:
    wiring = np.array([rng.permutation(size * given.bits)[:bits] for _ in range(neurons)])
    return Lut(wiring, out.random(rng, (neurons, 2**bits)), size, given, out)


def _disjoint_groups(layer: Lut) -> list[list[int]]:
    """Neurons that share no input bit, so that one input addresses them all at will."""
    groups: list[tuple[set[int], list[int]]] = []
    for neuron, wires in enumerate(layer.wiring.tolist()):
        group = next((each for each in groups if each[0].isdisjoint(wires)), None)
        if group is None:
            groups.append(group := (set(), []))
        group[0].update(wires)
        group[1].append(neuron)
    return [neurons for _, neurons in groups]


def every_address(layer: Lut, rng: np.random.Generator) -> Iterator[Ints]:
    width = layer.in_len * layer.in_type.bits
    batch = max(1, _BATCH_VALUES // width)
    for neurons in _disjoint_groups(layer):
        # Neurons run through their addresses in different orders, or crossed wires could hide.
        offsets = rng.integers(2**layer.address_bits, size=len(neurons))
        for start in range(0, 2**layer.address_bits, batch):
            addresses = (
                np.arange(start, min(start + batch, 2**layer.address_bits))[:, None] ^ offsets
            )
            bits = rng.integers(2, size=(len(addresses), width), dtype=np.uint8)
            for bit, wires in enumerate(layer.wiring[neurons].T):
                bits[:, wires] = addresses >> bit & 1
            yield from_bits(bits, layer.in_type)
