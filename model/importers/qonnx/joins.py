"""Where branches meet: `Add`, `Sub` and `Concat`. The first tensor goes on as the result."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import takewhile
from math import lcm, prod

import numpy as np

from popcheck.model.content import content
from popcheck.model.datatypes import Array, DataType
from popcheck.model.errors import InputError
from popcheck.model.host import Step, run_steps
from popcheck.model.importers.qonnx import layout
from popcheck.model.importers.qonnx.exact import ROUNDOFF, SLACK, Terms
from popcheck.model.importers.qonnx.nodes import OnnxGraph, OnnxNode
from popcheck.model.importers.qonnx.periods import fit, fitted, period_of, placed
from popcheck.model.importers.qonnx.tensors import Tap, Tensor
from popcheck.model.layers.add import FACTOR_TYPE, Add
from popcheck.model.layers.concat import Concat

_MOST_PAIRS = 2**16  # of values, that are all tried against the source's own operations


def join(node: OnnxNode, parts: Sequence[Tensor], graph: OnnxGraph) -> None:
    for part in parts:
        if part.pad_value is not None:
            raise InputError("follows a Pad; pad right before a convolution or pooling")
        if not part.dtype:
            raise InputError("takes the input's float values; put a quantizer before it")
        part.pool_sums()
    if node.op != "Concat":
        _add(node, parts, graph)
    elif len(parts) > 1:
        _concatenate(node, parts, tuple(part.dtype for part in parts if part.dtype))


def _add(node: OnnxNode, parts: Sequence[Tensor], graph: OnnxGraph) -> None:
    result, order = parts[0], parts[0].order
    parts[1].arrange(node, order, result.channels)
    channels = lcm(*(lcm(part.channels, period_of(part.pending)) for part in parts))
    grids = [part.grid(node, channels) for part in parts]
    scales, zeros = np.array([g.scale for g in grids]), np.array([g.zero for g in grids])
    signs = np.sign(scales) * [[1], [-1 if node.op == "Sub" else 1]]
    distinct, which = np.unique(np.abs(scales.T), axis=0, return_inverse=True)
    choices = [list(_factors(*pair)) for pair in distinct]

    def steps(sizes: Array) -> list[Step]:
        unit = np.abs(scales).min(axis=0) / sizes.min(axis=0)
        zero = (signs * sizes * zeros).sum(axis=0)
        return [Step("float64"), Step("sub", zero), Step("mul", unit), Step("float32")]

    sizes = np.array([each[0] for each in choices])[which.ravel()].T
    if len(choices) == 1 and len(choices[0]) > 1 and (trial := _Trial.of(node, parts, graph)):
        tried = (np.repeat(np.reshape(each, (2, 1)), channels, axis=1) for each in choices[0])
        sizes = next((each for each in tried if trial.passes(signs * each, steps(each))), sizes)
    types = tuple(part.dtype for part in parts if part.dtype)
    result.add(Add(signs * sizes, types, node.name), *(part.name for part in parts))
    result.restart(node, steps(sizes), any(part.raw for part in parts))
    result.channels, at, unit = channels, order % channels, result.pending[2].operand
    terms = [
        Terms(unit[at], ratio[at], grid.zero[at], grid.reach[at])
        for ratio, grid in zip(np.sign(scales) * sizes, grids, strict=True)
    ]
    result.made.taps[node] = Tap(result.name, result.name, order, terms=terms)


def _factors(first: float, second: float) -> Iterator[tuple[int, int]]:
    """Ever larger whole numbers in the ratio of two scales, to within float32's rounding."""
    ratio, seen = Fraction(max(first, second) / min(first, second)), set[Fraction]()
    for most in np.unique(np.geomspace(1, FACTOR_TYPE.hi, 96).astype(int)).tolist():
        near = ratio.limit_denominator(most)
        if near.numerator > FACTOR_TYPE.hi:
            break
        if near not in seen and abs(near / ratio - 1) <= (SLACK if most == 1 else 2 * ROUNDOFF):
            seen.add(near)
            larger, smaller = near.as_integer_ratio()
            yield (larger, smaller) if first >= second else (smaller, larger)
            if smaller == 1:
                return
    if not seen:
        raise InputError(
            f"takes scales of {first:.7g} and {second:.7g}, which are over {FACTOR_TYPE.hi:,} "
            "times apart; put the same quantizer on both branches"
        )


class _Trial:
    """Every pair of two narrow tensors' values, through the source's nodes up to a quantizer."""

    def __init__(self, node: OnnxNode, parts: Sequence[Tensor], path: Sequence[OnnxNode]) -> None:
        values = (part.dtype.values for part in parts if part.dtype)
        self._pairs, self._path = np.array(np.meshgrid(*values)).reshape(2, -1, 1), path
        real = (run_steps(fitted(p.pending, 1), x) for p, x in zip(parts, self._pairs, strict=True))
        self._wanted = self._through(node(*real))

    @classmethod
    def of(cls, node: OnnxNode, parts: Sequence[Tensor], graph: OnnxGraph) -> "_Trial | None":
        """None unless all channels are alike."""
        path = graph.following(node.gives, alone=True)
        path = path[: 1 + len(list(takewhile(lambda each: not each.quantizes, path)))]
        plain = all(n.in_place and n.uniform for n in path)
        few = prod(part.dtype.steps + 1 for part in parts if part.dtype) <= _MOST_PAIRS
        alike = all(fit(part.pending, 1) is not None for part in parts)
        return (
            cls(node, parts, path)
            if path and path[-1].quantizes and plain and few and alike
            else None
        )

    def passes(self, factors: Array, steps: Sequence[Step]) -> bool:
        sums = (factors[:, :1, None] * self._pairs).sum(axis=0)
        return np.array_equal(self._through(run_steps(fitted(steps, 1), sums)), self._wanted)

    def _through(self, values: Array) -> Array:
        for node in self._path:
            values = node(values)
        return values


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
    steps = _side_by_side([part.pending for part in parts], lengths)
    result.restart(node, steps, any(part.raw for part in parts))
    result.add(Concat(tuple(lengths), types, node.name), *(part.name for part in parts))


def _side_by_side(pending: Sequence[Sequence[Step]], lengths: Sequence[int]) -> list[Step]:
    """Steps for a whole row, in which each part keeps its own."""
    row, starts = np.arange(sum(lengths)), np.cumsum([0, *lengths])
    choices = [
        tuple(placed(fitted(steps, length), row - start))
        for steps, length, start in zip(pending, lengths, starts, strict=False)
    ]
    if len(set(map(content, choices))) == 1:
        return list(choices[0])
    return [Step("choose", np.repeat(np.arange(len(lengths)), lengths), tuple(choices))]
