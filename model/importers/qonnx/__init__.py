"""QONNX files, as Brevitas, QKeras and FINN write them. See docs/qonnx.md."""

from pathlib import Path

from popcheck.model.datatypes import Array
from popcheck.model.importers.qonnx.graph import read_graph
from popcheck.model.importers.qonnx.lowering import lower
from popcheck.model.importers.qonnx.source import QonnxSource
from popcheck.model.io.files import reading
from popcheck.model.sources import Model


def import_qonnx(
    path: Path, x: Array | None = None, input_type: str | None = None, scale: str = ""
) -> Model:
    """The network in `path`, with qonnx's executor as its source.

    A graph without an input quantizer takes its input's type from `input_type`, else from its
    annotation, else from the data `x`. `scale` is the `--input-scale` that `x` has had.
    """
    with reading(path, "ONNX"):
        lowered = lower(read_graph(path), x, input_type, scale)
    return Model(lowered.network, path.stem, (QonnxSource(lowered),), lowered.input_type)
