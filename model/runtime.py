"""Run one standard ONNX node in onnxruntime."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from popcheck.model.datatypes import Array

_OLDEST_OPSET = 7  # that onnxruntime promises to run
_ROWS_OPSET = 20  # the first that has every function
_SILENT = 4  # every error still arrives as an exception


def type_of(value: Array) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def run_node(node: onnx.NodeProto, given: Mapping[str, Array], opset: int) -> list[Array]:
    """The node's outputs, for the inputs `given` by name.

    onnx would stamp the model with its own newest versions, which an older onnxruntime refuses.
    It gets the oldest versions in which the operator means the same.
    """
    since = onnx.defs.get_schema(node.op_type, opset).since_version
    opsets = [helper.make_opsetid("", max(since, min(opset, _OLDEST_OPSET)))]
    inputs = [helper.make_value_info(name, type_of(value)) for name, value in given.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    model = helper.make_model(
        helper.make_graph([node], "node", inputs, outputs),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _SILENT
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return [np.asarray(value) for value in session.run(None, dict(given))]


def run_on_rows(op: str, x: Array, attributes: Mapping[str, Any]) -> Array:
    """An operator such as `Softmax`, on each row of `x`."""
    return run_node(helper.make_node(op, ["x"], ["y"], **attributes), {"x": x}, _ROWS_OPSET)[0]
