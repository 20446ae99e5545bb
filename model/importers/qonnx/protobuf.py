"""An ONNX file's bytes as a model, and its nodes in order."""

import heapq
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import onnx

from popcheck.model.errors import InputError, at_most
from popcheck.model.importers.qonnx.executor import refusing

_PROTOBUF_BYTES = 2**31 - 1
# Brevitas's first exporter put these standard operators in FINN's domain, with notes for FINN.
_ONCE_MARKED = ("MatMul", "Conv", "Add", "Mul", "Div")
_EARLY_DOMAINS = ("finn", "finn.custom_op.general", "{DOMAIN_STRING}")


def load(path: Path) -> onnx.ModelProto:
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
    for node in model.graph.node:
        if node.op_type in _ONCE_MARKED and node.domain in _EARLY_DOMAINS:
            node.domain = ""
            for attribute in [each for each in node.attribute if str(each.name).endswith("_qnt")]:
                node.attribute.remove(attribute)
    return model


def in_order(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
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
