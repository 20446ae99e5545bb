"""A layer of truth tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import Bools, DataType, Ints, to_bits
from popcheck.model.errors import at_most
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import UnaryLayer, keep


@dataclass(frozen=True, eq=False)
class Lut(UnaryLayer):
    """Neurons that are truth tables. Bit b of input i is input bit `i * in_type.bits + b`.

    `wiring[n, j]` is the input bit that drives address bit j of neuron n, lowest first, and
    `tables[n, address]` is the neuron's value. Every address has one.
    """

    wiring: Ints  # neurons x address bits
    tables: Ints  # neurons x 2 ** address bits
    in_len: int
    in_type: DataType
    out_type: DataType
    origin: str = ""

    def __post_init__(self) -> None:
        at_least(1, in_len=self.in_len)
        at_most(self.in_len, limits.FRAME_VALUES, "inputs", "use a smaller layer")
        in_bits = DataType(0, self.in_len * self.in_type.bits - 1)
        keep(self, "wiring", in_bits.check(self.wiring, "wiring"), (None, None))
        at_most(self.address_bits, limits.TABLE_ADDRESS_BITS, "address bits", "use fewer inputs")
        shape = (self.out_len, 2**self.address_bits)
        table_bits = shape[0] * shape[1] * self.out_type.bits
        at_most(table_bits, limits.LAYER_TABLE_BITS, "table bits", "use fewer neurons or inputs")
        keep(self, "tables", self.out_type.check(self.tables, "table entries"), shape)

    @property
    def address_bits(self) -> int:
        return int(self.wiring.shape[1])

    @property
    def out_len(self) -> int:
        return len(self.wiring)

    def addresses(self, x: Ints) -> Ints:
        """Rows x neurons."""
        codes, width = self.in_type.encode(x), self.in_type.bits
        if width == 1:  # eight at a time, since turning the array over is the dearest step
            codes, width = np.packbits(codes, axis=1, bitorder="little"), 8
        inputs, masks = np.ascontiguousarray(codes.T), (1 << np.arange(width)).astype(codes.dtype)
        bits = np.stack([inputs & mask != 0 for mask in masks], 1).view(np.uint8)
        bits = bits.reshape(len(inputs) * width, len(x))
        address = np.zeros((self.out_len, len(x)), np.min_scalar_type(2**self.address_bits - 1))
        for wires in self.wiring.T[::-1]:
            address += address
            address += bits[wires]
        return address.T

    def reachable(self, values: Sequence[Ints | None] = ()) -> Bools:
        """Neurons x addresses: False where an address can never occur.

        Two address bits that one wire drives cannot differ. `values` may also list all that each
        input can be, or hold None for any code.
        """
        address, found = np.arange(2**self.address_bits), np.ones(self.tables.shape, bool)
        first = (self.wiring[:, :, None] == self.wiring[:, None]).argmax(axis=2)
        for neuron, pin in np.argwhere(first != np.arange(self.address_bits)):
            found[neuron] &= (address >> pin ^ address >> first[neuron, pin]) & 1 == 0
        if not values:
            return found
        for reached, wires in zip(found, self.wiring, strict=True):
            source, bit = np.divmod(wires, self.in_type.bits)
            for at in np.unique(source):
                if (listed := values[at]) is not None:
                    pins = np.flatnonzero(source == at)
                    seen = to_bits(listed[:, None], self.in_type)[:, bit[pins]] @ (1 << pins)
                    reached &= np.isin(address & (1 << pins).sum(), seen)
        return found

    @property
    def legal_values(self) -> list[Ints | None]:
        """For `reachable`: what the input's type allows. A wide type is not worth listing."""
        return [self.in_type.values if self.in_type.bits <= 16 else None] * self.in_len

    def __call__(self, x: Ints) -> Ints:
        first = np.arange(self.out_len)[:, None] << self.address_bits
        return self.tables.take(self.addresses(x).T + first).T
