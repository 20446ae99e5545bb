"""Build a QONNX graph node by node, and run it as it grows."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from popcheck.model.datatypes import Array
from popcheck.model.importers.qonnx.executor import CUSTOM, execute

DOMAINS = ("qonnx.custom_op.general", "onnx.brevitas", "finn.custom_op.general")


class Chain:
    """Builds a graph node by node. `values` is what the last node gives for the frames `x`."""

    def __init__(self, x: ArrayLike, opset: int = 13, domain: str = DOMAINS[0]) -> None:
        self.x = self.values = np.asarray(x, np.float32)
        self.opset, self.domain, self.tip = opset, domain, "x"
        self.version = 1  # of qonnx's operators
        self.graph = onnx.GraphProto(name="chain")
        self.known: dict[str, Array] = {"x": self.x}

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant{len(self.known)}"
        self.known[name] = np.asarray(value, dtype)
        self.graph.initializer.append(numpy_helper.from_array(self.known[name], name))
        return name

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node and name its output. An input is a tensor's name, or a float constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        out, domain = f"{op}_{len(self.graph.node)}", self.domain if op in CUSTOM else ""
        node = helper.make_node(op, names, [out], out, domain=domain, **attributes)
        self.graph.node.append(node)
        self.known[out] = execute(node, [self.known[n] if n else None for n in names], self.opset)
        return out

    def then(self, op: str, *inputs: Any, **attributes: Any) -> "Chain":
        """Continue the chain: the data is the node's first input."""
        return self.move_to(self.node(op, self.tip, *inputs, **attributes))

    def move_to(self, tip: str) -> "Chain":
        self.tip, self.values = tip, self.known[tip]
        return self

    def reshape(self, *shape: int) -> "Chain":
        return self.then("Reshape", self.constant([-1, *shape], np.int64))

    def annotate(self, input_type: str) -> "Chain":
        note = self.graph.quantization_annotation.add(tensor_name="x")
        note.quant_parameter_tensor_names.add(key="finn_datatype", value=input_type)
        return self

    def model(self) -> onnx.ModelProto:
        """The graph so far, for a batch of one."""
        opsets = [
            helper.make_opsetid("", self.opset),
            helper.make_opsetid(self.domain, self.version),
        ]
        model = helper.make_model(self.graph, opset_imports=opsets)
        for ports, name in ((model.graph.input, "x"), (model.graph.output, self.tip)):
            kind = helper.np_dtype_to_tensor_dtype(self.known[name].dtype)
            ports.append(
                helper.make_tensor_value_info(name, kind, (1, *self.known[name].shape[1:]))
            )
        return model
