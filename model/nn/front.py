"""Floating-point front ends. They train with the rest, and stay on the host as its steps."""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model import limits
from popcheck.model.datatypes import Array, DataType
from popcheck.model.errors import InputError, at_most
from popcheck.model.io.settings import at_least
from popcheck.model.layers.window import Window
from popcheck.model.nn.export import Export, Exportable, channels_last, to_numpy
from popcheck.model.nn.mvtu import Pair, pair
from popcheck.model.nn.quant import Norm


class OneHot(Exportable):
    """Spread each input that numbers a category over one 0 or 1 for each category.

    `categories` has a count for each input, or 0 for a plain number, which passes through.
    """

    reads: Tensor
    category: Tensor  # -1 for a plain number

    def __init__(self, categories: Sequence[int]) -> None:
        super().__init__()
        pairs = [(at, c) for at, count in enumerate(categories) for c in range(count) or [-1]]
        self.register_buffer("reads", torch.tensor([at for at, _ in pairs]))
        self.register_buffer("category", torch.tensor([float(c) for _, c in pairs]))
        self.inputs, self.out_shape = len(categories), (len(pairs),)

    @property
    def in_shape(self) -> tuple[int, ...]:
        return (self.inputs,)

    def forward(self, x: Tensor) -> Tensor:
        x = x.float().flatten(1)[:, self.reads]
        return torch.where(self.category < 0, x, x == self.category)

    def export(self, into: Export) -> None:
        _start(into)
        into.host("take", into.order[to_numpy(self.reads)])
        into.host("one_hot", to_numpy(self.category))
        into.shape, into.order = self.out_shape, np.arange(len(self.reads))


class FloatConv(Exportable):
    """Batch norm, a convolution, batch norm, and a ReLU if `relu`; on inputs of `shape`."""

    def __init__(
        self,
        shape: tuple[int, ...],
        channels: int,
        kernel: Pair = 3,
        *,
        stride: Pair = 1,
        padding: Pair = 0,
        relu: bool = False,
    ) -> None:
        super().__init__()
        if len(shape) != 3:
            raise InputError(f"takes channels x height x width, but gets {shape}")
        at_least(1, shape=shape, channels=channels)
        self.shape, self.relu, size = tuple(shape), relu, prod(shape)
        # Windows over the inputs' numbers tell which each tap reads. Number `size` is the padding.
        pads, numbers = (*pair(padding), *pair(padding)), DataType(0, size)
        maps = (shape[1], shape[2], shape[0])
        window = Window(maps, pair(kernel), numbers, pair(stride), padding=pads, fill=size)
        taps = window(np.argsort(channels_last(self.shape))[None])
        self.taps = taps.reshape(prod(window.out_shape), -1).astype(np.int64)
        self.out_shape: tuple[int, ...] = (channels, *window.out_shape)
        columns = self.taps.shape[1]
        at_most(columns * channels, limits.LAYER_WEIGHTS, "weights", "use fewer outputs")
        self.weight = nn.Parameter(torch.randn(columns, channels) / columns**0.5)
        self.before, self.after = Norm(shape[0]), Norm(channels)

    @property
    def in_shape(self) -> tuple[int, ...]:
        return self.shape

    def forward(self, x: Tensor) -> Tensor:
        x = self.before(x.float().reshape(len(x), self.shape[0], -1)).flatten(1)
        windows = nn.functional.pad(x, (0, 1))[:, self.taps]
        if self.training:
            sums = windows @ self.weight
        else:  # in the order of the host's `products`, so that both round alike
            sums = windows[..., :1] * self.weight[0]
            for column in range(1, len(self.weight)):
                sums = sums + windows[..., column, None] * self.weight[column]
        out: Tensor = self.after(sums.mT).reshape(len(x), *self.out_shape)
        return out.relu() if self.relu else out

    def export(self, into: Export) -> None:
        def normalise(norm: Norm, channel_of: Array) -> None:
            for op, operand in zip(("mul", "add"), norm.folded(), strict=True):
                into.host(op, to_numpy(operand)[channel_of])

        _start(into)
        normalise(self.before, np.argsort(into.order) // prod(self.shape[1:]))
        into.host("append", np.zeros(1, np.float32))
        into.host("take", np.append(into.order, len(into.order))[self.taps.ravel()])
        into.host("products", to_numpy(self.weight))
        normalise(self.after, np.arange(prod(self.out_shape)) % self.out_shape[0])
        if self.relu:
            into.host("max", np.float32(0))
        into.shape, into.order = self.out_shape, channels_last(self.out_shape)


class FloatDense(FloatConv):
    """Batch norm, a dense layer, batch norm, and a ReLU if `relu`."""

    def __init__(self, inputs: int, outputs: int, *, relu: bool = False) -> None:
        super().__init__((inputs, 1, 1), outputs, 1, relu=relu)
        self.out_shape = (outputs,)

    @property
    def in_shape(self) -> tuple[int, ...]:
        return self.shape[:1]


def _start(into: Export) -> None:
    into.host("float32")
    into.dtype = None
    into.span = into.span or (np.array(-2.0), np.array(2.0))
