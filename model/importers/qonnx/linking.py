"""A node that reads data, with the shape and type of what it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import onnx

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, at_most
from popcheck.model.importers.qonnx.constants import Constants
from popcheck.model.importers.qonnx.executor import execute, output_shape
from popcheck.model.importers.qonnx.nodes import (
    FLOAT32,
    GATHERS,
    JOINS,
    MOVES,
    RESHAPES,
    SUMS,
    OnnxNode,
    attribute_of,
)
from popcheck.model.importers.qonnx.support import JOINS_ONLY

_ON_INTEGERS = MOVES | GATHERS | {"DequantizeLinear", "Clip", "Relu", "MaxPool", "Concat"}
_COUNTED = 2**24  # float32 tells this many positions apart
_WIDE_QDQ = 21  # the opset in which ONNX took over what onnxruntime's own domain had


@dataclass(frozen=True)
class Known:
    """A tensor that depends on the data."""

    shape: tuple[int, ...]  # of one frame
    kind: np.dtype[Any] = FLOAT32
    maker: OnnxNode | None = None


def link(
    proto: onnx.NodeProto, constants: Constants, batch: int, known: Mapping[str, Known], output: int
) -> OnnxNode:
    """For one of its outputs."""
    op, slots = proto.op_type, tuple(i for i, name in enumerate(proto.input) if name in known)
    slots, gate = _gated(proto, slots, known)
    first = known[proto.input[slots[0]]]
    inputs = tuple(None if name in known else constants.get(name) for name in proto.input)
    opset = _WIDE_QDQ if proto.domain == "com.microsoft" else constants.opset
    node = OnnxNode(proto, opset, inputs, slots, first.shape, output=output, gate=gate)
    node = replace(node, in_kind=first.kind, kind=first.kind)
    if first.kind != FLOAT32 and op not in _ON_INTEGERS:
        raise InputError(f"works on {first.kind}, which may wrap; put a DequantizeLinear before it")
    if node.joins:
        return _join(node, [known[name].shape for name in node.reads])
    if slots[0] and op not in ("Add", "Sub", "Mul", "Min", "Max"):
        raise InputError("must take the data as its first input; swap its operands")
    if op in ("Min", "Max") and len(inputs) != 2:
        raise InputError("must take the data and one constant; use one such node for each")
    if op == "Cast" and attribute_of(proto, "to", None) != onnx.TensorProto.FLOAT:
        raise InputError("leaves float32; remove the cast, or use a quantizer")
    if op in SUMS and len(inputs) > 1:
        node = replace(node, weight_scale=constants.scales.get(proto.input[1]))
    if op in GATHERS or (op == "Pad" and _pad_picks(node)):
        picks = _picks(node, batch)
        return replace(node, picks=picks, shape=picks.shape)
    return _measured(node, batch)


def _gated(
    proto: onnx.NodeProto, slots: tuple[int, ...], known: Mapping[str, Known]
) -> tuple[tuple[int, ...], OnnxNode | None]:
    """`x * sigmoid(x)` is a function of one tensor, and no join."""
    for slot in slots if proto.op_type == "Mul" and len(slots) == 2 else ():
        gate = known[proto.input[1 - slot]].maker
        if gate and gate.op in ("Sigmoid", "HardSigmoid") and gate.reads[0] == proto.input[slot]:
            return (slot,), gate
    return slots, None


def _measured(node: OnnxNode, batch: int) -> OnnxNode:
    shape, kind = node.in_shape, FLOAT32 if node.op == "Cast" else node.kind
    if node.op in RESHAPES:
        frames = np.broadcast_to(np.zeros((), node.in_kind), (batch, *shape))
        out = output_shape(node.proto, [frames, *node.inputs[1:]], node.opset)
        apart = out[:1] == (batch,) and prod(out) == frames.size and min(out) > 0
    else:
        values = node.run(np.zeros((1, *shape), np.float32))
        out, kind = values.shape, values.dtype
        apart = out[:1] == (1,) and min(out) > 0 and not node.attribute("transA")
        apart &= node.op != "Transpose" or node.attribute("perm", [1])[0] == 0
        apart &= not node.in_place or out[1:] == shape
        apart &= not node.op.startswith("Reduce") or -1 not in node.axes
    if not apart:
        raise _mixes(shape, out)
    if kind != FLOAT32 and (kind.kind not in "iu" or kind.itemsize > 2):
        raise InputError(f"gives {kind}; keep to float32, and to integers of at most 16 bits")
    return replace(node, shape=out[1:], kind=kind)


def _mixes(shape: tuple[int, ...], out: tuple[int, ...]) -> InputError:
    return InputError(
        f"mixes frames or repeats values, turning {shape} into {out} with the batch; "
        "keep the batch as the first axis"
    )


def _pad_picks(node: OnnxNode) -> bool:
    """Whether a `Pad` brings in no constant."""
    pads = np.asarray(node.attribute("pads") or node.constant(1))
    return node.attribute("mode", "constant") != "constant" or pads.min() < 0 == max(pads.max(), 0)


def _picks(node: OnnxNode, batch: int) -> Ints:
    """The source's own operator says where each value goes, when it is given their numbers."""
    size, frames = prod(node.in_shape), 1 if node.op == "Im2Col" else batch
    first = max(node.attribute("pad_value", 0), 0) + 1
    at_most(frames * size + first, _COUNTED, "values", "use a smaller map, or a batch of 1")
    numbers = np.arange(first, first + frames * size, dtype=np.float32)
    inputs = [numbers.reshape(frames, *node.in_shape), *node.inputs[1:]]
    if node.op == "Pad" and len(inputs) > 2:
        inputs[2] = None  # unused, and of the data's type
    if node.op == "Im2Col":
        taps = prod(node.attribute("kernel_size", []))
        spread = prod(1 + abs(pad) for pad in node.attribute("pad_amount", []))
        at_most(max(size * taps, spread), 4 * _COUNTED, "values", "use a smaller map")
    found = execute(node.proto, inputs, node.opset, node.output).astype(np.int64) - first
    if found.shape[:1] == (frames,) and found.size:
        own = np.subtract(found.T, size * np.arange(frames)).T
        if np.all(own == own[:1]) and own.max() < size:
            return np.asarray(np.maximum(own[0], -1))
    raise _mixes(node.in_shape, found.shape)


def _join(node: OnnxNode, shapes: list[tuple[int, ...]]) -> OnnxNode:
    if node.op not in JOINS:
        raise InputError(JOINS_ONLY)
    if constant := [name for name in node.proto.input if name not in node.reads]:
        raise InputError(
            f"joins the constant {constant[0]!r} to the data; "
            "remove it, and fold its effect into the next bias"
        )
    if node.op != "Concat" and len(set(shapes)) > 1:
        raise InputError(f"broadcasts {shapes[0]} with {shapes[1]}; give both the same shape")
    out = node(*(np.zeros((1, *shape), np.float32) for shape in shapes)).shape
    if node.op == "Concat" and not node.attribute("axis", 1) % len(out):
        raise InputError("mixes frames; concatenate along any axis but the batch")
    return replace(node, shape=out[1:])
