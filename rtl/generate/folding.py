"""Choose PE and SIMD for each matrix, or read them from FINN's folding JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from popcheck.model import limits
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.layers import MatVec, Window
from popcheck.model.network import Network, layer_name
from popcheck.model.settings import known_keys
from popcheck.rtl.generate.streams import ceil_div

MAX_PIPELINE = 4
_DEFAULT_LANES, _DEFAULT_LEAST_CYCLES = 8192, 64

_MATRIX_KINDS = r"(MVAU|MatrixVectorActivation|StreamingFCLayer_Batch)(_hls|_rtl)?"
# These are sized to keep up with the matrices, or have no hardware, so their entries change
# nothing. FINN keeps adding kinds, and ends each in the style that implements it.
_OTHER_KINDS = (
    r"\w+_(hls|rtl|Batch)|(Elementwise|Reshape|Streaming|ConvolutionInputGenerator|FMPadding)\w*|"
    r"Thresholding|Requant|Pool|GlobalAccPool|LabelSelect|ChannelwiseOp|DownSampler|Lookup|Crop|"
    r"UpsampleNearestNeighbour|(Add|Duplicate)Streams|(Inner|Outer)?Shuffle|(Un)?squeeze|"
    r"HWSoftmax|LayerNorm|VVAU|VectorVectorActivation|IODMA|TLastMarker|CheckSum"
)
_VIVADO_KEYS = (
    "ram_style",
    "ram_style_thresholds",
    "resType",
    "runtime_writeable_weights",
    "inFIFODepth",
    "outFIFODepth",
    "inFIFODepths",
    "outFIFODepths",
    "preferred_impl_style",
    "pumpedCompute",
    "pumpedMemory",
    "parallel_window",
    "depth",
    "impl_style",
    "depth_trigger_bram",
    "depth_trigger_uram",
    "slr",
    "mem_port",
    "partition_id",
    "device_id",
)
_MEMORY_MODES = ("internal_embedded", "internal_decoupled", "const", "decoupled", "external")


@dataclass(frozen=True)
class Fold:
    """How one matrix is spread over hardware."""

    pe: int = 1
    simd: int = 1
    streamed: bool = False  # weights arrive on a stream of their own
    pipeline: int = 0  # registers inside each PE's sum

    def sf(self, layer: MatVec) -> int:
        return ceil_div(layer.in_len, self.simd)

    def nf(self, layer: MatVec) -> int:
        return ceil_div(layer.out_len, self.pe)

    def shares(self, layer: MatVec) -> bool:
        """Whether the weights are few enough to fold into the tree, and the PEs enough to pay."""
        words = self.sf(layer) * self.nf(layer)
        return layer.xnor and not self.streamed and words <= 16 and self.simd >= 9 and self.pe >= 4

    def check(self, layer: MatVec) -> None:
        spans = {
            "PE": (self.pe, 1, layer.out_len),
            "SIMD": (self.simd, 1, layer.in_len),
            "pipeline": (self.pipeline, 0, MAX_PIPELINE),
        }
        for name, (value, lo, hi) in spans.items():
            if type(value) is not int or not lo <= value <= hi:
                raise InputError(f"{name} must be a whole number from {lo} to {hi}, got {value!r}")
        at_most(self.pe, limits.LAYER_PES, "PEs", "allow more cycles")
        at_most(self.pe * self.simd, limits.LAYER_LANES, "lanes", "allow more cycles")


def matrices(network: Network) -> dict[int, MatVec]:
    return {i: layer for i, layer in enumerate(network.layers) if isinstance(layer, MatVec)}


def fold_cycles(network: Network, index: int, fold: Fold) -> int:
    """For one frame."""
    layer = matrices(network)[index]
    return network.repeats(index) * fold.sf(layer) * fold.nf(layer)


def default_target(network: Network) -> int:
    """A power of two that keeps the design within some thousands of lanes."""
    work = sum(network.repeats(i) * layer.weights.size for i, layer in matrices(network).items())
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
        slow = [i for i in folds if cycles[i] >= 2 * network.repeats(i)]
        if not slow:
            return folds
        index = max(slow, key=lambda i: cycles[i] / (folds[i].pe * folds[i].simd))
        faster = _cheapest(network, index, cycles[index] // 2)
        spare -= faster.pe * faster.simd - folds[index].pe * folds[index].simd
        if spare < 0:
            return folds
        folds[index] = faster


def _cheapest(network: Network, index: int, target: int) -> Fold:
    layer, budget = matrices(network)[index], target // network.repeats(index)
    pe = np.arange(ceil_div(layer.out_len, budget), layer.out_len + 1)
    passes = -(-layer.out_len // pe)
    simd = -(-layer.in_len // (min(budget, layer.weights.size) // passes))
    # Among equals: a PE's accumulator costs about as much as four lanes of input buffer.
    best = np.lexsort((4 * pe + simd, pe * simd, pe > limits.LAYER_PES))[0]
    # Registers in wide sums raise the clock rate, for at most a sixteenth of a frame's latency.
    pipeline = min(MAX_PIPELINE, int(simd[best]) // 4, target // 16)
    return Fold(int(pe[best]), int(simd[best]), pipeline=pipeline)


def read_folds(network: Network, settings: Mapping[str, Any]) -> dict[int, Fold]:
    """FINN's folding: its nth MVAU is the network's nth matrix. PE and SIMD default to 1."""
    nodes: list[tuple[str, int, str]] = []
    defaults: Mapping[str, Any] = {}
    suspects = []
    for name, entry in settings.items():
        if not isinstance(entry, Mapping):
            raise InputError(f'{name!r} must hold an object, such as {{"PE": 4, "SIMD": 8}}')
        if name.lower() == "defaults":
            defaults = entry
        elif match := re.fullmatch(_MATRIX_KINDS + r"_(\d+)", name, re.IGNORECASE):
            nodes.append((name.rpartition("_")[0].lower(), int(match[3]), name))
        elif not re.fullmatch(rf"({_OTHER_KINDS})_\d+", name, re.IGNORECASE):
            raise InputError(f"unknown node {name!r}; name the matrices MVAU_0, MVAU_1 and so on")
        elif "PE" in entry and "SIMD" in entry:
            suspects.append(name)
    # FINN counts each kind of node apart, so a file that mixes kinds gives the order itself.
    if len({kind for kind, _, _ in nodes}) == 1:
        nodes.sort()
    layers = matrices(network)
    if len(nodes) != len(layers):
        way_out = "edit the folding.json that `popcheck build` writes"
        if suspects and len(nodes) < len(layers):
            way_out = f"if {suspects[0]!r} is one, name it as an MVAU"
        raise InputError(
            f"lists {len(nodes)} MVAU nodes, but the network has {len(layers)} matrices; {way_out}"
        )
    folds = {}
    for (index, layer), (kind, _, name) in zip(layers.items(), nodes, strict=True):
        with about("Defaults"):
            base = _read_fold(_defaults_for(kind, defaults), Fold())
        with about(f"{name} ({layer_name(index)})"):
            folds[index] = _read_fold(settings[name], base)
            folds[index].check(layer)
    return folds


def _defaults_for(kind: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Each key holds `[value, kinds, value, kinds, ...]`. The last that names this kind counts."""
    found = {}
    for key, given in defaults.items():
        if not isinstance(given, list) or len(given) % 2:
            raise InputError(f'{key!r} must be written as [value, ["all"]]')
        for value, kinds in zip(given[::2], given[1::2], strict=True):
            if {"all", kind} & set(re.findall(r"\w+", str(kinds).lower())):
                found[key] = value
    return found


def _read_fold(entry: Mapping[str, Any], base: Fold) -> Fold:
    given = known_keys(entry, ("PE", "SIMD", "mem_mode", "pipeline", *_VIVADO_KEYS))
    if "mem_mode" in given:
        if (mode := str(given["mem_mode"]).lower()) not in _MEMORY_MODES:
            raise InputError(f"mem_mode {mode!r} is not one of {', '.join(_MEMORY_MODES)}")
        base = replace(base, streamed=mode == "external")
    return replace(base, **{k.lower(): given[k] for k in ("PE", "SIMD", "pipeline") if k in given})


def folds_json(folds: Mapping[int, Fold]) -> str:
    nodes = {
        f"MVAU_{count}": {
            "PE": fold.pe,
            "SIMD": fold.simd,
            "mem_mode": "external" if fold.streamed else "internal_embedded",
            "pipeline": fold.pipeline,
        }
        for count, fold in enumerate(folds.values())
    }
    return json.dumps({"Defaults": {}, **nodes}, indent=2) + "\n"
