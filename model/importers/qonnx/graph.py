"""Read an ONNX file, with everything that does not depend on the data folded to constants."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from popcheck.model import limits
from popcheck.model.errors import InputError, at_most
from popcheck.model.importers.qonnx import protobuf, rewrites, support
from popcheck.model.importers.qonnx.constants import Constants
from popcheck.model.importers.qonnx.endings import ENDINGS, Ending, picked
from popcheck.model.importers.qonnx.executor import output_shape, refusing
from popcheck.model.importers.qonnx.linking import Known, link
from popcheck.model.importers.qonnx.nodes import OnnxGraph, OnnxNode, attribute_of, describe
from popcheck.model.importers.qonnx.obstacles import Obstacle, noting, refuse

_INPUT_KINDS = ("FLOAT", "INT8", "UINT8", "INT16", "UINT16")


def read_graph(path: Path) -> OnnxGraph:
    """It goes on past a node that is refused, and gives that among the graph's obstacles."""
    model = protobuf.load(path)
    support.refuse_hardware(graph := model.graph)
    constants = Constants(model)
    inputs = [given for given in graph.input if given.name not in constants.values]
    if len(inputs) != 1 or not graph.output:
        raise InputError(
            f"has {len(inputs)} inputs and {len(graph.output)} outputs; export one of each"
        )
    batch, first = _input(inputs[0])
    reader = _Reader(list(protobuf.in_order(graph)), constants, batch, {inputs[0].name: first})
    nodes, ending, obstacles = reader.read(), reader.ending, reader.obstacles
    # A Brevitas `QuantTensor` adds constant outputs for its scale, its bits and so on.
    outputs = [each.name for each in graph.output if each.name not in constants.values]
    if not outputs:
        raise InputError("has no output that depends on its input; export the whole network")
    for name in () if obstacles else (*ending.starts, *outputs):
        if name not in (nodes[-1].gives if nodes else inputs[0].name, *ending.paths):
            obstacles.append(("", f"output {name!r} is not the last layer's; export only that"))
    if not nodes:
        refuse(obstacles)
    types = [
        entry.value
        for note in graph.quantization_annotation
        for entry in note.quant_parameter_tensor_names
        if (note.tensor_name, entry.key) == (inputs[0].name, "finn_datatype")
    ]
    if first.kind.kind != "f":
        types = [first.kind.name.upper()]
    paths = [ending.paths.get(name, ()) for name in outputs]
    return OnnxGraph(
        nodes,
        first.shape,
        str(types[0]) if types else None,
        paths[0],
        next(filter(picked, (*paths, *ending.paths.values())), ()),
        any(node.op in ENDINGS - {"Sigmoid"} for path in paths for node in path),
        tuple(obstacles),
    )


