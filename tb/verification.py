"""Verify a bench's stations: choose the runs, perform them, and sum up."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.rtl.generate.streams import ceil_div
from popcheck.tb.checks import STREAM_RULES
from popcheck.tb.directed import DirectedFrames
from popcheck.tb.harness import harness_files
from popcheck.tb.jobs import Progress, keep_coverage, perform_all
from popcheck.tb.runs import Mode, Outcome, Run
from popcheck.tb.simulator import CompileError, Simulator, Sources, build
from popcheck.tb.stations import Station
from popcheck.tb.stimulus import StoredFrames, random_frames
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
_SHARD_CYCLES = 2**19  # of the data run; the cut does not depend on the number of cores
_WAVE_CYCLES = 2000
_TIMING_FRAMES = 10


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
    """Something to verify. Station 0 takes the data, and the others their layer's directed inputs."""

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
    waves: bytes | None = None


def verify_bench(
    bench: Bench,
    frames: Ints,
    simulator: Simulator,
    settings: Settings,
    progress: Progress | None = None,
) -> Result:
    top = bench.stations[0]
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
        data = _data_runs("data", top, frames, settings, work)
        golden = (
            _data_runs("golden vectors", top, bench.golden[0], settings, work)
            if bench.golden
            else []
        )
        runs = [
            *data,
            *golden,
            *_protocol_runs(bench, settings, work),
            *_directed_runs(bench, settings),
        ]
        runs = [replace(run, seed=(settings.seed, number)) for number, run in enumerate(runs)]
        runs = [replace(run, fail_fast=settings.fail_fast) for run in runs]
        outcomes, shares = perform_all(
            built, bench.stations, runs, bench.folder, work / "jobs", settings.workers, progress
        )
        keep_coverage(work / "jobs", settings.code_coverage)
        result = _sum_up(bench, runs, outcomes, simulator)
        count = len(data)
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


def _stored(work: Path, name: str, frames: Ints) -> StoredFrames:
    np.save(work / f"{name}.npy", frames)
    return StoredFrames(work / f"{name}.npy", 0, len(frames))


def _data_runs(name: str, top: Station, frames: Ints, settings: Settings, work: Path) -> list[Run]:
    stored, outputs, stream = (
        _stored(work, name, frames),
        work / f"{name} out.npy",
        top.links[-1].stream,
    )
    np.lib.format.open_memmap(outputs, "w+", stream.dtype.storage, (len(frames), stream.size))
    shards = min(len(frames) * top.cycles // max(_SHARD_CYCLES, 32 * top.latency), 32)
    size = ceil_div(len(frames), max(1, shards - shards % 2))
    stall = settings.stall
    return [
        Run(name, 0, part, (), settings.mode, stall, stall, first_frame=start, outputs=outputs)
        for start in range(0, len(frames), size)
        for part in [replace(stored, start=start, stop=min(start + size, len(frames)))]
    ]


def _protocol_runs(bench: Bench, settings: Settings, work: Path) -> list[Run]:
    top, rng = bench.stations[0], np.random.default_rng(settings.seed)
    stream = top.links[0].stream
    # Enough frames to back up through every layer, and more where they are cheap.
    count = int(np.clip(4000 // top.cycles, max(_TIMING_FRAMES, len(top.network.layers) // 2), 64))
    frames = _stored(work, "random", random_frames(stream.dtype, stream.size, count, rng))
    run, few = Run("", 0, frames, (), settings.mode), replace(frames, stop=max(3, count // 4))
    span = min(top.latency, 3 * top.cycles + 16)
    cuts = tuple((top.reset_cycles + 4 + rng.integers(1, span * np.arange(1, 5) // 2 + 2)).tolist())
    return [
        replace(run, name="latency", frames=replace(frames, stop=1)),
        replace(run, name="full rate"),
        replace(run, name="back-pressure", sink_stall=0.7, burst=span),
        replace(run, name="slow source", frames=few, source_stall=0.9, burst=4),
        replace(run, name="patient sink", frames=few, patient=True),
        replace(run, name="reset in mid-frame", frames=few, sink_stall=0.5, burst=span, cuts=cuts),
    ]


def _directed_runs(bench: Bench, settings: Settings) -> list[Run]:
    return [
        Run(f"directed {station.links[-1].name}", number, frames, (), "burst", 0.1, 0.1)
        for number, station in enumerate(bench.stations)
        if len(station.network.layers) == 1 and (number or len(bench.stations) == 1)
        for frames in [DirectedFrames(station.network.layers[0], settings.seed)]
    ]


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
