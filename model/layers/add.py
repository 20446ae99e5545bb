"""The sum or difference of tensors, as at the end of a residual block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.layers.base import Layer, keep

FACTOR_TYPE = DataType.of(25, signed=True)


@dataclass(frozen=True, eq=False)
class Add(Layer):
    """In each channel, the exact sum of the inputs, each times its whole factor.

    A factor of -1 subtracts, and a larger one brings an input to the finest of the scales.

    >>> layer = Add(np.array([[2], [-1]]), (DataType(0, 3), DataType(0, 3)))
    >>> layer(np.array([[1]]), np.array([[3]])).tolist()
    [[-1]]
    """

    factors: Ints  # inputs x channels
    in_types: tuple[DataType, ...]
    origin: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "in_types", tuple(self.in_types))
        factors = FACTOR_TYPE.check(self.factors, "factors")
        keep(self, "factors", factors, (len(self.in_types), None))
        if not factors.all():
            raise InputError("a factor must not be zero; leave that input out")

    @property
    def operands(self) -> tuple[tuple[int, DataType], ...]:
        return tuple((self.out_len, dtype) for dtype in self.in_types)

    @property
    def out_len(self) -> int:
        return int(self.factors.shape[1])

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """The least and the greatest term, each inputs x channels."""
        ranges = np.array([(dtype.lo, dtype.hi) for dtype in self.in_types], object)
        terms = self.factors.astype(object)[:, :, None] * ranges[:, None]
        return terms.min(axis=2), terms.max(axis=2)

    @cached_property
    def out_type(self) -> DataType:
        """Holds every term and partial sum too."""
        least, most = self.ends
        return DataType(np.minimum(least, 0).sum(0).min(), np.maximum(most, 0).sum(0).max())

    def __call__(self, *rows: Ints) -> Ints:
        # Where the type is too narrow for a factor, the wrapped product is still the right one.
        storage = self.out_type.storage
        total = np.zeros(rows[0].shape, storage)
        for x, factors in zip(rows, self.factors.astype(storage), strict=True):
            total += x.astype(storage, copy=False) * factors
        return total
