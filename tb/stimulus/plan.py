"""Which runs a verification is made of. docs/test-plan.md says what each is for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.streams import ceil_div
from popcheck.tb.checking.coverage import BUFFERS, REFUSAL, RESETS, STALLS, VALUES
from popcheck.tb.options import Mode, SimName
from popcheck.tb.sim.costs import cycle_cost
from popcheck.tb.sim.env import Env
from popcheck.tb.sim.harness import source_names
from popcheck.tb.stimulus.directed import DirectedFrames
from popcheck.tb.stimulus.drivers import Run
from popcheck.tb.stimulus.frames import RandomFrames, StoredFrames

_SHARD_CYCLES = 2**18  # of the data run; the cut does not depend on the number of cores
_TIMING_FRAMES = 10
_RESET_RUN = "reset in mid-frame"
_LONG_FRAMES = 2**17 + 64  # so that a counter of 17 bits wraps, and some frames follow
_SHORT_PAUSE, _LONG_PAUSE = 2**12 + 64, 2**16 + 64  # cycles
# Microseconds of work, as `cycle_cost` reckons them.
_WHOLE_LONG_RUN = 3e6  # the most that is spent to reach `_LONG_FRAMES`
_LONG_RUN = 7e5  # what is spent where that is not enough
_PAUSE = 4e4
_FILL = 1e7  # only a buffer that is very deep, or never full, takes it all
_LEAST_FILL_CYCLES, _MOST_FILL_BITS = 2**15, 2**28


def data_runs(run: Run, top: Env, frames: Ints, work: Path) -> list[Run]:
    """Copies of `run` that share the frames, and write what they get to one file."""
    inputs, outputs = work / f"{run.name}.npy", work / f"{run.name} out.npy"
    stream = top.links[-1].stream
    np.save(inputs, frames)
    np.lib.format.open_memmap(outputs, "w+", stream.dtype.storage, (len(frames), stream.size))
    shards = min(len(frames) * top.cycles // max(_SHARD_CYCLES, 8 * top.latency), 32)
    size = ceil_div(len(frames), 1 << max(shards.bit_length() - 1, 0))
    parts = [
        StoredFrames(inputs, at, min(at + size, len(frames))) for at in range(0, len(frames), size)
    ]
    return [replace(run, frames=part, first_frame=part.start, outputs=outputs) for part in parts]


def _random(env: Env, count: int, seed: int, batch: int = 2**14) -> RandomFrames:
    return RandomFrames(env.operands, count, seed, batch)


def _cuts(env: Env, span: int, count: int, seed: int) -> tuple[int, ...]:
    """Every fourth is as likely to be short as long, to land in a long frame's first steps."""
    rng, spans = (
        np.random.default_rng(seed),
        np.resize([span // 2, 2 * span, span, span], count) + 2,
    )
    cuts = rng.integers(1, spans)
    cuts[3::4] = spans[3::4] ** rng.random(len(cuts[3::4]))
    return tuple((env.reset_cycles + 4 + cuts).tolist())


def protocol_runs(top: Env, mode: Mode, seed: int) -> list[Run]:
    # Enough frames for the rate to settle, and more where they are cheap.
    count = int(np.clip(4000 // top.cycles, _TIMING_FRAMES, 64))
    many, span = Run("", 0, _random(top, count, seed), mode=mode), 3 * top.cycles + 16
    few, span = replace(many, frames=_random(top, max(3, count // 4), seed)), min(top.latency, span)
    cuts = _cuts(top, span, max(4, count // 4), seed)
    return [
        replace(many, name="latency", frames=_random(top, 1, seed)),
        replace(many, name="full rate"),
        replace(many, name="back-pressure", sink_stall=0.7, burst=span, stalling="m_axis"),
        replace(few, name="slow source", source_stall=0.9, burst=4),
        replace(few, name="patient sink", patient=True, stalling="m_axis"),
        replace(few, name=_RESET_RUN, sink_stall=0.5, burst=span, cuts=cuts),
        *_changing_weights("changing weights", 0, top, seed),
    ]


def _changing_weights(name: str, number: int, env: Env, seed: int) -> list[Run]:
    if not env.shuffle:
        return []
    frames = _random(env, int(np.clip(2**14 // env.cycles, _TIMING_FRAMES, 256)), seed)
    return [Run(name, number, frames, source_stall=0.2, shuffle=env.shuffle)]


def endurance_runs(
    top: Env, simulator: SimName, data_frames: int, sliced: bool, seed: int
) -> list[Run]:
    """For faults that need time. If the layers are `sliced`, deep buffers are left to slices."""
    cost = cycle_cost(top, simulator)
    pause = _LONG_PAUSE if _LONG_PAUSE * cost <= _PAUSE else _SHORT_PAUSE
    # Each source stops between two frames, early in one, and just before the end of one.
    lengths = [top.links[0].stream.beats, *(len(port.beats) for port in top.weights)]
    stops = [sorted({n, 2 * n + 1, 3 * n - 1}) for n in lengths]
    # They take turns, so that each stalls while the others do not.
    turns = [
        tuple(tuple(each) if other == port else () for other, each in enumerate(stops))
        for port in range(len(stops))
    ]
    stalls = Run("long stalls", 0, _random(top, 4, seed), pause=pause + 2 * top.cycles)
    whole = _WHOLE_LONG_RUN / cost / top.cycles
    wanted = [count for count in (_LONG_FRAMES, data_frames) if _LONG_FRAMES <= count <= whole]
    frames = max(wanted, default=int(np.clip(_LONG_RUN / cost / top.cycles, 2, _LONG_FRAMES)))
    long = Run("long run", 0, _random(top, frames, seed + 1), source_stall=0.05, sink_stall=0.05)
    return [
        replace(fill_run("full buffers", 0, top, simulator, seed, brief=sliced), pause=pause),
        *(
            replace(stalls, stops=turn, stalling=port)
            for turn, port in zip(turns, source_names(top), strict=True)
        ),
        # Other people's RTL may be far slower than its env's `cycles`.
        replace(long, most_cycles=int(2 * _WHOLE_LONG_RUN / cost)),
    ]


def fill_run(
    name: str, number: int, env: Env, simulator: SimName, seed: int, brief: bool = False
) -> Run:
    """Fill the env, however much it holds. Reset it when it is full, then fill it again.

    It is drained more slowly than it is fed, so it takes many beats while it is all but full.
    """
    work = (_LONG_RUN if brief else _FILL) / cycle_cost(env, simulator)
    bits = sum(link.stream.beats * 64 * link.stream.words for link in env.links)
    frames = min(max(work, _LEAST_FILL_CYCLES) / env.cycles, _MOST_FILL_BITS / bits)
    flood = _random(env, 2 * max(int(frames), 64 + 8 * len(env.links)), seed)
    cuts = (env.reset_cycles + 4 + 2 * env.latency,)
    run = Run(
        name, number, flood, cuts=cuts, fill=True, cover=(BUFFERS, REFUSAL), stalling="m_axis"
    )
    return replace(run, sink_every=env.cycles * 5 // 4 // env.links[-1].stream.beats + 1)


def instance_runs(envs: Sequence[Env], simulator: SimName, seed: int) -> list[Run]:
    """For each instance that can be driven on its own. These always go in bursts."""
    runs = []
    for number, env in enumerate(envs):
        if len(env.nodes) != 1 or env.opaque or (number == 0 and env.instances):
            continue
        name, out, span = env.links[-1].name, env.links[-1].stream, 2 * env.cycles + 8
        if any(instance.role != "layer" for instance in env.instances):
            # The network may seldom use the whole range of the values that pass through it.
            frames = _random(env, int(np.clip(2**10 // env.cycles, 16, 64)), seed)
            runs.append(Run(f"directed {name}", number, frames, source_stall=0.3, sink_stall=0.3))
            runs.append(fill_run(f"full {name}", number, env, simulator, seed))
            continue
        directed = Run(f"directed {name}", number, DirectedFrames(env, seed))
        shaken = Run(f"stalls and resets {name}", number, _random(env, 32, seed, 8), dry=True)
        shaken = replace(shaken, source_stall=0.5, sink_stall=0.6, burst=span)
        slow = Run(f"slow source {name}", number, _random(env, 3, seed, 1), dry=True)
        full = fill_run(f"slow sink {name}", number, env, simulator, seed)
        runs += [
            replace(directed, source_stall=0.1, sink_stall=0.1, cover=(VALUES,)),
            replace(shaken, cuts=_cuts(env, 2 * span, 256, seed), cover=(STALLS, RESETS)),
            replace(slow, source_every=3, cover=(STALLS,)),
            replace(full, sink_every=span // out.beats + 4, cover=(REFUSAL, STALLS, RESETS)),
        ]
        if number:  # env 0 has that among its protocol runs
            runs += _changing_weights(f"changing weights {name}", number, env, seed)
    return runs


def as_assumed(runs: Sequence[Run], envs: Sequence[Env]) -> list[Run]:
    """Without what each env's design is assumed never to meet. Its driver drops the stalls."""
    kept = []
    for run in runs:
        env = envs[run.env]
        if run.stalling in env.steady or (run.patient and "valid_waits_on_ready" in env.skipped):
            continue
        whole = replace(run, cuts=(), cover=tuple(g for g in run.cover if g != RESETS))
        if env.resets_in_frame or run.name != _RESET_RUN:
            kept.append(run if env.resets_in_frame else whole)
    return kept
