"""An ONNX graph as the importer sees it: the nodes that the data runs through."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError
from popcheck.model.importers.qonnx.executor import execute

T = TypeVar("T")
SUMS = {"MatMul", "Gemm", "Conv"}
RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast"}
MOVES = RESHAPES | {"Transpose", "Pad"}
ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Neg", "Relu", "Clip", "Round", "BatchNormalization"}
PICKS = {"TopK", "ArgMax", "ArgMin"}
FLOATS = {onnx.TensorProto.FLOAT: "float32", onnx.TensorProto.DOUBLE: "float64"}
JOINS = {"Add", "Sub", "Concat"}


@dataclass(frozen=True, eq=False)
class OnnxNode:
    """One operation on the data. Shapes leave out the batch."""

    proto: onnx.NodeProto
    opset: int
    inputs: tuple[Array | None, ...]  # None for the data, and for an input that is left out
    slots: tuple[int, ...]  # which inputs are data
    in_shape: tuple[int, ...]  # of the first of those
    shape: tuple[int, ...] = ()
    weight_scale: Array | None = None  # the step of each value of input 1, if it was quantized
    output: int = 0  # which of its outputs is meant

    @property
    def op(self) -> str:
        return self.proto.op_type

    @property
    def name(self) -> str:
        return _name(self.proto)

    @property
    def reads(self) -> tuple[str, ...]:
        """The names of its data."""
        return tuple(self.proto.input[slot] for slot in self.slots)

    @property
    def gives(self) -> str:
        return str(self.proto.output[self.output])

    @property
    def joins(self) -> bool:
        return len(self.slots) > 1 or self.op == "Concat"

    @property
    def gives_classes(self) -> bool:
        return self.op in PICKS and self.output == (self.op == "TopK")

    def __str__(self) -> str:
        return describe(self.proto)

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute_of(self.proto, name, default)

    def constant(self, index: int, default: Any = None) -> Array:
        value = self.inputs[index] if index < len(self.inputs) else None
        return np.asarray(default, np.float32) if value is None else value

    def __call__(self, *data: Array) -> Array:
        """The output for any number of frames, by qonnx's executor."""
        if self.op in RESHAPES - {"Cast"}:
            return data[0].reshape(len(data[0]), *self.shape)
        inputs = list(self.inputs)
        for slot, values in zip(self.slots, data, strict=True):
            inputs[slot] = values
        return execute(self.proto, inputs, self.opset, self.output)


@dataclass(frozen=True, eq=False)
class OnnxGraph:
    nodes: tuple[
        OnnxNode, ...
    ]  # from the input to the scores: a final Softmax or the like is left off
    input_shape: tuple[int, ...]
    annotation: str | None  # the input's type, if the file names one
    to_output: tuple[OnnxNode, ...] = ()  # from the scores to the graph's first output
    to_label: tuple[OnnxNode, ...] = ()  # from the scores to the classes that it picks, if it does
    classifies: bool = False  # whether it picks classes, or gives their probabilities

    @property
    def input(self) -> str:
        return self.nodes[0].reads[0]

    @cached_property
    def makers(self) -> dict[str, OnnxNode]:
        return {node.gives: node for node in self.nodes}

    @cached_property
    def readers(self) -> dict[str, list[OnnxNode]]:
        found: dict[str, list[OnnxNode]] = {}
        for node in self.nodes:
            for name in node.reads:
                found.setdefault(name, []).append(node)
        return found

    @cached_property
    def _next(self) -> dict[str, OnnxNode]:
        """Each tensor's first reader, or rather the first on a way to a convolution or pooling."""
        found: dict[str, OnnxNode] = {}
        maps: set[str] = set()  # the tensors that have such a way
        for node in reversed(self.nodes):
            slides = node.op in ("Conv", "MaxPool") or (node.op not in SUMS and node.gives in maps)
            found |= {name: node for name in node.reads if slides or name not in maps}
            maps.update(node.reads if slides else ())
        return found

    def following(self, name: str, alone: bool = False) -> list[OnnxNode]:
        """A path from a tensor to a product. If it must be `alone`, a fork or a join ends it."""
        path: list[OnnxNode] = []
        while node := self._next.get(name):
            if alone and (len(self.readers[name]) > 1 or node.joins):
                break
            path.append(node)
            if node.op in SUMS:
                break
            name = node.gives
        return path

    def walk(self, start: T, step: Callable[[OnnxNode, list[T]], T]) -> T:
        """Carry something from the input to the scores. `step` gets that of each node's data."""
        held = {self.input: start}
        for node in self.nodes:
            held[node.gives] = step(node, [held[name] for name in node.reads])
            for name in node.reads:
                if self.readers[name][-1] is node:
                    held.pop(name, None)
        return held[self.nodes[-1].gives]


def attribute_of(proto: onnx.NodeProto, name: str, default: Any) -> Any:
    for attribute in proto.attribute:
        if attribute.name == name:
            if (value := helper.get_attribute_value(attribute)) is None:
                raise InputError(f"attribute {name!r} is damaged; export the model again")
            return value.decode() if isinstance(value, bytes) else value
    return default


def _name(proto: onnx.NodeProto) -> str:
    return str(proto.name or proto.output[0])


def describe(proto: onnx.NodeProto) -> str:
    return f"node {_name(proto)!r} ({proto.op_type})"
