"""Integer data types, and how their values are coded as bits."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from popcheck.model import limits
from popcheck.model.errors import InputError, at_most

Array = NDArray[Any]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class DataType:
    """The integers from `lo` to `hi`, or -1 and +1 alone if `bipolar`.

    A bipolar value is coded as one bit, 1 for +1. Any other is coded as itself, in two's
    complement if `lo` is negative.
    """

    lo: int
    hi: int
    bipolar: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "lo", int(self.lo))
        object.__setattr__(self, "hi", int(self.hi))
        if self.lo > self.hi or (self.bipolar and (self.lo, self.hi) != (-1, 1)):
            raise InputError(f"no data type runs from {self.lo} to {self.hi}")
        at_most(self.bits, limits.VALUE_BITS, "bits in a value", "use narrower types")

    @classmethod
    def of(cls, bits: int, signed: bool = False) -> "DataType":
        """Every value of `bits` bits."""
        at_most(bits, limits.VALUE_BITS, "bits in a value", "use narrower types")
        if bits < 1:
            raise InputError(f"a value needs at least 1 bit, got {bits}")
        return cls(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else cls(0, 2**bits - 1)

    @classmethod
    def parse(cls, name: str) -> "DataType":
        """Read a name as FINN spells it, in any letter case.

        >>> DataType.parse("int3")
        DataType(lo=-4, hi=3, bipolar=False)
        """
        name = name.strip().upper()
        if match := re.fullmatch(r"(U?)INT(\d{1,4})", name):
            return cls.of(int(match[2]), signed=not match[1])
        for known in (BIPOLAR, BINARY, TERNARY):
            if name == str(known):
                return known
        raise InputError(f"unknown type {name!r}; use BIPOLAR, BINARY, TERNARY, INTn or UINTn")

    def __str__(self) -> str:
        names = {BIPOLAR: "BIPOLAR", BINARY: "BINARY", TERNARY: "TERNARY"}
        return names.get(self, f"{'' if self.signed else 'U'}INT{self.bits}")

    @property
    def signed(self) -> bool:
        """Whether the code is two's complement."""
        return self.lo < 0 and not self.bipolar

    @cached_property
    def bits(self) -> int:
        if self.signed:
            return 1 + max((-self.lo - 1).bit_length(), max(self.hi, 0).bit_length())
        return max(self.hi.bit_length(), 1)

    @property
    def step(self) -> int:
        """The distance between neighbouring values."""
        return 2 if self.bipolar else 1

    @property
    def steps(self) -> int:
        """One less than the number of values: how many thresholds produce this type."""
        return (self.hi - self.lo) // self.step

    @property
    def values(self) -> Ints:
        return np.arange(self.lo, self.hi + 1, self.step)

    def codes_like(self, other: "DataType") -> bool:
        """Whether the same bits stand for the same value in both."""
        return (self.bits, self.signed, self.bipolar) == (other.bits, other.signed, other.bipolar)

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """The smallest signed NumPy type that holds every code and value."""
        return np.min_scalar_type(-(2 ** (self.bits - self.signed)))

    def check(self, values: ArrayLike, what: str) -> Ints:
        """Return `values` as integers, or refuse the first that this type does not hold."""
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{what} must be numbers, got {array.dtype}")
        with np.errstate(invalid="ignore"):
            ints = array.astype(self.storage)
        bad = (ints != array) | (ints < self.lo) | (ints > self.hi)
        if self.bipolar:
            bad |= ints == 0
        if bad.any():
            at = np.unravel_index(bad.argmax(), bad.shape)
            span = "-1 or +1" if self.bipolar else f"whole numbers from {self.lo} to {self.hi}"
            raise InputError(f"{what} must be {span}, got {array[at]} at {list(map(int, at))}")
        return ints

    def encode(self, values: Ints) -> Ints:
        """Codes, in the low `bits` bits. Those above are sign extension."""
        return (values > 0).view(np.int8) if self.bipolar else values

    def decode(self, codes: Ints) -> Ints:
        """Values, from codes that have nothing above the low `bits` bits."""
        values = codes.astype(self.storage)
        if self.bipolar:
            return np.asarray(2 * values - 1)
        spare = 8 * self.storage.itemsize - self.bits
        return np.asarray((values << spare) >> spare if self.signed else values)

    def random(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Ints:
        """Uniformly drawn values."""
        values = self.lo + self.step * rng.integers(self.steps + 1, size=shape)
        return np.asarray(values, self.storage)


BIPOLAR = DataType(-1, 1, bipolar=True)
BINARY = DataType(0, 1)
TERNARY = DataType(-1, 1)


def narrowest_type(values: Array) -> DataType:
    """BIPOLAR, or else the least range with 0 and 1 in it that holds these whole numbers."""
    if np.all(np.abs(values) == 1):
        return BIPOLAR
    return DataType(min(values.min(), 0), max(values.max(), 1))


def to_bits(values: Ints, dtype: DataType) -> NDArray[np.uint8]:
    """Spread the last axis into bits: bit b of value i lands at `i * dtype.bits + b`."""
    codes = dtype.encode(np.ascontiguousarray(values))
    if dtype.bits == 1:
        return (codes & 1).astype(np.uint8, copy=False)
    bits = np.empty((*codes.shape, dtype.bits), np.uint8)
    for bit in range(dtype.bits):
        bits[..., bit] = (codes >> bit) & 1
    return bits.reshape(*codes.shape[:-1], codes.shape[-1] * dtype.bits)


def from_bits(bits: NDArray[np.uint8], dtype: DataType) -> Ints:
    """The inverse of `to_bits`."""
    codes = bits[..., :: dtype.bits].astype(dtype.storage)
    for bit in range(1, dtype.bits):
        codes |= bits[..., bit :: dtype.bits].astype(dtype.storage) << bit
    return dtype.decode(codes)
