"""Sliding windows, which turn a convolution into a matrix product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError, at_most
from popcheck.model.io.settings import at_least
from popcheck.model.layers.base import UnaryLayer, keep, per_channel


@dataclass(frozen=True, eq=False)
class Window(UnaryLayer):
    """List every window of a feature map, as (y, x, ky, kx, channel) with channel fastest.

    Padding reads as `fill`, and `out_type` widens to hold it: bipolar data padded with zero
    comes out ternary. A one-dimensional map has height 1.
    """

    shape: tuple[int, int, int]  # height, width, channels
    kernel: tuple[int, int]
    in_type: DataType
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, left, bottom, right
    fill: Ints | int = 0  # one value, or one for each channel
    origin: str = ""

    def __post_init__(self) -> None:
        for name, count in {"shape": 3, "kernel": 2, "stride": 2, "dilation": 2}.items():
            self._keep_sizes(name, count, least=1)
        self._keep_sizes("padding", 4, least=0)
        if min(self.out_shape) < 1:
            raise InputError(f"a {self.kernel} kernel does not fit a map of {self.shape[:2]}")
        padded = self._padded(0) * self._padded(1) * self.shape[2]
        at_most(max(padded, self.out_len), limits.FRAME_VALUES, "values", "use a smaller map")
        fill = per_channel(self.fill, self.shape[2])
        keep(self, "fill", DataType.of(32, True).check(fill, "fill"), (self.shape[2],))

    def _keep_sizes(self, name: str, count: int, least: int) -> None:
        sizes = getattr(self, name)
        if np.shape(sizes) != (count,):
            raise InputError(f"{name} must have {count} numbers, got {sizes}")
        at_least(least, **{name: sizes})
        object.__setattr__(self, name, tuple(map(int, sizes)))

    def _padded(self, axis: int) -> int:
        return self.shape[axis] + self.padding[axis] + self.padding[axis + 2]

    @property
    def out_shape(self) -> tuple[int, int]:
        """Height and width, in windows."""
        height, width = (
            (self._padded(i) - self.dilation[i] * (self.kernel[i] - 1) - 1) // self.stride[i] + 1
            for i in (0, 1)
        )
        return height, width

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    @property
    def in_len(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def out_len(self) -> int:
        return self.out_shape[0] * self.out_shape[1] * self.taps * self.shape[2]

    @cached_property
    def out_type(self) -> DataType:
        given = self.in_type
        if not any(self.padding) or (given.bipolar and np.all(np.abs(self.fill) == 1)):
            return given
        return DataType(
            min(given.lo, int(np.min(self.fill))), max(given.hi, int(np.max(self.fill)))
        )

    def __call__(self, x: Ints) -> Ints:
        maps = x.reshape(len(x), *self.shape)
        if any(self.padding):
            (height, width, channels), (top, left, _, _) = self.shape, self.padding
            padded = (len(x), self._padded(0), self._padded(1), channels)
            inner, maps = maps, np.full(padded, self.fill, self.out_type.storage)
            maps[:, top : top + height, left : left + width] = inner
        (sy, sx), (dy, dx), (ky, kx) = self.stride, self.dilation, self.kernel
        span = (dy * (ky - 1) + 1, dx * (kx - 1) + 1)
        windows = np.lib.stride_tricks.sliding_window_view(maps, span, axis=(1, 2))
        return np.moveaxis(windows[:, ::sy, ::sx, :, ::dy, ::dx], 3, 5).reshape(-1, self.out_len)
