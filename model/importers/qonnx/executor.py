"""Run one node as qonnx's executor does: a quantizer by qonnx, and any other by onnxruntime."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper
from qonnx.core.onnx_exec import execute_node

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, at_most
from popcheck.model.runtime import run_node, type_of

QUANTIZERS = {"Quant", "IntQuant", "BipolarQuant", "MultiThreshold"}
_COMPARISONS = 2**31  # qonnx holds a byte for each value and threshold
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
        return _shape(_output_type(*_isolate(node, inputs), opset))


def execute(node: onnx.NodeProto, inputs: Inputs, opset: int, output: int = 0) -> Array:
    """One of the node's outputs. One past the size limit is refused before it is computed."""
    with refusing("qonnx's executor cannot run it"), np.errstate(all="ignore"):
        alone, given = _isolate(node, inputs)
        if node.op_type not in QUANTIZERS:
            _limit(_shape(_output_type(alone, given, opset)))
            return run_node(alone, given, opset)[output]
        alone.domain, shape = "qonnx.custom_op.general", given["in0"].shape
        if node.op_type == "MultiThreshold":
            pairs = prod(shape) * given["in1"].shape[-1]
            at_most(pairs, _COMPARISONS, "comparisons at once", "use a smaller layer")
        else:
            shape = np.broadcast_shapes(*(value.shape for value in given.values()))
        _limit(shape)
        context = {"": None, "out0": np.broadcast_to(0, shape), **given}
        execute_node(alone, context, onnx.GraphProto(), 1)
        return np.asarray(context["out0"])


def _limit(shape: tuple[int, ...]) -> None:
    at_most(prod(shape), limits.FRAME_VALUES, "values", "use a smaller layer")


def _isolate(node: onnx.NodeProto, inputs: Inputs) -> tuple[onnx.NodeProto, dict[str, Array]]:
    """The node under plain names. It keeps every output, since their number can set its meaning."""
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    outputs = [name and f"out{i}" for i, name in enumerate(node.output)]
    alone = helper.make_node(node.op_type, names, outputs)
    alone.attribute.extend(node.attribute)
    return alone, {name: v for name, v in zip(names, inputs, strict=True) if v is not None}


def _output_type(node: onnx.NodeProto, given: dict[str, Array], opset: int) -> onnx.TypeProto:
    return onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, opset),
        node,
        {"": onnx.TypeProto()} | {name: type_of(value) for name, value in given.items()},
        {k: numpy_helper.from_array(v) for k, v in given.items() if v.size <= _SHAPE_VALUES},
        opset_imports=[helper.make_opsetid("", opset)],
    )["out0"]


def _shape(result: onnx.TypeProto) -> tuple[int, ...]:
    sizes = result.tensor_type.shape.dim
    if not result.tensor_type.HasField("shape") or not all(d.HasField("dim_value") for d in sizes):
        raise InputError("its output has no fixed shape; export the model with fixed shapes")
    return tuple(size.dim_value for size in sizes)
