"""Read an ONNX file, with everything that does not depend on the data folded to constants."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from math import prod
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.importers.qonnx.executor import QUANTIZERS, execute, output_shape, refusing
from popcheck.model.importers.qonnx.nodes import (
    ELEMENTWISE,
    FLOATS,
    JOINS,
    MOVES,
    PICKS,
    RESHAPES,
    SUMS,
    OnnxGraph,
    OnnxNode,
    attribute_of,
    describe,
)

_ENDINGS = PICKS | {"Softmax", "LogSoftmax", "Sigmoid"}
_ON_DATA = QUANTIZERS | SUMS | MOVES | ELEMENTWISE | {"MaxPool"}
_ON_CONSTANTS = (_ON_DATA - SUMS) | {
    *("Abs", "Ceil", "Concat", "ConstantOfShape", "Equal", "Expand", "Floor", "Gather", "Max"),
    *("Min", "Pow", "Reciprocal", "ReduceProd", "Round", "Sign", "Slice", "Sqrt", "Where"),
}
_QONNX_DOMAINS = {"qonnx.custom_op.general", "finn.custom_op.general", "finn", "onnx.brevitas"}
_PROTOBUF_BYTES = 2**31 - 1
_CONSTANT_VALUES = 8 * limits.LAYER_WEIGHTS
_AVERAGE = "average pooling is not supported; use max pooling or a strided convolution"

_Shapes = Mapping[str, tuple[int, ...]]


def read_graph(path: Path) -> OnnxGraph:
    model = _load(path)
    graph, constants = model.graph, _Constants(model)
    inputs = [given for given in graph.input if given.name not in constants.values]
    if len(inputs) != 1 or not graph.output:
        raise InputError(
            f"has {len(inputs)} inputs and {len(graph.output)} outputs; export one of each"
        )
    tip, (batch, *sizes) = inputs[0].name, _input_shape(inputs[0])
    shapes = {tip: tuple(sizes)}  # of the tensors that depend on the data
    nodes: list[OnnxNode] = []
    ending = _Ending(constants, batch)
    for proto in _in_order(graph):
        with about(describe(proto)), refusing("is damaged"):
            _check_domain(proto)
            _check_mode(proto, constants)
            data = [name for name in proto.input if name in shapes]
            if not data:
                constants.fold(proto)
            elif proto.op_type == "Shape":
                part = slice(attribute_of(proto, "start", 0), attribute_of(proto, "end", None))
                constants.values[proto.output[0]] = np.array([batch, *shapes[data[0]]][part])
            elif ending.takes(proto, data):
                shapes |= ending.add(proto, data[0], shapes[data[0]])
            else:
                nodes.append(constants.link(proto, batch, shapes))
                shapes[tip := proto.output[0]] = nodes[-1].shape
    for name in (*ending.starts, *(output.name for output in graph.output)):
        if name not in (tip, *ending.paths):
            raise InputError(f"output {name!r} is not the last layer's; export only that")
    types = [
        entry.value
        for note in graph.quantization_annotation
        for entry in note.quant_parameter_tensor_names
        if (note.tensor_name, entry.key) == (inputs[0].name, "finn_datatype")
    ]
    paths = [ending.paths.get(output.name, ()) for output in graph.output]
    picked = (path for path in (*paths, *ending.paths.values()) if _picked(path))
    return OnnxGraph(
        tuple(nodes),
        tuple(sizes),
        str(types[0]) if types else None,
        paths[0],
        next(picked, ()),
        any(node.op in _ENDINGS - {"Sigmoid"} for path in paths for node in path),
    )


class _Constants:
    """The tensors that do not depend on the data."""

    def __init__(self, model: onnx.ModelProto) -> None:
        versions = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
        self.opset = versions.get("ai.onnx", 0)
        self.values: dict[str, Array] = {}
        self._scales: dict[str, Array] = {}
        self._held = 0
        for tensor in model.graph.initializer:
            with about(f"parameter {tensor.name!r}"), refusing("is damaged"):
                self._keep(tensor.name, numpy_helper.to_array(tensor))

    def fold(self, proto: onnx.NodeProto) -> None:
        op, out = proto.op_type, proto.output[0]
        if op == "Constant":
            given = proto.attribute[0]
            value = helper.get_attribute_value(given)
            if isinstance(value, onnx.TensorProto):
                self._keep(out, numpy_helper.to_array(value))
            else:
                self._keep(out, np.array(value, np.float32 if "float" in given.name else np.int64))
            return
        if op not in _ON_CONSTANTS:
            raise InputError("is not supported on parameters; fold it with qonnx-cleanup")
        inputs = [self.get(name) for name in proto.input]
        self._keep(out, execute(proto, inputs, self.opset))
        if op in QUANTIZERS - {"MultiThreshold"}:
            self._scales[out] = np.broadcast_to(self.values[proto.input[1]], self.values[out].shape)
        elif op in (MOVES - {"Pad"}) | {"Mul", "Div"} and proto.input[0] in self._scales:
            scale = self._scales[proto.input[0]].astype(self.values[proto.input[0]].dtype)
            self._scales[out] = execute(proto, [scale, *inputs[1:]], self.opset)

    def link(self, proto: onnx.NodeProto, batch: int, shapes: _Shapes) -> OnnxNode:
        """A node that reads some of the tensors in `shapes`."""
        op, slots = proto.op_type, tuple(i for i, name in enumerate(proto.input) if name in shapes)
        if len(slots) > 1 or op == "Concat":
            return self._join(proto, shapes)
        tip = proto.input[slots[0]]
        shape = shapes[tip]
        if op not in _ON_DATA:
            averages = "Average" in op or op == "ReduceMean"
            raise InputError(_AVERAGE if averages else "is not supported; see docs/qonnx.md")
        if slots[0] and op not in ("Add", "Sub", "Mul"):
            raise InputError("must take the data as its first input; swap its operands")
        if op == "Cast" and attribute_of(proto, "to", None) != onnx.TensorProto.FLOAT:
            raise InputError("leaves float32; remove the cast, or use a quantizer")
        inputs = tuple(None if name == tip else self.get(name) for name in proto.input)
        scale = self._scales.get(proto.input[1]) if op in SUMS and len(inputs) > 1 else None
        node = OnnxNode(proto, self.opset, inputs, slots, shape, weight_scale=scale)
        if op in RESHAPES:
            frames = np.broadcast_to(np.float32(0), (batch, *shape))
            out = output_shape(proto, [frames, *inputs[1:]], self.opset)
            apart = out[:1] == (batch,) and prod(out) == frames.size and min(out) > 0
        else:
            out = node(np.zeros((1, *shape), np.float32)).shape
            apart = out[:1] == (1,) and min(out) > 0 and not node.attribute("transA")
            apart &= op != "Transpose" or node.attribute("perm", [1])[0] == 0
            apart &= op not in ELEMENTWISE | QUANTIZERS or out[1:] == shape
        if not apart:
            raise InputError(
                f"mixes frames or repeats values, turning {shape} into {out} with the batch; "
                "keep the batch as the first axis"
            )
        return replace(node, shape=out[1:])

    def _join(self, proto: onnx.NodeProto, shapes: _Shapes) -> OnnxNode:
        if proto.op_type not in JOINS:
            raise InputError("joins two tensors of data; only Add, Sub and Concat can")
        if constant := [name for name in proto.input if name not in shapes]:
            raise InputError(
                f"joins the constant {constant[0]!r} to the data; "
                "remove it, and fold its effect into the next bias"
            )
        given = [shapes[name] for name in proto.input]
        if proto.op_type != "Concat" and len(set(given)) > 1:
            raise InputError(f"broadcasts {given[0]} with {given[1]}; give both the same shape")
        node = OnnxNode(proto, self.opset, (None,) * len(given), tuple(range(len(given))), given[0])
        out = node(*(np.zeros((1, *shape), np.float32) for shape in given)).shape
        if proto.op_type == "Concat" and not node.attribute("axis", 1) % len(out):
            raise InputError("mixes frames; concatenate along any axis but the batch")
        return replace(node, shape=out[1:])

    def get(self, name: str) -> Array | None:
        if name and name not in self.values:
            raise InputError(f"reads {name!r}, which has no value; export the model again")
        return self.values[name] if name else None

    def _keep(self, name: str, value: Array) -> None:
        self._held += value.size
        at_most(self._held, _CONSTANT_VALUES, "parameters", "use a smaller model")
        if value.dtype.kind == "f" and np.isnan(value).any():
            raise InputError("holds NaN; the training has diverged, so train and export again")
        self.values[name] = value


class _Ending:
    """The nodes that follow the scores. Each must take all of one frame's values together."""

    def __init__(self, constants: _Constants, batch: int) -> None:
        self.paths: dict[
            str, tuple[OnnxNode, ...]
        ] = {}  # from the scores to each tensor after them
        self.starts: set[str] = set()  # what it takes for the scores
        self._constants, self._batch = constants, batch
        self._merged: set[str] = set()  # the tensors whose first axis is no longer the batch

    def takes(self, proto: onnx.NodeProto, data: list[str]) -> bool:
        """Whether a node that reads these tensors is past the scores."""
        beside = proto.op_type in RESHAPES and data[0] in self.starts
        return proto.op_type in _ENDINGS or beside or any(name in self.paths for name in data)

    def add(
        self, proto: onnx.NodeProto, data: str, shape: tuple[int, ...]
    ) -> dict[str, tuple[int, ...]]:
        """Take in a node that reads the tensor `data`. Gives the shapes of its outputs."""
        op, path = proto.op_type, self.paths.get(data, ())
        if op not in _ENDINGS | RESHAPES or proto.input[0] != data:
            raise InputError(f"follows one of {', '.join(sorted(_ENDINGS))}; those must come last")
        if not path:
            self.starts.add(data)
        inputs = (None, *map(self._constants.get, proto.input[1:]))
        node = OnnxNode(proto, self._constants.opset, inputs, (0,), shape)
        self._check(node, path, data in self._merged)
        merged, out = data in self._merged, shape
        if op in RESHAPES and not merged:
            frames = np.broadcast_to(np.float32(0), (self._batch, *shape))
            found = output_shape(proto, [frames, *inputs[1:]], node.opset)
            merged = found[:1] != (self._batch,) or prod(found) != frames.size
            out = shape if merged else found[1:]
        elif op not in RESHAPES:
            out = node(np.zeros((1, *shape), np.float32)).shape[1:]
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
            if node.attribute("to") not in FLOATS and not (_picked(path) and kind.kind in "iu"):
                raise InputError("would change the output's values; remove the cast")
        if op in RESHAPES:
            return
        if _picked(path) or (op in PICKS and any(map(_picked, self.paths.values()))):
            raise InputError("comes after the label has been picked; remove it")
        if op == "Sigmoid":
            return
        flattens = "Softmax" in op and node.opset < 13
        axis = node.attribute("axis", 0 if op.startswith("Arg") else 1 if flattens else -1)
        sizes = (0, *shape)[axis:]
        if merged or not sizes or (prod(sizes) if flattens else sizes[0]) != prod(shape):
            raise InputError(
                "must run over an axis of all scores of one frame, with the batch before it; "
                "flatten each frame first, or remove the node"
            )


