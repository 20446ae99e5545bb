"""Sum pooling. An average is a sum whose divisor is left to the next quantizer."""

from dataclasses import dataclass

from popcheck.model import limits
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import at_most
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import UnaryLayer


@dataclass(frozen=True, eq=False)
class SumPool(UnaryLayer):
    """The exact sum of a window's `taps` values in each channel."""

    taps: int
    channels: int
    in_type: DataType
    origin: str = ""

    def __post_init__(self) -> None:
        at_least(1, taps=self.taps, channels=self.channels)
        at_most(self.in_len, limits.FRAME_VALUES, "values", "use a smaller window")

    @property
    def in_len(self) -> int:
        return self.taps * self.channels

    @property
    def out_len(self) -> int:
        return self.channels

    @property
    def out_type(self) -> DataType:
        """Holds every partial sum too."""
        return DataType(self.taps * min(self.in_type.lo, 0), self.taps * max(self.in_type.hi, 0))

    def __call__(self, x: Ints) -> Ints:
        sums: Ints = x.reshape(len(x), self.taps, self.channels).sum(1, self.out_type.storage)
        return sums
