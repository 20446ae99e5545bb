"""Where each of the source's values sits in the hardware's flat, channel-fastest frame.

An `order` has the shape of one frame in the source, and holds each value's position in the
hardware's frame. Padding that a `Pad` node has added holds -1.
"""

from collections.abc import Mapping, Sequence
from math import gcd, prod

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.importers.qonnx.nodes import OnnxGraph, OnnxNode
from popcheck.model.layers.window import Window
from popcheck.model.numbers import divisors


def plain(shape: tuple[int, ...]) -> Ints:
    return np.arange(prod(shape)).reshape(shape)


def channel_fastest(shape: tuple[int, ...]) -> Ints:
    """The order of a map whose first axis is the channel."""
    return np.moveaxis(plain((*shape[1:], shape[0])), -1, 0)


def to_hardware(values: Array, order: Ints) -> Array:
    """Frames in the source's shape, as flat frames in the hardware's order, less padding."""
    flat, positions = values.reshape(len(values), order.size), order.ravel()
    if np.array_equal(positions, np.arange(order.size)):
        return flat
    found = np.empty(positions.max() + 2, np.intp)  # the spare entry takes the padding's -1
    found[positions] = np.arange(order.size)
    return flat.take(found[:-1], axis=1)


def move(node: OnnxNode, order: Ints) -> Ints:
    """The order after one of `MOVES`."""
    if node.op == "Transpose":
        return order[None].transpose(node.attribute("perm")).squeeze(0)
    if node.op != "Pad":
        return order.reshape(node.shape)
    given = np.reshape(node.attribute("pads") or node.constant(1), (2, -1)).T
    pads = np.zeros((order.ndim + 1, 2), int)
    pads[node.constant(3, range(len(pads))).astype(int)] = given
    if pads.min() < 0:
        raise InputError("both crops and pads; use one node for each")
    return np.pad(order, pads[1:], constant_values=-1)


def plan(shape: tuple[int, ...], following: Sequence[OnnxNode]) -> tuple[Ints, int]:
    """The order, and the channels, to give a tensor so that the nodes after it can stream it."""
    seen, resized = plain(shape), False
    for at, node in enumerate(following):
        slides = any(later.slides for later in following[at:])
        if node.moves and (node.op == "Transpose" or not resized):
            seen = move(node, seen)
        elif slides and not node.slides and len(node.shape) == seen.ndim and not node.in_place:
            resized = True  # such as by a `Concat`, so only the order of the axes still holds
        elif not node.in_place:
            seen = np.moveaxis(seen, 0, -1) if slides else seen
            break
    return seen[seen >= 0].argsort().reshape(shape), seen.shape[-1] if seen.ndim else 1


def matching(node: OnnxNode, graph: OnnxGraph, orders: Mapping[str, Ints]) -> Ints | None:
    """The order in which `node` must give its values, if they are added to some that have one."""

    def settled(name: str) -> Ints | None:
        if name in orders:
            return orders[name]
        if (maker := graph.makers[name]).opaque:
            return None
        if maker.op in ("Conv", "MaxPool", "AveragePool"):
            return channel_fastest(maker.shape)
        if not (maker.in_place or maker.moves):
            return None
        known = next((order for order in map(settled, maker.reads) if order is not None), None)
        return move(maker, known) if known is not None and maker.moves else known

    seen = plain(node.shape)
    for later in graph.following(node.gives):
        if later.op == "Pad" or not (later.in_place or later.moves):
            break
        if later.moves:
            seen = move(later, seen)
        elif later.joins and (order := settled(later.gives)) is not None and order.min() >= 0:
            return order.ravel()[seen.ravel().argsort()].reshape(node.shape)
    return None


