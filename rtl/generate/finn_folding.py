"""Read and write a folding in FINN's JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from popcheck.model.errors import InputError, about
from popcheck.model.io.settings import known_keys
from popcheck.model.network import Network
from popcheck.rtl.generate.folding import check_fold, matrices
from popcheck.rtl.generate.options import Fold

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
_FOR_PEOPLE = ("layer", "source")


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
        with about(f"{name}, which is {network.nodes[index].label}"):
            folds[index] = _read_fold(settings[name], base)
            check_fold(folds[index], layer)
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
    given = known_keys(entry, ("PE", "SIMD", "mem_mode", "pipeline", *_FOR_PEOPLE, *_VIVADO_KEYS))
    if "mem_mode" in given:
        if (mode := str(given["mem_mode"]).lower()) not in _MEMORY_MODES:
            raise InputError(f"mem_mode {mode!r} is not one of {', '.join(_MEMORY_MODES)}")
        base = replace(base, streamed=mode == "external")
    return replace(base, **{k.lower(): given[k] for k in ("PE", "SIMD", "pipeline") if k in given})


def folds_json(network: Network, folds: Mapping[int, Fold]) -> str:
    nodes = {
        f"MVAU_{count}": {
            "layer": network.nodes[index].name,
            "source": network.layers[index].origin,
            "PE": fold.pe,
            "SIMD": fold.simd,
            "mem_mode": "external" if fold.streamed else "internal_embedded",
            "pipeline": fold.pipeline,
        }
        for count, (index, fold) in enumerate(sorted(folds.items()))
    }
    return json.dumps({"Defaults": {}, **nodes}, indent=2) + "\n"
