"""Turn a source's float operations into thresholds, by search on the integers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.layers.base import Layer
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.requantize import Requantize
from popcheck.model.layers.threshold import Threshold
from popcheck.model.nodes import batches

# Takes integers, any number of rows x channels, and gives the output values in the same shape.
Activation = Callable[[Ints], Array]
_BRACKET_BITS = 4


def find_thresholds(
    activation: Activation, channels: int, in_type: DataType, out_type: DataType, origin: str = ""
) -> Threshold:
    """The `Threshold` that equals `activation`, which must be monotonic in each channel.

    Each step is found by bisection on the activation itself, so ties, rounding, and negative or
    zero scales come out as the source has them.
    """
    ends = activation(np.repeat([[in_type.lo], [in_type.hi]], channels, axis=1))
    out_type.check(ends, "activations")
    descending = ends[0] > ends[1]
    # Row n is the input from which on the output has left n levels behind.
    found = np.full((out_type.steps + 2, channels), in_type.hi + 1)
    found[0] = in_type.lo
    # Every other step lies between two that are known, so most need few halvings.
    for gap in reversed(1 << np.arange(0, out_type.steps.bit_length(), _BRACKET_BITS)):
        rows, wider = np.arange(gap, out_type.steps + 1, gap), gap << _BRACKET_BITS
        for batch in batches(rows[rows % wider > 0], channels):
            before, counts = batch - batch % wider, batch[:, None]
            low, high = found[before], found[np.minimum(before + wider, out_type.steps + 1)]
            levels = np.where(descending, out_type.steps + 1 - counts, counts)
            levels = out_type.lo + out_type.step * levels
            while np.any(open_ := low < high):
                middle = np.minimum((low + high) // 2, in_type.hi)
                past = (activation(middle) >= levels) != descending
                low = np.where(open_ & ~past, middle + 1, low)
                high = np.where(open_ & past, middle, high)
            found[batch] = low
    return Threshold(found[1:-1].T, in_type, out_type, descending, origin)


def fuse(layer: MatVec, activation: Activation, out_type: DataType) -> MatVec:
    """Give `layer` the thresholds that equal `activation`, a function of the dot product.

    Where the activation falls as the sum rises, the row is negated if its type holds the
    negated weights. Otherwise (a 2-bit -2 has no negative) the channel is marked descending.
    """

    def of_sums(sums: Ints) -> Array:
        return activation(2 * sums - layer.in_len if layer.xnor else sums)

    found = find_thresholds(of_sums, layer.out_len, layer.sum_type, out_type)
    if layer.weight_type.lo != -layer.weight_type.hi:
        return replace(layer, threshold=found)
    flip = np.asarray(found.descending)[:, None]
    mirrored = layer.sum_type.lo + layer.sum_type.hi + 1 - found.values.astype(np.int64)
    rising = replace(found, values=np.where(flip, mirrored, found.values), descending=False)
    return replace(layer, weights=np.where(flip, -layer.weights, layer.weights), threshold=rising)


def fused(matrix: MatVec, after: Layer) -> MatVec | None:
    """One MVTU for a matrix and the quantizer that reads its sums, if one can hold them both."""
    if matrix.threshold or not isinstance(after, Threshold | Requantize):
        return None
    if after.in_len != matrix.out_len or after.out_type.steps >= 2**limits.THRESHOLD_BITS:
        return None
    quantizer = after
    return fuse(
        matrix,
        lambda dot: quantizer((dot + matrix.in_len) // 2 if matrix.xnor else dot),
        after.out_type,
    )


def fold_batch_norm(
    weights: ArrayLike, beta: ArrayLike, gamma: ArrayLike, mean: ArrayLike, inv_std: ArrayLike
) -> MatVec:
    """Fold a binarized dense layer, batch norm and sign into one unsigned threshold a neuron.

    The result equals sign((dot - mean) * inv_std * gamma + beta) on bipolar inputs, evaluated in
    the arrays' own precision, with sign(0) = +1. `weights` is rows x columns and only its sign
    counts; booleans stand for -1 and +1. A neuron fires when its popcount is at least
    `threshold.values`. Rows with a negative scale come back negated.

    >>> fold_batch_norm([[1, 1, -1]], [0.0], [1.0], [1.0], [1.0]).threshold.values.tolist()
    [[2]]
    """
    real = np.asarray(weights)
    positive = real if real.dtype == bool else real >= 0
    layer = MatVec(np.where(positive, 1, -1), BIPOLAR, BIPOLAR)
    named = {"beta": beta, "gamma": gamma, "mean": mean, "inv_std": inv_std}
    for name, value in named.items():
        if np.shape(value) not in ((), (layer.out_len,)):
            raise InputError(f"{name} has shape {np.shape(value)}; give one value for each row")
    for name, value in {"weights": real, **named}.items():
        if not np.all(np.isfinite(value)):
            raise InputError(f"{name} holds NaN or infinity; the training has diverged")
    precision = np.result_type(np.float32, *map(np.asarray, named.values()))
    b, g, m, i = (np.asarray(value, precision) for value in named.values())
    return fuse(
        layer, lambda dot: np.where((dot.astype(precision) - m) * i * g + b >= 0, 1, -1), BIPOLAR
    )
