"""A float `MatMul`, `Gemm` or `Conv` as integer sums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints, narrowest_type
from popcheck.model.errors import InputError
from popcheck.model.host import Step, run_steps
from popcheck.model.importers.qonnx.exact import SLACK, Units
from popcheck.model.importers.qonnx.nodes import OnnxNode
from popcheck.model.layers.matvec import MatVec

_WEIGHT_BITS = 16
_TABLE_VALUES = 2**22
_ZERO_STEP = 2.0**-26  # far finer than float32 sees, yet float64 adds multiples of it exactly


@dataclass(frozen=True, eq=False)
class Grid:
    """In each channel, the integer n stands for `scale * (n - zero)`, to within `error`."""

    scale: Array
    zero: Array
    error: float

    @classmethod
    def of(cls, steps: Sequence[Step], dtype: DataType, channels: int) -> "Grid":
        """The grid that `steps` put the values of `dtype` on. Refused if they are not on one."""
        count = min(dtype.steps + 1, max(256, _TABLE_VALUES // channels))
        ints = dtype.lo + dtype.step * np.linspace(0, dtype.steps, count).round()[:, None]
        with np.errstate(all="ignore"):
            real = run_steps(steps, np.repeat(ints, channels, axis=1)).astype(np.float64)
            scale = (real[-1] - real[0]) / (dtype.hi - dtype.lo)
            zero = np.rint((dtype.lo - real[0] / scale) / _ZERO_STEP) * _ZERO_STEP
            allowed = SLACK * np.abs(real).max(axis=0)
            # A whole zero point is recovered exactly, since padding must be that integer.
            whole = np.rint(zero)
            far = np.abs(ints - whole).argmax(axis=0)
            refit = real[far, np.arange(channels)] / (ints[far, 0] - whole)
            fits = np.abs(refit * (ints - whole) - real).max(axis=0) <= allowed
            scale, zero = np.where(fits, refit, scale), np.where(fits, whole, zero)
            error = np.abs(scale * (ints - zero) - real).max(axis=0)
        if not np.all(error <= allowed):
            raise InputError("its input is not evenly spaced; put a quantizer right before it")
        return cls(scale, zero, float(error.max()))

    def reach(self, dtype: DataType) -> Array:
        """In each channel, the greatest magnitude that an integer stands for."""
        far = np.maximum(np.abs(dtype.lo - self.zero), np.abs(dtype.hi - self.zero))
        return np.asarray(np.abs(self.scale) * far)

    def integer_for(self, value: Array) -> Ints:
        ints = np.rint(self.zero + value / self.scale)
        if np.any(np.abs(self.scale * (ints - self.zero) - value) > SLACK * abs(value)):
            raise InputError(
                f"pads with {value[0]:g}, which no integer of its input stands for; use a whole "
                "zero point, put a quantizer right before it, or remove the padding"
            )
        return np.asarray(ints, np.int64)


@dataclass(frozen=True, eq=False)
class Sums:
    """`layer`'s sums are the source's, once `steps` have scaled them and added the bias."""

    layer: MatVec
    grid: Grid  # one entry for each column, or one for all
    scale: Array  # of each row's sum
    bias: Array
    binary: bool  # whether every term is exactly a whole multiple of a power of two, `scale`

    @property
    def steps(self) -> list[Step]:
        layer = self.layer
        offset = layer.weights @ np.resize(self.grid.zero, layer.in_len)
        # A popcount p stands for the dot product 2 * p - columns.
        shift = (offset + layer.in_len) / 2 if layer.xnor else offset
        scale = self.scale * (1 + layer.xnor)
        steps = [Step("float64"), Step("sub", shift), Step("mul", scale), Step("float32")]
        return [*steps, Step("add", self.bias)] if self.bias.any() else steps

    def units(self, channels: Ints, step: Array) -> Units:
        """`channels` is the hardware's column for each of the source's, and `step` its weights'."""
        parts = self.grid.scale, self.grid.zero, self.grid.reach(self.layer.in_type)
        scale, zero, reach = (part[channels % len(part)] for part in parts)
        unit = float(np.abs(scale).min())
        return Units(unit, np.rint(scale / unit), zero, reach, step, self.binary)


def integer_weights(node: OnnxNode) -> tuple[Array, Array]:
    """Whole weights as rows x columns, with a convolution's channels fastest, and row scales."""

    def rows(values: Array) -> Array:
        if node.op == "Conv":
            return np.moveaxis(values, 1, -1).reshape(len(values), -1).astype(np.float64)
        return (values if node.attribute("transB") else values.T).astype(np.float64)

    if node.attribute("group", 1) != 1:
        raise InputError("grouped and depthwise convolutions are not supported; use groups=1")
    if node.op != "Conv" and node.constant(1).ndim != 2:
        raise InputError(f"has weights of shape {node.constant(1).shape}; use one matrix")
    real = rows(node.constant(1))
    if not np.all(np.isfinite(real)):
        raise InputError("has infinite weights; train and export again")

    def candidates() -> Iterator[tuple[Array, int]]:
        if node.weight_scale is not None:
            yield np.abs(rows(node.weight_scale)).min(axis=1), _WEIGHT_BITS
        yield np.ones(len(real)), _WEIGHT_BITS
        # Weights whose quantizer was folded away. A finer grid would fit float weights by chance.
        peak = np.abs(real).max(axis=1)
        yield np.where(real == 0, peak.max() or 1, np.abs(real)).min(axis=1), 8
        finest = np.frexp(peak.max())[1] - 8
        yield from ((np.full(len(real), 2.0 ** (finest + 7 - bits)), 8) for bits in range(8))

    for scale, bits in candidates():
        with np.errstate(all="ignore"):
            ints = np.rint(real / scale[:, None])
            exact = np.all(np.abs(ints * scale[:, None] - real) <= SLACK / 2 * np.abs(real))
        if exact and np.abs(ints).max() < 2**bits:
            return ints, scale
    raise InputError(
        "has float weights, or more than one scale in an output channel; quantize the weights, "
        "with a whole zero point and a scale for the tensor or for each output channel"
    )


def sums_of(
    node: OnnxNode, ints: Array, scale: Array, bias: Array, grid: Grid, dtype: DataType
) -> Sums:
    """The integer layer for weights in hardware order, on inputs of `dtype` that lie on `grid`."""
    unit = np.abs(grid.scale).min()
    ratio = np.rint(grid.scale / unit)
    ints = ints * np.resize(ratio, ints.shape[1])
    uneven = np.any(np.abs(ratio * unit - grid.scale) > SLACK * np.abs(grid.scale))
    if uneven or np.abs(ints).max() >= 2**_WEIGHT_BITS:
        raise InputError(
            "adds up channels that have different scales; give its input one scale for the tensor"
        )
    step, scale = scale.min(), scale * unit * node.attribute("alpha", 1.0)
    if not np.all(np.isfinite(bias)) or not np.all(np.isfinite(scale)):
        raise InputError("has an infinite bias or scale; train and export again")
    binary = (
        np.all(np.frexp([unit, node.attribute("alpha", 1.0), *scale])[0] == 0.5)
        and not np.any(node.constant(1) % step)
        and not np.any(bias % scale)
        and not (grid.error or np.any(grid.zero % 1) or np.any(grid.scale % unit))
    )
    layer = MatVec(ints, narrowest_type(ints), dtype, origin=node.name)
    return Sums(layer, grid, scale, bias, bool(binary))
