"""A matrix times a vector, for dense layers and convolutions alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, DataType, Ints
from popcheck.model.errors import InputError, at_most
from popcheck.model.layers.base import UnaryLayer, keep
from popcheck.model.layers.threshold import Threshold
from popcheck.model.products import Product, product_type


@dataclass(frozen=True, eq=False)
class MatVec(UnaryLayer):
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
        keep(self, "weights", self.weight_type.check(self.weights, "weights"), (None, None))
        sums, threshold = self.sum_type, self.threshold
        if threshold:
            most = 2**limits.THRESHOLD_BITS - 1
            at_most(threshold.out_type.steps, most, "thresholds", "give them a layer of their own")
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
        return product_type(self.weight_type, self.in_type, self.in_len)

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
