"""A run: reset a station, stream frames through it, and check every cycle."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.streams import Beats, ceil_div
from popcheck.tb.coverage import RESETS, STALLS, Coverage, Observer
from popcheck.tb.harness import block_cycles
from popcheck.tb.samplers import Block, Burst, Trace
from popcheck.tb.scoreboard import LinkBoard, ProbeBoard
from popcheck.tb.snapshot import link_snapshot
from popcheck.tb.stations import Shuffle, Station, Weights
from popcheck.tb.stimulus import Pattern, with_random_padding
from popcheck.tb.trace import Failure, earliest

Mode = Literal["lockstep", "burst"]


class Frames(Protocol):
    def __iter__(self) -> Iterator[Ints]: ...

    def __len__(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    station: int
    frames: Frames
    seed: tuple[int, ...]
    mode: Mode = "burst"
    source_stall: float = 0.0
    sink_stall: float = 0.0
    burst: int = 32  # the longest stretch of a stall pattern
    patient: bool = False  # the sink waits for valid
    cuts: tuple[int, ...] = ()  # start over, from a reset, after each of these many cycles
    hold: int = 0  # cycles at the start in which the sink is never ready
    cover: tuple[str, ...] = ()  # the groups of bins to fill
    until: str = ""  # one of those: once it is covered, no more frames are sent
    first_frame: int = 0
    outputs: Path | None = None  # an `.npy` that takes the frames read from the pins
    waves: range = range(0)  # the cycles to dump; the run ends after them
    shuffle: Shuffle | None = None
    fail_fast: bool = False  # if it fails, its simulator skips the later runs


@dataclass
class Outcome:
    failure: Failure | None = None
    frames: int = 0  # that came out
    mismatches: int = 0  # of those
    cycles: int = 0
    seconds: float = 0.0
    handshakes: str = ""  # a hash of the cycles in which each port moved a beat
    latency: int | None = None  # from the first beat in to the last beat of the latest frame
    cycles_per_frame: int | None = None
    fired: dict[str, int] = field(default_factory=dict)  # cycles, by MVTU
    moved: dict[str, int] = field(default_factory=dict)  # beats, by link
    blocked: dict[str, int] = field(default_factory=dict)  # cycles, by link
    coverage: Coverage = field(default_factory=dict)


async def perform(
    run: Run, station: Station, sampler: Burst, progress: Callable[[int], None]
) -> Outcome:
    """`progress` is told how many frames have come out."""
    started = time.perf_counter()
    observer = Observer(station, run.cover) if run.cover else None
    for attempt, cut in enumerate((*run.cuts, None)):
        if cut and attempt > 1 and observer and observer.covered(RESETS):
            continue
        outcome = await _Attempt(run, station, sampler, attempt, observer).play(cut, progress)
        if observer and cut:
            observer.before_reset()
        if outcome.failure:
            frame = outcome.failure.frame
            frame = None if frame is None else frame + run.first_frame
            outcome.failure = replace(outcome.failure, run=run.name, frame=frame)
            break
    outcome.coverage = observer.bins if observer else {}
    outcome.seconds = time.perf_counter() - started
    return outcome


class _Attempt:
    """From one reset to the next."""

    def __init__(
        self, run: Run, station: Station, sampler: Burst, attempt: int, observer: Observer | None
    ) -> None:
        self.run, self.station, self.sampler, self.observer = run, station, sampler, observer
        self.rng = np.random.default_rng([*run.seed, attempt])
        *sources, sink = self.rng.spawn(2 + len(station.weights))
        self.offers = [Pattern(rng, run.source_stall, run.burst) for rng in sources]
        self.ready, self.patient = Pattern(sink, run.sink_stall, run.burst), run.patient
        names = ["", *["link_data"] * (len(station.links) - 2), "output_data"]
        self.links = [
            LinkBoard(link, name, station.tlast and name == "output_data")
            for link, name in zip(station.links, names, strict=True)
        ]
        self.probes = [ProbeBoard(p, station.network.repeats(p.depth)) for p in station.probes]
        self.weights = (run.shuffle.weights,) if run.shuffle else station.weights
        self.supply = [self.links[0].owed, *(port.beats[:0] for port in self.weights)]
        self.batches = (b for frames in run.frames for b in station.network.batches(frames))
        self.fed, self.exhausted = 0, False
        self.received, self.wanted = self.links[-1].owed, self.links[-1].owed
        self.outputs = np.load(run.outputs, mmap_mode="r+") if run.outputs else None
        # A reset in mid-frame is as short as the module allows.
        self.reset_cycles = station.reset_cycles + (0 if attempt else 3)
        self.outcome, self.longest = Outcome(), block_cycles(station)

    async def play(self, cut: int | None, progress: Callable[[int], None]) -> Outcome:
        outcome, station = self.outcome, self.station
        await self._block(self.reset_cycles, reset=True)
        quiet, stuck = 0, None
        while self._feed() and outcome.cycles < (cut or np.inf) and not self._dumped:
            ports = self.links[0].done + self.links[-1].done
            ahead = (self.fed - outcome.frames) * station.cycles
            cycles = min(self.longest, max(ahead, 64, quiet), (cut or 2**62) - outcome.cycles)
            chances = await self._block(cycles)
            progress(outcome.frames)
            quiet = quiet + chances if ports == self.links[0].done + self.links[-1].done else 0
            if stuck and not quiet:
                failure = Failure(
                    "valid_waits_on_ready", expected="valid", actual="none until ready"
                )
                outcome.failure = outcome.failure or self._at(self.links[-1], failure)
                break
            if quiet > 2 * station.latency + 256:
                if not self.patient or self.links[-1].waiting:
                    outcome.failure = outcome.failure or self._hang()
                    break
                self.patient, stuck, quiet = False, True, 1
        if cut is None:
            # Keep listening: a surplus beat may follow the last expected one.
            end = (
                outcome.cycles + min(station.latency, 2 * station.cycles + 8 * len(self.links)) + 32
            )
            end += station.listen
            while outcome.cycles < end and not outcome.failure and not self._dumped:
                await self._block(min(self.longest, end - outcome.cycles), draining=True)
        return self._summary()

    @property
    def _dumped(self) -> bool:
        return (
            bool(self.run.waves)
            and not self.run.cuts
            and self.outcome.cycles >= self.run.waves.stop
        )

    def _feed(self) -> bool:
        """Keep a block's worth of frames ready. Returns whether anything is still owed."""
        station, first = self.station, self.links[0]
        ahead = (self.longest // station.cycles + 8) * first.link.stream.beats
        if self.run.until and self.observer:
            ahead = min(ahead, 8 * first.link.stream.beats)
            if self.run.until == STALLS:
                # Running dry between batches is what starves a vector's very first step.
                ahead = int(not len(self.links[-1].owed))
            self.exhausted |= bool(self.fed) and self.observer.covered(self.run.until)
        batches, short = [], ahead - len(self.supply[0])
        while short > 0 and not self.exhausted:
            if (frames := next(self.batches, None)) is None:
                self.exhausted = True
            elif len(frames):
                batches.append(frames)
                short -= len(frames) * first.link.stream.beats
        if batches:
            self._expect(batches)
        boards = self.links[-1:] if self.outcome.failure else self.links
        return any(len(board.owed) for board in boards)

    def _expect(self, batches: list[Ints]) -> None:
        # After a failure only the ports matter: for the outputs, and for the watchdog.
        failed, first, last = self.outcome.failure, self.links[0].link, self.links[-1].link
        boards = [board for board in self.links if not (failed and board.link.wires)]
        packed = {(board.link.depth, board.link.stream): list[Beats]() for board in boards}
        for frames in batches:
            activations = self.station.network.activations(frames)
            if self.run.shuffle:
                activations[0] = self.run.shuffle.inputs(frames, self.fed)
            for (depth, stream), beats in packed.items():
                beats.append(stream.pack(activations[depth]))
            for probe in [] if failed else self.probes:
                probe.expect(activations[probe.probe.depth])
            self.fed += len(frames)
        for board in boards:
            board.expect(*packed[board.link.depth, board.link.stream])
        self.wanted = np.concatenate([self.wanted, *packed[last.depth, last.stream]])
        noisy = (
            with_random_padding(beats, first.stream.mask, first.bits, self.rng)
            for beats in packed[0, first.stream]
        )
        self.supply[0] = np.concatenate([self.supply[0], *noisy])

    def _more_weights(self, have: Beats, port: Weights, cycles: int) -> Beats:
        if len(have) >= cycles:
            return have
        beats = np.tile(port.beats, (ceil_div(cycles, len(port.beats)), 1))
        return np.concatenate([have, with_random_padding(beats, port.mask, port.bits, self.rng)])

    async def _block(self, cycles: int, reset: bool = False, draining: bool = False) -> int:
        """Play and check some cycles. Returns how many of them the most stalled port allowed."""
        start, waves = self.outcome.cycles, self.run.waves
        if start < waves.start:
            cycles = cycles if reset else min(cycles, waves.start - start)
        for at, port in enumerate(self.weights, 1):
            self.supply[at] = self._more_weights(self.supply[at], port, cycles)
        offers = [pattern.take(cycles) for pattern in self.offers]
        ready = self.ready.take(cycles) | draining
        ready[: max(self.run.hold - start, 0)] = False
        beats = [supply[:cycles] for supply in self.supply]
        timed = self.station.timed or (start + cycles > waves.start and start < waves.stop)
        block = Block(start, offers, beats, ready, self.patient and not draining, reset, timed)
        trace = await self.sampler.play(block)
        self.supply = [have[sent:] for have, sent in zip(self.supply, trace.sent, strict=True)]
        self.outcome.cycles += cycles
        self._check(trace, reset)
        return min(int(np.count_nonzero(pattern)) for pattern in (*offers, ready))

    def _check(self, trace: Trace, reset: bool) -> None:
        outcome = self.outcome
        found: list[Failure | None] = []
        if not outcome.failure and not reset:
            found += [
                board.check(pes) for board, pes in zip(self.probes, trace.probes, strict=True)
            ]
        for board, link in zip(self.links, trace.links, strict=True):
            if not (outcome.failure and board.link.wires):
                found.append(board.check(link, outcome.cycles))
        outcome.failure = outcome.failure or earliest(found)
        if self.observer and reset:
            self.observer.restart()
        elif self.observer and not outcome.failure:
            self.observer.see(trace.links, trace.probes)
        self._collect(trace.links[-1].data.compress(trace.links[-1].taken, axis=0))

    def _collect(self, beats: Beats) -> None:
        """Count and store the whole frames that have left the pins."""
        outcome, stream = self.outcome, self.links[-1].link.stream
        self.received = np.concatenate([self.received, beats])[: len(self.wanted)]
        count = len(self.received) // stream.beats
        got, self.received = np.split(self.received, [count * stream.beats])
        want, self.wanted = np.split(self.wanted, [count * stream.beats])
        if outcome.failure:
            outcome.mismatches += int(
                np.any(stream.unpack(got) != stream.unpack(want), axis=1).sum()
            )
        if self.outputs is not None:
            first = self.run.first_frame + outcome.frames
            self.outputs[first : first + count] = stream.unpack(got)
        outcome.frames += count

    def _at(self, board: LinkBoard, failure: Failure) -> Failure:
        frame, channel = board.link.stream.locate(board.done)
        cycle = self.outcome.cycles - 1
        layer = failure.layer or board.link.name
        failure = replace(failure, layer=layer, frame=frame, channel=channel, cycle=cycle)
        assert board.recent
        around = link_snapshot(board.recent[1:], cycle + 1, board.link.stream, board.owed, failure)
        return replace(failure, around=around)

    def _hang(self) -> Failure:
        """Blame the last unit that takes no input, or else the first that gives too little."""
        for board, consumer in reversed(list(pairwise(self.links))):
            if board.waiting:
                stuck = f"link {board.link.name} -> {consumer.link.name} stuck with valid high"
                return self._at(
                    board, Failure("hang", consumer.link.name, expected="ready", actual=stuck)
                )
        board = next(board for board in self.links if len(board.owed))
        stuck = f"link from {board.link.name} idle, {len(board.owed)} beats short"
        return self._at(board, Failure("missing_beat", expected="a beat", actual=stuck))

    def _summary(self) -> Outcome:
        outcome, first, last = self.outcome, self.links[0], self.links[-1]
        outcome.handshakes = first.handshakes.hexdigest()[:16] + last.handshakes.hexdigest()[:16]
        outcome.fired = {board.probe.name: board.done for board in self.probes}
        outcome.moved = {board.link.name: board.done for board in self.links}
        outcome.blocked = {board.link.name: board.blocked for board in self.links}
        if last.frame_ends and first.first_beat is not None:
            outcome.latency = last.frame_ends[-1] - first.first_beat + 1
        if all(len(board.frame_ends) >= 4 for board in self.links):
            # Filling buffers make single gaps longer or shorter; the slowest link sets the rate.
            gaps = [int(np.diff(board.frame_ends[-4:]).min()) for board in self.links]
            outcome.cycles_per_frame = max(gaps)
        return outcome
