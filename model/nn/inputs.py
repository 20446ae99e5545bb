"""Input codes: how the host turns real inputs into the hardware's integers."""

from math import prod

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from popcheck.model.datatypes import BINARY, BIPOLAR, Array, DataType
from popcheck.model.errors import InputError
from popcheck.model.io.settings import at_least
from popcheck.model.nn.export import Export, Exportable, to_numpy
from popcheck.model.nn.quant import straight_through


def _spread(values: ArrayLike, shape: tuple[int, ...], what: str) -> Tensor:
    try:
        return torch.from_numpy(np.broadcast_to(np.asarray(values, np.float32), shape).copy())
    except ValueError:
        raise InputError(f"{what} of shape {np.shape(values)} do not fit {shape}") from None


class Thermometer(Exportable):
    """One bit for each threshold that an input has reached. A tie counts.

    `thresholds` is a list that all inputs share, or an array of bits x `shape`. The bits multiply
    the first axis: 3 thresholds turn 1 x 28 x 28 into 3 x 28 x 28. A threshold of infinity is
    left out, so inputs can differ in their number of bits; the output is then flat.
    """

    thresholds: Tensor
    reads: Tensor  # the input behind each bit

    def __init__(
        self, shape: int | tuple[int, ...], thresholds: ArrayLike, out_type: DataType = BIPOLAR
    ) -> None:
        super().__init__()
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        cuts = np.atleast_1d(thresholds)
        at_least(1, shape=self.shape, bits=len(cuts))
        if out_type not in (BINARY, BIPOLAR):
            raise InputError(f"a thermometer gives BINARY or BIPOLAR bits, not {out_type}")
        if cuts.ndim == 1:
            cuts = cuts.reshape(-1, *[1] * len(self.shape))
        every = _spread(cuts, (len(cuts), *self.shape), "thresholds").flatten()
        kept = (every != torch.inf).nonzero()[:, 0]
        if not len(kept):
            raise InputError("a thermometer has no thresholds; check that the inputs vary")
        self.register_buffer("thresholds", every[kept])
        self.register_buffer("reads", kept % prod(self.shape))
        whole = len(kept) == len(every)
        self.out_shape = (len(cuts) * self.shape[0], *self.shape[1:]) if whole else (len(kept),)
        self.out_type = out_type

    @property
    def in_shape(self) -> tuple[int, ...]:
        return self.shape

    def forward(self, x: Tensor) -> Tensor:
        x = x.float().flatten(1).T.contiguous().index_select(0, self.reads).T
        bits = (x >= self.thresholds).float()
        if self.out_type.bipolar:
            bits = bits.mul_(2).sub_(1)
        if x.requires_grad:  # from a front end, whose outputs are normalised
            bits = straight_through(bits, nn.functional.hardtanh(x - self.thresholds))
        return bits.reshape(len(x), *self.out_shape)

    def export(self, into: Export) -> None:
        cuts, reads = to_numpy(self.thresholds), to_numpy(self.reads)
        if into.span is None:
            margin = np.abs(cuts) / 2 + 0.5
            low, high = np.zeros((2, len(into.order)))
            low[reads] = high[reads] = cuts
            np.minimum.at(low, reads, cuts - margin)
            np.maximum.at(high, reads, cuts + margin)
            into.span = low, high
        into.host("float32")
        if not np.array_equal(into.order[reads], np.arange(len(into.order))):
            into.host("take", into.order[reads])
        into.host("sign" if self.out_type.bipolar else "reaches", cuts)
        into.shape, into.dtype = self.out_shape, self.out_type
        into.order = np.arange(prod(self.out_shape))


def quantile_thresholds(x: Array, bits: int) -> Array:
    """Up to `bits` thresholds for each input, which cut the frames `x` into equal parts.

    An input that is mostly at its least value spends them on the rest. One with few distinct values
    gets fewer, and infinity fills the gaps.
    """
    at_least(1, bits=bits)
    cuts = np.full((bits, x[0].size), np.inf, np.float32)
    for at, column in enumerate(x.reshape(len(x), -1).T):
        values = np.sort(column.astype(np.float32))
        rest = values[values > values[0]]
        start = 0 if len(rest) * (bits + 1) <= len(values) * bits else 1
        picks = np.arange(start, bits + start) * len(rest) // (bits + start)
        found = np.unique(rest[picks]) if len(rest) else rest
        cuts[: len(found), at] = found
    return cuts.reshape(bits, *x.shape[1:])


class Uniform(Exportable):
    """An unsigned code of `bits` bits: `low` gives 0, `high` the greatest, and halves round up."""

    low: Tensor
    gain: Tensor

    def __init__(
        self, shape: int | tuple[int, ...], bits: int, low: ArrayLike = 0.0, high: ArrayLike = 1.0
    ) -> None:
        super().__init__()
        self.shape = self.out_shape = (shape,) if isinstance(shape, int) else tuple(shape)
        at_least(1, shape=self.shape, bits=bits)
        if bits > 16:
            raise InputError(f"an input code has at most 16 bits, got {bits}")
        self.out_type = DataType.of(bits)
        self.register_buffer("low", _spread(low, self.shape, "low values"))
        span = _spread(high, self.shape, "high values") - self.low
        if not (span > 0).all():
            raise InputError("high must be above low for every input")
        self.register_buffer("gain", self.out_type.hi / span)

    @property
    def in_shape(self) -> tuple[int, ...]:
        return self.shape

    def forward(self, x: Tensor) -> Tensor:
        scaled = (x.float().reshape(len(x), *self.shape) - self.low) * self.gain
        scaled = scaled.clamp(0, self.out_type.hi)
        return straight_through((scaled + 0.5).floor(), scaled)

    def export(self, into: Export) -> None:
        low, gain = to_numpy(self.low).ravel(), to_numpy(self.gain).ravel()
        if into.span is None:
            into.span = low, low + self.out_type.hi / gain
        into.reorder(np.arange(prod(self.shape)))
        into.host("float32")
        into.host("sub", low)
        into.host("mul", gain)
        for op, operand in (("max", 0), ("min", self.out_type.hi), ("add", 0.5)):
            into.host(op, np.float32(operand))
        into.host("floor")
        into.shape, into.dtype = self.shape, self.out_type
