"""Verify a bench's stations: choose the runs, perform them, and sum up."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.tb.checks import STREAM_RULES
from popcheck.tb.coverage import totals
from popcheck.tb.harness import harness_files
from popcheck.tb.jobs import Progress, keep_coverage, perform_all
from popcheck.tb.plan import data_runs, layer_runs, protocol_runs
from popcheck.tb.runs import Mode, Outcome, Run
from popcheck.tb.simulator import CompileError, Simulator, Sources, build
from popcheck.tb.stations import Station
from popcheck.tb.trace import Failure

PORT_CHECKS = (
    "output_data",
    *STREAM_RULES[1:],
    "valid_waits_on_ready",
    "surplus_beat",
    "missing_beat",
    "hang",
    "memory_image",
)
_WAVE_CYCLES = 2000


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    stall: float = 0.2
    mode: Mode = "burst"
    waves: bool = False
    workers: int | None = None
    fail_fast: bool = False  # a simulator skips the runs after one that fails
    code_coverage: Path | None = None  # a folder that collects Verilator's counts

    def __post_init__(self) -> None:
        if not 0 <= self.stall <= 0.95:
            raise InputError(f"--stall {self.stall}: give a share from 0 to 0.95")
        if self.seed < 0:
            raise InputError(f"--seed {self.seed}: give 0 or more")
        if self.mode not in ("burst", "lockstep"):
            raise InputError(f"--mode {self.mode}: give burst or lockstep")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers {self.workers}: give 1 or more")


@dataclass(frozen=True, eq=False)
class Bench:
    """Something to verify. Station 0 takes the data, and any others are its layers."""

    stations: Sequence[Station]
    sources: Sources  # without the harness
    folder: Path  # where memory images are read from
    golden: tuple[Ints, Ints] | None = None  # inputs, and the outputs that a file claims for them
    rate_known: bool = True  # `stations[0].cycles` is a promise, not an estimate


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
    waves: bytes | None = None


def verify_bench(
    bench: Bench,
    frames: Ints,
    simulator: Simulator,
    settings: Settings,
    progress: Progress | None = None,
) -> Result:
    top, simulator = bench.stations[0], simulator.within(settings.workers)
    files = {**bench.sources.files, **harness_files(bench.stations)}
    sources = replace(bench.sources, files=files)
    try:
        built = build(simulator, sources)
    except CompileError as error:
        text = str(error)
        failure = Failure("compile", layer_in(text), expected="RTL that compiles", actual=text)
        return Result(failure, mismatches=len(frames))
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        work = Path(name)
        manner = Run("", 0, (), (), settings.mode, settings.stall, settings.stall)
        data = data_runs(replace(manner, name="data"), top, frames, work)
        golden = []
        if bench.golden:
            golden = data_runs(replace(manner, name="golden vectors"), top, bench.golden[0], work)
        runs = [*data, *golden, *protocol_runs(top, settings.mode, settings.seed)]
        runs += layer_runs(bench.stations, settings.seed)
        runs = [replace(run, seed=(settings.seed, number)) for number, run in enumerate(runs)]
        runs = [replace(run, fail_fast=settings.fail_fast) for run in runs]
        outcomes, shares = perform_all(
            built, bench.stations, runs, bench.folder, work / "jobs", settings.workers, progress
        )
        keep_coverage(work / "jobs", settings.code_coverage)
        result = _sum_up(bench, runs, outcomes, simulator)
        count, result.coverage = len(data), totals(outcome.coverage for outcome in outcomes)
        result.seconds = max(
            sum(outcomes[i].seconds for i in share if i < count) for share in shares
        )
        result.outputs = _outputs(data, outcomes)
        result.mismatches = len(frames) - sum(o.frames - o.mismatches for o in outcomes[:count])
        result.cycles = sum(outcome.cycles for outcome in outcomes[:count])
        result.handshakes = "".join(outcome.handshakes for outcome in outcomes[:count])
        if bench.golden and not result.failure:
            result.failure = _against_file(_outputs(golden, outcomes[count:]), bench.golden[1])
        if settings.waves:
            failed = next((i for i, o in enumerate(outcomes) if o.failure is result.failure), 0)
            run = _dumping(runs[failed], result.failure)
            built = build(simulator, replace(sources, waves=True, optimise=False))
            perform_all(built, bench.stations, [run], bench.folder, work / "waves")
            dump = work / "waves/0/waves.fst"
            result.waves = dump.read_bytes() if dump.exists() else None
    return result


def layer_in(text: str) -> str | None:
    return match[0] if (match := re.search(r"layer\d+", text)) else None


def _dumping(run: Run, failure: Failure | None) -> Run:
    """The same run, with the cycles up to the failure, or else the first ones, in the waves."""
    end = failure.cycle + 20 if failure and failure.cycle is not None else _WAVE_CYCLES
    return replace(run, mode="burst", outputs=None, waves=range(max(0, end - _WAVE_CYCLES), end))


def _sum_up(bench: Bench, runs: list[Run], outcomes: list[Outcome], simulator: Simulator) -> Result:
    top, named = bench.stations[0], [(run.name, o) for run, o in zip(runs, outcomes, strict=True)]
    failures = [outcome.failure for outcome in outcomes if outcome.failure]
    failures.sort(key=lambda failure: failure.check != "memory_image")
    timing, checks = dict(named)["full rate"], list(PORT_CHECKS)
    if bench.rate_known:
        checks.append("cycles_per_frame")
        if not failures and (timing.cycles_per_frame or np.inf) > top.cycles:
            measured = timing.cycles_per_frame
            failures.append(
                Failure("cycles_per_frame", expected=top.cycles, actual=measured, run="full rate")
            )
    checks += ["tlast"] * top.tlast + ["link_data"] * (len(top.links) > 2)
    checks += ["popcount", "accumulator"] * bool(top.probes)
    checks += ["unknown_value"] * (simulator.name == "icarus")
    checks += ["golden_vectors"] * bool(bench.golden)
    latency = dict(named)["latency"].latency
    return Result(
        next(iter(failures), None), tuple(checks), latency=latency, timing=timing, runs=named
    )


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
