"""A source's product or sum without its rounding errors, and a bound on those errors.

The inputs, weights, bias and operator are the source's own. The importer only proposes the `Units`
to count them in, and a value that is not a whole number of those is never excused. So no mistake
of the importer's can appear on both sides of a comparison.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import prod

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.importers.qonnx.nodes import OnnxNode

ROUNDOFF = 2.0**-24  # of one float32 operation, relative to its result
SLACK = 8 * ROUNDOFF  # how far the few operations that scale an integer may move it


@dataclass(frozen=True, eq=False)
class Terms:
    """A value is `unit * ratio * (n - zero)` for a whole n. Each broadcasts against a frame."""

    unit: float | Array
    ratio: Array
    zero: Array
    reach: Array  # the greatest magnitude of a value

    def count(self, x: Array) -> tuple[Array, Array, Array]:
        """`x` in units, how far it strays from that, and the frames in which it is near enough."""
        terms = (np.rint(x / (self.unit * self.ratio) + self.zero) - self.zero) * self.ratio
        stray = np.abs(terms * self.unit - x)
        near = stray <= 3 * SLACK * np.maximum(self.reach, np.abs(x))
        return terms, stray, near.reshape(len(x), -1).all(axis=1)


@dataclass(frozen=True, eq=False)
class Units(Terms):
    """For a product, whose weights are `step * m` for whole m."""

    step: Array  # for each output channel
    group_unit: Array  # for each output channel, the `unit` of the channels that it adds up
    binary: bool  # a claim that float32 rounds no sum below 2 ** 24 steps


@dataclass(frozen=True, eq=False)
class FloatProduct:
    """`factor * operator(x, weights) + bias`. The weights have their output channel first."""

    operator: Callable[[Array, Array], Array]
    weights: Array
    bias: Array  # float32, and broadcasts against the result
    factor: float = 1.0

    @classmethod
    def of(cls, node: OnnxNode) -> "FloatProduct":
        weights, bias = node.constant(1), node.constant(2, 0)
        if node.op == "Conv":
            return cls(partial(_convolve, node), weights, per_channel(bias, weights))
        return cls(
            lambda x, rows: np.tensordot(x, rows, (-1, 1)),
            weights if node.attribute("transB") else weights.T,
            bias * np.float32(node.attribute("beta", 1)),
            node.attribute("alpha", 1.0),
        )

    def exact(self, x: Array, units: Units) -> tuple[Array, Array]:
        """The sums, rounded only once they are whole, and how far float32's can lie from them.

        In any order, with or without fused multiply-adds, n float32 operations move a sum by at
        most n * u / (1 - n * u) of the sum of its terms' magnitudes, where u is `ROUNDOFF`. The
        bound is negative where `units` do not hold.
        """
        real = self.weights.astype(np.float64)
        step = units.step.reshape(-1, *[1] * (real.ndim - 1))
        weights = np.rint(real / step)
        whole = np.all(np.abs(weights * step - real) <= SLACK / 2 * np.abs(real))
        terms, stray, near = units.count(x)

        scale = per_channel(units.step * units.group_unit * self.factor, real)
        sums = (self.operator(terms, weights) * scale).astype(np.float32) + self.bias
        # Beside the terms: the bias, Gemm's two factors, and the rounding of the exact sum itself.
        spent = (real[0].size + 5) * ROUNDOFF + 2 * SLACK
        sizes = np.abs(terms) + stray * (2 / spent / units.unit)
        size = self.operator(sizes, np.abs(weights)) * np.abs(scale) + np.abs(self.bias)
        bound = size * (spent / (1 - spent) if spent < 0.5 else 0)
        if units.binary:
            bound[size < np.abs(scale) / ROUNDOFF] = 0
        bound[~(whole & near)] = -1
        return sums, bound


def exact_sum(node: OnnxNode, data: Sequence[Array], terms: Sequence[Terms]) -> tuple[Array, Array]:
    """As `FloatProduct.exact`, for an `Add` or `Sub` of two tensors that share a unit."""
    (a, a_stray, a_near), (b, b_stray, b_near) = map(Terms.count, terms, data)
    sums = {"Add": np.add, "Sub": np.subtract}[node.op](a, b) * terms[0].unit
    # The source rounds its sum once, and so do we.
    bound = (a_stray + b_stray) * (1 + SLACK) + 3 * ROUNDOFF * np.abs(sums)
    bound[~(a_near & b_near)] = -1
    return sums.astype(np.float32), bound


def exact_pool(node: OnnxNode, x: Array, given: Terms) -> tuple[Array, Array]:
    """As `FloatProduct.exact`, for an average or a sum over pixels."""
    terms, stray, near = given.count(x)
    taps, parts = pooled(node, np.ones_like(x[:1])), divisors_of(node)
    unit = pooled(node, np.broadcast_to(given.unit, x[:1].shape), np.maximum)
    sums = pooled(node, terms) * (unit / parts)
    spent = (taps + 3) * ROUNDOFF
    bound = (pooled(node, stray) + pooled(node, np.abs(x)) * spent) / (1 - spent) / parts
    bound[~near] = -1
    return sums.astype(np.float32), bound


def divisors_of(node: OnnxNode) -> Array:
    """What an average divides each of a frame's sums by."""
    ones = np.ones((1, *node.in_shape), np.float32)
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.rint(pooled(node, ones) / node(ones)), nan=1))


