"""Binarized dense, convolution and pooling layers. They run on the MVTU."""

from dataclasses import replace
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, Array, DataType, Ints
from popcheck.model.errors import InputError, at_most
from popcheck.model.host import Step
from popcheck.model.io.settings import at_least
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.window import Window
from popcheck.model.nn.export import Export, Exportable, channels_last, to_numpy
from popcheck.model.nn.quant import Norm, check_activation, levels, quantize, straight_through
from popcheck.model.thresholds import fuse

Pair = int | tuple[int, int]


def pair(size: Pair) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def map_shape(into: Export) -> tuple[int, int, int]:
    """Height, width and channels of the tensor, whose frame is made to run channel fastest."""
    if len(into.shape) != 3:
        raise InputError(f"takes channels x height x width, but gets {into.shape}")
    into.reorder(channels_last(into.shape))
    return into.shape[1], into.shape[2], into.shape[0]


class _Weighted(Exportable):
    """Integer weights, then batch norm and a quantizer; or raw sums if `out_type` is None."""

    def __init__(self, shape: tuple[int, ...], out_type: DataType | None, weight_bits: int) -> None:
        super().__init__()
        at_least(1, sizes=shape, weight_bits=weight_bits)
        at_most(prod(shape), limits.LAYER_WEIGHTS, "weights", "use fewer neurons")
        if weight_bits > 8:
            raise InputError(f"weights have at most 8 bits, got {weight_bits}")
        top = 2 ** (weight_bits - 1) - 1
        self.weight_type = DataType(-top, top) if top else BIPOLAR
        self.out_type = out_type and check_activation(out_type)
        # A small start lets a sign flip early; wider weights must begin on more than one level.
        self.weight = nn.Parameter(torch.empty(shape).uniform_(-1, 1) * (1.0 if top else 0.1))
        self.norm = Norm(shape[0]) if out_type else None

    def integer_weights(self) -> Tensor:
        real, top = self.weight, self.weight_type.hi
        if self.training:
            real.data.clamp_(-1, 1)  # or a weight could drift too far ever to flip back
        if self.weight_type.bipolar:
            return straight_through(levels(real, BIPOLAR), real)
        return straight_through((real.clamp(-1, 1) * top).round(), real * top)

    def _sums(self, x: Tensor, weights: Tensor) -> Tensor:
        raise NotImplementedError

    def _activate(self, sums: Tensor) -> Tensor:
        if self.norm is None or self.out_type is None:
            return sums.float()
        return quantize(self.norm(sums.float()), self.out_type)

    def forward(self, x: Tensor) -> Tensor:
        precision = torch.float32 if self.training else torch.float64  # exact at any size
        return self._activate(self._sums(x.to(precision), self.integer_weights().to(precision)))

    def _add(self, into: Export, weights: Array, shape: tuple[int, ...]) -> None:
        def activation(sums: Ints) -> Array:
            return to_numpy(self._activate(torch.tensor(sums, device=self.weight.device)))

        layer = MatVec(weights, self.weight_type, into.integers())
        if self.out_type:
            layer = fuse(layer, activation, self.out_type)
        into.add(replace(layer, origin=type(self).__name__), shape)
        if not self.out_type:
            if layer.xnor:  # the hardware gives popcounts
                into.tail += [Step("float64"), Step("mul", np.array(2.0))]
                into.tail.append(Step("sub", np.array(float(layer.in_len))))
            into.tail.append(Step("float32"))


class BinaryDense(_Weighted):
    """A dense layer with batch norm. With `out_type=None` it is an output layer of raw sums.

    One-bit weights are -1 or +1. Wider ones are symmetric: two bits give -1, 0 or +1.
    """

    def __init__(
        self, inputs: int, outputs: int, out_type: DataType | None = BIPOLAR, weight_bits: int = 1
    ) -> None:
        super().__init__((outputs, inputs), out_type, weight_bits)

    @property
    def in_shape(self) -> tuple[int, ...]:
        return (self.weight.shape[1],)

    def _sums(self, x: Tensor, weights: Tensor) -> Tensor:
        return x.flatten(1) @ weights.T

    def export(self, into: Export) -> None:
        into.integers(self.weight.shape[1])
        weights = to_numpy(self.integer_weights())[:, np.argsort(into.order)]
        self._add(into, weights, (len(weights),))


class BinaryConv(_Weighted):
    """A convolution with batch norm, on channels x height x width. Padding adds zero."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Pair = 3,
        *,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        out_type: DataType = BIPOLAR,
        weight_bits: int = 1,
    ) -> None:
        super().__init__((out_channels, in_channels, *pair(kernel)), out_type, weight_bits)
        at_least(1, stride=stride, dilation=dilation)
        self.kernel, self.stride = pair(kernel), pair(stride)
        self.padding, self.dilation = pair(padding), pair(dilation)

    def _sums(self, x: Tensor, weights: Tensor) -> Tensor:
        sums = nn.functional.conv2d(x, weights, None, self.stride, self.padding, self.dilation)
        return sums if self.training else sums.round()  # a GPU may convolve by transform

    def export(self, into: Export) -> None:
        shape, (rows, channels) = map_shape(into), self.weight.shape[:2]
        if shape[2] != channels:
            raise InputError(f"takes {channels} channels but gets {shape[2]}")
        padding = (*self.padding, *self.padding)
        window = Window(shape, self.kernel, into.integers(), self.stride, self.dilation, padding)
        into.add(replace(window, origin=type(self).__name__), (window.out_len,))
        weights = to_numpy(self.integer_weights().permute(0, 2, 3, 1)).reshape(rows, -1)
        self._add(into, weights, (rows, *window.out_shape))


class MaxPool(Exportable):
    """The greatest value in each window: an OR, for bits. The stride is the kernel by default."""

    def __init__(self, kernel: Pair = 2, stride: Pair | None = None) -> None:
        super().__init__()
        self.kernel, self.stride = pair(kernel), pair(kernel if stride is None else stride)
        at_least(1, kernel=self.kernel, stride=self.stride)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.max_pool2d(x, self.kernel, self.stride)

    def export(self, into: Export) -> None:
        shape, dtype, origin = map_shape(into), into.integers(), type(self).__name__
        window = Window(shape, self.kernel, dtype, self.stride, origin=origin)
        into.add(window, (window.out_len,))
        into.add(Pool(window.taps, shape[2], dtype, origin=origin), (shape[2], *window.out_shape))
