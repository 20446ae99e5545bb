"""Elementwise nodes and quantizers as host steps, which round exactly as the executor does.

Every step is monotonic. An operand's last axis repeats along the hardware's frame: it holds one
value, one for each channel, or one for each position.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import gcd, lcm

import numpy as np

from popcheck.model.datatypes import BIPOLAR, Array, Bools, DataType
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.importers.qonnx.nodes import OnnxNode

# Takes a constant that broadcasts against one frame of the source's, and gives it as an operand.
Spread = Callable[[Array], Array]

ROUNDING = {"ROUND": "half_even"} | {
    mode.upper(): mode
    for mode in ("half_even", "ceil", "floor", "up", "down", "half_up", "half_down")
}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}


@dataclass(frozen=True, eq=False)
class Quantizer:
    """`encode` turns real values into integers of `dtype`, and `decode` turns those back."""

    encode: list[Step]
    dtype: DataType
    decode: list[Step]


def single(value: float) -> Array:
    return np.array([value], np.float32)


def arithmetic(op: str, operand: Array) -> list[Step]:
    """One step on floats, or none if it would change neither value nor precision."""
    if not np.all(np.isfinite(operand)) or (op == "div" and not np.all(operand)):
        raise InputError("has an infinite parameter or divides by zero; train and export again")
    idle = operand.dtype == np.float32 and np.all(operand == _NEUTRAL[op])
    return [] if idle else [Step(op, operand)]


def elementwise(node: OnnxNode, spread: Spread) -> list[Step]:
    negate = Step("mul", single(-1))
    if node.op == "Neg":
        return [negate]
    if node.op == "Relu":
        return [Step("max", single(0))]
    if node.op == "Round":
        return [Step("half_even")]
    if node.op == "Clip":
        low = node.constant(1, node.attribute("min", -np.inf))
        high = node.constant(2, node.attribute("max", np.inf))
        return [Step("max", spread(low)), Step("min", spread(high))]
    if node.op == "BatchNormalization":
        scale, shift = batch_norm(node)
        return arithmetic("mul", spread(scale)) + arithmetic("add", spread(shift))
    operand = spread(node.constant(1 - node.slots[0]))
    if node.op == "Sub" and node.slots[0]:
        return [negate, *arithmetic("add", operand)]
    return arithmetic(node.op.lower(), operand)


def batch_norm(node: OnnxNode) -> tuple[Array, Array]:
    """The scale and shift that onnxruntime applies, computed in its order of operations."""
    if not node.attribute("spatial", 1):
        raise InputError("normalizes each pixel on its own; export it with spatial=1")
    gamma, beta, mean, variance = (_along(node.constant(i), 0, node) for i in (1, 2, 3, 4))
    with np.errstate(all="ignore"):
        scale = 1 / np.sqrt(variance + np.float32(node.attribute("epsilon", 1e-5))) * gamma
        return scale, beta - mean * scale


def quantizer(node: OnnxNode, spread: Spread) -> Quantizer:
    if node.op == "MultiThreshold":
        return _multi_threshold(node, spread)
    to_float, sign = Step("float32"), Step("sign", single(0))
    scale = spread(node.constant(1))
    if node.op == "BipolarQuant":
        return Quantizer([sign], BIPOLAR, [to_float, *arithmetic("mul", scale)])
    zero, bits = spread(node.constant(2)), node.constant(3)
    if bits.size != 1 or bits.item() not in range(1, 33):
        raise InputError(f"has bit width {bits.tolist()}; use one whole number from 1 to 32")
    encode = arithmetic("div", scale) + arithmetic("add", zero)
    decode = [to_float, *arithmetic("sub", zero), *arithmetic("mul", scale)]
    if np.result_type(np.float32, scale, zero) != np.float32:
        decode = [Step("float64"), *decode[1:], to_float]
    signed, narrow = bool(node.attribute("signed")), bool(node.attribute("narrow"))
    if bits.item() == 1 and signed:
        return Quantizer([*encode, sign], BIPOLAR, decode)
    full = DataType.of(int(bits.item()), signed)
    dtype = DataType(full.lo + (narrow and signed), full.hi - (narrow and not signed))
    if not dtype.steps:
        raise InputError("can only give 0; use more bits, or the full range")
    clip = [Step("min", single(dtype.hi)), Step("max", single(dtype.lo))]
    rounding = Step(ROUNDING[node.attribute("rounding_mode", "ROUND").upper()])
    return Quantizer([*encode, *clip, rounding], dtype, decode)


def _multi_threshold(node: OnnxNode, spread: Spread) -> Quantizer:
    thresholds = node.constant(1)
    if thresholds.ndim != 2 or not thresholds.size:
        raise InputError(f"has thresholds of shape {thresholds.shape}; give channels x steps")
    layout = node.attribute("data_layout") or ("NWC" if len(node.shape) == 2 else "NC")
    axis = layout.index("C") - 1 if "C" in layout else 0
    channel = spread(_along(np.arange(len(thresholds)), axis, node))
    count, steps = Step("count", thresholds[channel].T), thresholds.shape[1]
    scale, bias = node.attribute("out_scale", 1.0), node.attribute("out_bias", 0.0)
    decode = [Step("float32")]
    if scale == 1 and bias in range(-steps, 1):
        shift = arithmetic("add", single(bias))
        return Quantizer([count, *shift], DataType(int(bias), int(bias) + steps), decode)
    decode += arithmetic("mul", single(scale)) + arithmetic("add", single(bias))
    return Quantizer([count], DataType(0, steps), decode)


def as_bipolar(binary: Quantizer) -> Quantizer:
    """The same quantizer, with -1 and +1 in place of 0 and 1."""
    to_bit = [Step("float32"), Step("add", single(1)), Step("mul", single(0.5))]
    return Quantizer([*binary.encode, Step("sign", single(1))], BIPOLAR, to_bit + binary.decode)


def _along(values: Array, axis: int, node: OnnxNode) -> Array:
    return values.reshape(-1, *[1] * (len(node.shape) - 1 - axis))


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
