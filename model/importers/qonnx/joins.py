"""Where branches meet: `Add`, `Sub` and `Concat`. The first tensor goes on as the result."""

from collections.abc import Sequence
from dataclasses import replace
from math import lcm, prod

import numpy as np

from popcheck.model.content import content
from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.importers.qonnx import layout
from popcheck.model.importers.qonnx.exact import SLACK, Terms
from popcheck.model.importers.qonnx.nodes import OnnxNode
from popcheck.model.importers.qonnx.operators import fit, fitted, period_of
from popcheck.model.importers.qonnx.tensors import Tap, Tensor
from popcheck.model.layers.add import FACTOR_TYPE, Add
from popcheck.model.layers.concat import Concat


def join(node: OnnxNode, parts: Sequence[Tensor]) -> None:
    for part in parts:
        if part.pad_value is not None:
            raise InputError("follows a Pad; pad right before a convolution or pooling")
        if not part.dtype:
            raise InputError("takes the input's float values; put a quantizer before it")
        part.pool_sums()
    if len(parts) > 1:
        types = tuple(part.dtype for part in parts if part.dtype)
        (_concatenate if node.op == "Concat" else _add)(node, parts, types)
        parts[0].raw = any(part.raw for part in parts)


def _add(node: OnnxNode, parts: Sequence[Tensor], types: tuple[DataType, ...]) -> None:
    result, order = parts[0], parts[0].order
    if not np.array_equal(order, parts[1].order):
        raise InputError(
            "takes two tensors whose values reach it in different orders; use the same Reshape and "
            "Transpose on both branches"
        )
    channels = lcm(*(lcm(part.channels, period_of(part.pending)) for part in parts))
    grids = [part.grid(channels) for part in parts]
    scales, zeros = np.array([g.scale for g in grids]), np.array([g.zero for g in grids])
    unit = np.abs(scales).min(axis=0)
    ratios = np.rint(scales / unit)
    uneven = (np.abs(ratios * unit - scales) > SLACK * np.abs(scales)).any(axis=0)
    if (uneven := uneven | (np.abs(ratios) > FACTOR_TYPE.hi).any(axis=0)).any():
        first, second = np.abs(scales[:, uneven.argmax()])
        raise InputError(
            f"takes scales of {first:.7g} and {second:.7g}, but one must be a whole multiple of "
            f"the other, up to {FACTOR_TYPE.hi:,}; put the same quantizer on both branches"
        )
    factors = ratios * [[1], [-1 if node.op == "Sub" else 1]]
    result.add(Add(factors, types, node.name), *(part.name for part in parts))
    zero = (factors * zeros).sum(axis=0)
    result.pending = [Step("float64"), Step("sub", zero), Step("mul", unit), Step("float32")]
    result.channels, at = channels, order % channels
    terms = [
        Terms(unit[at], ratio[at], grid.zero[at], grid.reach(dtype)[at])
        for ratio, grid, dtype in zip(ratios, grids, types, strict=True)
    ]
    result.made.taps[node] = Tap(result.name, result.name, order, terms=terms)


def _concatenate(node: OnnxNode, parts: Sequence[Tensor], types: tuple[DataType, ...]) -> None:
    result, shape = parts[0], node.shape
    axis, orders = node.attribute("axis", 1) % (len(shape) + 1) - 1, [p.order for p in parts]
    pixels = prod(shape[1:axis] if axis else shape[1:])
    # Any number of rows is right. One of the first two may leave a map that can be streamed.
    for rows, wanted, channels in (
        (pixels, layout.channel_fastest(shape), shape[0]),
        (prod(shape[:axis]), layout.plain(shape), shape[-1]),
        (1, None, prod(shape)),
    ):
        order, lengths = layout.concatenated(orders, axis, rows), [o.size // rows for o in orders]
        fits = all(fit(p.pending, n) is not None for p, n in zip(parts, lengths, strict=True))
        if wanted is None or (fits and np.array_equal(order, wanted)):
            result.order, result.channels = order, channels
            break
    result.pending = _side_by_side([part.pending for part in parts], lengths)
    result.add(Concat(tuple(lengths), types, node.name), *(part.name for part in parts))


def _side_by_side(pending: Sequence[Sequence[Step]], lengths: Sequence[int]) -> list[Step]:
    """Steps for a whole row, in which each part keeps its own."""

    def widened(step: Step, positions: np.ndarray) -> Step:
        size = step.operand.shape[-1]
        operand = step.operand[..., positions % size] if size > 1 else step.operand
        choices = tuple(tuple(widened(s, positions) for s in each) for each in step.choices)
        return replace(step, operand=operand, choices=choices)

    row, starts = np.arange(sum(lengths)), np.cumsum([0, *lengths])
    choices = [
        tuple(widened(step, row - start) for step in fitted(steps, length))
        for steps, length, start in zip(pending, lengths, starts, strict=False)
    ]
    if len(set(map(content, choices))) == 1:
        return list(choices[0])
    return [Step("choose", np.repeat(np.arange(len(lengths)), lengths), tuple(choices))]
