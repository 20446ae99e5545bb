"""An ONNX graph as the importer sees it: the nodes that the data runs through."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import FUNCTIONS
from popcheck.model.importers.qonnx.executor import QUANTIZERS, execute
from popcheck.model.importers.qonnx.obstacles import Obstacle

T = TypeVar("T")
SUMS = {"MatMul", "Gemm", "Conv"}
RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast"}
MOVES = RESHAPES | {"Transpose", "Pad"}
ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Neg", "Relu", "Clip", "Min", "Max", "Round", "Floor", "Ceil"),
    *("BatchNormalization", "DequantizeLinear", "LeakyRelu", "PRelu", "Abs", "Gelu", *FUNCTIONS),
}
QUANTIZING = QUANTIZERS | {"QuantizeLinear", "Sign"}
MAX_POOLS = {"MaxPool", "GlobalMaxPool", "ReduceMax"}
SUM_POOLS = {"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"}
GATHERS = {
    *("Resize", "Upsample", "DepthToSpace", "SpaceToDepth", "Slice", "Split", "Gather", "Tile"),
    *("Expand", "Im2Col"),
}
PICKS = {"TopK", "ArgMax", "ArgMin"}
FLOATS = {onnx.TensorProto.FLOAT: "float32", onnx.TensorProto.DOUBLE: "float64"}
JOINS = {"Add", "Sub", "Concat"}
FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True, eq=False)
class OnnxNode:
    """One operation on the data. Shapes leave out the batch.

    Data goes from node to node as float32, which holds all that a `QuantizeLinear` can give.
    """

    proto: onnx.NodeProto
    opset: int
    inputs: tuple[Array | None, ...]  # None for the data, and for an input that is left out
    slots: tuple[int, ...]  # which inputs are data
    in_shape: tuple[int, ...]  # of the first of those
    shape: tuple[int, ...] = ()
    weight_scale: Array | None = None  # the step of each value of input 1, if it was quantized
    output: int = 0  # which of its outputs is meant
    in_kind: np.dtype[Any] = FLOAT32  # the data's type in the graph
    kind: np.dtype[Any] = FLOAT32  # and that of its output
    # If it only picks values: the position in a frame of each that it gives, or -1 for padding.
    picks: Ints | None = None
    gate: "OnnxNode | None" = None  # a function of the data, by which a `Mul` multiplies the data
    opaque: bool = False  # it is refused, or follows one that is, so its shapes mean nothing

    @property
    def op(self) -> str:
        return self.proto.op_type

    @property
    def name(self) -> str:
        return name_of(self.proto)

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
    def quantizes(self) -> bool:
        return self.op in QUANTIZING or (self.op == "Clip" and self.kind != FLOAT32)

    @property
    def moves(self) -> bool:
        """Whether each value stays where it is in the hardware's frame, under another index."""
        return self.op in MOVES and self.picks is None

    @property
    def in_place(self) -> bool:
        """Whether each value that it gives follows from the one at the same index."""
        return self.op in ELEMENTWISE | QUANTIZING

    @property
    def uniform(self) -> bool:
        """Whether each of its constants is one value."""
        return all(each is None or each.size == 1 for each in self.inputs)

    @property
    def slides(self) -> bool:
        """Whether it takes a map whose first axis is the channel."""
        if self.op.startswith("Reduce"):
            return len(self.in_shape) > 1 and 0 not in self.axes
        if self.op in ("Resize", "Upsample"):
            return self.shape[:1] == self.in_shape[:1] and self.shape[-1:] != self.in_shape[-1:]
        return self.op in MAX_POOLS | SUM_POOLS | {"Conv", "DepthToSpace", "SpaceToDepth"}

    @property
    def takes_integers(self) -> bool:
        """Whether it can work only on evenly spaced values."""
        return self.op in SUMS | SUM_POOLS | {"Im2Col"} or self.joins

    @property
    def axes(self) -> tuple[int, ...]:
        """Of a frame: those that a global pooling or a reduction runs over. The batch is -1."""
        rank = len(self.in_shape)
        if self.op.startswith("Global"):
            return tuple(range(1, rank))
        given = self.constant(1, self.attribute("axes", [])).ravel()
        if not given.size and not self.attribute("noop_with_empty_axes"):
            given = np.arange(rank + 1)
        return tuple(sorted(int(axis) % (rank + 1) - 1 for axis in given))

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
        if self.picks is not None:
            values = data[0].reshape(len(data[0]), -1).take(self.picks, axis=1)
            return np.where(self.picks < 0, np.float32(self.attribute("pad_value", 0)), values)
        values = self.run(*data)
        return values if self.op in PICKS | {"Cast"} else values.astype(np.float32, copy=False)

    def run(self, *data: Array) -> Array:
        """The output in the graph's own type."""
        inputs = list(self.inputs)
        for slot, values in zip(self.slots, data, strict=True):
            inputs[slot] = values if self.in_kind == FLOAT32 else values.astype(self.in_kind)
        if self.gate:
            inputs[1 - self.slots[0]] = self.gate(*data)
        return execute(self.proto, inputs, self.opset, self.output)


@dataclass(frozen=True, eq=False)
class OnnxGraph:
    nodes: tuple[OnnxNode, ...]  # from the input to the scores, so without a final Softmax
    input_shape: tuple[int, ...]
    annotation: str | None  # the input's type, if the file names one
    to_output: tuple[OnnxNode, ...] = ()  # from the scores to the graph's first output
    to_label: tuple[OnnxNode, ...] = ()  # from the scores to the classes that it picks, if it does
    classifies: bool = False  # whether it picks classes, or gives their probabilities
    obstacles: tuple[Obstacle, ...] = ()  # that reading it has met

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
            if node.opaque:
                continue
            slides = node.slides or (node.op not in SUMS and node.gives in maps)
            found |= {name: node for name in node.reads if slides or name not in maps}
            maps.update(node.reads if slides else ())
        return found

    @cached_property
    def wanted_as_integers(self) -> set[str]:
        """The tensors from which a product, a sum or a join is reached before any quantizer."""
        found: set[str] = set()
        for node in reversed(self.nodes):
            if not node.quantizes and (node.takes_integers or node.gives in found):
                found.update(node.reads)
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


def name_of(proto: onnx.NodeProto) -> str:
    return str(proto.name or proto.output[0])


def describe(proto: onnx.NodeProto) -> str:
    return f"node {name_of(proto)!r} ({proto.op_type})"
