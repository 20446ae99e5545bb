"""Random layers, each of which goes on from the last tensor."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

from popcheck.model.datatypes import Array
from popcheck.model.host import run_steps
from popcheck.model.importers.qonnx.inputs import parse_type
from popcheck.model.importers.qonnx.nodes import SUMS
from popcheck.model.numbers import divisors
from popcheck.tb.random_graphs.builder import DOMAINS, Chain

T = TypeVar("T")

FRAMES = 24
ROUNDING_MODES = ("ROUND", "HALF_EVEN", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN")
_INPUT_TYPES = ("BIPOLAR", "BINARY", "TERNARY", "INT4", "UINT8", "INT16", "FIXED<7,2>")


class RandomChain(Chain):
    """Parameters are drawn to suit the values that reach them, so that few layers saturate."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        # With parameters on a binary grid every float sum is exact, and many land on a step.
        self.on_grid = self.chance(0.5)
        sizes = [self.pick([3, 4, 5, 7]) for _ in range(self.pick([0, 0, 1, 2, 2]))]
        shape = [self.pick([1, 2, 3]), *sizes] if sizes else [self.pick([1, 5, 8, 13, 31])]
        self.channels_last = bool(sizes) and self.chance(0.25)
        shape = [FRAMES, *(np.roll(shape, -1) if self.channels_last else shape)]
        self.input_type = self.pick(_INPUT_TYPES) if self.chance(0.3) else None
        x = self.snap(rng.normal(size=shape))
        if self.input_type:
            code = parse_type(self.input_type)
            x = run_steps(code.decode, code.dtype.random(rng, tuple(shape)))
        super().__init__(x, self.pick([9, 11, 13, 18]), self.pick(DOMAINS))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

    def snap(self, values: Array, unit: float = 1) -> Array:
        step = 2.0 ** np.round(np.log2(unit) - 3)
        return np.round(values / step) * step if self.on_grid else values

    def scale(self, around: float, shape: tuple[int, ...] = ()) -> Array:
        exponent = np.log2(around) + self.rng.uniform(-1, 1, shape)
        return np.asarray(2.0 ** (np.round(exponent) if self.on_grid else exponent))

    def offset(self, spread: float, shape: tuple[int, ...]) -> Array:
        return self.snap(self.rng.normal(0, spread / 2, shape), spread)

    @property
    def spread(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.values, dtype=np.float64)))) or 1.0

    @property
    def per_channel(self) -> tuple[int, ...]:
        return (self.values.shape[1], *[1] * (self.values.ndim - 2))

    @property
    def first_layer(self) -> bool:
        return not any(node.op_type in SUMS for node in self.graph.node)

    def begin(self) -> None:
        if self.channels_last:
            last = self.values.ndim - 1
            self.then("Transpose", perm=[0, last, *range(1, last)])
        if self.chance(0.3):
            self.then(self.pick(["Mul", "Div"]), self.scale(1))
        if self.input_type:
            self.annotate(self.input_type)
            return
        if self.chance(0.3):
            self.then("Sub", self.offset(1, self.per_channel))
        self.maybe_pool(0.1)
        self.quantize(self.pick([1, 2, 4, 8, 11, 16]))
        self.maybe_pool(0.1)

    def quant(self, tensor: str, bits: int, spread: float, shape: tuple[int, ...] = ()) -> str:
        """A quantizer for values of about `spread`, with scales of `shape`."""
        if bits == 1 and self.chance(0.6):
            return self.node("BipolarQuant", tensor, self.scale(spread, shape))
        signed = self.chance(0.8 if self.known[tensor].min() < 0 else 0.1)
        zero = np.zeros(shape)
        if bits > 1 and self.chance(0.3):
            zero += self.rng.integers(-signed, 2 ** (bits - 2) + 1, shape)
        return self.node(
            self.pick(["Quant", "IntQuant"]),
            *(tensor, self.scale(spread * 3 / 2**bits, shape), zero, bits),
            signed=int(signed),
            narrow=int(bits > 1 and self.chance(0.4)),
            rounding_mode=self.pick(ROUNDING_MODES),
        )

    def quantize(self, bits: int, shape: tuple[int, ...] = ()) -> None:
        if 1 < bits <= 8 and self.opset > 12 and not shape and self.chance(0.25):
            self.quantize_linear(bits)
            return
        if bits > 4 or self.chance(0.8):
            self.move_to(self.quant(self.tip, bits, self.spread, shape))
            return
        steps = self.pick([2**bits - 1, max(2**bits - 2, 1)])
        thresholds = self.offset(self.spread * 2, (self.pick([1, self.per_channel[0]]), steps))
        scale, bias = self.pick([(1, 0), (1, -(steps // 2)), (2, -1 if steps == 1 else -2)])
        self.then(
            "MultiThreshold",
            thresholds,
            out_dtype="INT8",
            out_scale=float(scale),
            out_bias=float(bias),
            data_layout={2: "NC", 3: "NCW", 4: "NCHW"}[self.values.ndim],
        )
        if (steps, scale) == (1, 1) and self.chance(0.5):
            self.then("Add", -0.5)
        if self.chance(0.5):
            self.then("Mul", self.scale(1) * self.pick([1, 1, -1]))

    def quantize_linear(self, bits: int) -> None:
        """QDQ or, with fewer than eight bits, QCDQ."""
        kind = np.int8 if self.values.min() < 0 or self.chance(0.3) else np.uint8
        least = -(2 ** (bits - 1)) if kind == np.int8 else 0
        zero = least + self.pick([0, 1]) + 2 ** (bits - 1) * (self.values.min() < 0) - (bits == 2)
        code = (
            self.constant(self.scale(self.spread * 3 / 2**bits)),
            self.constant(max(zero, least), kind),
        )
        self.then("QuantizeLinear", *code)
        if bits < 8:
            self.then("Clip", *(self.constant(end, kind) for end in (least, least + 2**bits - 1)))
        self.then("DequantizeLinear", *code)

    def weights(self, shape: tuple[int, ...], rows_axis: int | None = 0) -> str:
        """With no `rows_axis`, all rows share a scale."""
        if self.chance(0.1):
            return self.constant(self.rng.integers(-2, 2, shape) * self.scale(1))
        scales = tuple(size if axis == rows_axis else 1 for axis, size in enumerate(shape))
        real = self.constant(self.snap(self.rng.normal(size=shape)))
        return self.quant(real, self.pick([1, 1, 2, 2, 3, 4, 8]), 1, self.pick([(), scales]))

    def bias(self, rows: int) -> list[str]:
        if self.chance(0.5):
            return []
        real = self.constant(self.offset(self.spread * 2, (rows,)))
        return [self.quant(real, 8, self.spread * 2) if self.chance(0.3) else real]

    def dense(self, rows: int | None = None, one_scale: bool = False) -> None:
        rows, columns = rows or self.pick([1, 2, 3, 5, 7, 8, 11]), self.values.shape[1]
        transposed, bias = self.chance(0.5), self.bias(rows)
        shape, axis = ((rows, columns), 0) if transposed else ((columns, rows), 1)
        weights = self.weights(shape, None if one_scale else axis)
        if (bias or self.opset > 9) and self.chance(0.5):
            factors = {"alpha": float(self.scale(1)), "beta": 0.5} if self.chance(0.2) else {}
            self.then("Gemm", weights, *bias, transB=int(transposed), **factors)
            return
        self.then("MatMul", self.node("Transpose", weights) if transposed else weights)
        if bias:
            self.move_to(self.node("Add", *self.pick([(self.tip, *bias), (*bias, self.tip)])))

    def dense_to_map(self) -> None:
        shape = self.pick([(2, 5), (2, 3, 2), (3, 2, 3)])
        self.dense(int(np.prod(shape)))
        self.activate()
        self.reshape(*shape)

    def geometry(self, pooling: bool) -> dict[str, Any]:
        """A kernel that fits the map, and the attributes that slide it."""
        sizes = self.values.shape[2:]
        kernel = [self.pick([1, 2, 2, 3, 3, 5][: 5 if pooling else 6]) for _ in sizes]
        strides = [self.pick([1, 1, 2, 3]) for _ in sizes]
        if self.chance(0.15):
            strides = list(map(min, strides, kernel))
            rule = self.pick(["SAME_UPPER", "SAME_LOWER"])
            return {"kernel_shape": kernel, "strides": strides, "auto_pad": rule}
        pads = [self.pick([0, 0, 1, 2]) for _ in sizes * 2]
        dilations = [self.pick([1, 1, 2]) for _ in sizes]
        for axis, size in enumerate(sizes):
            ends = slice(axis, None, len(sizes))
            if pooling:  # no window may be all padding
                dilations[axis] = dilations[axis] if self.opset > 9 and size > 2 else 1
                kernel[axis] = min(kernel[axis], (size - 1) // dilations[axis] + 1)
                pads[ends] = [min(pad, kernel[axis] - 1) for pad in pads[ends]]
            kernel[axis] = min(kernel[axis], (size + sum(pads[ends]) - 1) // dilations[axis] + 1)
        found: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
        if max(dilations) > 1:
            found["dilations"] = dilations
        elif pooling and self.opset > 9 and self.chance(0.3):
            found["ceil_mode"] = 1
        # With ceil_mode, onnxruntime and the specification read VALID differently.
        explicit = any(pads) or self.chance(0.7) or "ceil_mode" in found
        return found | ({"pads": pads} if explicit else {"auto_pad": "VALID"})

    def convolve(self) -> None:
        if self.chance(0.15):
            axes = self.values.ndim - 2
            pads = [int(n) for _ in "ab" for n in (0, 0, *self.rng.integers(3, size=axes))]
            if self.opset < 11:
                self.then("Pad", pads=pads)
            else:
                self.then("Pad", self.constant(pads, np.int64))
            if self.chance(0.3) and not (self.input_type and self.first_layer):
                self.move_to(self.quant(self.tip, self.pick([2, 5]), self.spread))
        rows, geometry = self.pick([1, 2, 3, 4, 5]), self.geometry(pooling=False)
        if (groups := self.pick([1, self.pick(divisors(self.values.shape[1]))])) > 1:
            rows, geometry["group"] = groups * self.pick([1, 1, 2]), groups
        weights = self.weights((rows, self.values.shape[1] // groups, *geometry["kernel_shape"]))
        self.then("Conv", weights, *self.bias(rows), **geometry)

    def maybe_pool(self, probability: float) -> None:
        if self.values.ndim > 2 and self.chance(probability):
            self.then("MaxPool", **self.geometry(pooling=True))

    def normalize(self) -> None:
        channels, spread = self.per_channel[:1], self.spread
        gamma = self.scale(1, channels) * self.rng.choice([1, 1, 1, 1, -1, -1, 0], channels)
        beta = self.offset(1, channels) * self.rng.integers(2, size=channels)
        mean, deviation = self.offset(spread, channels), self.scale(spread, channels)
        if self.chance(0.7):
            epsilon = 0.0 if self.on_grid else 1e-5
            self.then("BatchNormalization", gamma, beta, mean, deviation**2, epsilon=epsilon)
        elif self.chance(0.7):
            self.then("Mul", (gamma / deviation).reshape(self.per_channel))
            self.then("Add", beta.reshape(self.per_channel))
        else:
            self.move_to(self.node("Sub", mean.reshape(self.per_channel), self.tip))

    def bend(self) -> None:
        """A function that is not linear, and perhaps not monotonic."""
        self.then("Mul", self.scale(2 / self.spread))
        op = self.pick(
            ["LeakyRelu", "LeakyRelu", "Tanh", "Sigmoid", "HardSigmoid", "Elu", "Abs", ""]
        )
        if op:
            slope = {"alpha": self.pick([0.125, 0.1, -0.5])} if op == "LeakyRelu" else {}
            self.then(op, **slope)
        else:
            self.then("Mul", self.node("Sigmoid", self.tip))

    def activate(self) -> None:
        self.maybe_pool(0.3)
        if self.chance(0.7):
            self.normalize()
        if self.chance(0.05):
            self.quantize(12)
        if self.chance(0.3):
            self.then("Relu")
        elif self.chance(0.1):
            ends = {"min": -self.spread, "max": self.spread / 2}
            if self.opset < 11:
                self.then("Clip", **ends)
            else:
                self.then("Clip", *ends.values())
        elif self.chance(0.1):
            self.then(self.pick(["Neg", "Identity", "Dropout"]))
        elif self.chance(0.3):
            self.bend()
        self.maybe_pool(0.1)
        if self.chance(0.15):
            self.quantize(self.pick([1, 3, 6]), self.pick([(), self.per_channel]))
            self.maybe_pool(0.2)
            if self.chance(0.5):
                self.normalize()
        self.quantize(self.pick([1, 1, 2, 2, 3, 4, 5, 8, 8, 10]))
        self.maybe_pool(0.25)

    def flatten(self) -> None:
        if self.chance(0.3):
            self.then(
                "Transpose", perm=[0, *map(int, 1 + self.rng.permutation(self.values.ndim - 1))]
            )
        if self.chance(0.4):
            self.then("Flatten")
        elif self.chance(0.5):
            self.reshape(self.values[0].size)
        else:  # x.view(x.size(0), -1)
            batch = self.node("Gather", self.node("Shape", self.tip), self.constant([0], np.int64))
            self.then("Reshape", self.node("Concat", batch, self.constant([-1], np.int64), axis=0))
        if self.chance(0.15):
            self.normalize()
            self.quantize(self.pick([1, 2, 4]))

    def end(self) -> onnx.ModelProto:
        self.maybe_pool(0.3)
        if self.chance(0.3):
            self.normalize()
        if self.chance(0.3):
            self.quantize(self.pick([1, 2, 8, 16]), self.pick([(), self.per_channel]))
        if self.values.ndim > 2 or self.chance(0.6):
            return self.model()
        ending = self.pick(
            ["Softmax", "LogSoftmax", "ArgMax", "TopK" if self.opset > 9 else "ArgMax"]
        )
        if ending != "TopK":
            return self.then(ending, axis=1).model()
        inputs = [self.tip, self.constant([1], np.int64)]
        self.graph.node.append(helper.make_node("TopK", inputs, ["best", "label"], "TopK"))
        self.known["label"] = self.values.argmax(axis=1, keepdims=True)
        return self.move_to("label").model()
