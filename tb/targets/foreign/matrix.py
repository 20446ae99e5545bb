"""The model of a design that `dut.toml` describes as one matrix."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import BIPOLAR, TERNARY, Array, DataType
from popcheck.model.errors import InputError
from popcheck.model.io.files import read_npy
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.threshold import Threshold
from popcheck.model.synthetic import random_matvec
from popcheck.tb.targets.foreign.settings import Matrix


def matrix_layer(matrix: Matrix, folder: Path, streamed: bool, seed: int) -> MatVec:
    """Streamed weights that the file does not give are drawn from `seed`."""
    weight_type, in_type = DataType.parse(matrix.weight_type), DataType.parse(matrix.input_type)
    if matrix.weights:
        weights = _read(folder / matrix.weights)
    elif not streamed:
        raise InputError("the design has no weight stream, so give its `weights` as an .npy")
    elif not matrix.rows or not matrix.columns:
        raise InputError("give `rows` and `columns`, or `weights`")
    else:
        rng, shape = np.random.default_rng(seed), (matrix.rows, matrix.columns)
        weights = random_matvec(rng, *shape, weight_type, in_type, None).weights.copy()
        if len(weights) > 2:  # so that the sums reach both ends of their range
            weights[rng.choice(len(weights), 2, False)] = [[weight_type.lo], [weight_type.hi]]
    layer = MatVec(weights, weight_type, in_type)
    if matrix.rows not in (None, layer.out_len) or matrix.columns not in (None, layer.in_len):
        raise InputError(
            f"{matrix.weights} has {layer.out_len} rows (outputs) and {layer.in_len} columns "
            "(inputs); correct `rows` and `columns`, or transpose it"
        )
    if matrix.sums == "popcount" and not layer.xnor:
        raise InputError("popcount sums need BIPOLAR inputs and weights, which are 1 bit each")
    if matrix.sums == "signed" and layer.xnor:
        layer = replace(layer, weight_type=TERNARY)  # the same weights, summed as a dot product
    if not matrix.thresholds:
        if matrix.output_type:
            raise InputError("`output_type` needs `thresholds`; raw sums take [output] `type`")
        return layer
    return replace(layer, threshold=_threshold(matrix, _read(folder / matrix.thresholds), layer))


def _threshold(matrix: Matrix, values: Array, layer: MatVec) -> Threshold:
    out_type = DataType.parse(matrix.output_type) if matrix.output_type else BIPOLAR
    rows, steps = layer.out_len, out_type.steps
    if values.shape == (rows,) and steps == 1:
        values = values[:, None]
    if values.shape not in ((rows, steps), (1, steps)) or np.isnan(values).any():
        raise InputError(
            f"{matrix.thresholds} must hold {rows} x {steps} numbers for {out_type} outputs, and "
            f"has shape {values.shape}; check it and `output_type`"
        )
    real = np.broadcast_to(values, (rows, steps)).astype(np.float64)
    least = np.floor(real) + 1 if matrix.compare == ">" else np.ceil(real)
    return Threshold(least, layer.sum_type, out_type)


def _read(path: Path) -> Array:
    if (array := read_npy(path)).dtype.kind not in "biuf":
        raise InputError(f"{path}: must hold numbers, got {array.dtype}")
    return array
