"""What a run is, and the stimulus that it puts on a station's ports, block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from popcheck.model.datatypes import Bools, Ints
from popcheck.rtl.generate.streams import Beats, ceil_div
from popcheck.tb.stations import Shuffle, Weights
from popcheck.tb.stimulus import Pattern, with_random_padding

Mode = Literal["lockstep", "burst"]


class Frames(Protocol):
    def __iter__(self) -> Iterator[Ints]: ...

    def __len__(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    station: int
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
    pause: int = 0  # the cycles of a long stall: of a full station, at `stops`, and at the end
    stops: tuple[tuple[int, ...], ...] = ()  # for each source, after how many beats it pauses
    most_cycles: int = 2**62  # after these, no more frames are sent
    cover: tuple[str, ...] = ()  # the groups of bins to fill
    first_frame: int = 0
    outputs: Path | None = None  # an `.npy` that takes the frames read from the pins
    waves: range = range(0)  # the cycles to dump; the run ends after them
    shuffle: Shuffle | None = None
    fail_fast: bool = False  # if it fails, its simulator skips the later runs


class Source:
    """The beats that one input port has yet to offer, and the cycles in which it may."""

    def __init__(self, run: Run, number: int, words: int, rng: np.random.Generator) -> None:
        self.supply: Beats = np.zeros((0, words), np.uint64)
        self._pattern = Pattern(rng, run.source_stall, run.burst, run.source_every)
        self._stops = list(run.stops[number]) if run.stops else []
        self._pause, self._sent = run.pause, 0
        self.pausing = 0  # cycles of a pause still to come

    def add(self, *beats: Beats) -> None:
        self.supply = np.concatenate([self.supply, *beats])

    def repeat(self, port: Weights, cycles: int, rng: np.random.Generator) -> None:
        """Have enough of the same weights for this many cycles."""
        if len(self.supply) < cycles:
            beats = np.tile(port.beats, (ceil_div(cycles, len(port.beats)), 1))
            self.add(with_random_padding(beats, port.mask, port.bits, rng))

    def offer(self, cycles: int) -> tuple[Bools, Beats]:
        allowed = self._pattern.take(cycles)
        allowed[: self.pausing] = False
        self.pausing = max(self.pausing - cycles, 0)
        return allowed, self.supply[: min([cycles, *(stop - self._sent for stop in self._stops)])]

    def used(self, beats: int) -> None:
        self.supply, self._sent = self.supply[beats:], self._sent + beats
        if self._sent in self._stops:
            self._stops.remove(self._sent)
            self.pausing = self._pause
