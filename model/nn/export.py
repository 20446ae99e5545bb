"""What a PyTorch layer needs in order to add itself to a `Network`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from popcheck.model.builder import Builder
from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.layers.base import Layer
from popcheck.model.nodes import NO_HINTS, Hints


def to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients. Each part gets its own mode back afterwards."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, mode in modes:
            part.training = mode


def channels_last(shape: tuple[int, ...]) -> Ints:
    """Where each value of a flattened tensor lies in a frame that runs channel fastest."""
    return np.arange(prod(shape)).reshape(-1, shape[0]).T.ravel()


@dataclass
class Export:
    """A network under construction, and the tensor that flows out of it."""

    shape: tuple[int, ...]  # of one frame of the tensor
    dtype: DataType | None = None  # None while the values are floats
    head: list[Step] = field(default_factory=list)
    graph: Builder = field(default_factory=Builder)
    tail: list[Step] = field(default_factory=list)
    span: tuple[Array, Array] | None = None  # the inputs that the first host layer tells apart
    order: Ints = field(init=False)  # value i of the flattened tensor is `order[i]` of the frame
    entry: Ints = field(init=False)  # `order`, as it was at the input of the first layer

    def __post_init__(self) -> None:
        self.order = self.entry = np.arange(prod(self.shape))

    def host(self, op: str, operand: ArrayLike = ()) -> None:
        """Add a step before the first layer."""
        if self.graph.layers:
            raise InputError("runs on the host, so it must come before every hardware layer")
        self.head.append(Step(op, np.asarray(operand)))

    def reorder(self, order: Ints) -> None:
        """Make the frame follow `order`. Only the host can move values."""
        if np.array_equal(order, self.order):
            return
        if self.graph.layers:
            raise InputError("needs its inputs in another order than the layer before gives them")
        self.host("take", self.order[np.argsort(order)])
        self.order = order

    def integers(self, size: int | None = None) -> DataType:
        """The type that the next hardware layer gets. There must be `size` values, if given."""
        if self.tail:
            raise InputError("follows an output layer; only a Scale can")
        if self.dtype is None:
            raise InputError(
                "takes integers; put a Thermometer or a Uniform code before it, or state input_type"
            )
        if size not in (None, len(self.order)):
            raise InputError(f"takes {size} values but gets {len(self.order)}")
        return self.dtype

    def add(self, layer: Layer, shape: tuple[int, ...], hints: Hints = NO_HINTS) -> None:
        """Add a hardware layer, whose output is a tensor of `shape` with the channels first."""
        if not self.graph.layers:
            self.entry = self.order
        self.graph.add(layer, hints=hints)
        self.shape, self.dtype, self.order = shape, layer.out_type, channels_last(shape)


class Exportable(nn.Module):
    """A module that, in eval mode, equals what it exports: on every input, at any batch size.

    Tensors between layers are floats that hold integers. To keep that promise, eval mode uses only
    exact sums and single, correctly rounded operations on each element, never a fused kernel.
    """

    __call__: Callable[..., Tensor]

    @property
    def in_shape(self) -> tuple[int, ...] | None:
        """The shape of one input, where the layer fixes it."""
        return None

    def export(self, into: Export) -> None:
        raise NotImplementedError
