"""Verify a bench's envs: choose the runs, perform them, and sum up."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.tb.checking.checks import STREAM_RULES
from popcheck.tb.checking.coverage import REFUSAL, Coverage, merged, totals
from popcheck.tb.checking.failure import Failure, first_wrong
from popcheck.tb.options import Settings
from popcheck.tb.sim.env import Env
from popcheck.tb.sim.harness import harness_files
from popcheck.tb.sim.jobs import Progress, keep_coverage, perform_all
from popcheck.tb.sim.runs import Outcome
from popcheck.tb.sim.simulator import CompileError, Simulator, Sources, build
from popcheck.tb.stimulus.drivers import Run
from popcheck.tb.stimulus.plan import (
    as_assumed,
    data_runs,
    endurance_runs,
    instance_runs,
    protocol_runs,
)

PORT_CHECKS = (
    "output_data",
    *STREAM_RULES[1:],
    "valid_waits_on_ready",
    "surplus_beat",
    "missing_beat",
    "hang",
    "memory_image",
    "assertion",
    "coverage",
)
_WAVE_CYCLES = 2000


@dataclass(frozen=True, eq=False)
class Bench:
    """Something to verify. Env 0 takes the data, and any others are its instances."""

    envs: Sequence[Env]
    sources: Sources  # without the harness
    folder: Path  # where memory images are read from
    golden: tuple[Ints, Ints] | None = None  # inputs, and the outputs that a file claims for them
    rate_known: bool = True  # `envs[0].cycles` is a promise, not an estimate
    runs: Sequence[Run] = ()  # besides the usual ones


@dataclass
class Result:
    failure: Failure | None = None
    checks: tuple[str, ...] = ()
    outputs: Ints | None = None  # of the frames that left the pins, from the first on
    mismatches: int = 0  # frames that came out wrong, or not at all
    cycles: int = 0
    seconds: float = 0.0
    handshakes: str = ""
    latency: int | None = None
    timing: Outcome = field(default_factory=Outcome)
    runs: list[tuple[str, Outcome]] = field(default_factory=list)
    coverage: dict[str, dict[str, int]] = field(default_factory=dict)
    longest_run: int = 0  # the most frames that went through the whole design without a reset
    unseen: list[str] = field(default_factory=list)  # what a pass does not show, in words
    warnings: list[str] = field(default_factory=list)
    hint: str | None = None  # a likely cause of the failure
    waves: bytes | None = None


# The share of the runs that failed which would pass on a bench like theirs, in this simulator.
Rerun = Callable[[Bench, Simulator], float]


def verify_bench(
    bench: Bench,
    frames: Ints,
    simulator: Simulator,
    settings: Settings,
    progress: Progress | None = None,
    explain: Callable[[Result, Rerun], str | None] | None = None,
) -> Result:
    """`explain` gives the hint for a failure."""
    top, simulator = bench.envs[0], simulator.within(settings.workers)
    seed, sliced = settings.seed, bool(top.instances)
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        work = Path(name)
        manner = Run("", 0, (), (), settings.mode, settings.stall, settings.stall)
        data = data_runs(replace(manner, name="data"), top, frames, work)
        golden = []
        if bench.golden:
            golden = data_runs(replace(manner, name="golden vectors"), top, bench.golden[0], work)
        runs = [*data, *golden, *protocol_runs(top, settings.mode, seed)]
        runs += instance_runs(bench.envs, simulator.name, seed)
        runs += endurance_runs(top, simulator.name, len(frames), sliced, seed)
        runs = as_assumed([*runs, *bench.runs], bench.envs)
        try:
            played = _Played(bench, runs, simulator, settings, work / "runs", progress)
        except CompileError as error:
            return Result(compile_failure(error), mismatches=len(frames))
        result, outcomes, count = _sum_up(played), played.outcomes, len(data)
        result.seconds = max(
            sum(outcomes[i].seconds for i in share if i < count) for share in played.shares
        )
        result.outputs = _outputs(data, outcomes)
        result.mismatches = len(frames) - sum(o.frames - o.mismatches for o in outcomes[:count])
        result.cycles = sum(outcome.cycles for outcome in outcomes[:count])
        result.handshakes = "".join(outcome.handshakes for outcome in outcomes[:count])
        if bench.golden and not result.failure:
            result.failure = _against_file(_outputs(golden, outcomes[count:]), bench.golden[1])
        if explain and result.failure:
            result.hint = explain(result, played.would_pass)
        if settings.waves:
            result.waves = played.waves(result.failure)
    return result


class _Played:
    """Runs that have been performed on one build."""

    def __init__(
        self,
        bench: Bench,
        runs: Sequence[Run],
        simulator: Simulator,
        settings: Settings,
        work: Path,
        progress: Progress | None = None,
    ) -> None:
        self.bench, self.simulator, self.settings, self.work = bench, simulator, settings, work
        self.runs = [
            replace(run, seed=(settings.seed, number), fail_fast=settings.fail_fast)
            for number, run in enumerate(runs)
        ]
        self._sources = with_harness(bench)
        built = build(simulator, self._sources)
        self.outcomes, self.shares = perform_all(
            built, bench.envs, self.runs, bench.folder, work, settings.workers, progress
        )
        keep_coverage(work, settings.code_coverage)
        self.failures = [outcome.failure for outcome in self.outcomes if outcome.failure]
        self.coverage = merged(outcome.coverage for outcome in self.outcomes)

    def would_pass(self, bench: Bench, simulator: Simulator) -> float:
        """Tries the few runs that failed soonest, each until its failure is well past."""
        failed = [
            replace(run, outputs=None, fail_fast=False, most_cycles=2 * each.failure.cycle + 2**10)
            for run, each in zip(self.runs, self.outcomes, strict=True)
            if each.failure and each.failure.cycle is not None
        ]
        failed = sorted(failed, key=lambda run: run.most_cycles)[:6]
        if not (runs := as_assumed(failed, bench.envs)):
            return float(bool(failed))
        built, work = build(simulator, with_harness(bench)), Path(tempfile.mkdtemp(dir=self.work))
        outcomes, _ = perform_all(
            built, bench.envs, runs, bench.folder, work, self.settings.workers
        )
        return 1 - sum(bool(outcome.failure) for outcome in outcomes) / len(failed)

    def waves(self, failure: Failure | None) -> bytes | None:
        """The cycles up to the failure, or else the first ones."""
        failed = next((i for i, each in enumerate(self.outcomes) if each.failure is failure), 0)
        end = failure.cycle + 20 if failure and failure.cycle is not None else _WAVE_CYCLES
        cycles = range(max(0, end - _WAVE_CYCLES), end)
        run = replace(self.runs[failed], mode="burst", outputs=None, waves=cycles)
        built = build(self.simulator, replace(self._sources, waves=True, optimise=False))
        perform_all(built, self.bench.envs, [run], self.bench.folder, self.work / "waves")
        dump = self.work / "waves/0/waves.fst"
        return dump.read_bytes() if dump.exists() else None


def with_harness(bench: Bench) -> Sources:
    return replace(bench.sources, files={**bench.sources.files, **harness_files(bench.envs)})


def compile_failure(error: CompileError) -> Failure:
    return Failure("compile", expected="RTL that compiles", actual=str(error))


def _sum_up(played: _Played) -> Result:
    bench, top, coverage = played.bench, played.bench.envs[0], played.coverage
    whole = list(zip(played.runs, played.outcomes, strict=True))
    named, failures = [(run.name, outcome) for run, outcome in whole], list(played.failures)
    failures.sort(key=lambda failure: failure.check != "memory_image")
    timing, checks = dict(named)["full rate"], list(PORT_CHECKS)
    if bench.rate_known:
        checks.append("cycles_per_frame")
        if (measured := timing.cycles_per_frame) is None or measured > top.cycles:
            failures.append(
                Failure("cycles_per_frame", expected=top.cycles, actual=measured, run="full rate")
            )
    # Where there are slices, the whole design is filled only as far as is cheap.
    excused = (REFUSAL, top.module) if top.instances else None
    holes = _holes(coverage)
    failures += [failure for key, failure in holes.items() if key != excused]
    failures = [failure for failure in failures if failure.check not in top.skipped]
    present = {
        "tlast": top.tlast,
        "padding": top.links[-1].zero_padding,
        "link_data": len(top.links) > len(top.inputs) + 1,
        "popcount": top.probes,
        "accumulator": top.probes,
        "unknown_value": played.simulator.name == "icarus",
        "register_write": top.writes and top.writes.axi_lite,
        "golden_vectors": bench.golden,
    }
    failure = first_wrong(failures, [link.name for link in top.links])
    checks += filter(present.get, present)
    result = Result(failure, tuple(check for check in checks if check not in top.skipped))
    result.latency, result.timing, result.runs = dict(named)["latency"].latency, timing, named
    result.coverage = totals(coverage)
    result.longest_run = max(outcome.frames for run, outcome in whole if not run.env)
    if not top.instances and not present["link_data"]:
        result.unseen.append("only the pins were seen")
    for text in [outcome.in_reset for _, outcome in whole if outcome.in_reset][:1]:
        result.unseen.append(f"an assertion failed in reset, which is not counted ({text})")
    if excused in holes:
        result.unseen.append(f"the bin '{REFUSAL}' was hit in each unit, but not in the whole")
    return result


def _holes(coverage: Coverage) -> dict[tuple[str, str], Failure]:
    return {
        (group, name): Failure(
            "coverage", name, expected=f"every bin of '{group}' hit", actual=f"{bins.holes} missed"
        )
        for (group, name), bins in coverage.items()
        if bins.holes
    }


def _outputs(runs: list[Run], outcomes: list[Outcome]) -> Ints:
    """The frames that came out, up to the first that did not."""
    count = 0
    for run, outcome in zip(runs, outcomes, strict=False):
        count += outcome.frames
        if outcome.frames < len(run.frames):
            break
    assert runs[0].outputs
    frames: Ints = np.load(runs[0].outputs)[:count]
    return frames


def _against_file(pins: Ints, claimed: Ints) -> Failure | None:
    if np.array_equal(pins, claimed):
        return None
    frame, channel = map(int, np.argwhere(pins != claimed)[0])
    expected, actual = int(claimed[frame, channel]), int(pins[frame, channel])
    return Failure("golden_vectors", None, frame, channel, None, expected, actual, "golden vectors")