def pooled(node: OnnxNode, x: Array, merge: np.ufunc = np.add) -> Array:
    """Each window of a pooling, or the axes of a reduction, merged in float64."""
    x = x.astype(np.float64)
    if kernel := node.attribute("kernel_shape"):
        return np.moveaxis(reduce(merge, _taps(node, x, kernel)), -1, 1)
    return np.asarray(merge.reduce(x, tuple(a + 1 for a in node.axes))).reshape(-1, *node.shape)


def per_channel(values: Array, weights: Array) -> Array:
    """One value for each output channel, shaped to broadcast against the product's result."""
    return values.reshape(-1, *[1] * (weights.ndim - 2))


def _convolve(node: OnnxNode, x: Array, weights: Array) -> Array:
    """ONNX's `Conv` as specified. onnxruntime has none in float64."""
    groups, kernel = node.attribute("group", 1), weights.shape[2:]
    matrices = weights.reshape(groups, -1, weights.shape[1], prod(kernel)).transpose(3, 0, 2, 1)
    sums = sum(
        seen.reshape(-1, groups, len(matrix[0])).swapaxes(0, 1) @ np.ascontiguousarray(matrix)
        for seen, matrix in zip(_taps(node, x, kernel), matrices, strict=True)
    )
    return np.moveaxis(np.swapaxes(sums, 0, 1).reshape(len(x), *node.shape[1:], -1), -1, 1)


def _taps(node: OnnxNode, x: Array, sizes: Sequence[int]) -> Iterator[Array]:
    """What each tap of a kernel sees, with the channels last and zeros for padding."""
    kernel, out = np.array(sizes), np.array(node.shape[1:])
    stride, dilation = (
        np.array(node.attribute(name, [1] * len(kernel))) for name in ("strides", "dilations")
    )
    padding = np.maximum((out - 1) * stride + (kernel - 1) * dilation + 1 - x.shape[2:], 0)
    before = {
        "SAME_UPPER": padding // 2,
        "SAME_LOWER": padding - padding // 2,
        "VALID": 0 * padding,
    }.get(node.attribute("auto_pad"), node.attribute("pads", 0 * padding)[: len(kernel)])
    maps = np.pad(np.moveaxis(x, 1, -1), [(0, 0), *zip(before, padding, strict=True), (0, 0)])
    for tap in np.ndindex(*kernel):
        first = dilation * tap
        yield maps[:, *map(slice, first, first + (out - 1) * stride + 1, stride)]
