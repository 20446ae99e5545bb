"""Which runs a verification is made of. docs/test-plan.md says what each is for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.streams import ceil_div
from popcheck.tb.coverage import BUFFERS, RESETS, STALLS, VALUE_GROUPS
from popcheck.tb.directed import DirectedFrames
from popcheck.tb.runs import Mode, Run
from popcheck.tb.stations import Station
from popcheck.tb.stimulus import RandomFrames, StoredFrames

_SHARD_CYCLES = 2**18  # of the data run; the cut does not depend on the number of cores
_TIMING_FRAMES = 10
_STEERED_CYCLES = 2**22  # a run that is steered to coverage gives up after about this many


def data_runs(run: Run, top: Station, frames: Ints, work: Path) -> list[Run]:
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


def _random(station: Station, count: int, seed: int) -> RandomFrames:
    return RandomFrames(station.links[0].stream.dtype, station.links[0].stream.size, count, seed)


def _cuts(station: Station, span: int, count: int, seed: int) -> tuple[int, ...]:
    spans = np.resize([span // 2, 2 * span, span], count) + 2
    return tuple(
        (station.reset_cycles + 4 + np.random.default_rng(seed).integers(1, spans)).tolist()
    )


def protocol_runs(top: Station, mode: Mode, seed: int) -> list[Run]:
    # Enough frames for the rate to settle, and more where they are cheap.
    count = int(np.clip(4000 // top.cycles, _TIMING_FRAMES, 64))
    many, span = (
        Run("", 0, _random(top, count, seed), (), mode),
        min(top.latency, 3 * top.cycles + 16),
    )
    few = replace(many, frames=_random(top, max(3, count // 4), seed))
    flood = _random(top, 64 + 8 * len(top.links), seed)
    shuffled = replace(many, name="changing weights", source_stall=0.2, shuffle=top.shuffle)
    return [
        replace(many, name="latency", frames=_random(top, 1, seed)),
        replace(many, name="full rate"),
        replace(many, name="back-pressure", sink_stall=0.7, burst=span),
        replace(few, name="slow source", source_stall=0.9, burst=4),
        replace(few, name="patient sink", patient=True),
        replace(
            few,
            name="reset in mid-frame",
            sink_stall=0.5,
            burst=span,
            cuts=_cuts(top, span, 4, seed),
        ),
        Run("full buffers", 0, flood, (), hold=3 * top.latency, cover=(BUFFERS,), until=BUFFERS),
        *[shuffled] * bool(top.shuffle),
    ]


def layer_runs(stations: Sequence[Station], seed: int) -> list[Run]:
    """For each layer that can be driven on its own. These always go in bursts."""
    runs = []
    for number, station in enumerate(stations):
        if len(station.network.layers) > 1 or (number == 0 and len(stations) > 1):
            continue
        name, frames = station.links[-1].name, DirectedFrames(station.network.layers[0], seed)
        runs.append(
            Run(f"directed {name}", number, frames, (), "burst", 0.1, 0.1, cover=VALUE_GROUPS)
        )
        span = 2 * station.cycles + 8
        runs.append(
            Run(
                f"stalls and resets {name}",
                number,
                _random(station, int(np.clip(_STEERED_CYCLES // span, 8, 512)), seed),
                (),
                source_stall=0.5,
                sink_stall=0.6,
                burst=span,
                cuts=_cuts(station, 2 * span, 64, seed),
                cover=(STALLS, RESETS),
                until=STALLS,
            )
        )
    return runs
