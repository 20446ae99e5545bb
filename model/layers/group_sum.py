"""The scores of a LUT network."""

from dataclasses import dataclass

from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import UnaryLayer


@dataclass(frozen=True, eq=False)
class GroupSum(UnaryLayer):
    """Add up each run of `size` unsigned values: a class's score is its count of set bits."""

    groups: int
    size: int
    in_type: DataType
    origin: str = ""

    def __post_init__(self) -> None:
        at_least(1, groups=self.groups, size=self.size)
        if self.in_type.lo < 0:
            raise InputError(f"a group sum takes unsigned values, got {self.in_type}")

    @property
    def in_len(self) -> int:
        return self.groups * self.size

    @property
    def out_len(self) -> int:
        return self.groups

    @property
    def out_type(self) -> DataType:
        return DataType(0, self.size * self.in_type.hi)

    def __call__(self, x: Ints) -> Ints:
        sums: Ints = x.reshape(len(x), self.groups, self.size).sum(2, self.out_type.storage)
        return sums
