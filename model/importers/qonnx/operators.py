"""Elementwise nodes and quantizers as host steps, which round exactly as the executor does.

Every step is monotonic, or falls to one least value and then rises. An operand's last axis repeats
along the hardware's frame: it holds one value, one for each channel, or one for each position.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, TERNARY, Array, DataType
from popcheck.model.errors import InputError
from popcheck.model.host import FUNCTIONS, Step
from popcheck.model.importers.qonnx.constants import along
from popcheck.model.importers.qonnx.nodes import OnnxNode

# Takes a constant that broadcasts against one frame of the source's, and gives it as an operand.
Spread = Callable[[Array], Array]

ROUNDING = {"ROUND": "half_even"} | {
    mode.upper(): mode
    for mode in ("half_even", "ceil", "floor", "up", "down", "half_up", "half_down")
}
OPEN = DataType.of(limits.VALUE_BITS, signed=True)  # as wide as its input makes it
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}
_PLAIN = {"Round": "half_even", "Floor": "floor", "Ceil": "ceil", "Abs": "abs"}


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
    if node.op in _PLAIN:
        return [Step(_PLAIN[node.op])]
    if node.op in FUNCTIONS:
        return [_function(node)]
    if node.gate:
        gate = _function(node.gate)
        return [Step(f"times_{gate.op}", gate.operand)]
    if node.op == "Gelu":
        return [Step("gelu_tanh" if node.attribute("approximate") == "tanh" else "gelu")]
    if node.op in ("LeakyRelu", "PRelu"):
        return [Step("leaky", spread(node.constant(1, node.attribute("alpha", 0.01))))]
    if node.op == "DequantizeLinear":
        scale, zero = _scale_and_zero(node, spread)
        return arithmetic("sub", zero) + arithmetic("mul", scale)
    if node.op == "Clip":
        low = node.constant(1, node.attribute("min", -np.inf))
        high = node.constant(2, node.attribute("max", np.inf))
        return [
            Step("max", spread(low.astype(np.float32))),
            Step("min", spread(high.astype(np.float32))),
        ]
    if node.op == "BatchNormalization":
        scale, shift = batch_norm(node)
        return arithmetic("mul", spread(scale)) + arithmetic("add", spread(shift))
    operand = spread(node.constant(1 - node.slots[0]))
    if node.op in ("Min", "Max"):
        return [Step(node.op.lower(), operand)]
    if node.op == "Sub" and node.slots[0]:
        return [negate, *arithmetic("add", operand)]
    return arithmetic(node.op.lower(), operand)


def _function(node: OnnxNode) -> Step:
    schema = onnx.defs.get_schema(node.op).attributes
    given = [node.attribute(name, schema[name].default_value.f) for name in FUNCTIONS[node.op]]
    if min(given[: 1 if node.op == "HardSigmoid" else None], default=1) <= 0:
        raise InputError("has a slope that is not positive; use the function as it is defined")
    return Step(
        node.op.lower(), np.array(given, np.float32).reshape(-1, 1) if given else np.zeros(0)
    )


def _scale_and_zero(node: OnnxNode, spread: Spread) -> tuple[Array, Array]:
    """Of a `QuantizeLinear` or a `DequantizeLinear`."""
    if node.attribute("block_size") or node.constant(1).dtype != np.float32:
        raise InputError("has scales by block, or not in float32; use one for a tensor or channel")
    axis, rank = node.attribute("axis", 1), len(node.in_shape) + 1
    scale, zero = (
        spread(along(node.constant(at, 0).astype(np.float32), axis, rank)) for at in (1, 2)
    )
    return scale, zero


def batch_norm(node: OnnxNode) -> tuple[Array, Array]:
    """The scale and shift that onnxruntime applies, computed in its order of operations."""
    if not node.attribute("spatial", 1):
        raise InputError("normalizes each pixel on its own; export it with spatial=1")
    gamma, beta, mean, variance = (
        along(node.constant(i), 0, len(node.shape)) for i in (1, 2, 3, 4)
    )
    with np.errstate(all="ignore"):
        scale = 1 / np.sqrt(variance + np.float32(node.attribute("epsilon", 1e-5))) * gamma
        return scale, beta - mean * scale


def quantizer(node: OnnxNode, spread: Spread) -> Quantizer:
    if node.op == "MultiThreshold":
        return _multi_threshold(node, spread)
    to_float, sign = Step("float32"), Step("sign", single(0))
    if node.op == "Trunc":
        return _trunc(node, spread)
    if node.op == "Sign":
        return Quantizer([Step("signum")], TERNARY, [to_float])
    if node.op in ("QuantizeLinear", "Clip"):
        return _to_bytes(node, spread)
    scale = spread(node.constant(1))
    if node.op == "BipolarQuant":
        return Quantizer([sign], BIPOLAR, [to_float, *arithmetic("mul", scale)])
    zero, bits = spread(node.constant(2)), _bits(node, 3)
    encode = arithmetic("div", scale) + arithmetic("add", zero)
    decode = [to_float, *arithmetic("sub", zero), *arithmetic("mul", scale)]
    if np.result_type(np.float32, scale, zero) != np.float32:
        decode = [Step("float64"), *decode[1:], to_float]
    if bits == 1 and node.attribute("signed"):
        return Quantizer([*encode, sign], BIPOLAR, decode)
    dtype = _range(node, bits, signed=bool(node.attribute("signed")))
    return Quantizer([*encode, *_clip(dtype), _rounding(node)], dtype, decode)


def _bits(node: OnnxNode, index: int) -> int:
    bits = node.constant(index)
    if bits.size != 1 or bits.item() not in range(1, 33):
        raise InputError(f"has bit width {bits.tolist()}; use one whole number from 1 to 32")
    return int(bits.item())


def _range(node: OnnxNode, bits: int, signed: bool) -> DataType:
    full, narrow = DataType.of(bits, signed), bool(node.attribute("narrow"))
    dtype = DataType(full.lo + (narrow and signed), full.hi - (narrow and not signed))
    if not dtype.steps:
        raise InputError("can only give 0; use more bits, or the full range")
    return dtype


def _clip(dtype: DataType) -> list[Step]:
    return [Step("min", single(dtype.hi)), Step("max", single(dtype.lo))]


def _rounding(node: OnnxNode) -> Step:
    return Step(ROUNDING[node.attribute("rounding_mode", "ROUND").upper()])


def _to_bytes(node: OnnxNode, spread: Spread) -> Quantizer:
    """A `QuantizeLinear`, or the `Clip` that gives it fewer bits. Their integers are the output."""
    full, encode = np.iinfo(node.kind), list[Step]()
    lo, hi = full.min, full.max
    if node.op == "Clip":
        lo, hi = (int(node.constant(at, end).item()) for at, end in ((1, lo), (2, hi)))
    else:
        scale, zero = _scale_and_zero(node, spread)
        encode = [*arithmetic("div", scale), Step("half_even"), *arithmetic("add", zero)]
    if lo >= hi:
        raise InputError(f"can only give {hi}; widen its range")
    return Quantizer([*encode, *_clip(DataType(lo, hi))], DataType(lo, hi), [Step("float32")])


def _trunc(node: OnnxNode, spread: Spread) -> Quantizer:
    """The first version does not saturate, so its range is left open."""
    scale, zero = (spread(node.constant(at)) for at in (1, 2))
    encode = [*arithmetic("div", scale), *arithmetic("add", zero), Step("half_even")]
    if len(node.inputs) == 5:
        dtype, ratio = None, single(2.0 ** (_bits(node, 3) - _bits(node, 4)))
    else:
        dtype = _range(node, _bits(node, 5), signed=bool(node.attribute("signed", 1)))
        ratio = 2 ** np.round(np.log2(node.constant(4) / node.constant(1)))
        scale, zero, ratio = map(spread, (node.constant(4), node.constant(2) / ratio, ratio))
    encode += [*arithmetic("div", ratio), *(_clip(dtype) if dtype else []), _rounding(node)]
    decode = [Step("float32"), *arithmetic("sub", zero), *arithmetic("mul", scale), Step("float32")]
    return Quantizer(encode, dtype or OPEN, decode)


def _multi_threshold(node: OnnxNode, spread: Spread) -> Quantizer:
    thresholds = node.constant(1)
    if thresholds.ndim != 2 or not thresholds.size:
        raise InputError(f"has thresholds of shape {thresholds.shape}; give channels x steps")
    layout = node.attribute("data_layout") or ("NWC" if len(node.shape) == 2 else "NC")
    axis = layout.index("C") - 1 if "C" in layout else 0
    channel = spread(along(np.arange(len(thresholds)), axis, len(node.shape)))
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
