"""The model of a design that `dut.toml` describes as one block, such as a matrix or a FIFO."""

from dataclasses import replace
from math import lcm
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, Array, DataType
from popcheck.model.errors import InputError, about
from popcheck.model.io.files import read_npy
from popcheck.model.layers.base import Layer
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.threshold import Threshold
from popcheck.model.layers.window import Window
from popcheck.model.synthetic import random_matvec
from popcheck.tb.targets.foreign.settings import Bits, Dut, Matrix, Steps, Windows


def recipe_layer(dut: Dut, folder: Path, seed: int) -> Layer:
    """For a `dut` that has one recipe, and has been through `with_recipe_lanes`."""
    with about(dut.recipes[0]):
        if dut.matrix:
            return matrix_layer(dut.matrix, folder, "weights" in dut.streams, seed)
        if dut.threshold:
            values = _read(folder / dut.threshold.thresholds)
            return _threshold(
                dut.threshold,
                values,
                len(np.atleast_1d(values)),
                DataType.parse(dut.threshold.input_type),
            )
        if dut.window:
            return _window(dut.window)
        # A frame of several beats, so that TLAST has to keep its place.
        return Pool(1, 3 * lcm(int(dut.input.lanes or 1), int(dut.output.lanes or 1)), BINARY)


def with_recipe_lanes(dut: Dut, in_bits: int, out_bits: int) -> Dut:
    """What only moves bits has a lane for each. Other lanes are found, unless they are given."""
    source, sink = dut.input, dut.output
    if bits := dut.fifo or dut.width_converter:
        lanes = _lanes_of(bits, in_bits, out_bits, same=bool(dut.fifo))
        source, sink = (
            replace(pins, lanes=n) for pins, n in zip((source, sink), lanes, strict=True)
        )
    elif dut.threshold or dut.window:
        source, sink = (replace(pins, lanes=pins.lanes or "auto") for pins in (source, sink))
    return replace(dut, input=source, output=sink)


def _lanes_of(bits: Bits, in_bits: int, out_bits: int, same: bool) -> tuple[int, int]:
    if same and in_bits != out_bits and not (bits.input_bits or bits.output_bits):
        raise InputError(f"a [fifo] of {in_bits} bits in and {out_bits} out is a [width_converter]")
    either = (bits.input_bits or bits.output_bits) if same else None
    return bits.input_bits or either or in_bits, bits.output_bits or either or out_bits


def _window(given: Windows) -> Window:
    def sizes(name: str, count: int) -> Any:
        numbers = getattr(given, name)
        return tuple(numbers * count if len(numbers) == 1 else numbers)

    dtype, shape = DataType.parse(given.type), (given.height, given.width, given.channels)
    fill = -1 if dtype.bipolar else 0  # whose code is zeros
    steps = sizes("stride", 2), sizes("dilation", 2), sizes("padding", 4)
    return Window(shape, sizes("kernel", 2), dtype, *steps, fill)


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
    values = _read(folder / matrix.thresholds)
    return replace(layer, threshold=_threshold(matrix, values, layer.out_len, layer.sum_type))


def _threshold(matrix: Matrix | Steps, values: Array, rows: int, in_type: DataType) -> Threshold:
    out_type = DataType.parse(matrix.output_type) if matrix.output_type else BIPOLAR
    steps = out_type.steps
    if values.shape == (rows,) and steps == 1:
        values = values[:, None]
    if values.shape not in ((rows, steps), (1, steps)) or np.isnan(values).any():
        raise InputError(
            f"{matrix.thresholds} must hold {rows} x {steps} numbers for {out_type} outputs, and "
            f"has shape {values.shape}; check it and `output_type`"
        )
    real = np.broadcast_to(values, (rows, steps)).astype(np.float64)
    least = np.floor(real) + 1 if matrix.compare == ">" else np.ceil(real)
    return Threshold(least, in_type, out_type)


def _read(path: Path) -> Array:
    if (array := read_npy(path)).dtype.kind not in "biuf":
        raise InputError(f"{path}: must hold numbers, got {array.dtype}")
    return array
