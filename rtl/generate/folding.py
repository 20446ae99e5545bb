"""Choose PE and SIMD for each matrix."""

import numpy as np

from popcheck.model import limits
from popcheck.model.errors import InputError, at_most
from popcheck.model.layers.matvec import MatVec
from popcheck.model.layers.window import Window
from popcheck.model.network import Network
from popcheck.rtl.generate.options import Fold
from popcheck.rtl.generate.streams import ceil_div

MAX_PIPELINE = 4
_DEFAULT_LANES, _DEFAULT_LEAST_CYCLES = 8192, 64


def check_fold(fold: Fold, layer: MatVec) -> None:
    spans = {
        "PE": (fold.pe, 1, layer.out_len),
        "SIMD": (fold.simd, 1, layer.in_len),
        "pipeline": (fold.pipeline, 0, MAX_PIPELINE),
    }
    for name, (value, lo, hi) in spans.items():
        if type(value) is not int or not lo <= value <= hi:
            raise InputError(f"{name} must be a whole number from {lo} to {hi}, got {value!r}")
    at_most(fold.pe, limits.LAYER_PES, "PEs", "allow more cycles")
    at_most(fold.pe * fold.simd, limits.LAYER_LANES, "lanes", "allow more cycles")


def matrices(network: Network) -> dict[int, MatVec]:
    return {i: layer for i, layer in enumerate(network.layers) if isinstance(layer, MatVec)}


def fold_cycles(network: Network, index: int, fold: Fold) -> int:
    """For one frame."""
    layer = matrices(network)[index]
    return network.nodes[index].repeats * fold.sf(layer.in_len) * fold.nf(layer.out_len)


def default_target(network: Network) -> int:
    """A power of two that keeps the design within some thousands of lanes."""
    work = sum(
        network.nodes[i].repeats * layer.weights.size for i, layer in matrices(network).items()
    )
    if not work:
        return 1
    return max(_DEFAULT_LEAST_CYCLES, 1 << (ceil_div(work, _DEFAULT_LANES) - 1).bit_length())


def choose_folds(network: Network, target: int) -> dict[int, Fold]:
    """The fewest lanes with which each matrix takes at most `target` cycles a frame.

    The dense layers after convolutions hold a sliver of the lanes, yet each adds a frame of
    latency. So a convolutional network spends up to a tenth more on its smallest layers.
    """
    folds = {index: _cheapest(network, index, target) for index in matrices(network)}
    if not any(isinstance(layer, Window) for layer in network.layers):
        return folds
    spare = sum(fold.pe * fold.simd for fold in folds.values()) // 10
    while True:
        cycles = {index: fold_cycles(network, index, fold) for index, fold in folds.items()}
        slow = [i for i in folds if cycles[i] >= 2 * network.nodes[i].repeats]
        if not slow:
            return folds
        index = max(slow, key=lambda i: cycles[i] / (folds[i].pe * folds[i].simd))
        faster = _cheapest(network, index, cycles[index] // 2)
        spare -= faster.pe * faster.simd - folds[index].pe * folds[index].simd
        if spare < 0:
            return folds
        folds[index] = faster


def _cheapest(network: Network, index: int, target: int) -> Fold:
    layer, budget = matrices(network)[index], target // network.nodes[index].repeats
    pe = np.arange(ceil_div(layer.out_len, budget), layer.out_len + 1)
    passes = -(-layer.out_len // pe)
    simd = -(-layer.in_len // (min(budget, layer.weights.size) // passes))
    # Among equals: a PE's accumulator costs about as much as four lanes of input buffer.
    best = np.lexsort((4 * pe + simd, pe * simd, pe > limits.LAYER_PES))[0]
    # Registers in wide sums raise the clock rate, for at most a sixteenth of a frame's latency.
    pipeline = min(MAX_PIPELINE, int(simd[best]) // 4, target // 16)
    return Fold(int(pe[best]), int(simd[best]), pipeline=pipeline)
