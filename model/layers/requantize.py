"""A quantizer on integers whose steps are evenly spaced."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.io.settings import between
from popcheck.model.layers.base import UnaryLayer, keep

_WIDEST = DataType.of(limits.VALUE_BITS, signed=True)


@dataclass(frozen=True, eq=False)
class Requantize(UnaryLayer):
    """Per channel, `(x * multiplier + offset) / 2 ** shift`, rounded down and held within `ends`.

    An offset of a half makes that round to the nearest, and then a quotient that is whole stands
    for a half. With a `parity`, such a quotient is lowered by one unless it is even (0) or odd (1).

    >>> layer = Requantize([3], [2], 2, (0, 3), DataType(-8, 7), DataType(0, 3))
    >>> layer(np.array([[-8], [1], [2], [7]])).tolist()
    [[0], [1], [2], [3]]
    """

    multipliers: Ints
    offsets: Ints
    shift: int
    ends: tuple[int, int]
    in_type: DataType
    out_type: DataType
    parity: int | None = None
    origin: str = ""

    def __post_init__(self) -> None:
        if self.in_type.bipolar or self.out_type.bipolar:
            raise InputError("a requantizer takes and gives whole numbers; use BINARY for BIPOLAR")
        keep(self, "multipliers", _WIDEST.check(self.multipliers, "multipliers"), (None,))
        keep(self, "offsets", _WIDEST.check(self.offsets, "offsets"), (self.in_len,))
        least, most = self.out_type.check(self.ends, "ends").tolist()
        between(least, self.out_type.hi, ends=most)
        object.__setattr__(self, "ends", (least, most))
        between(0, limits.VALUE_BITS, shift=self.shift)
        between(0, 1, parity=self.parity or 0)
        _ = self.sum_type  # refuses sums that are too wide

    @property
    def in_len(self) -> int:
        return len(self.multipliers)

    @property
    def out_len(self) -> int:
        return len(self.multipliers)

    @cached_property
    def sum_type(self) -> DataType:
        """Signed. Holds every offset, and every value before the shift."""
        inputs = np.array([[self.in_type.lo], [0], [self.in_type.hi]], object)
        sums = inputs * self.multipliers.astype(object) + self.offsets.astype(object)
        return DataType(min(sums.min(), 0) - 1, max(sums.max(), 0))

    def levels(self, sums: Ints) -> Ints:
        """From the values before the shift."""
        if self.parity is not None:
            sums = sums - ((sums >> self.shift ^ self.parity) & 1)
        return np.asarray(np.clip(sums >> self.shift, *self.ends), self.out_type.storage)

    def __call__(self, x: Ints) -> Ints:
        return self.levels(x * self.multipliers + self.offsets)