def concatenated(orders: Sequence[Ints], axis: int, rows: int) -> Ints:
    """The order after a `Concat`, if each input is cut into `rows` that take turns."""
    total, start, parts = sum(order.size for order in orders) // rows, 0, []
    for order in orders:
        row, column = np.divmod(order, order.size // rows)
        parts.append(row * total + start + column)
        start += order.size // rows
    return np.concatenate(parts, axis)


def dense(order: Ints, outputs: int) -> tuple[Ints, Ints] | None:
    """For a product over the last axis: the order to take its columns in, and its result's.

    None if a row's values do not arrive together.
    """
    columns = order.shape[-1]
    row, column = np.divmod(order.reshape(-1, columns), columns)
    if np.any(row != row[:, :1]) or np.any(column != column[0]):
        return None
    result = row[:, :1] * outputs + np.arange(outputs)
    return column[0].argsort(), result.reshape(*order.shape[:-1], outputs)


def reduced(order: Ints, axes: tuple[int, ...]) -> tuple[int, int, Ints] | None:
    """For a pooling over whole axes: its taps, its channels, and its result's order.

    None unless the values arrive as (window, tap, channel).
    """
    taps = prod(order.shape[axis] for axis in axes)
    windows = np.sort(np.moveaxis(order, axes, range(-len(axes), 0)).reshape(-1, taps), axis=1)
    first = windows[:, 0]
    channels = int(windows[0, 1] - first[0]) if taps > 1 else len(windows)
    row, channel = np.divmod(first, taps * channels)
    even = np.array_equal(windows, first[:, None] + channels * np.arange(taps))
    fits = even and channel.max() < channels and not len(windows) % channels
    return (taps, channels, row * channels + channel) if fits else None


def streamed(order: Ints) -> Ints:
    """The order in which a map's values must arrive, with any padding where `order` has it."""
    pixels = np.moveaxis(order >= 0, 0, -1)
    return np.moveaxis(np.where(pixels, pixels.cumsum().reshape(pixels.shape) - 1, -1), -1, 0)


def in_rows(positions: Ints, size: int) -> tuple[Ints, int]:
    """The shortest row of a frame of `size` that `positions` treat alike, and its length."""
    for count in reversed(divisors(gcd(len(positions), size))):
        length = size // count
        rows = positions.reshape(count, -1)
        if rows[0].max() < length and np.all(rows - length * np.arange(count)[:, None] == rows[0]):
            break
    return rows[0], length


def window(
    node: OnnxNode, order: Ints, kernel: Sequence[int], dtype: DataType
) -> tuple[Window, bool]:
    """The windows over a map in `streamed` order, and whether the node adds padding of its own."""
    if order.ndim not in (2, 3):
        raise InputError(f"slides over {order.ndim - 1} axes; use one or two")
    maps = order.reshape(len(order), -1, order.shape[-1])
    real = np.argwhere(maps[0] >= 0)
    if not len(real) or np.any((maps >= 0) != (maps[0] >= 0)):
        raise InputError("takes a map that is padded with channels; pad only height and width")
    before, end = real.min(axis=0), real.max(axis=0) + 1
    inner = maps[:, before[0] : end[0], before[1] : end[1]]
    if inner.min() < 0:
        raise InputError("takes padding that a Reshape has moved into the map; pad after that")

    def pair(values: Sequence[int] | None, default: int) -> Ints:
        return np.array([default, default, *(values or ())][-2:])

    size, stride = pair(kernel, 1), pair(node.attribute("strides"), 1)
    dilation, out = pair(node.attribute("dilations"), 1), pair(node.shape[1:], 1)
    needed = np.maximum((out - 1) * stride + dilation * (size - 1) + 1 - maps.shape[1:], 0)
    rule = node.attribute("auto_pad", "NOTSET")
    if rule not in ("NOTSET", ""):
        _check_auto_pad(node, np.array(maps.shape[1:]), size, stride, dilation, out)
    if rule.startswith("SAME"):
        first = (needed + (rule == "SAME_LOWER")) // 2
    else:
        first = pair(node.attribute("pads", [])[: len(kernel)], 0) * (rule != "VALID")
    # The executor's output size settles the far side, so `ceil_mode` needs no rule here.
    last = np.maximum(needed - first, 0)
    (top, left), (bottom, right) = before + first, maps.shape[1:] - end + last
    found = Window(
        (inner.shape[1], inner.shape[2], len(inner)),
        (size[0], size[1]),
        dtype,
        (stride[0], stride[1]),
        (dilation[0], dilation[1]),
        (top, left, bottom, right),
        origin=node.name,
    )
    if found.out_shape != tuple(out):
        raise InputError("has padding that popcheck cannot follow; give it explicit pads")
    return found, bool(first.any() or last.any())


def _check_auto_pad(
    node: OnnxNode, sizes: Ints, kernel: Ints, stride: Ints, dilation: Ints, out: Ints
) -> None:
    """Refuse a node that onnxruntime and the ONNX specification read in different ways."""
    extent = dilation * (kernel - 1) + 1
    if node.attribute("auto_pad") == "VALID":
        differs = out != (sizes - extent) // stride + 1
    else:
        # onnxruntime pads as if there were no dilation, and crops where strides skip the far edge.
        spare = sizes - (out - 1) * stride - extent
        crops = spare > 1 + (node.op == "Conv") + (node.attribute("auto_pad") == "SAME_LOWER")
        differs = (out != -(-sizes // stride)) | (extent != kernel) | crops
    if differs.any() or any(node.attribute("pads", [])):
        raise InputError(
            "has an auto_pad that onnxruntime and the ONNX specification read differently, with "
            "its dilation, strides, pads or ceil_mode; give it explicit pads alone"
        )
