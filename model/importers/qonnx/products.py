"""A `MatMul`, `Gemm` or `Conv` on a tensor's integers."""

from collections.abc import Mapping
from math import gcd, prod

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.importers.qonnx import layout, windows
from popcheck.model.importers.qonnx.nodes import OnnxGraph, OnnxNode
from popcheck.model.importers.qonnx.periods import fitted
from popcheck.model.importers.qonnx.sums import Columns, integer_weights, sums_of
from popcheck.model.importers.qonnx.tensors import Tap, Tensor
from popcheck.model.numbers import divisors


def multiply(node: OnnxNode, tensor: Tensor, graph: OnnxGraph, orders: Mapping[str, Ints]) -> None:
    """`orders` are those of the tensors so far."""
    ints, step = integer_weights(node)
    bias = np.resize(node.constant(2, 0) * np.float32(node.attribute("beta", 1)), len(ints))
    if node.op == "Conv":
        windows.take_map(node, tensor)
        kernel, order = node.constant(1).shape[2:], layout.channel_fastest(node.shape)
        groups, taps = node.attribute("group", 1), prod(kernel)
        channels = np.arange(tensor.channels).reshape(-1, *[1] * len(kernel))
    else:
        if not layout.dense(tensor.order, len(ints)):
            tensor.arrange(node, layout.plain(node.in_shape), node.in_shape[-1])
        columns, order = layout.dense(tensor.order, len(ints)) or (ints, ints)
        tensor.pending, channels = fitted(tensor.pending, len(columns)), columns.argsort()
        ints, groups, taps = _in_groups(ints[:, columns], node, graph)
    sizes = groups, taps, ints.shape[1] // taps
    if not (found := Columns.of(grid := tensor.grid(node), *sizes)):
        tensor.blame(
            lambda steps: bool((each := tensor.grid_of(steps)) and Columns.of(each, *sizes)),
            node,
            "has a different scale for each channel",
        )
    if node.op == "Conv":
        windows.slide(node, tensor, grid, kernel)
    rows = np.arange(len(ints))
    if order.size == len(ints) and groups == 1:
        # The rows of a layer that runs once a frame can come in whatever order suits the next.
        order, _ = layout.plan(node.shape, graph.following(node.gives))
        if (needed := layout.matching(node, graph, orders)) is not None:
            order = needed
        rows = order.ravel().argsort()
    assert tensor.dtype
    sums = sums_of(node, ints[rows], step[rows], bias[rows], found, tensor.dtype)
    tensor.add(sums.layer)
    tensor.made.taps[node] = Tap(tensor.name, tensor.name, order, units=sums.units(channels, step))
    tensor.order, tensor.channels = order, len(ints)
    tensor.restart(node, sums.steps, raw=True)


def _in_groups(weights: Array, node: OnnxNode, graph: OnnxGraph) -> tuple[Array, int, int]:
    """Rows of weights without other groups' zeros, the groups, and the taps.

    FINN writes a depthwise convolution as an `Im2Col` and a matrix that is mostly zeros.
    """
    before = graph.makers.get(node.reads[0])
    if before and before.op == "Im2Col" and before.attribute("depthwise"):
        channels = before.in_shape[-1]
        for groups in reversed(divisors(gcd(len(weights), channels))):
            blocks = weights.reshape(groups, len(weights) // groups, -1, groups, channels // groups)
            own = blocks[np.arange(groups), :, :, np.arange(groups)]
            if np.count_nonzero(own) == np.count_nonzero(weights):
                return own.reshape(len(weights), -1), groups, own.shape[2]
    return weights, 1, 1
