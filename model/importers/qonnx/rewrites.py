"""FINN's and qonnx's own operators as standard ones, which the rest of the importer knows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from popcheck.model.errors import InputError
from popcheck.model.importers.qonnx.constants import Constants
from popcheck.model.importers.qonnx.executor import CHANNELS_LAST, execute
from popcheck.model.importers.qonnx.nodes import OnnxNode, attribute_of, name_of


class _Rewrite:
    """The nodes that stand for one. Each has its name, and the last has its output."""

    def __init__(self, proto: onnx.NodeProto, constants: Constants, rank: int) -> None:
        self.proto, self.constants, self.rank = proto, constants, rank
        self.nodes: list[onnx.NodeProto] = []

    def add(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a tensor's name, or else a constant."""
        out = f"{self.proto.output[0]} part {len(self.nodes)}"
        names = [
            each if isinstance(each, str) else self.constants.keep(f"{out}.{at}", np.asarray(each))
            for at, each in enumerate(inputs)
        ]
        self.nodes.append(helper.make_node(op, names, [out], name_of(self.proto), **attributes))
        return out

    def like(self, op: str, *inputs: str) -> str:
        """With the original's attributes."""
        out = self.add(op, *inputs)
        self.nodes[-1].attribute.extend(self.proto.attribute)
        return out

    def channels_first(self, tensor: str) -> str:
        return self.add("Transpose", tensor, perm=[0, self.rank - 1, *range(1, self.rank - 1)])

    def channels_last(self, tensor: str) -> str:
        return self.add("Transpose", tensor, perm=[0, *range(2, self.rank), 1])


def _transposed(to: _Rewrite, data: str, *others: str) -> None:
    op, inputs = to.proto.op_type.removesuffix("NHWC"), [to.channels_first(data), *others]
    if op == "Conv":
        inputs[1] = to.channels_first(inputs[1])
    to.channels_last(to.like(op, *inputs))


def _xnor(to: _Rewrite, data: str, weights: str) -> None:
    one, two, columns = np.array([1, 2, len(to.constants.values[weights])], np.float32)
    signs = (to.add("Sub", to.add("Mul", bits, two), one) for bits in (data, weights))
    to.add("Div", to.add("Add", to.add("MatMul", *signs), columns), two)


def _truncated_average(to: _Rewrite, data: str) -> None:
    size, stride, given, kept = (
        attribute_of(to.proto, name, 1) for name in ("kernel", "stride", "ibits", "obits")
    )
    turned = attribute_of(to.proto, "data_layout", "NCHW") == "NHWC"
    data = to.channels_first(data) if turned else data
    data = to.add("AveragePool", data, kernel_shape=[size] * 2, strides=[stride] * 2)
    bits = max(((2 ** min(given, 64) - 1) * size**2).bit_length(), kept)
    sums = to.add("Mul", data, np.float32(size**2))
    data = to.add("Trunc", sums, *np.array([1, 0, bits, kept], np.float32), rounding_mode="FLOOR")
    if turned:
        to.channels_last(data)


def _marker(to: _Rewrite, data: str) -> None:
    to.add("Identity", data)


def _narrow(to: _Rewrite, *inputs: str) -> None:
    """A `QuantizeLinear` to fewer bits than a byte's."""
    ends = np.array(to.constants.ranges[inputs[2]], to.constants.values[inputs[2]].dtype)
    whole = to.add("QuantizeLinear", *inputs, axis=attribute_of(to.proto, "axis", 1))
    to.add("Clip", whole, *ends)


_CUSTOM: dict[str, Callable[..., None]] = {
    "MaxPoolNHWC": _transposed,
    "XnorPopcountMatMul": _xnor,
    "QuantAvgPool2d": _truncated_average,
    "DebugMarker": _marker,
}


def is_custom(proto: onnx.NodeProto) -> bool:
    """Whether it is one of qonnx's that has a rewrite."""
    return proto.op_type in _CUSTOM or proto.domain == CHANNELS_LAST


def _lacks_layout(proto: onnx.NodeProto, constants: Constants, shape: tuple[int, ...]) -> bool:
    """FINN had a sequence's channels first before qonnx came to guess that they are last."""
    if len(shape) != 2 or attribute_of(proto, "data_layout", None) is not None:
        return False
    rows = len(constants.values[proto.input[1]])
    return rows == shape[0] and rows not in (1, shape[1])


def rewritten(
    proto: onnx.NodeProto, constants: Constants, shape: tuple[int, ...]
) -> list[onnx.NodeProto]:
    """Nodes that do the same to frames of `shape`. Most stand for themselves."""
    to = _Rewrite(proto, constants, len(shape) + 1)
    if is_custom(proto):
        _CUSTOM.get(proto.op_type, _transposed)(to, *proto.input)
    elif proto.op_type == "QuantizeLinear" and constants.ranges.keys() & set(proto.input[2:]):
        _narrow(to, *proto.input)
    elif proto.op_type == "MultiThreshold" and _lacks_layout(proto, constants, shape):
        to.like("MultiThreshold", *proto.input)
        to.nodes[0].domain = proto.domain
        to.nodes[0].attribute.append(helper.make_attribute("data_layout", "NCW"))
    else:
        return [proto]
    to.nodes[-1].output[0] = proto.output[0]
    return to.nodes


def check_rewrite(proto: onnx.NodeProto, nodes: Sequence[OnnxNode], constants: Constants) -> None:
    """The source's side runs the new nodes too, so they must first agree with qonnx's own."""
    least, most = (0, 1) if proto.op_type == "XnorPopcountMatMul" else (-99, 99)
    x = np.random.default_rng(0).integers(least, most + 1, (1, *nodes[0].in_shape))
    ours = x = x.astype(np.float32)
    for node in nodes:
        ours = node(ours)
    inputs = [x, *map(constants.get, proto.input[1:])]
    if not np.array_equal(ours, execute(proto, inputs, constants.opset, shape=ours.shape)):
        raise InputError(
            "does something else in qonnx than popcheck expects; bring the graph from before this "
            "operator was put in"
        )
