"""Tensors side by side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import Layer


@dataclass(frozen=True, eq=False)
class Concat(Layer):
    """A row of each input in turn, in a type that holds them all. No value changes.

    With a pixel for a row, it joins feature maps along their channels.
    """

    lengths: tuple[int, ...]
    in_types: tuple[DataType, ...]
    origin: str = ""

    def __post_init__(self) -> None:
        if len(self.lengths) != len(self.in_types) or len(self.lengths) < 2:
            raise InputError("a concatenation needs two inputs or more, with a type for each")
        at_least(1, lengths=self.lengths)
        object.__setattr__(self, "lengths", tuple(map(int, self.lengths)))
        object.__setattr__(self, "in_types", tuple(self.in_types))

    @property
    def operands(self) -> tuple[tuple[int, DataType], ...]:
        return tuple(zip(self.lengths, self.in_types, strict=True))

    @property
    def out_len(self) -> int:
        return sum(self.lengths)

    @cached_property
    def out_type(self) -> DataType:
        types = self.in_types
        bipolar = all(dtype.bipolar for dtype in types)
        return DataType(min(t.lo for t in types), max(t.hi for t in types), bipolar)

    def __call__(self, *rows: Ints) -> Ints:
        joined: Ints = np.concatenate(rows, axis=1).astype(self.out_type.storage, copy=False)
        return joined
