"""Compressor trees are slow to simulate, so `popcheck_tree_sum` stands in for them where it may.

It may if the tree's text is popcheck's own. Each shape that the design elaborates is then proved
equal to the stand-in or, without Yosys or where that would take longer, simulated beside it. Both
outputs must agree in every cycle. An edited tree has no stand-in.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import BIPOLAR, Ints
from popcheck.model.layers.matvec import MatVec
from popcheck.model.nodes import INPUT, Node
from popcheck.rtl.generate.options import Fold
from popcheck.rtl.units.base import Place, unit_kind
from popcheck.rtl.units.matvec import weight_stream
from popcheck.tb.checking.failure import Failure
from popcheck.tb.options import Settings
from popcheck.tb.sim.env import Env, LinkProbe, PeProbe, Weights
from popcheck.tb.sim.fingerprint import digest, fingerprint
from popcheck.tb.sim.harness import HARNESS, harness_files
from popcheck.tb.sim.jobs import keep_coverage, perform_all
from popcheck.tb.sim.simulator import CompileError, Simulator, Sources, build, cached_path
from popcheck.tb.stimulus.drivers import Run
from popcheck.tb.targets.bench import Result
from popcheck.tb.targets.shipped import Shipped, as_installed, unedited

TREE, STAND_IN = "popcheck_tree", "popcheck_tree_sum"
_BOTH = Path(__file__).parent / "hdl/both_trees.svh"
_ROWS = 16
_MOST_PROVED_LANES = 160  # past these, a proof takes longer than a build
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


def tree_env(shape: Shape, name: str, seed: int) -> Env:
    """An MVTU of one PE, with streamed weights."""
    weights = BIPOLAR.random(np.random.default_rng(seed), (_ROWS, shape.lanes))
    weights[_ROWS // 2 :] = -weights[: _ROWS // 2]  # every lane meets both weights
    layer, fold = MatVec(weights, BIPOLAR, BIPOLAR), Fold(1, shape.lanes, True, shape.pipeline)
    node = Node(0, layer, (INPUT,))
    unit, stream = unit_kind(node).unit(Place(fold.simd, fold=fold)), weight_stream(layer, fold)
    port = Weights("s_axis_weights", stream, stream.bits, stream.pack(weights), stream.mask)
    return Env(
        unit.module,
        (node,),
        (
            LinkProbe("s_axis", INPUT, unit.s, unit.s.bits, "s_axis"),
            LinkProbe(name, node.name, unit.m, unit.m.bits, "m_axis"),
        ),
        unit.cycles,
        4 * unit.cycles,
        (PeProbe(name, layer, fold, INPUT, 1, ""),),
        (port,),
        parameters={**unit.parameters, "SHARE": shape.share, "DOT_W": shape.count_bits},
    )


def beside_the_stand_in() -> str:
    """popcheck's own MVTU, with a tree that miscounts whenever it differs from the stand-in."""
    ours = as_installed()
    real = ours.printed(ours.modules[TREE], name="popcheck_tb_real_tree")
    unused = dict.fromkeys(ours.modules.keys() - ours.under("popcheck_mvtu") - {STAND_IN}, "")
    return ours.text(unused | {TREE: real}) + _BOTH.read_text()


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
    envs = [tree_env(shape, name, seed) for shape, name in shapes.items()]
    sources = replace(sources, files={**sources.files, **harness_files(envs)}, optimise=False)
    stimulus = digest(seed, np.__version__, fingerprint("model", "rtl", "tb"))
    passed = cached_path(simulator, sources).with_suffix(f".{stimulus}.passed")
    if remember and passed.exists() and not coverage:
        return None
    try:
        built = build(simulator, sources)
    except CompileError as error:
        layer = envs[0].probes[0].name
        return Failure("compile", layer, expected="a tree that compiles", actual=str(error))
    count, runs = _VECTORS[simulator.name], []
    for at, env in enumerate(envs):
        inputs = _Agreements(env.probes[0].layer.weights, count, seed)
        runs.append(Run("compressor tree", at, inputs, (seed, at), "burst", 0.1, 0.3))
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        outcomes, _ = perform_all(built, envs, runs, folder, Path(work), workers=1)
        keep_coverage(Path(work), coverage)
    for outcome in outcomes:
        if outcome.failure and outcome.failure.check == "simulator":
            return outcome.failure  # it says nothing about the tree
        if outcome.failure:
            return replace(outcome.failure, check="compressor_tree")
    if remember:
        passed.touch()
    return None


def is_proved(shape: Shape, yosys: Path, cache: Path) -> bool:
    """Whether popcheck's own tree of this shape is proved equal to the stand-in."""
    kept = cache / "proofs" / f"{digest(shape, fingerprint('rtl', 'tb'))}.tree"
    if not kept.exists() and shape.lanes <= _MOST_PROVED_LANES:
        from popcheck.tb.formal.prover.stand_in import are_equal  # slow to import

        names = "LANES", "SHARE", "PIPELINE", "COUNT_W"
        parameters = dict(zip(names, map(int, astuple(shape)), strict=True))
        if are_equal(as_installed().text(), (TREE, STAND_IN), parameters, yosys):
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.touch()
    return kept.exists()


class TreeCheck:
    """The trees in one design."""

    def __init__(self, shipped: Shipped, folder: Path, simulator: Simulator) -> None:
        self._shipped, self._folder, self._simulator, ours = (
            shipped,
            folder,
            simulator,
            as_installed(),
        )
        self._edited = not ours.under(TREE) <= unedited(shipped)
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

    def run(self, settings: Settings, bench: Sources) -> Failure | None:
        """`bench` is the main build, whose flags this one shares."""
        shapes, coverage = {s: name for name, s in reversed(self._trees)}, settings.code_coverage
        if settings.yosys and not self._edited and not coverage:
            yosys, cache = settings.yosys, self._simulator.cache
            shapes = {s: name for s, name in shapes.items() if not is_proved(s, yosys, cache)}
        if not shapes:
            return None
        text = self._shipped.text() if self._edited else beside_the_stand_in()
        configs = {name: each for name, each in bench.files.items() if name.endswith(".vlt")}
        sources = Sources(HARNESS, {**configs, "design.sv": text}, flags=bench.flags)
        shapes = dict(sorted(shapes.items(), key=lambda item: item[1]))
        return check_shapes(
            shapes,
            sources,
            self._folder,
            self._simulator,
            settings.seed,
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
