"""Host steps whose operands repeat along the hardware's frame."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd, lcm

import numpy as np

from popcheck.model.datatypes import Array, Bools, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Step

# The input at which each of these gives its least value.
_TURNS = {"abs": 0.0, "hardswish": -1.5, "times_sigmoid": -1.2784645, "mish": -1.1924312}
_TURNS |= {"gelu": -0.7517915, "gelu_tanh": -0.7524614}


def repeat_every(operand: Array, period: int) -> Array | None:
    """`operand` with a last axis of `period` values, or None if it does not repeat that soon."""
    common = gcd(operand.shape[-1], period)
    runs = operand.reshape(*operand.shape[:-1], -1, common)
    if np.any(runs != runs[..., :1, :]):
        return None
    return np.tile(runs[..., 0, :], period // common)


def fit(steps: Sequence[Step], period: int) -> list[Step] | None:
    """`steps` for rows of `period` values, or None if they differ from row to row."""
    found = []
    for step in steps:
        operand = step.operand if step.operand.shape[-1] < 2 else repeat_every(step.operand, period)
        choices = [fit(choice, period) for choice in step.choices]
        if operand is None or None in choices:
            return None
        found.append(Step(step.op, operand, tuple(tuple(each or ()) for each in choices)))
    return found


def fitted(steps: Sequence[Step], period: int) -> list[Step]:
    if (found := fit(steps, period)) is None:
        raise InputError(
            "its input is scaled differently from pixel to pixel; scale by channel, or put a "
            "quantizer right before it"
        )
    return found


def period_of(steps: Sequence[Step]) -> int:
    """A number of values after which all of the operands repeat."""
    return lcm(*(step.operand.shape[-1] or 1 for step in steps))


def falling(steps: Sequence[Step], channels: int) -> Bools:
    """The channels in which `steps`, which must fit them, turn the order of values round."""
    turned = np.zeros(channels, bool)
    for step in steps:
        if step.op in ("mul", "div"):
            turned ^= np.resize(step.operand < 0, channels)
        for number, choice in enumerate(step.choices):
            turned ^= falling(choice, channels) & np.resize(step.operand == number, channels)
    return turned


def placed(steps: Sequence[Step], positions: Ints) -> list[Step]:
    """`steps` for a row whose value n is the one that was at `positions[n]`."""
    return [
        replace(
            step,
            operand=step.operand[..., positions % size] if size > 1 else step.operand,
            choices=tuple(tuple(placed(each, positions)) for each in step.choices),
        )
        for step in steps
        for size in step.operand.shape[-1:]
    ]


def turning_point(step: Step) -> float | None:
    """The input at which a step that is not monotonic stops falling."""
    if step.op == "times_hardsigmoid":
        return float(-step.operand[1, 0] / step.operand[0, 0] / 2)
    return 0.0 if step.op == "leaky" and np.any(step.operand < 0) else _TURNS.get(step.op)


def turns(steps: Sequence[Step]) -> list[int]:
    """Which of `steps` are not monotonic."""
    return [
        at
        for at, step in enumerate(steps)
        if turning_point(step) is not None or any(map(turns, step.choices))
    ]
