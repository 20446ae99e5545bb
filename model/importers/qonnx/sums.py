"""A float `MatMul`, `Gemm` or `Conv` as integer sums."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints, narrowest_type
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.importers.qonnx.exact import SLACK, Units
from popcheck.model.importers.qonnx.grid import Grid
from popcheck.model.importers.qonnx.nodes import OnnxNode
from popcheck.model.layers.grouped import Grouped
from popcheck.model.layers.matvec import MatVec
from popcheck.model.numbers import fewest_steps

_WEIGHT_BITS = 16


@dataclass(frozen=True, eq=False)
class Columns:
    """A grid as the columns of a product meet it. Each array is groups x taps x channels."""

    grid: Grid
    ratio: Array  # of each scale to its group's `unit`
    zero: Array
    unit: Array  # by group

    @classmethod
    def of(cls, grid: Grid, groups: int, taps: int, width: int) -> "Columns | None":
        """None unless each group's scales are whole multiples of its least."""
        scale, zero = (
            np.resize(a, (taps, groups, width)).swapaxes(0, 1) for a in (grid.scale, grid.zero)
        )
        unit = np.abs(scale).min(axis=(1, 2), keepdims=True)
        ratio = np.rint(scale / unit)
        even = np.abs(ratio * unit - scale) <= SLACK * np.abs(scale)
        fits = even.all() and np.abs(ratio).max() < 2**_WEIGHT_BITS
        return cls(grid, ratio, zero, unit.ravel()) if fits else None


@dataclass(frozen=True, eq=False)
class Sums:
    """`layer`'s sums are the source's, once `steps` have scaled them and added the bias."""

    layer: MatVec | Grouped
    columns: Columns
    scale: Array  # of each row's sum
    bias: Array
    binary: bool  # whether every term is exactly a whole multiple of a power of two, `scale`

    @property
    def steps(self) -> list[Step]:
        layer, groups = self.layer, len(self.columns.unit)
        weights = layer.weights.reshape(groups, layer.out_len // groups, -1)
        shift: Array = (weights @ self.columns.zero.reshape(groups, -1, 1)).ravel()
        scale = self.scale
        if isinstance(layer, MatVec) and layer.xnor:
            # A popcount p stands for the dot product 2 * p - columns.
            shift, scale = (shift + layer.in_len) / 2, 2 * scale
        steps = [Step("float64"), Step("sub", shift), Step("mul", scale), Step("float32")]
        return [*steps, Step("add", self.bias)] if self.bias.any() else steps

    def units(self, channels: Ints, step: Array) -> Units:
        """`channels` is the hardware's column for each of the source's, and `step` its weights'."""
        grid, (groups, _, width) = self.columns.grid, self.columns.ratio.shape
        scale, zero, reach = (a[channels % len(a)] for a in (grid.scale, grid.zero, grid.reach))
        unit = self.columns.unit[channels // width % groups]
        by_row = self.columns.unit.repeat(len(step) // groups)
        return Units(unit, np.rint(scale / unit), zero, reach, step, by_row, self.binary)


def integer_weights(node: OnnxNode) -> tuple[Array, Array]:
    """Whole weights as rows x columns, with a convolution's channels fastest, and row scales."""

    def rows(values: Array) -> Array:
        if node.op == "Conv":
            return np.moveaxis(values, 1, -1).reshape(len(values), -1).astype(np.float64)
        return (values if node.attribute("transB") else values.T).astype(np.float64)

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
        if peak.max():
            yield np.full(len(real), _own_step(real)), _WEIGHT_BITS
            steps = list(takewhile(np.isfinite, map(_own_step, real)))
            yield np.resize([*steps, np.nan], len(real)), _WEIGHT_BITS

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


def _own_step(weights: Array) -> float:
    """The widest of which all are whole multiples. NaN if there is none."""
    peak = np.abs(weights).max() or 1.0
    count = fewest_steps(weights / peak, 2**_WEIGHT_BITS - 1, SLACK / 2)
    return float(peak / count) if count else np.nan


def sums_of(
    node: OnnxNode, ints: Array, scale: Array, bias: Array, columns: Columns, dtype: DataType
) -> Sums:
    """The integer layer for rows of weights in hardware order, on inputs of `dtype`."""
    grid, (groups, taps, width) = columns.grid, columns.ratio.shape
    weights = ints.reshape(groups, -1, taps, width) * columns.ratio[:, None]
    unit, alpha = columns.unit.repeat(len(ints) // groups), node.attribute("alpha", 1.0)
    step, scale = scale.min(), scale * unit * alpha
    if not np.all(np.isfinite(bias)) or not np.all(np.isfinite(scale)):
        raise InputError("has an infinite bias or scale; train and export again")
    binary = (
        np.all(np.frexp([*unit, alpha, *scale])[0] == 0.5)
        and not np.any(node.constant(1) % step)
        and not np.any(bias % scale)
        and not (grid.error or np.any(grid.zero % 1) or np.any(grid.scale % unit.min()))
    )
    layer: MatVec | Grouped
    if groups > 1:
        layer = Grouped(weights, narrowest_type(weights), dtype, node.name)
    else:
        layer = MatVec(weights.reshape(ints.shape), narrowest_type(weights), dtype, None, node.name)
    return Sums(layer, columns, scale, bias, bool(binary))
