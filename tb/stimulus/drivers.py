"""What a run is, and the stimulus that it puts on an env's ports, block by block."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Protocol

import numpy as np

from popcheck.model.datatypes import Bools, Ints
from popcheck.rtl.generate.streams import Beats, ceil_div
from popcheck.tb.options import Mode
from popcheck.tb.sim.env import Env, LinkProbe, Shuffle, Weights
from popcheck.tb.stimulus.frames import RandomFrames
from popcheck.tb.stimulus.patterns import Pattern, with_random_padding


class Frames(Protocol):
    def __iter__(self) -> Iterator[Ints]: ...

    def __len__(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    env: int
    frames: Frames
    seed: tuple[int, ...] = ()
    mode: Mode = "burst"
    source_stall: float = 0.0
    sink_stall: float = 0.0
    burst: int = 32  # the longest stretch of a stall pattern
    source_every: int = 1  # sources may move only once in this many cycles
    sink_every: int = 1
    patient: bool = False  # the sink waits for valid
    dry: bool = False  # each batch of frames waits until the one before has come out
    cuts: tuple[int, ...] = ()  # start over, from a reset, after each of these many cycles
    # The sink refuses every beat until the input is refused too, or half of the frames are in.
    # About as many frames again then follow.
    fill: bool = False
    pause: int = 0  # the cycles of a long stall: of a full env, at `stops`, and at the end
    stops: tuple[tuple[int, ...], ...] = ()  # for each source, after how many beats it pauses
    most_cycles: int = 2**62  # after these, no more frames are sent
    cover: tuple[str, ...] = ()  # the groups of bins to fill
    first_frame: int = 0
    outputs: Path | None = None  # an `.npy` that takes the frames read from the pins
    waves: range = range(0)  # the cycles to dump; the run ends after them
    shuffle: Shuffle | None = None
    fail_fast: bool = False  # if it fails, its simulator skips the later runs
    stalling: str = ""  # a port without whose stalls the run has no point
    record: bool = False  # it only records the links


class InputDriver:
    """The beats that one input port has yet to offer, and the cycles in which it may."""

    def __init__(
        self, run: Run, number: int, port: LinkProbe | Weights, rng: np.random.Generator
    ) -> None:
        self.supply: Beats = np.zeros((0, ceil_div(port.bits, 64)), np.uint64)
        self._port = port
        self._pattern = Pattern(rng, run.source_stall, run.burst, run.source_every)
        self._stops = list(run.stops[number]) if run.stops else []
        self._pause, self._sent = run.pause, 0
        self.pausing = 0  # cycles of a pause still to come

    def add(self, batches: Iterable[Beats], mask: Beats, rng: np.random.Generator) -> None:
        """Whole frames. `mask` covers the beats of one vector."""
        packing = self._port.packing
        bits = self._port.stream.bits if packing else self._port.bits
        noisy = [with_random_padding(beats, mask, bits, rng) for beats in batches]
        words = [packing.encode(beats, rng) for beats in noisy] if packing else noisy
        self.supply = np.concatenate([self.supply, *words])

    def repeat(self, port: Weights, cycles: int, rng: np.random.Generator) -> None:
        """Have enough of the same weights for this many cycles."""
        if len(self.supply) < cycles:
            self.add([np.tile(port.beats, (ceil_div(cycles, len(port.beats)), 1))], port.mask, rng)

    def offer(self, cycles: int) -> tuple[Bools, Beats]:
        allowed = self._pattern.take(cycles)
        allowed[: self.pausing] = False
        self.pausing = max(self.pausing - cycles, 0)
        return allowed, self.supply[: min([cycles, *(stop - self._sent for stop in self._stops)])]

    def used(self, beats: int) -> bool:
        self.supply, self._sent = self.supply[beats:], self._sent + beats
        if stopped := self._sent in self._stops:
            self._stops.remove(self._sent)
            self.pausing = self._pause
        return stopped


class Driver:
    """All of an env's ports, from one reset to the next."""

    def __init__(self, run: Run, env: Env, attempt: int) -> None:
        self._run, self._env, self._rng = run, env, np.random.default_rng([*run.seed, attempt])
        self._weights = [run.shuffle.weights, *env.weights[1:]] if run.shuffle else env.weights
        ports: list[LinkProbe | Weights] = [*env.inputs, *self._weights]
        *rngs, sink = self._rng.spawn(len(ports) + 1)
        steady = replace(run, source_stall=0, source_every=1, stops=(), sink_stall=0, sink_every=1)
        self._ports = [
            InputDriver(steady if port.port in env.steady else run, at, port, rngs[at])
            for at, port in enumerate(ports)
        ]
        sinking = steady if env.links[-1].port in env.steady else run
        self._ready = Pattern(sink, sinking.sink_stall, run.burst, sinking.sink_every)
        # The scoreboard keeps the last frame back, for what may lead it. So that one is a spare.
        self._spare = int(env.leads and not run.record)
        frames = chain(run.frames, RandomFrames(env.operands, self._spare, 0))
        self._batches = (b for each in frames for b in env.batches(each) if len(b))
        self.seed = hash((*run.seed, attempt))  # for the stalls of writes to registers
        self.fed = 0  # frames
        self.most_frames = np.inf  # after these, no further batch is begun

    @property
    def pausing(self) -> int:
        return max(port.pausing for port in self._ports)

    def more(self, beats: int) -> Iterator[dict[str, Ints]]:
        """The tensors of each batch that it takes for the first input to have `beats` in hand."""
        first, short = self._env.inputs[0], beats - len(self._ports[0].supply)
        if not self.fed:
            short += self._spare * first.stream.beats
        if self.fed >= self.most_frames:
            return
        while short > 0 and (frames := next(self._batches, None)) is not None:
            tensors = self._env.tensors(frames)
            if self._run.shuffle:
                tensors[first.tensor] = self._run.shuffle.inputs(frames, self.fed)
            self.fed, short = self.fed + len(frames), short - len(frames) * first.stream.beats
            yield tensors

    def send(self, inputs: Sequence[Sequence[Beats]]) -> None:
        for link, port, batches in zip(self._env.inputs, self._ports, inputs, strict=False):
            port.add(batches, link.stream.mask, self._rng)

    def block(self, cycles: int) -> tuple[Sequence[Bools], Sequence[Beats], Bools]:
        """When each input may offer a beat, the beats that it has, and when the sink is ready."""
        for port, weights in zip(self._ports[len(self._env.inputs) :], self._weights, strict=True):
            port.repeat(weights, cycles, self._rng)
        offers, beats = zip(*(port.offer(cycles) for port in self._ports), strict=True)
        return offers, beats, self._ready.take(cycles)

    def used(self, beats: Sequence[int]) -> bool:
        """Returns whether an input reached a stop, and so may have starved the design."""
        stopped = [port.used(count) for port, count in zip(self._ports, beats, strict=True)]
        return any(stopped)
