"""Recognise a model and turn it into a `Network`."""

from pathlib import Path

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about
from popcheck.model.importers.bnn_pynq import import_bnn_pynq
from popcheck.model.importers.logicnets import import_logicnets, is_logicnets
from popcheck.model.importers.raw_luts import import_tables
from popcheck.model.io import storage
from popcheck.model.io.files import read_npz
from popcheck.model.network import Network
from popcheck.model.sources import Model


def load_model(
    model: object, x: Array | None = None, input_type: str | None = None, scale: str = ""
) -> Model:
    """Load a file, a BNN-PYNQ folder, a `Network`, or a PyTorch or Brevitas module.

    A QONNX graph without an input quantizer takes its input's type from `input_type`, else from
    its annotation, else from the data `x`. `scale` is the `--input-scale` that `x` has had.
    """
    if isinstance(model, Model):
        return model
    if isinstance(model, Network):
        return Model(model)
    if not isinstance(model, str | Path):
        # Here and below, a late import keeps torch and onnx out of runs that need neither.
        from popcheck.model.nn.modules import import_module

        return import_module(model, x, input_type, scale)
    path = Path(model)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    if path.suffix.lower() == ".onnx":
        from popcheck.model.importers.qonnx import import_qonnx

        return import_qonnx(path, x, input_type, scale)
    if input_type:
        raise InputError(f"{path}: fixes its own input type; leave out --input-type")
    if is_logicnets(path):
        return import_logicnets(path)
    if path.suffix.lower() == ".py":
        raise InputError(f"{path}: no RTL can be made from a Python function; use it with --dut")
    if path.is_dir():
        return Model(import_bnn_pynq(path), path.resolve().name)
    if path.suffix.lower() != ".npz":
        raise InputError(
            f"{path}: is not a model that popcheck reads; give a QONNX .onnx, a BNN-PYNQ "
            "parameter folder, LogicNets' Verilog, a popcheck network.npz or an .npz of "
            "truth tables"
        )
    arrays = read_npz(path)
    with about(path):
        read = storage.network_from if storage.KEY in arrays else import_tables
        return Model(read(arrays), path.stem)
