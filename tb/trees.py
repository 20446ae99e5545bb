"""Compressor trees are slow to simulate, so `popcheck_tree_sum` stands in for them where it may.

It may if the tree's text is popcheck's own. Each shape that the design elaborates is then simulated
beside the stand-in, and both outputs must agree in every cycle. An edited tree has no stand-in.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import BIPOLAR, Ints
from popcheck.model.layers import MatVec
from popcheck.model.network import Network
from popcheck.rtl.generate import units
from popcheck.rtl.generate.folder import HANDWRITTEN, handwritten
from popcheck.rtl.generate.folding import Fold
from popcheck.rtl.generate.images import weight_stream
from popcheck.tb.drivers import Run
from popcheck.tb.fingerprint import digest, fingerprint
from popcheck.tb.harness import HARNESS, harness_files
from popcheck.tb.jobs import keep_coverage, perform_all
from popcheck.tb.shipped import Files, Shipped
from popcheck.tb.simulator import CompileError, Simulator, Sources, build, cached_path
from popcheck.tb.stations import Link, Probe, Station, Weights
from popcheck.tb.trace import Failure
from popcheck.tb.verification import Result

TREE, STAND_IN = "popcheck_tree", "popcheck_tree_sum"
_BOTH = Path(__file__).parent / "hdl/both_trees.svh"
_ROWS = 16
_VECTORS = {"verilator": 2048, "icarus": 128}
_LANE_MICROSECONDS = 0.01  # of a real tree, for one cycle


@dataclass(frozen=True)
class Shape:
    lanes: int
    share: bool
    pipeline: int
    count_bits: int


@dataclass(frozen=True, eq=False)
class _Agreements:
    """Inputs that agree with each row in anything from no lane to all, to reach every carry."""

    weights: Ints
    count: int
    seed: int

    def __iter__(self) -> Iterator[Ints]:
        rng, lanes = np.random.default_rng(self.seed), self.weights.shape[1]
        share = np.clip(np.linspace(-0.02, 1.02, self.count), 0, 1)[:, None]
        agree = rng.random((self.count, lanes), np.float32) < share
        yield np.where(agree, 1, -1).astype(np.int8) * self.weights[np.arange(self.count) % _ROWS]

    def __len__(self) -> int:
        return self.count


def tree_station(shape: Shape, name: str, seed: int) -> Station:
    """An MVTU of one PE, with streamed weights."""
    weights = BIPOLAR.random(np.random.default_rng(seed), (_ROWS, shape.lanes))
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
        parameters={**unit.parameters, "SHARE": shape.share, "DOT_W": shape.count_bits},
    )


@cache
def _ours() -> Shipped:
    return Shipped(Files([HANDWRITTEN / name for name in handwritten({"popcheck_mvtu"})]))


def beside_the_stand_in() -> str:
    """popcheck's own MVTU, with a tree that miscounts whenever it differs from the stand-in."""
    ours = _ours()
    real = ours.printed(ours.modules[TREE], name="popcheck_tb_real_tree")
    return ours.text({TREE: real}) + _BOTH.read_text()


def check_shapes(
    shapes: dict[Shape, str],
    sources: Sources,
    folder: Path,
    simulator: Simulator,
    seed: int,
    coverage: Path | None = None,
    remember: bool = False,
) -> Failure | None:
    """Simulate each shape, named for a layer that has it.

    To `remember` a pass is safe only for text that is known to read no file.
    """
    stations = [tree_station(shape, name, seed) for shape, name in shapes.items()]
    sources = replace(sources, files={**sources.files, **harness_files(stations)}, optimise=False)
    stimulus = digest(seed, np.__version__, fingerprint("model", "rtl", "tb"))
    passed = cached_path(simulator, sources).with_suffix(f".{stimulus}.passed")
    if remember and passed.exists() and not coverage:
        return None
    try:
        built = build(simulator, sources)
    except CompileError as error:
        layer = stations[0].probes[0].name
        return Failure("compile", layer, expected="a tree that compiles", actual=str(error))
    count, runs = _VECTORS[simulator.name], []
    for at, station in enumerate(stations):
        inputs = _Agreements(station.probes[0].layer.weights, count, seed)
        runs.append(Run("compressor tree", at, inputs, (seed, at), "burst", 0.1, 0.3))
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        outcomes, _ = perform_all(built, stations, runs, folder, Path(work), workers=1)
        keep_coverage(Path(work), coverage)
    for outcome in outcomes:
        if outcome.failure and outcome.failure.check == "simulator":
            return outcome.failure  # it says nothing about the tree
        if outcome.failure:
            return replace(outcome.failure, check="compressor_tree")
    if remember:
        passed.touch()
    return None


class TreeCheck:
    """The trees in one design."""

    def __init__(self, shipped: Shipped, folder: Path, simulator: Simulator) -> None:
        self._shipped, self._folder, self._simulator, ours = shipped, folder, simulator, _ours()
        self._edited = any(
            name not in shipped.modules or shipped.tokens(name) != ours.tokens(name)
            for name in ours.under(TREE)
        )
        self._trees = [
            (path.partition(".")[0], Shape(p["LANES"], p["SHARE"] > 0, p["PIPELINE"], p["COUNT_W"]))
            for path, p in shipped.instances(TREE)
            if p.keys() >= {"LANES", "SHARE", "PIPELINE", "COUNT_W"}
        ]
        # What takes the place of the design's own module.
        self.stand_in: dict[str, str] = {}
        if self._trees and not self._edited:
            self.stand_in[TREE] = ours.printed(ours.modules[STAND_IN], name=TREE)

    def effort(self, unit: str = "") -> float:
        """Microseconds a cycle for the real trees, in one unit or in all."""
        lanes = sum(shape.lanes for name, shape in self._trees if unit in ("", name))
        return lanes * _LANE_MICROSECONDS if self._edited else 0

    def run(self, seed: int, bench: Sources, coverage: Path | None) -> Failure | None:
        """`bench` is the main build, whose flags this one shares."""
        if not (shapes := {shape: name for name, shape in reversed(self._trees)}):
            return None
        text = self._shipped.text() if self._edited else beside_the_stand_in()
        settings = {name: each for name, each in bench.files.items() if name.endswith(".vlt")}
        sources = Sources(HARNESS, {**settings, "design.sv": text}, flags=bench.flags)
        shapes = dict(sorted(shapes.items(), key=lambda item: item[1]))
        return check_shapes(
            shapes,
            sources,
            self._folder,
            self._simulator,
            seed,
            coverage,
            remember=not self._edited,
        )

    def added_to(self, result: Result, failure: Failure | None) -> Result:
        """A real tree that miscounts is first seen as a wrong popcount."""
        if failure and (
            not result.failure or (self._edited and result.failure.check == "popcount")
        ):
            result.failure = failure
        if self._trees:
            result.checks += ("compressor_tree",)
        return result