def _picked(path: tuple[OnnxNode, ...]) -> bool:
    return any(node.gives_classes for node in path)


def _load(path: Path) -> onnx.ModelProto:
    at_most(path.stat().st_size, _PROTOBUF_BYTES, "bytes", "use a smaller model")
    content, folder = path.read_bytes(), path.parent.resolve()
    with refusing("is not a whole ONNX file"):
        model = onnx.load_model_from_string(content)
        attributes = [attribute.t for node in model.graph.node for attribute in node.attribute]
        size = 0
        for tensor in (*model.graph.initializer, *attributes):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                file = folder / {e.key: e.value for e in tensor.external_data}["location"]
                if not file.resolve().is_relative_to(folder) or not file.is_file():
                    raise InputError(
                        f"parameter {tensor.name!r} is stored in {file}, which is not a file in "
                        "the model's folder; put it there, or export the model as one file"
                    )
                size += onnx.external_data_helper.ExternalDataInfo(tensor).length or (
                    file.stat().st_size
                )
                at_most(size, _PROTOBUF_BYTES, "bytes", "use a smaller model")
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
    return model


def _input_shape(given: onnx.ValueInfoProto) -> list[int]:
    tensor = given.type.tensor_type
    sizes = [size.dim_value for size in tensor.shape.dim]
    if tensor.elem_type != onnx.TensorProto.FLOAT or len(sizes) < 2 or min(sizes[1:]) < 1:
        raise InputError(
            f"input {given.name!r} must be float32, with the batch first and fixed sizes after it; "
            "export the model that way"
        )
    at_most(prod(sizes[1:]), limits.FRAME_VALUES, "inputs", "use a smaller input")
    at_most(sizes[0], limits.FRAME_VALUES, "frames in a batch", "export with a batch of 1")
    return [max(sizes[0], 1), *sizes[1:]]


