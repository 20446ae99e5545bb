"""Run one node as qonnx's executor does: its own operators by qonnx, and others by onnxruntime."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper
from qonnx.custom_op.registry import getCustomOp

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, at_most
from popcheck.model.runtime import run_node, type_of

QUANTIZERS = {"Quant", "IntQuant", "BipolarQuant", "MultiThreshold", "Trunc"}
CUSTOM = QUANTIZERS | {
    *("FloatQuant", "Im2Col", "MaxPoolNHWC", "QuantAvgPool2d", "XnorPopcountMatMul", "DebugMarker")
}
CHANNELS_LAST = "qonnx.custom_op.channels_last"
_COMPARISONS = 2**31  # qonnx holds a byte for each value and threshold
_LATEST_FALLBACK = 12  # the last opset before a softmax changed its meaning
_TRUNC_2_INPUTS = 6  # its first version has five
_SHAPE_VALUES = 64  # an input that decides an output's shape is never longer
_TOO_NEW = re.compile(r"Unsupported model IR version|official support for domain", re.IGNORECASE)

Inputs = Sequence[Array | None]  # None for an optional input that is left out


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """onnx, onnxruntime and qonnx reject a graph with exceptions that share no narrower base."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        way_out = "upgrade onnxruntime" if _TOO_NEW.search(cause) else "export the model again"
        raise InputError(f"{what} ({cause}); {way_out}") from None


def output_shape(node: onnx.NodeProto, inputs: Inputs, opset: int) -> tuple[int, ...]:
    """The shape of a standard node's first output, without computing it."""
    with refusing("is not valid ONNX"):
        return _shape(_output_type(*_isolate(node, inputs), opset)[0])


def execute(
    node: onnx.NodeProto, inputs: Inputs, opset: int, output: int = 0, shape: tuple[int, ...] = ()
) -> Array:
    """One of the node's outputs. One past the size limit is refused before it is computed.

    Those of qonnx's operators that change the shape must be told the output's.
    """
    with refusing("qonnx's executor cannot run it"), np.errstate(all="ignore"):
        alone, given = _isolate(node, inputs)
        if node.op_type not in CUSTOM and node.domain != CHANNELS_LAST:
            found, opset = _output_type(alone, given, opset)
            _limit(_shape(found))
            return run_node(alone, given, opset)[output]
        # qonnx imports the Python module that a domain names, so no other may reach it.
        alone.domain, version = "qonnx.custom_op.general", 1 + (len(inputs) == _TRUNC_2_INPUTS)
        alone.domain = CHANNELS_LAST if node.domain == CHANNELS_LAST else alone.domain
        if node.op_type == "MultiThreshold":
            pairs = given["in0"].size * given["in1"].shape[-1]
            at_most(pairs, _COMPARISONS, "comparisons at once", "use a smaller layer")
            shape = given["in0"].shape
        _limit(shape := shape or np.broadcast_shapes(*(value.shape for value in given.values())))
        context = {"": None, "out0": np.broadcast_to(np.float32(0), shape), **given}
        graph = onnx.GraphProto()
        note = graph.quantization_annotation.add(tensor_name="in0")  # which Im2Col asks for
        note.quant_parameter_tensor_names.add(key="finn_datatype", value="FLOAT32")
        operator = getCustomOp(alone, version)
        if node.domain == CHANNELS_LAST:  # which it hands on to onnxruntime
            operator.onnx_opset_version = opset
        operator.execute_node(context, graph)
        return np.asarray(context["out0"], np.float32)


def _limit(shape: tuple[int, ...]) -> None:
    at_most(prod(shape), limits.FRAME_VALUES, "values", "use a smaller layer")


def _isolate(node: onnx.NodeProto, inputs: Inputs) -> tuple[onnx.NodeProto, dict[str, Array]]:
    """The node under plain names. It keeps every output, since their number can set its meaning."""
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    outputs = [name and f"out{i}" for i, name in enumerate(node.output)]
    alone = helper.make_node(node.op_type, names, outputs)
    alone.attribute.extend(node.attribute)
    return alone, {name: v for name, v in zip(names, inputs, strict=True) if v is not None}


def _output_type(
    node: onnx.NodeProto, given: dict[str, Array], opset: int
) -> tuple[onnx.TypeProto, int]:
    """With the opset that the node is valid in.

    FINN and Brevitas add nodes in their newer forms, and leave the graph's opset as it was.
    """
    errors = []
    for version in range(opset, max(opset, _LATEST_FALLBACK) + 1):
        try:
            return onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, version),
                node,
                {"": onnx.TypeProto()} | {name: type_of(value) for name, value in given.items()},
                {
                    k: numpy_helper.from_array(v)
                    for k, v in given.items()
                    if v.size <= _SHAPE_VALUES
                },
                opset_imports=[helper.make_opsetid("", version)],
            )["out0"], version
        except (onnx.checker.ValidationError, onnx.defs.SchemaError) as error:
            errors.append(error)
    raise errors[0]


def _shape(result: onnx.TypeProto) -> tuple[int, ...]:
    sizes = result.tensor_type.shape.dim
    if not result.tensor_type.HasField("shape") or not all(d.HasField("dim_value") for d in sizes):
        raise InputError("its output has no fixed shape; export the model with fixed shapes")
    return tuple(size.dim_value for size in sizes)
