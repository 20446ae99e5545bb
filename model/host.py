"""The steps that stay on the host: the input's encoding, and what follows the last layer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError


def _products(x: Array, weights: Array) -> Array:
    """Summed one term at a time, since a library's order, and so its rounding, varies with size."""
    runs = x.reshape(len(x), x.shape[1] // len(weights), len(weights))
    sums: Array = runs[..., :1] * weights[0]
    for column in range(1, len(weights)):
        sums += runs[..., column, None] * weights[column]
    return sums.reshape(len(x), runs.shape[1] * weights.shape[1])


# ONNX's functions of one value, with their attributes. A step's operand has a row for each.
FUNCTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Sigmoid", "Tanh", "Softplus", "Softsign", "Erf", "HardSwish", "Mish"), ()),
    **dict.fromkeys(("Elu", "Celu"), ("alpha",)),
    "Selu": ("alpha", "gamma"),
    "HardSigmoid": ("alpha", "beta"),
}


def _as_onnxruntime(op: str, **fixed: str) -> Callable[[Array, Array], Array]:
    """A function's last bits, and so where it saturates, depend on who computes it."""

    def run(x: Array, operand: Array) -> Array:
        if not len(x):
            return x
        from popcheck.model.runtime import run_on_rows  # slow to import, and seldom needed

        given = zip(FUNCTIONS.get(op, ()), operand.ravel().tolist(), strict=True)
        return run_on_rows(op, x, dict(given) | fixed)

    return run


def _top(x: Array, count: Array) -> Array:
    return np.argsort(-x.astype(np.float64), axis=1, kind="stable")[:, : int(count)]


# Each takes frames x values and the step's operand, which broadcasts over the values.
OPS: dict[str, Callable[[Array, Array], Array]] = {
    "float32": lambda x, _: x.astype(np.float32, copy=False),
    "float64": lambda x, _: x.astype(np.float64, copy=False),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "floor": lambda x, _: np.floor(x),
    "ceil": lambda x, _: np.ceil(x),
    "half_even": lambda x, _: np.rint(x),
    # "up" is away from zero and "down" is towards it, as in QONNX
    "up": lambda x, _: np.copysign(np.ceil(np.abs(x)), x),
    "down": lambda x, _: np.trunc(x),
    "half_up": lambda x, _: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "half_down": lambda x, _: np.sign(x) * np.ceil(np.abs(x) - 0.5),
    # how many of the operand's rows are reached
    "count": lambda x, levels: sum((x >= row for row in levels), np.zeros(x.shape, np.float32)),
    # +1 from the operand upwards, else -1
    "sign": lambda x, level: (x >= level).view(np.int8) * np.int8(2) - np.int8(1),
    # 1 from the operand upwards, else 0
    "reaches": lambda x, level: (x >= level).view(np.int8),
    # 1 where equal to the operand, else 0; a value whose operand is negative passes through
    "one_hot": lambda x, category: np.where(category < 0, x, x == category),
    # each run of values times the operand, which is a matrix of run length x outputs
    "products": _products,
    # reorder, repeat or drop values
    "take": lambda x, index: x.take(index, axis=1),
    # constants after the last value
    "append": lambda x, tail: np.hstack([x, np.broadcast_to(tail, (len(x), len(tail)))]),
    "abs": lambda x, _: np.abs(x),
    "signum": lambda x, _: np.sign(x),
    "leaky": lambda x, slope: np.where(x >= 0, x, x * slope),
    # the nearest whole number if it is within the operand, and otherwise the value itself
    "whole": lambda x, reach: np.where(np.abs(x - np.rint(x)) <= reach, np.rint(x), x),
    **{op.lower(): _as_onnxruntime(op) for op in FUNCTIONS},
    "gelu": _as_onnxruntime("Gelu"),
    "gelu_tanh": _as_onnxruntime("Gelu", approximate="tanh"),
    "times_sigmoid": lambda x, _: x * OPS["sigmoid"](x, _),
    "times_hardsigmoid": lambda x, line: x * OPS["hardsigmoid"](x, line),
    "softmax": _as_onnxruntime("Softmax"),
    "log_softmax": _as_onnxruntime("LogSoftmax"),
    # the positions of that many of the greatest values; of equals, the first or the last leads
    "top": _top,
    "last_top": lambda x, count: x.shape[1] - 1 - _top(x[:, ::-1], count),
    "top_values": lambda x, count: np.take_along_axis(x, _top(x, count), axis=1),
}


@dataclass(frozen=True, eq=False)
class Step:
    """One of `OPS`. NumPy's rules pick the precision: float32 with float32 stays float32."""

    op: str
    operand: Array = field(default_factory=lambda: np.zeros(0))
    # For the op "choose", after a concatenation: value i goes through `choices[operand[i]]`.
    choices: tuple[tuple["Step", ...], ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "operand", np.asarray(self.operand))
        if self.op not in OPS and not (self.op == "choose" and self.choices):
            raise InputError(f"unknown host step {self.op!r}; a newer popcheck may know it")


def run_steps(steps: Iterable[Step], x: Array) -> Array:
    for step in steps:
        if step.choices:
            results = [run_steps(each, x) for each in step.choices]
            x = results[0]
            for number, result in enumerate(results[1:], 1):
                x = np.where(step.operand == number, result, x)
        else:
            x = OPS[step.op](x, step.operand)
    return x


@dataclass(frozen=True, eq=False)
class Line:
    """In each channel, steps that give `scale * (x - zero)` but for their rounding."""

    scale: Array
    zero: Array
    peak: Array  # the greatest magnitude that `zero` has after any of the steps

    @classmethod
    def of(cls, steps: Iterable[Step], channels: int) -> "Line | None":
        """None unless they only scale and shift. Their operands must fit `channels`."""
        return cls(np.ones(channels), np.zeros(channels), np.zeros(channels)).then(steps)

    def then(self, steps: Iterable[Step]) -> "Line | None":
        scale, zero, peak = self.scale, self.zero, self.peak
        for step in steps:
            if step.choices:
                lines = [Line(scale, zero, peak).then(each) for each in step.choices]
                parts = np.array([(e.scale, e.zero, e.peak) for e in lines if e])
                if len(parts) < len(lines):
                    return None
                scale, zero, peak = parts[step.operand, :, np.arange(len(scale))].T
            elif step.op in ("mul", "div"):
                scale = OPS[step.op](scale, step.operand)
            elif step.op in ("add", "sub") and scale.all():
                zero = zero + (step.operand if step.op == "sub" else -step.operand) / scale
                peak = np.maximum(peak, np.abs(zero))
            elif step.op not in ("float32", "float64"):
                return None
        return Line(scale, zero, peak) if scale.all() else None
