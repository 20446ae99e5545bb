"""Values moved, repeated or dropped: upsampling, depth-to-space, slices and transposes."""

from dataclasses import dataclass

from popcheck.model import limits
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import at_most
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import UnaryLayer, keep


@dataclass(frozen=True, eq=False)
class Gather(UnaryLayer):
    """Output n is the input at `positions[n]`. No value changes."""

    positions: Ints
    in_len: int
    in_type: DataType
    origin: str = ""

    def __post_init__(self) -> None:
        at_least(1, in_len=self.in_len)
        at_most(self.in_len, limits.FRAME_VALUES, "values", "use a smaller map")
        positions = DataType(0, self.in_len - 1).check(self.positions, "positions")
        keep(self, "positions", positions, (None,))

    @property
    def out_len(self) -> int:
        return len(self.positions)

    @property
    def out_type(self) -> DataType:
        return self.in_type

    def __call__(self, x: Ints) -> Ints:
        return x.take(self.positions, axis=1)
