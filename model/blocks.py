"""Hardware building blocks: the FPGA primitives that hold a truth table."""

from dataclasses import dataclass

from popcheck.model import limits
from popcheck.model.errors import InputError, at_most
from popcheck.model.io.settings import known_keys


@dataclass(frozen=True)
class Block:
    """A table of 2 ** `address_bits` words of `data_bits` bits: a block RAM if `memory`."""

    name: str
    address_bits: int
    data_bits: int = 1
    memory: bool = False
    per_tile: int = 1

    def __post_init__(self) -> None:
        if min(self.address_bits, self.data_bits, self.per_tile) < 1:
            raise InputError(f"a block's widths and count must be at least 1, got {self}")

    def count(self, in_bits: int, out_bits: int, spread: bool = False) -> int:
        """How many blocks hold one table. More than one is refused unless `spread`.

        A table that is spread over logic also pays for the multiplexers that join its parts,
        built from the same block. Those that join memories are not memories, and are left out.

        >>> LUT6.count(6, 1), LUT6.count(8, 2, spread=True)
        (1, 10)
        """
        at_most(in_bits, limits.TABLE_ADDRESS_BITS, "input bits", "use fewer inputs")
        for what, bits, side, width in (
            ("input", in_bits, "address", self.address_bits),
            ("output", out_bits, "data", self.data_bits),
        ):
            if bits > width and not spread:
                raise InputError(
                    f"{bits} {what} bits exceed the {side} width of {self.name}, which is {width}; "
                    "use fewer bits or a larger block, or set spread"
                )
        parts = 1 << max(in_bits - self.address_bits, 0)
        selects = max((s for s in range(1, 5) if s + 2**s <= self.address_bits), default=1)
        joins = 0 if self.memory else -(-(parts - 1) // (2**selects - 1))
        return (parts + joins) * -(-out_bits // self.data_bits)


LUT4 = Block("LUT4", 4)
LUT6 = Block("LUT6", 6)
_WIDTHS = (1, 2, 4, 9, 18, 36, 72)
# Block RAMs, by address width.
BRAM18 = {
    14 - i: Block(f"BRAM18_{14 - i}x{w}", 14 - i, w, True, 2) for i, w in enumerate(_WIDTHS[:6])
}
BRAM36 = {15 - i: Block(f"BRAM36_{15 - i}x{w}", 15 - i, w, True) for i, w in enumerate(_WIDTHS)}
BLOCKS = {block.name: block for block in (LUT4, LUT6, *BRAM18.values(), *BRAM36.values())}


def block_named(name: str) -> Block:
    """One of `BLOCKS`, in any letter case."""
    return BLOCKS[next(iter(known_keys({name: None}, BLOCKS)))]
