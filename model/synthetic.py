"""Layers with random weights, for verifying hardware before anything is trained."""

from dataclasses import replace

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, DataType
from popcheck.model.errors import InputError, at_most
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.threshold import Threshold


def random_matvec(
    rng: np.random.Generator,
    rows: int,
    columns: int,
    weight_type: DataType = BIPOLAR,
    in_type: DataType = BIPOLAR,
    out_type: DataType | None = BIPOLAR,
) -> MatVec:
    """Thresholds lie among the sums that random inputs give. With no `out_type` there are none."""
    if min(rows, columns) < 1:
        raise InputError(f"a matrix needs at least one row and column, got {rows} x {columns}")
    at_most(rows * columns, limits.LAYER_WEIGHTS, "weights", "use a smaller matrix")
    layer = MatVec(weight_type.random(rng, (rows, columns)), weight_type, in_type)
    if out_type is None:
        return layer
    at_most(out_type.bits, limits.THRESHOLD_BITS, "output bits", "use fewer, or raw sums")
    values = layer.sums(in_type.random(rng, (out_type.steps, columns))).T
    return replace(layer, threshold=Threshold(values, layer.sum_type, out_type))


def named_matvec(
    seed: int,
    rows: int,
    columns: int,
    weight_type: str = "BIPOLAR",
    input_type: str = "BIPOLAR",
    output_type: str | None = "BIPOLAR",
) -> MatVec:
    """`random_matvec`, with the types as users spell them. RAW stands for no thresholds."""
    types = DataType.parse(weight_type), DataType.parse(input_type)
    out = DataType.parse(output_type) if output_type and output_type.upper() != "RAW" else None
    return random_matvec(np.random.default_rng(abs(seed)), rows, columns, *types, out)
