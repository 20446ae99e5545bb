"""Which nodes popcheck takes, and what to do about each that it does not."""

import onnx

from popcheck.model.errors import InputError
from popcheck.model.importers.qonnx.constants import Constants
from popcheck.model.importers.qonnx.executor import CHANNELS_LAST, CUSTOM
from popcheck.model.importers.qonnx.nodes import (
    ELEMENTWISE,
    GATHERS,
    MAX_POOLS,
    MOVES,
    QUANTIZING,
    SUM_POOLS,
    SUMS,
    attribute_of,
)

_ON_DATA = QUANTIZING | SUMS | MOVES | ELEMENTWISE | MAX_POOLS | SUM_POOLS | GATHERS | {"Concat"}
_STANDARD = ("", "ai.onnx")
_QONNX = ("", "qonnx", "qonnx.custom_op.general", "finn.custom_op.general", "finn", "onnx.brevitas")
JOINS_ONLY = "joins two tensors of data; only Add, Sub and Concat can"
_BY_THE_DATA = "its scale depends on the data"
_WAYS_OUT = {
    ("QLinear", "MatMulInteger", "ConvInteger", "QGemm"): (
        "is in onnxruntime's operator format; quantize again with quant_format=QuantFormat.QDQ"
    ),
    ("DynamicQuantize",): f"{_BY_THE_DATA}; quantize with quantize_static instead",
    ("LayerNorm", "InstanceNorm", "GroupNorm", "RMSNorm", "LpNorm", "LRN"): (
        f"{_BY_THE_DATA}, so it has no integer meaning; use a batch norm"
    ),
    ("ConvTranspose",): "is not supported; use a nearest-neighbour Resize and then a Conv",
    ("FloatQuant",): "gives floats that are not evenly spaced; use an integer quantizer",
    ("LSTM", "GRU", "RNN", "Loop", "Scan", "If"): "is not supported; unroll it, or remove it",
}


def refuse_hardware(graph: onnx.GraphProto) -> None:
    """FINN's later files hold its hardware layers, which only FINN can run."""
    for node in graph.node:
        if "fpgadataflow" in str(node.domain) or str(node.op_type).endswith("Partition"):
            raise InputError(
                f"is already FINN's hardware, with nodes such as {node.op_type}; bring "
                "intermediate_models/step_streamline.onnx from the same build, or the file that "
                "you gave to FINN"
            )


def check_operator(proto: onnx.NodeProto, on_data: int) -> None:
    """`on_data` is the number of tensors of data that it is to work on."""
    op = proto.op_type
    if on_data > 1 and op in SUMS:
        raise InputError(JOINS_ONLY)
    for prefixes, way_out in _WAYS_OUT.items():
        if on_data and op.startswith(prefixes):
            raise InputError(way_out)
    domains: tuple[str, ...] = _QONNX if op in CUSTOM else _STANDARD
    if op in ("Conv", "MaxPool", "BatchNormalization") and on_data:
        domains += (CHANNELS_LAST,)
    if op in ("QuantizeLinear", "DequantizeLinear"):
        domains += ("com.microsoft",)
    if proto.domain not in domains:
        raise InputError(
            f"is not supported in domain {proto.domain!r}; keep to ONNX's and qonnx's operators"
        )
    if on_data and op not in _ON_DATA | CUSTOM:
        raise InputError("is not supported; docs/qonnx.md lists the operators that are")
    if on_data and op in ("Resize", "Upsample"):
        crops = attribute_of(proto, "coordinate_transformation_mode", "") == "tf_crop_and_resize"
        if crops or attribute_of(proto, "mode", "nearest") != "nearest":
            raise InputError("makes new values between the pixels; use mode='nearest'")


def check_mode(proto: onnx.NodeProto, constants: Constants) -> None:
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
