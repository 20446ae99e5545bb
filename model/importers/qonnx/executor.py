"""Run one ONNX node through qonnx's executor."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from qonnx.core.onnx_exec import execute_node

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, at_most

QUANTIZERS = {"Quant", "IntQuant", "BipolarQuant", "MultiThreshold"}
_COMPARISONS = 2**31  # qonnx holds a byte for each value and threshold
_SHAPE_VALUES = 64  # an input that decides an output's shape is never longer

# qonnx makes the sessions, so this is the only way to keep their logs off the terminal. Every
# error still arrives as an exception.
onnxruntime.set_default_logger_severity(4)

Inputs = Sequence[Array | None]  # None for an optional input that is left out


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """onnx, onnxruntime and qonnx reject a graph with exceptions that share no narrower base."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"{what} ({cause}); export the model again") from None


def output_shape(node: onnx.NodeProto, inputs: Inputs, opset: int) -> tuple[int, ...]:
    """The shape of a standard node's first output, without computing it."""
    with refusing("is not valid ONNX"):
        return _shape(_output_type(*_isolate(node, inputs), opset))


def execute(node: onnx.NodeProto, inputs: Inputs, opset: int) -> Array:
    """The node's first output. One past the size limit is refused before it is computed."""
    with refusing("qonnx's executor cannot run it"), np.errstate(all="ignore"):
        alone, given = _isolate(node, inputs)
        graph, shape = onnx.GraphProto(), given["in0"].shape
        if node.op_type in QUANTIZERS:
            alone.domain, opset = "qonnx.custom_op.general", 1
            if node.op_type == "MultiThreshold":
                pairs = prod(shape) * given["in1"].shape[-1]
                at_most(pairs, _COMPARISONS, "comparisons at once", "use a smaller layer")
            else:
                shape = np.broadcast_shapes(*(value.shape for value in given.values()))
        else:
            result = _output_type(alone, given, opset)
            shape = _shape(result)
            graph.input.extend(helper.make_value_info(k, _type(v)) for k, v in given.items())
            graph.output.append(
                helper.make_tensor_value_info("out", result.tensor_type.elem_type, None)
            )
        at_most(prod(shape), limits.FRAME_VALUES, "values", "use a smaller layer")
        context = {"": None, "out": np.broadcast_to(0, shape), **given}
        # It warns where onnxruntime's shape is not the inferred one; the real shape is what counts.
        with warnings.catch_warnings(action="ignore"):
            execute_node(alone, context, graph, opset)
        return np.asarray(context["out"])


def _isolate(node: onnx.NodeProto, inputs: Inputs) -> tuple[onnx.NodeProto, dict[str, Array]]:
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    alone = helper.make_node(node.op_type, names, ["out"])
    alone.attribute.extend(node.attribute)
    return alone, {name: v for name, v in zip(names, inputs, strict=True) if v is not None}


def _type(value: Array) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _output_type(node: onnx.NodeProto, given: dict[str, Array], opset: int) -> onnx.TypeProto:
    return onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, opset),
        node,
        {"": onnx.TypeProto()} | {name: _type(value) for name, value in given.items()},
        {k: numpy_helper.from_array(v) for k, v in given.items() if v.size <= _SHAPE_VALUES},
        opset_imports=[helper.make_opsetid("", opset)],
    )["out"]


def _shape(result: onnx.TypeProto) -> tuple[int, ...]:
    sizes = result.tensor_type.shape.dim
    if not result.tensor_type.HasField("shape") or not all(d.HasField("dim_value") for d in sizes):
        raise InputError("its output has no fixed shape; export the model with fixed shapes")
    return tuple(size.dim_value for size in sizes)