class _Reader:
    def __init__(
        self,
        protos: list[onnx.NodeProto],
        constants: Constants,
        batch: int,
        known: dict[str, Known],
    ) -> None:
        self.ending, self.obstacles = Ending(constants, batch, protos), list[Obstacle]()
        self._protos, self._constants, self._batch, self._known = protos, constants, batch, known
        self._read = {name for proto in protos for name in proto.input}
        self._nodes: list[OnnxNode] = []
        self._data = set(known)  # with those that follow a refused node, and so are not known
        self._lost: set[str] = set()  # data or constants

    def read(self) -> tuple[OnnxNode, ...]:
        for proto in self._protos:
            with noting(self.obstacles, describe(proto)), refusing("is damaged"):
                if self._take(proto):
                    continue
            self._pass_over(proto)
        gates = {node.gate for node in self._nodes}
        read = {name for node in self._nodes for name in node.reads}
        return tuple(node for node in self._nodes if node not in gates or node.gives in read)

    def _take(self, proto: onnx.NodeProto) -> bool:
        """False if it reads something that was refused."""
        op, data = proto.op_type, [name for name in proto.input if name in self._data]
        ends = bool(data) and op != "Shape" and self.ending.takes(proto, data)
        support.check_operator(proto, 0 if ends or op == "Shape" else len(data))
        support.check_mode(proto, self._constants)
        if self._lost.intersection(proto.input):
            return False
        given = self._known[data[0]] if data else Known(())
        if data and op == "Shape":
            part = slice(attribute_of(proto, "start", 0), attribute_of(proto, "end", None))
            self._constants.values[proto.output[0]] = np.array([self._batch, *given.shape][part])
        elif ends:
            for name, shape in self.ending.add(proto, data[0], given.shape, given.kind).items():
                self._known[name] = Known(shape, self.ending.paths[name][-1].kind)
                self._data.add(name)
        else:
            start = len(self._nodes)
            for part in rewrites.rewritten(proto, self._constants, given.shape):
                self._add(part)
            if data and rewrites.is_custom(proto):
                rewrites.check_rewrite(proto, self._nodes[start:], self._constants)
        return True

    def _add(self, proto: onnx.NodeProto) -> None:
        if not self._data.intersection(proto.input):
            return self._constants.fold(proto)
        used = [at for at, name in enumerate(proto.output) if name in self._read]
        for output in (used if proto.op_type == "Split" else []) or [0]:
            self._nodes.append(
                node := link(proto, self._constants, self._batch, self._known, output)
            )
            self._known[node.gives] = Known(node.shape, node.kind, node)
            self._data.add(node.gives)

    def _pass_over(self, proto: onnx.NodeProto) -> None:
        """Go on after it if ONNX knows its shape. Otherwise only operators and weights are seen."""
        slots = tuple(at for at, name in enumerate(proto.input) if name in self._data)
        reads = [proto.input[slot] for slot in slots]
        if not slots or proto.op_type == "Shape":
            return self._lost.update(proto.output)
        self._data.update(proto.output)
        inputs = tuple(self._constants.values.get(name) for name in proto.input)
        scale = self._constants.scales.get(proto.input[1]) if len(inputs) > 1 else None
        unknown = proto.op_type == "Cast" or self._lost.intersection(proto.input)
        shape = None if unknown else self._inferred(proto)
        made = {*list(self._known)[:1], *(node.gives for node in self._nodes)}
        if shape is None or not made.issuperset(reads):
            self._lost.update(proto.output)
        else:
            self._known[proto.output[0]] = Known(shape)
            self._lost.update(proto.output[1:])
        if made.issuperset(reads):
            node = OnnxNode(proto, self._constants.opset, inputs, slots, (), shape or (), scale)
            self._nodes.append(replace(node, opaque=True))

    def _inferred(self, proto: onnx.NodeProto) -> tuple[int, ...] | None:
        inputs = [
            np.broadcast_to(np.zeros((), known.kind), (self._batch, *known.shape))
            if (known := self._known.get(name))
            else self._constants.values.get(name)
            for name in proto.input
        ]
        with suppress(InputError):
            shape = output_shape(proto, inputs, self._constants.opset)
            fits = shape[:1] == (self._batch,) and 0 < prod(shape) <= limits.FRAME_VALUES
            return shape[1:] if fits and len(shape) > 1 else None
        return None


def _input(given: onnx.ValueInfoProto) -> tuple[int, Known]:
    """The batch, and one frame."""
    tensor = given.type.tensor_type
    sizes = [size.dim_value for size in tensor.shape.dim]
    kinds = [getattr(onnx.TensorProto, name) for name in _INPUT_KINDS]
    if tensor.elem_type not in kinds or len(sizes) < 2 or min(sizes[1:]) < 1:
        raise InputError(
            f"input {given.name!r} must be float32, or integers of 8 or 16 bits, with the batch "
            "first and fixed sizes after it; export the model that way"
        )
    at_most(prod(sizes[1:]), limits.FRAME_VALUES, "inputs", "use a smaller input")
    at_most(sizes[0], limits.FRAME_VALUES, "frames in a batch", "export with a batch of 1")
    kind = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return max(sizes[0], 1), Known(tuple(sizes[1:]), kind)
