"""Nodes that slide over a map, pool it or pick from it."""

from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import BINARY, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.importers.qonnx import layout
from popcheck.model.importers.qonnx.exact import Terms, divisors_of
from popcheck.model.importers.qonnx.grid import Grid
from popcheck.model.importers.qonnx.nodes import OnnxGraph, OnnxNode
from popcheck.model.importers.qonnx.periods import fit, fitted, repeat_every, turns
from popcheck.model.importers.qonnx.tensors import Tap, Tensor
from popcheck.model.layers.sum_pool import SumPool
from popcheck.model.layers.window import Window


def take_map(node: OnnxNode, tensor: Tensor) -> None:
    """Have the tensor arrive pixel by pixel, with the same steps for each."""
    tensor.arrange(node, layout.streamed(tensor.order), len(tensor.order))
    tensor.channels = len(tensor.order)
    tensor.pending = fitted(tensor.pending, tensor.channels)


def slide(node: OnnxNode, tensor: Tensor, grid: Grid, kernel: tuple[int, ...]) -> Window:
    """List the windows of a convolution or an average. Their own padding stands for zero."""
    assert tensor.dtype
    window, pads_itself = layout.window(node, tensor.order, kernel, tensor.dtype)
    value = np.zeros(1) if tensor.pad_value is None else tensor.pad_value
    if pads_itself and value.any():
        raise InputError("pads with zero after a Pad with another value; keep one of the two")
    _add_window(tensor, window, grid, value)
    tensor.pad_value = None
    return window


def _add_window(tensor: Tensor, window: Window, grid: Grid, value: np.ndarray) -> None:
    if any(window.padding):
        tensor.add(replace(window, fill=np.resize(grid.integer_for(value), window.shape[2])))
    elif window.out_len != window.in_len or (window.taps > 1 and window.out_shape != (1, 1)):
        tensor.add(window)


def im2col(node: OnnxNode, tensor: Tensor) -> None:
    height, width, channels = node.in_shape
    tensor.arrange(node, layout.plain(node.in_shape), channels)
    tensor.channels, tensor.pending = channels, fitted(tensor.pending, channels)
    grid = tensor.grid(node)
    assert tensor.dtype
    window = Window(
        (height, width, channels),
        node.attribute("kernel_size"),
        tensor.dtype,
        node.attribute("stride"),
        node.attribute("dilations", (1, 1)),
        node.attribute("pad_amount", (0, 0, 0, 0)),
        origin=node.name,
    )
    _add_window(tensor, window, grid, np.array([node.attribute("pad_value", 0)]))
    tensor.order, tensor.channels = layout.plain(node.shape), node.shape[-1]


def max_pool(node: OnnxNode, tensor: Tensor) -> None:
    pads_itself = False
    if node.op == "MaxPool":
        take_map(node, tensor)
        kernel, order = node.attribute("kernel_shape"), layout.channel_fastest(node.shape)
        window, pads_itself = layout.window(node, tensor.order, kernel, tensor.dtype or BINARY)
    else:
        taps, order = _take_axes(node, tensor)
        window = Window((1, taps, tensor.channels), (1, taps), BINARY)
    if tensor.pad_value is not None:
        if tensor.raw or pads_itself:
            raise InputError("follows a Pad; use the pooling's own padding alone")
        fill = tensor.grid(node).integer_for(tensor.pad_value)
        tensor.add_pool(node, window, tensor.pending, np.resize(fill, tensor.channels))
    elif tensor.raw or turns(tensor.pending):
        tensor.pools = [*tensor.pools, (node, window, len(tensor.pending))]
    else:
        tensor.add_pool(node, window, tensor.pending)
    tensor.order, tensor.pad_value = order, None


def sum_pool(node: OnnxNode, tensor: Tensor) -> None:
    """An average's divisor joins the steps that are left to the next quantizer."""
    if node.op == "AveragePool":
        take_map(node, tensor)
        grid, order = tensor.grid(node, tensor.channels), layout.channel_fastest(node.shape)
        at: Ints = np.arange(tensor.channels).reshape(-1, *[1] * (tensor.order.ndim - 1))
        taps = slide(node, tensor, grid, node.attribute("kernel_shape")).taps
    else:
        taps, order = _take_axes(node, tensor)
        grid, at = tensor.grid(node, tensor.channels), tensor.order % tensor.channels
    assert tensor.dtype
    tensor.add(SumPool(taps, tensor.channels, tensor.dtype, node.name))
    size = layout.to_hardware(divisors_of(node), order)[0]
    scale = np.resize(grid.scale, len(size)) / size
    scale = scale if (same := repeat_every(scale, tensor.channels)) is None else same
    steps = [Step("float64"), Step("sub", taps * grid.zero), Step("mul", scale), Step("float32")]
    tensor.order = order
    tensor.restart(node, steps, raw=True)
    terms = Terms(np.abs(grid.scale[at]), np.sign(grid.scale[at]), grid.zero[at], grid.reach[at])
    tensor.made.taps[node] = Tap(tensor.name, tensor.name, order, terms=[terms])


def _take_axes(node: OnnxNode, tensor: Tensor) -> tuple[int, Ints]:
    """Have the tensor arrive as (tap, channel). Gives the taps, and the result's order."""
    found, axes = layout.reduced(tensor.order, node.axes), node.axes
    if not found or fit(tensor.pending, found[1]) is None:
        front = np.moveaxis(tensor.order, axes, range(len(axes)))
        order = np.moveaxis(layout.plain(front.shape), range(len(axes)), axes)
        tensor.arrange(node, order, int(np.prod(front.shape[len(axes) :])))
        found = layout.reduced(order, axes)
    assert found
    taps, tensor.channels, order = found
    tensor.pending = fitted(tensor.pending, tensor.channels)
    return taps, order.reshape(node.shape)


def pick(node: OnnxNode, tensor: Tensor, graph: OnnxGraph) -> None:
    """The result keeps the channels where they were, unless a later node wants them elsewhere."""
    assert node.picks is not None
    following, before = graph.following(node.gives), tensor.order
    order, channels = layout.plan(node.shape, following)
    by_pixel = before.ndim == order.ndim > 1 and np.array_equal(before, layout.streamed(before))
    dense = any(later.op in ("MatMul", "Gemm", "Im2Col") for later in following)
    flattens = any(len(later.shape) == 1 for later in following)
    if by_pixel and not any(later.slides for later in following) and (flattens or not dense):
        order, channels = layout.channel_fastest(node.shape), node.shape[0]
    tensor.gather(node, before.ravel()[node.picks], order, channels)
