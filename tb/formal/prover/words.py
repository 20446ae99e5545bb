"""Arithmetic on words of literals. Sums and products wrap, and keep their operands' width."""

from collections.abc import Callable, Sequence
from functools import cache

from popcheck.model.datatypes import DataType
from popcheck.tb.formal.prover.gates import FALSE, TRUE, Bits, Gates


def constant(value: int, width: int) -> Bits:
    return [int(value) >> bit & 1 for bit in range(width)]


def number(bits: Sequence[int]) -> int | None:
    """The unsigned value, if every bit is a constant."""
    return sum(bit << at for at, bit in enumerate(bits)) if max(bits, default=0) <= TRUE else None


def resized(bits: Sequence[int], width: int, signed: bool = False) -> Bits:
    return [*bits[:width], *[bits[-1] if signed and bits else FALSE] * (width - len(bits))]


def integer(code: Sequence[int], dtype: DataType, width: int) -> Bits:
    """A value of `dtype`, in two's complement."""
    if dtype.bipolar:
        return resized([TRUE, code[0] ^ 1], width, signed=True)
    return resized(code, width, dtype.signed)


def recoded(code: Sequence[int], dtype: DataType, wider: DataType) -> Bits:
    return list(code) if wider.bipolar else integer(code, dtype, wider.bits)


def inverted(bits: Sequence[int]) -> Bits:
    return [bit ^ 1 for bit in bits]


class Words(Gates):
    def add(self, a: Sequence[int], b: Sequence[int], carry: int = FALSE) -> Bits:
        total = []
        for x, y in zip(a, b, strict=True):
            if x | y | carry:
                total.append(self.xor(half := self.xor(x, y), carry))
                carry = self.or_(self.and_(x, y), self.and_(half, carry))
            else:
                total.append(FALSE)
        return total

    def subtract(self, a: Sequence[int], b: Sequence[int]) -> Bits:
        return self.add(a, inverted(b), TRUE)

    def negate(self, a: Sequence[int]) -> Bits:
        return self.subtract([FALSE] * len(a), a)

    def multiply(self, a: Sequence[int], b: Sequence[int]) -> Bits:
        total = [FALSE] * len(a)
        for at, bit in enumerate(b):
            if bit:
                total[at:] = self.add(total[at:], [self.and_(x, bit) for x in a[: len(a) - at]])
        return total

    def less(self, a: Sequence[int], b: Sequence[int], signed: bool = False) -> int:
        below = FALSE
        for at, (x, y) in enumerate(zip(a, b, strict=True)):
            below = self.mux(self.xor(x, y), below, x if signed and at == len(a) - 1 else y)
        return below

    def equal(self, a: Sequence[int], b: Sequence[int]) -> int:
        return self.all_of(self.xor(x, y) ^ 1 for x, y in zip(a, b, strict=True))

    def choose(self, select: int, low: Sequence[int], high: Sequence[int]) -> Bits:
        return [self.mux(select, x, y) for x, y in zip(low, high, strict=True)]

    def pick(self, address: Sequence[int], entries: Sequence[int]) -> int:
        """One of 2 ** len(address) literals. Equal parts of the table are built once."""

        @cache
        def part(table: tuple[int, ...]) -> int:
            if table.count(table[0]) == len(table):
                return table[0]
            half = len(table) // 2
            if (select := address[half.bit_length() - 1]) <= TRUE:
                return part(table[half:] if select else table[:half])
            return self.mux(select, part(table[:half]), part(table[half:]))

        return part(tuple(entries))

    def shifted(
        self, bits: Sequence[int], amount: Sequence[int], width: int, fill: Callable[[], int]
    ) -> Bits:
        """`width` bits from position `amount` up. `fill` gives each that lies past the end."""
        found, reach = list(bits), len(bits).bit_length()

        def run(start: int, length: int) -> Bits:
            part = found[start : start + length]
            return [*part, *(fill() for _ in range(length - len(part)))]

        for at, select in reversed(list(enumerate(amount[:reach]))):
            length = min(width + 2**at - 1, len(found))
            found = self.choose(select, run(0, length), run(2**at, length))
        return self.choose(self.any_of(amount[reach:]), run(0, width), run(len(found), width))

    def reaches(self, code: Sequence[int], dtype: DataType, least: int) -> int:
        """Whether a value of `dtype` is `least` or more."""
        width = max(dtype.bits, int(least).bit_length()) + 1
        return self.less(integer(code, dtype, width), constant(least, width), signed=True) ^ 1

    def exceeds(self, a: Sequence[int], b: Sequence[int], dtype: DataType) -> int:
        """Whether `a` is the greater of two values of `dtype`."""
        return self.less(b, a, dtype.signed)

    def is_legal(self, code: Sequence[int], dtype: DataType) -> int:
        if dtype.steps + 1 == 2**dtype.bits:
            return TRUE
        past = self.reaches(code, dtype, dtype.hi + 1)
        return self.and_(self.reaches(code, dtype, dtype.lo), past ^ 1)
