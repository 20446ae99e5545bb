"""A quantizer's steps as a layer: thresholds in the matrix before it, or a layer of their own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import lcm

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import BINARY, Array, DataType, Ints
from popcheck.model.errors import InputError, at_most
from popcheck.model.host import Step, run_steps
from popcheck.model.importers.qonnx.nodes import OnnxNode
from popcheck.model.importers.qonnx.periods import fit, fitted, period_of, turning_point, turns
from popcheck.model.importers.qonnx.tensors import Tensor
from popcheck.model.layers.add import Add
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.threshold import MOST_COMPARATORS
from popcheck.model.multipliers import as_requantizer
from popcheck.model.numbers import divisors
from popcheck.model.thresholds import find_thresholds, fuse

_MOST_CHANNELS = 2**12  # of a layer of its own, where fewer would do


def quantize(node: OnnxNode, tensor: Tensor, steps: Sequence[Step], dtype: DataType) -> None:
    """Go on with the values of `dtype` that `steps` make of the tensor's integers."""
    if _fused(tensor, steps, dtype):
        return
    period, channels = period_of(steps), tensor.channels
    if tensor.pools:  # they wait for this quantizer, so it meets the map that the first one takes
        period = channels = tensor.pools[0][1].shape[2]
    steps, channels = fitted(steps, period), lcm(channels, period)
    if not tensor.raw and channels > _MOST_CHANNELS:  # as when a whole map is one row
        channels = max(
            [period, *(n for n in divisors(channels) if n % period == 0 and n <= _MOST_CHANNELS)]
        )
    at_most(period * dtype.steps, limits.LAYER_WEIGHTS, "thresholds", "use fewer bits or scales")
    if node.kind.kind != "f" and _changes_nothing(tensor, steps, dtype, period):
        return  # QDQ has a pair of nodes around every operator
    if tensor.dtype and tensor.dtype.bipolar:  # a sum of one term gives -1 and +1 as integers
        tensor.add(Add(np.ones((1, channels), np.int8), (tensor.dtype,), node.name))
    if turns(steps):
        steps = _both_sides(node, tensor, steps, dtype, channels)
    _add_steps(node, tensor, steps, dtype, channels)


def reached(tensor: Tensor, steps: Sequence[Step]) -> DataType:
    """The type of all that `steps` can give, for a quantizer that does not saturate."""
    if not tensor.dtype or turns(steps):
        raise InputError("has no range of its own; put a quantizer right before it")
    channels = period_of(steps)
    ends = np.repeat([[tensor.dtype.lo], [tensor.dtype.hi]], channels, axis=1)
    values = run_steps(fitted(steps, channels), ends)
    return DataType(min(values.min(), 0), max(values.max(), 1))


def _fused(tensor: Tensor, steps: Sequence[Step], dtype: DataType) -> bool:
    """Put a few thresholds into the matrix that made the sums, if nothing else needs those."""
    layers = tensor.made.graph.layers
    matrix = layers.get(tensor.name)
    if tensor.shared or not tensor.raw or not isinstance(matrix, MatVec):
        return False
    if (
        dtype.steps > MOST_COMPARATORS
        or turns(steps)
        or not (per_row := fit(steps, matrix.out_len))
    ):
        return False

    def activation(dot: Ints) -> Array:
        return run_steps(per_row, (dot + matrix.in_len) // 2 if matrix.xnor else dot)

    layers[tensor.name], tensor.dtype = fuse(matrix, activation, dtype), dtype
    return True


def _changes_nothing(tensor: Tensor, steps: Sequence[Step], dtype: DataType, channels: int) -> bool:
    if tensor.dtype != dtype:
        return False
    values = np.repeat(dtype.values[:, None], channels, axis=1)
    return np.array_equal(run_steps(steps, values), values)


def _add_steps(
    node: OnnxNode, tensor: Tensor, steps: Sequence[Step], dtype: DataType, channels: int
) -> None:
    """Channels that are alike are worked out once."""
    assert tensor.dtype
    period = period_of(steps)
    activation, alike = partial(run_steps, fitted(steps, period)), np.arange(channels) % period
    found = find_thresholds(activation, period, tensor.dtype, dtype, node.name)
    if dtype.steps > MOST_COMPARATORS and (line := as_requantizer(found)):
        tensor.add(replace(line, multipliers=line.multipliers[alike], offsets=line.offsets[alike]))
        return
    at_most(channels * dtype.steps, limits.LAYER_WEIGHTS, "thresholds", "use fewer bits")
    tensor.add(
        replace(found, values=found.values[alike], descending=np.take(found.descending, alike))
    )


def _both_sides(
    node: OnnxNode, tensor: Tensor, steps: Sequence[Step], dtype: DataType, channels: int
) -> list[Step]:
    """A function that falls and then rises is the sum of two that are monotonic, less its turn.

    Goes on with that sum, and gives the step that takes the turn's value away.
    """
    (at, *others), given = turns(steps), tensor.dtype
    if others or (point := turning_point(steps[at])) is None:
        raise InputError("follows several functions that fall and rise; put a quantizer after each")
    assert given

    def past(x: Ints) -> Array:
        return (run_steps(steps[:at], x) >= point).view(np.int8)

    first = find_thresholds(past, period_of(steps), given, BINARY).values[:, 0].astype(np.int64)
    pair = np.clip([first - 1, first], given.lo, given.hi)
    turn = np.choose(run_steps(steps[: at + 1], pair).argmin(axis=0), pair)
    sides = [replace(tensor), replace(tensor)]
    for side, held in zip(sides, ("min", "max"), strict=True):
        _add_steps(node, side, [Step(held, turn), *steps], dtype, channels)
    ones = np.ones((2, channels), np.int8)
    tensor.add(Add(ones, (dtype, dtype), node.name), *(side.name for side in sides))
    last = [Step("sub", run_steps(steps, turn[None])[0].astype(np.float32))]
    if dtype.bipolar:
        return [*last, Step("sign", np.zeros(1))]
    return [*last, Step("min", np.array([dtype.hi])), Step("max", np.array([dtype.lo]))]
