"""The tensors that do not depend on the data, with the step of those that were quantized."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.importers.qonnx.executor import CUSTOM, execute, refusing
from popcheck.model.importers.qonnx.nodes import MOVES, attribute_of

_MOST_VALUES = 8 * limits.LAYER_WEIGHTS
_NOT_FIXED = ("Random", "Bernoulli", "Multinomial", "Loop", "If", "Scan")
_KEEPS_STEP = (MOVES - {"Pad"}) | {"Mul", "Div"}
# onnxruntime takes no array of these, so they are held in bytes.
NARROW = {"int4": (-8, 7), "uint4": (0, 15), "int2": (-2, 1), "uint2": (0, 3)}


class Constants:
    def __init__(self, model: onnx.ModelProto) -> None:
        versions = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
        self.opset = versions.get("ai.onnx", 0)
        self.values: dict[str, Array] = {}
        self.scales: dict[str, Array] = {}
        self.ranges: dict[str, tuple[int, int]] = {}  # of those whose type is one of `NARROW`
        self._held = 0
        for tensor in model.graph.initializer:
            with about(f"parameter {tensor.name!r}"), refusing("is damaged"):
                self.keep(tensor.name, numpy_helper.to_array(tensor))

    def fold(self, proto: onnx.NodeProto) -> None:
        op, out = proto.op_type, proto.output[0]
        if op == "Constant":
            given = proto.attribute[0]
            value = helper.get_attribute_value(given)
            if isinstance(value, onnx.TensorProto):
                self.keep(out, numpy_helper.to_array(value))
            else:
                self.keep(out, np.array(value, np.float32 if "float" in given.name else np.int64))
            return
        if op.startswith(_NOT_FIXED) or not (op in CUSTOM or onnx.defs.has(op)):
            raise InputError("gives no fixed parameters; store its result in the graph instead")
        inputs = [self.get(name) for name in proto.input]
        for index, name in enumerate(proto.output if op == "Split" else [out]):
            self.keep(name, execute(proto, inputs, self.opset, index))
        if op in ("Quant", "IntQuant", "BipolarQuant", "DequantizeLinear"):
            scale, shape = self.values[proto.input[1]], self.values[out].shape
            if op == "DequantizeLinear" and scale.ndim == 1 and scale.size > 1:
                scale = along(scale, attribute_of(proto, "axis", 1), len(shape))
            if not attribute_of(proto, "block_size", 0):
                self.scales[out] = np.broadcast_to(scale, shape)
        elif op in _KEEPS_STEP and proto.input[0] in self.scales:
            scale = self.scales[proto.input[0]].astype(self.values[proto.input[0]].dtype)
            self.scales[out] = execute(proto, [scale, *inputs[1:]], self.opset)

    def get(self, name: str) -> Array | None:
        if name and name not in self.values:
            raise InputError(f"reads {name!r}, which has no value; export the model again")
        return self.values[name] if name else None

    def keep(self, name: str, value: Array) -> str:
        self._held += value.size
        at_most(self._held, _MOST_VALUES, "parameters", "use a smaller model")
        if value.dtype.kind == "f" and np.isnan(value).any():
            raise InputError("holds NaN; the training has diverged, so train and export again")
        if ends := NARROW.get(value.dtype.name):
            self.ranges[name], value = ends, value.astype(np.int8 if ends[0] else np.uint8)
        self.values[name] = value
        return name


def along(values: Array, axis: int, rank: int) -> Array:
    """One value for each index on `axis`, shaped to broadcast against a tensor of `rank` axes."""
    return values.reshape(-1, *[1] * (rank - 1 - axis % rank))
