"""What follows a graph's scores: its nodes, and the same as host steps."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper

from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.importers.qonnx import operators
from popcheck.model.importers.qonnx.constants import Constants
from popcheck.model.importers.qonnx.executor import output_shape
from popcheck.model.importers.qonnx.nodes import (
    FLOAT32,
    FLOATS,
    PICKS,
    RESHAPES,
    OnnxGraph,
    OnnxNode,
    describe,
)
from popcheck.model.importers.qonnx.obstacles import EarlierNodeError
from popcheck.model.importers.qonnx.operators import single
from popcheck.model.network import LabelRule, Network

ENDINGS = PICKS | {"Softmax", "LogSoftmax", "Sigmoid"}
_ROUNDINGS = {"QuantizeLinear", "DequantizeLinear", "Quant", "IntQuant", "Clip"}  # of probabilities
_FUNCTIONS = {"Sigmoid": "sigmoid", "Softmax": "softmax", "LogSoftmax": "log_softmax"}


class Ending:
    """The nodes that follow the scores. Each must take all of one frame's values together."""

    def __init__(self, constants: Constants, batch: int, protos: Sequence[onnx.NodeProto]) -> None:
        self.paths: dict[str, tuple[OnnxNode, ...]] = {}  # from the scores to each later tensor
        self.starts: set[str] = set()  # what it takes for the scores
        self._constants, self._batch = constants, batch
        self._merged: set[str] = set()  # the tensors whose first axis is no longer the batch
        self._hidden: set[str] = set()  # those from which more than an ending is worked out
        for proto in reversed(protos):
            if proto.op_type not in ENDINGS | RESHAPES or self._hidden & set(proto.output):
                self._hidden.update(() if proto.op_type == "Shape" else proto.input)

    def takes(self, proto: onnx.NodeProto, data: list[str]) -> bool:
        """Whether a node that reads these tensors is past the scores."""
        op = proto.op_type
        begins = op in ENDINGS and not (op == "Sigmoid" and proto.output[0] in self._hidden)
        beside = op in RESHAPES and data[0] in self.starts
        return begins or beside or any(name in self.paths for name in data)

    def add(
        self, proto: onnx.NodeProto, data: str, shape: tuple[int, ...], kind: np.dtype[Any]
    ) -> dict[str, tuple[int, ...]]:
        """Take in a node that reads the tensor `data`. Gives the shapes of its outputs."""
        op, path = proto.op_type, self.paths.get(data, ())
        if op not in ENDINGS | RESHAPES | _ROUNDINGS or proto.input[0] != data:
            raise EarlierNodeError(
                next((node for node in path if node.op in ENDINGS), describe(proto)),
                "is supported only at the graph's end; remove it, or all that follows it",
            )
        if not path:
            self.starts.add(data)
        inputs = (None, *map(self._constants.get, proto.input[1:]))
        node = OnnxNode(proto, self._constants.opset, inputs, (0,), shape, in_kind=kind)
        node = replace(node, kind=FLOAT32 if op == "Cast" else kind)
        self._check(node, path, data in self._merged)
        merged, out = data in self._merged, shape
        if op in RESHAPES and not merged:
            frames = np.broadcast_to(np.float32(0), (self._batch, *shape))
            found = output_shape(proto, [frames, *inputs[1:]], node.opset)
            merged = found[:1] != (self._batch,) or prod(found) != frames.size
            out = shape if merged else found[1:]
        elif op not in RESHAPES:
            values = node.run(np.zeros((1, *shape), np.float32))
            out, node = (
                values.shape[1:],
                replace(node, kind=FLOAT32 if op in PICKS else values.dtype),
            )
        if op == "TopK" and (not prod(out) or (prod(out) > 1 and not node.attribute("sorted", 1))):
            raise InputError("leaves open which class comes first; use k >= 1 and sorted=1")
        names = proto.output[: 2 if op == "TopK" else 1]
        for index, name in enumerate(names):
            self.paths[name] = (*path, replace(node, shape=out, output=index))
        self._merged.update(names if merged else ())
        return dict.fromkeys(names, out)

    def _check(self, node: OnnxNode, path: tuple[OnnxNode, ...], merged: bool) -> None:
        op, shape = node.op, node.in_shape
        if op == "Cast":
            kind = helper.tensor_dtype_to_np_dtype(node.attribute("to"))
            if node.attribute("to") not in FLOATS and not (picked(path) and kind.kind in "iu"):
                raise InputError("would change the output's values; remove the cast")
        if op in RESHAPES:
            return
        if picked(path) or (op in PICKS and any(map(picked, self.paths.values()))):
            raise InputError("comes after the label has been picked; remove it")
        if op in _ROUNDINGS and not node.uniform:
            raise InputError("has a scale for each probability; use one for all, or remove it")
        if op in _ROUNDINGS | {"Sigmoid"}:
            return
        flattens = "Softmax" in op and node.opset < 13
        axis = node.attribute("axis", 0 if op.startswith("Arg") else 1 if flattens else -1)
        sizes = (0, *shape)[axis:]
        if merged or not sizes or (prod(sizes) if flattens else sizes[0]) != prod(shape):
            raise InputError(
                "must run over an axis of all scores of one frame, with the batch before it; "
                "flatten each frame first, or remove the node"
            )


def picked(path: tuple[OnnxNode, ...]) -> bool:
    return any(node.gives_classes for node in path)


def with_ending(network: Network, graph: OnnxGraph) -> Network:
    """`network`, with the graph's own output and label."""
    network = replace(network, ending=_steps(graph.to_output))
    if not graph.to_label:
        return network
    *ranking, pick = _steps(graph.to_label)
    rule: LabelRule = "last_argmax" if pick.op == "last_top" else "argmax"
    return replace(network, ranking=tuple(ranking), label_rule=rule)


def _steps(nodes: Sequence[OnnxNode]) -> tuple[Step, ...]:
    steps: list[Step] = []
    for node in nodes:
        if node.op in _FUNCTIONS:
            steps.append(Step(_FUNCTIONS[node.op]))
        elif node.quantizes:
            found = operators.quantizer(node, np.ravel)
            steps += [*found.encode, *found.decode]
        elif node.op in _ROUNDINGS:
            steps += operators.elementwise(node, np.ravel)
        elif node.op == "Cast":
            steps.append(Step(FLOATS[node.attribute("to")]))
        elif node.op in PICKS:
            least = node.op == "ArgMin" or not node.attribute("largest", 1)
            turn = [Step("mul", single(-1))] if least else []
            count = np.prod(node.shape, dtype=int)
            if node.gives_classes:  # and nothing after that changes a value
                last = node.attribute("select_last_index")
                return (*steps, *turn, Step("last_top" if last else "top", count))
            steps += [*turn, Step("top_values", count), *turn]
    return tuple(steps)
