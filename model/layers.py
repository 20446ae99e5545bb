"""The integer layers. Each maps rows of `in_len` values to rows of `out_len` values.

A frame that is longer than `in_len` is cut into rows, and the layer is applied to each: that is
how one `MatVec` serves every pixel of a convolution. Feature maps are flat, channel fastest.
`origin` is the layer's name in the source, for people to read.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, Array, Bools, DataType, Ints
from popcheck.model.errors import InputError, at_most
from popcheck.model.products import Product
from popcheck.model.settings import at_least


def _keep(layer: object, field: str, array: Array, shape: tuple[int | None, ...]) -> None:
    """Store a read-only copy of `array`, which must have `shape`. None stands for any size."""
    fits = array.ndim == len(shape) and all(
        want in (None, got) for want, got in zip(shape, array.shape, strict=True)
    )
    if not fits or not array.size:
        wanted = " x ".join("N" if size is None else str(size) for size in shape)
        raise InputError(f"{field} must have shape {wanted} and not be empty, got {array.shape}")
    array = np.array(array, order="C")
    array.flags.writeable = False
    object.__setattr__(layer, field, array)


def _per_channel(value: Any, channels: int) -> Array:
    array = np.asarray(value)
    return np.full(channels, array) if array.ndim == 0 else array


@dataclass(frozen=True, eq=False)
class Threshold:
    """Per channel, count the `values` that the input has reached. A tie counts.

    A `descending` channel counts those it has not reached. A count of n gives the nth value of
    `out_type`, from the lowest. Values beyond the input's range are clipped to `lo` (always
    reached) or `hi + 1` (never), and each channel's are sorted: neither changes a count.

    >>> layer = Threshold(np.array([[5, 1, 3]]), DataType(0, 9), DataType(0, 3))
    >>> layer(np.array([[0], [2], [5]])).tolist()
    [[0], [1], [3]]
    """

    values: Ints  # channels x out_type.steps
    in_type: DataType
    out_type: DataType
    descending: Bools | bool = False
    origin: str = ""

    def __post_init__(self) -> None:
        at_most(self.out_type.steps, 2**limits.THRESHOLD_BITS - 1, "thresholds", "use fewer bits")
        if self.in_type.bipolar:
            raise InputError("thresholds cannot take a bipolar input; use BINARY")
        _keep(self, "values", np.asarray(self.values), (None, self.out_type.steps))
        wide = self.values.astype(np.float64)
        clipped = np.sort(np.clip(wide, self.value_type.lo, self.value_type.hi))
        _keep(self, "values", self.value_type.check(clipped, "thresholds"), clipped.shape)
        descending = _per_channel(self.descending, self.in_len).astype(bool)
        _keep(self, "descending", descending, (self.in_len,))

    @property
    def value_type(self) -> DataType:
        return DataType(self.in_type.lo, self.in_type.hi + 1)

    @property
    def in_len(self) -> int:
        return len(self.values)

    @property
    def out_len(self) -> int:
        return len(self.values)

    @cached_property
    def _counts(self) -> Ints | None:
        """Per channel, the count from just under the first value on. None if too many to list."""
        above = self.values - self.values[:, :1].astype(np.int64) + 1
        if (width := int(above.max()) + 1) * self.in_len > 2**22:
            return None
        runs = np.diff(above, prepend=0, append=width).ravel()
        counts = np.tile(np.arange(above.shape[1] + 1, dtype=np.int16), self.in_len)
        return counts.repeat(runs).reshape(self.in_len, width)

    def __call__(self, x: Ints) -> Ints:
        out = self.out_type
        count = np.zeros(x.shape, np.int8 if out.steps < 64 else np.int16)
        if out.steps < 16:
            for step in np.ascontiguousarray(self.values.T):
                count += x >= step
        elif (counts := self._counts) is not None:
            at = np.clip(x - (self.values[:, 0].astype(np.int64) - 1), 0, counts.shape[1] - 1)
            count = counts.take(at + np.arange(0, counts.size, counts.shape[1]))
        else:
            for channel, steps in enumerate(self.values):
                count[:, channel] = np.searchsorted(steps, x[:, channel], side="right")
        if np.any(self.descending):
            count = np.where(self.descending, out.steps - count, count)
        return np.asarray((count * out.step).astype(out.storage) + out.lo)


@dataclass(frozen=True, eq=False)
class MatVec:
    """Multiply by `weights`, exactly, then apply `threshold` if there is one.

    Where weights and inputs are both bipolar, a sum is the XNOR popcount: the number of columns
    that agree, (dot + columns) / 2. Otherwise it is the dot product.

    >>> MatVec(np.array([[1, -1, 1]]), BIPOLAR, BIPOLAR)(np.array([[1, 1, 1]])).tolist()
    [[2]]
    """

    weights: Ints  # rows x columns
    weight_type: DataType
    in_type: DataType
    threshold: Threshold | None = None
    origin: str = ""

    def __post_init__(self) -> None:
        at_most(np.size(self.weights), limits.LAYER_WEIGHTS, "weights", "split the layer")
        _keep(self, "weights", self.weight_type.check(self.weights, "weights"), (None, None))
        sums, threshold = self.sum_type, self.threshold
        if threshold and (threshold.in_len, threshold.in_type) != (self.out_len, sums):
            raise InputError(
                f"{self.out_len} sums of {sums!r} do not fit thresholds for "
                f"{threshold.in_len} of {threshold.in_type!r}"
            )

    @property
    def xnor(self) -> bool:
        return self.weight_type == self.in_type == BIPOLAR

    @property
    def in_len(self) -> int:
        return int(self.weights.shape[1])

    @property
    def out_len(self) -> int:
        return len(self.weights)

    @cached_property
    def sum_type(self) -> DataType:
        """Holds every sum and partial sum that any weights of `weight_type` could give."""
        if self.xnor:
            return DataType(0, self.in_len)
        w, x = self.weight_type, self.in_type
        products = [0, w.lo * x.lo, w.lo * x.hi, w.hi * x.lo, w.hi * x.hi]
        return DataType(min(products) * self.in_len, max(products) * self.in_len)

    @property
    def out_type(self) -> DataType:
        return self.threshold.out_type if self.threshold else self.sum_type

    @cached_property
    def _product(self) -> Product:
        # With every input at -1 the negative weights agree. Each +1 then adds its weight.
        agreeing = np.count_nonzero(self.weights < 0, axis=1) if self.xnor else 0
        return Product(self.weights, agreeing, self.sum_type)

    def sums(self, x: Ints) -> Ints:
        return self._product(BIPOLAR.encode(x) if self.xnor else x)

    def __call__(self, x: Ints) -> Ints:
        return self.threshold(self.sums(x)) if self.threshold else self.sums(x)


@dataclass(frozen=True, eq=False)
class Window:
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
        fill = _per_channel(self.fill, self.shape[2])
        _keep(self, "fill", DataType.of(32, True).check(fill, "fill"), (self.shape[2],))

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


@dataclass(frozen=True, eq=False)
class Pool:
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
        minimum = _per_channel(self.minimum, self.channels).astype(bool)
        _keep(self, "minimum", minimum, (self.channels,))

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


@dataclass(frozen=True, eq=False)
class Lut:
    """Neurons that are truth tables. Bit b of input i is input bit `i * in_type.bits + b`.

    `wiring[n, j]` is the input bit that drives address bit j of neuron n, lowest first, and
    `tables[n, address]` is the neuron's value. Every address has one.

    A `memory_width` above 0 asks for block RAM with words of that many bits. Neurons that have
    identical wiring then share one memory, as many as fit in a word.
    """

    wiring: Ints  # neurons x address bits
    tables: Ints  # neurons x 2 ** address bits
    in_len: int
    in_type: DataType
    out_type: DataType
    origin: str = ""
    memory_width: int = 0
    registered: bool = True  # False marks a level of logic that needs no pipeline register

    def __post_init__(self) -> None:
        at_least(1, in_len=self.in_len)
        at_least(0, memory_width=self.memory_width)
        at_most(self.in_len, limits.FRAME_VALUES, "inputs", "use a smaller layer")
        in_bits = DataType(0, self.in_len * self.in_type.bits - 1)
        _keep(self, "wiring", in_bits.check(self.wiring, "wiring"), (None, None))
        at_most(self.address_bits, limits.TABLE_ADDRESS_BITS, "address bits", "use fewer inputs")
        shape = (self.out_len, 2**self.address_bits)
        table_bits = shape[0] * shape[1] * self.out_type.bits
        at_most(table_bits, limits.LAYER_TABLE_BITS, "table bits", "use fewer neurons or inputs")
        _keep(self, "tables", self.out_type.check(self.tables, "table entries"), shape)

    @property
    def address_bits(self) -> int:
        return int(self.wiring.shape[1])

    @property
    def out_len(self) -> int:
        return len(self.wiring)

    def addresses(self, x: Ints) -> Ints:
        """Rows x neurons."""
        codes, width = self.in_type.encode(x), self.in_type.bits
        if width == 1:  # eight at a time, since turning the array over is the dearest step
            codes, width = np.packbits(codes, axis=1, bitorder="little"), 8
        inputs, masks = np.ascontiguousarray(codes.T), (1 << np.arange(width)).astype(codes.dtype)
        bits = np.stack([inputs & mask != 0 for mask in masks], 1).view(np.uint8)
        bits = bits.reshape(len(inputs) * width, len(x))
        address = np.zeros((self.out_len, len(x)), np.min_scalar_type(2**self.address_bits - 1))
        for wires in self.wiring.T[::-1]:
            address += address
            address += bits[wires]
        return address.T

    def __call__(self, x: Ints) -> Ints:
        first = np.arange(self.out_len)[:, None] << self.address_bits
        return self.tables.take(self.addresses(x).T + first).T


@dataclass(frozen=True, eq=False)
class GroupSum:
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


@dataclass(frozen=True, eq=False)
class Argmax:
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


Layer = Threshold | MatVec | Window | Pool | Lut | GroupSum | Argmax