def _in_order(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """The nodes that the outputs depend on, each after those that it reads.

    They keep the file's order where they can, which is the order in which a module calls them.
    """
    maker = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs: dict[int, list[int]] = {}
    waiting = [maker[output.name] for output in graph.output if output.name in maker]
    while waiting:
        if (index := waiting.pop()) not in needs:
            needs[index] = [maker[name] for name in graph.node[index].input if name in maker]
            waiting += needs[index]
    sorter, ready = TopologicalSorter(needs), list[int]()
    try:
        sorter.prepare()
    except CycleError:
        raise InputError("has a loop; unroll it") from None
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        sorter.done(index := heapq.heappop(ready))
        yield graph.node[index]


def _check_domain(proto: onnx.NodeProto) -> None:
    # qonnx imports the Python module that a domain names, so no other may reach it.
    if proto.domain not in (_QONNX_DOMAINS if proto.op_type in QUANTIZERS else ("", "ai.onnx")):
        if proto.op_type in ("Trunc", "QuantAvgPool2d"):
            raise InputError(_AVERAGE)
        raise InputError(f"is not supported in domain {proto.domain!r}; see docs/qonnx.md")


def _check_mode(proto: onnx.NodeProto, constants: _Constants) -> None:
    """Each opset has its own way to say that a node is training."""
    if proto.op_type not in ("BatchNormalization", "Dropout"):
        return
    training = constants.opset < 7 and not attribute_of(proto, "is_test", 0)
    if proto.op_type == "Dropout":
        training |= any(constants.get(name) for name in proto.input[2:])
    else:
        training |= len(proto.output) > 1 or bool(attribute_of(proto, "training_mode", 0))
    if training:
        raise InputError("is in training mode; call .eval() on the model and export it again")
