"""The products of a grouped or depthwise convolution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import at_most
from popcheck.model.layers.base import UnaryLayer, keep
from popcheck.model.products import exact_float, product_type


@dataclass(frozen=True, eq=False)
class Grouped(UnaryLayer):
    """Each group of a window's channels has its own rows, and each row gives an exact dot product.

    A window is (tap, group, channel in the group), and the output is (group, row).

    >>> layer = Grouped(np.array([1, 2, 0, 3]).reshape(2, 1, 2, 1), DataType(0, 3), DataType(0, 1))
    >>> layer(np.array([[1, 1, 1, 0]])).tolist()
    [[3, 0]]
    """

    weights: Ints  # groups x rows x taps x channels in a group
    weight_type: DataType
    in_type: DataType
    origin: str = ""

    def __post_init__(self) -> None:
        at_most(np.size(self.weights), limits.LAYER_WEIGHTS, "weights", "split the layer")
        keep(self, "weights", self.weight_type.check(self.weights, "weights"), (None,) * 4)

    @property
    def in_len(self) -> int:
        return int(self.weights[:, 0].size)

    @property
    def out_len(self) -> int:
        return int(self.weights[:, :, 0, 0].size)

    @cached_property
    def out_type(self) -> DataType:
        return product_type(self.weight_type, self.in_type, self.weights[0, 0].size)

    def __call__(self, x: Ints) -> Ints:
        (groups, rows, taps, width), kind = self.weights.shape, exact_float(self.out_type)
        windows = x.reshape(len(x), taps, groups, width).transpose(2, 0, 1, 3)
        matrices = self.weights.reshape(groups, rows, -1).swapaxes(1, 2).astype(kind)
        sums = windows.astype(kind, order="C").reshape(groups, len(x), taps * width) @ matrices
        return sums.swapaxes(0, 1).astype(self.out_type.storage).reshape(len(x), self.out_len)
