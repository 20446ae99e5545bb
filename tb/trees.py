"""Check the compressor trees, for which a plain sum stands in while data runs.

Each shape that a design uses is simulated on its own, from the design's files, in an MVTU of one
PE with streamed weights. A pass is remembered under the hash of those files.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import BIPOLAR, Ints
from popcheck.model.layers import MatVec
from popcheck.model.network import Network
from popcheck.rtl.generate import units
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folding import Fold, matrices
from popcheck.rtl.generate.images import weight_stream
from popcheck.tb.harness import harness_files
from popcheck.tb.jobs import keep_coverage, perform_all
from popcheck.tb.runs import Run
from popcheck.tb.simulator import CompileError, Simulator, Sources, build, cached_path
from popcheck.tb.stations import Link, Probe, Station, Weights
from popcheck.tb.trace import Failure

_LEAST_LANES = 5  # below this, popcheck_lanes uses no tree
_ROWS = 8
_VECTORS = {"verilator": 4096, "icarus": 256}


@dataclass(frozen=True)
class Shape:
    lanes: int
    share: bool = False
    pipeline: int = 0


def tree_shapes(design: Design) -> dict[str, Shape]:
    """By layer."""
    shapes = {}
    for index, layer in matrices(design.network).items():
        fold = design.options.folds[index]
        if layer.xnor and fold.simd >= _LEAST_LANES:
            shapes[design.layers[index].name] = Shape(fold.simd, fold.shares(layer), fold.pipeline)
    return shapes


def _as_edited(shape: Shape, layer_file: str) -> Shape:
    """`SHARE` and `PIPELINE` change no port, so they can be edited in a layer's file."""
    text, found = re.sub(r"//.*|/\*[\s\S]*?\*/", "", layer_file), []
    for name in ("SHARE", "PIPELINE"):
        if not (number := re.search(rf"\.\s*{name}\s*\(\s*(?:\d*'d|1'b)?(\d+)\s*\)", text)):
            raise CompileError(f"{name} is not a plain number in the layer's file")
        found.append(int(number[1]))
    return Shape(shape.lanes, bool(found[0] & 1), found[1])


@dataclass(frozen=True, eq=False)
class _Agreements:
    """Inputs that agree with each row in anything from no lane to all, to reach every carry."""

    weights: Ints
    count: int

    def __iter__(self) -> Iterator[Ints]:
        rng, lanes = np.random.default_rng(1), self.weights.shape[1]
        share = np.clip(np.linspace(-0.02, 1.02, self.count), 0, 1)[:, None]
        agree = rng.random((self.count, lanes), np.float32) < share
        yield np.where(agree, 1, -1).astype(np.int8) * self.weights[np.arange(self.count) % _ROWS]

    def __len__(self) -> int:
        return self.count


def tree_station(shape: Shape, name: str) -> Station:
    weights = BIPOLAR.random(np.random.default_rng(0), (_ROWS, shape.lanes))
    weights[_ROWS // 2 :] = -weights[: _ROWS // 2]  # every lane meets both weights
    layer, fold = MatVec(weights, BIPOLAR, BIPOLAR), Fold(1, shape.lanes, True, shape.pipeline)
    unit, stream = units.mvtu(name, layer, 1, fold), weight_stream(layer, fold)
    port = Weights("s_axis_weights", stream, stream.bits, stream.pack(weights), stream.mask)
    return Station(
        unit.module,
        Network((layer,)),
        (Link("s_axis", unit.s, unit.s.bits, 0), Link(name, unit.m, unit.m.bits, 1)),
        unit.cycles,
        4 * unit.cycles,
        (Probe(name, layer, fold, 0, ""),),
        (port,),
        parameters={**unit.parameters, "SHARE": shape.share},
    )


def tree_runs(stations: list[Station], simulator: Simulator) -> list[Run]:
    count = _VECTORS[simulator.name]
    inputs = [_Agreements(station.probes[0].layer.weights, count) for station in stations]
    return [
        Run("compressor tree", at, x, (0, at), "burst", 0.1, 0.3) for at, x in enumerate(inputs)
    ]


def check_trees(
    design: Design,
    sources: Sources,
    folder: Path,
    simulator: Simulator,
    coverage: Path | None = None,
) -> Failure | None:
    top, shapes = design.options.top, dict[Shape, str]()  # each with the first layer that has it
    # Files may have any name, so they are known by their modules.
    generated = {
        found[1]: path
        for path, text in sources.files.items()
        if (found := re.search(rf"^\s*module\s+{top}(|_layer\d+)\b", os.fsdecode(text), re.M))
    }
    for name, shape in tree_shapes(design).items():
        text = os.fsdecode(sources.files.get(generated.get(f"_{name}", ""), ""))
        try:
            shapes.setdefault(_as_edited(shape, text), name)
        except CompileError as error:
            return Failure("compile", name, expected="a tree of known shape", actual=str(error))
    if not (stations := [tree_station(shape, name) for shape, name in shapes.items()]):
        return None
    files = {path: text for path, text in sources.files.items() if path not in generated.values()}
    sources = replace(sources, files=files | harness_files(stations), optimise=False)
    passed = cached_path(simulator, sources).with_suffix(".passed")
    if passed.exists() and not coverage:
        return None
    try:
        built = build(simulator, sources)
    except CompileError as error:
        layer = stations[0].probes[0].name
        return Failure("compile", layer, expected="a tree that compiles", actual=str(error))
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        outcomes, _ = perform_all(
            built, stations, tree_runs(stations, simulator), folder, Path(work), workers=1
        )
        keep_coverage(Path(work), coverage)
    for outcome in outcomes:
        if outcome.failure and outcome.failure.check == "simulator":
            return outcome.failure  # it says nothing about the tree
        if outcome.failure:
            return replace(outcome.failure, check="compressor_tree")
    passed.touch()
    return None
