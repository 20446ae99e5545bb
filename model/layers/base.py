"""What every layer is: a function from one row of each of its inputs to one row of output.

A frame that is longer than a row is cut into rows, and the layer is applied to each: that is how
one `MatVec` serves every pixel of a convolution. Feature maps are flat, channel fastest.
"""

from abc import ABC, abstractmethod
from importlib import import_module
from inspect import getmodule
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError

T = TypeVar("T")


class Layer(ABC):
    """A frozen dataclass. It also has these three, each as a field or a property."""

    if TYPE_CHECKING:

        @property
        def origin(self) -> str:
            """Its name in the source, for people to read."""

        @property
        def out_len(self) -> int: ...

        @property
        def out_type(self) -> DataType: ...

    @property
    @abstractmethod
    def operands(self) -> tuple[tuple[int, DataType], ...]:
        """For each input, the length of a row and its type."""

    @abstractmethod
    def __call__(self, *rows: Any, **_: Any) -> Ints:
        """Takes rows x length for each input, and gives rows x `out_len`."""


class UnaryLayer(Layer):
    """A layer of one input, whose rows are `in_len` values of `in_type`."""

    if TYPE_CHECKING:

        @property
        def in_len(self) -> int: ...

        @property
        def in_type(self) -> DataType: ...

    @property
    def operands(self) -> tuple[tuple[int, DataType], ...]:
        return ((self.in_len, self.in_type),)


def counterpart(kind: type[Layer], package: str, base: type[T]) -> type[T]:
    """The subclass of `base` in the file of `package` that has the same name as the layer's."""
    module = import_module(f"{package}.{kind.__module__.rpartition('.')[2]}")
    own = (each for each in vars(module).values() if getmodule(each) is module)
    (found,) = (each for each in own if isinstance(each, type) and issubclass(each, base))
    return found


def keep(layer: Layer, field: str, array: Array, shape: tuple[int | None, ...]) -> None:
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


def per_channel(value: Any, channels: int) -> Array:
    array = np.asarray(value)
    return np.full(channels, array) if array.ndim == 0 else array
