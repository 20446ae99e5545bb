"""A quantizer on integers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import Bools, DataType, Ints
from popcheck.model.errors import InputError, at_most
from popcheck.model.layers.base import UnaryLayer, keep, per_channel

MOST_COMPARATORS = 15  # more steps than these are not worth comparing with one by one


@dataclass(frozen=True, eq=False)
class Threshold(UnaryLayer):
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
        at_most(self.out_type.steps, 2**limits.ACTIVATION_BITS - 1, "thresholds", "use fewer bits")
        if self.in_type.bipolar:
            raise InputError("thresholds cannot take a bipolar input; use BINARY")
        keep(self, "values", np.asarray(self.values), (None, self.out_type.steps))
        wide = self.values.astype(np.float64)
        clipped = np.sort(np.clip(wide, self.value_type.lo, self.value_type.hi))
        keep(self, "values", self.value_type.check(clipped, "thresholds"), clipped.shape)
        descending = per_channel(self.descending, self.in_len).astype(bool)
        keep(self, "descending", descending, (self.in_len,))

    @property
    def value_type(self) -> DataType:
        return DataType(self.in_type.lo, self.in_type.hi + 1)

    @property
    def in_len(self) -> int:
        return len(self.values)

    @property
    def out_len(self) -> int:
        return len(self.values)

    @property
    def _counter(self) -> np.dtype[Any]:
        return DataType(0, self.out_type.hi - self.out_type.lo).storage

    @cached_property
    def _counts(self) -> Ints | None:
        """Per channel, the count from just under the first value on. None if too many to list."""
        above = self.values - self.values[:, :1].astype(np.int64) + 1
        if (width := int(above.max()) + 1) * self.in_len > 2**22:
            return None
        runs = np.diff(above, prepend=0, append=width).ravel()
        counts = np.tile(np.arange(above.shape[1] + 1, dtype=self._counter), self.in_len)
        return counts.repeat(runs).reshape(self.in_len, width)

    def __call__(self, x: Ints) -> Ints:
        out = self.out_type
        count = np.zeros(x.shape, self._counter)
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
