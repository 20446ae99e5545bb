"""The label, picked in hardware."""

from dataclasses import dataclass

from popcheck.model.datatypes import DataType, Ints
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import UnaryLayer


@dataclass(frozen=True, eq=False)
class Argmax(UnaryLayer):
    """The position of the greatest value. The first of several wins."""

    in_len: int
    in_type: DataType
    origin: str = ""

    def __post_init__(self) -> None:
        at_least(1, in_len=self.in_len)

    @property
    def out_len(self) -> int:
        return 1

    @property
    def out_type(self) -> DataType:
        return DataType(0, self.in_len - 1)

    def __call__(self, x: Ints) -> Ints:
        first: Ints = x.argmax(axis=1, keepdims=True).astype(self.out_type.storage)
        return first
