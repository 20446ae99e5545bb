"""Max pooling."""

from dataclasses import dataclass

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import Bools, DataType, Ints
from popcheck.model.errors import at_most
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import UnaryLayer, keep, per_channel


@dataclass(frozen=True, eq=False)
class Pool(UnaryLayer):
    """The greatest of a window's `taps` values in each channel; the least where `minimum`.

    It follows a `Window`, whose fill must be the value that never wins.
    """

    taps: int
    channels: int
    in_type: DataType
    minimum: Bools | bool = False
    origin: str = ""

    def __post_init__(self) -> None:
        at_least(1, taps=self.taps, channels=self.channels)
        at_most(self.in_len, limits.FRAME_VALUES, "values", "use a smaller window")
        minimum = per_channel(self.minimum, self.channels).astype(bool)
        keep(self, "minimum", minimum, (self.channels,))

    @property
    def in_len(self) -> int:
        return self.taps * self.channels

    @property
    def out_len(self) -> int:
        return self.channels

    @property
    def out_type(self) -> DataType:
        return self.in_type

    def __call__(self, x: Ints) -> Ints:
        taps = x.reshape(len(x), self.taps, self.channels)
        best: Ints = np.where(self.minimum, taps.min(axis=1), taps.max(axis=1))
        return best
