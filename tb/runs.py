"""A run: reset a station, stream frames through it, and check every cycle."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.streams import Beats
from popcheck.tb.coverage import RESETS, Coverage, Observer
from popcheck.tb.drivers import Mode as Mode
from popcheck.tb.drivers import Run, Source
from popcheck.tb.harness import block_cycles
from popcheck.tb.samplers import Block, Burst, Trace
from popcheck.tb.scoreboard import LinkBoard, ProbeBoard
from popcheck.tb.snapshot import link_snapshot
from popcheck.tb.stations import Station
from popcheck.tb.stimulus import Pattern, with_random_padding
from popcheck.tb.trace import Failure, earliest

_LEAST_RESETS = 8  # in a run that stops resetting once its bins are full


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
    """`progress` is told how many cycles have passed since the last reset."""
    started = time.perf_counter()
    observer = Observer(station, run.cover) if run.cover else None
    for attempt, cut in enumerate((*run.cuts, None)):
        if cut and attempt >= _LEAST_RESETS and observer and observer.covered(RESETS):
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
        changing = [run.shuffle.weights] if run.shuffle else []
        self.weights = [*changing, *station.weights[len(changing) :]]
        streams = [station.links[0].stream, *(port.stream for port in self.weights)]
        self.sources = [Source(run, at, streams[at].words, rng) for at, rng in enumerate(sources)]
        self.ready = Pattern(sink, run.sink_stall, run.burst, run.sink_every)
        self.patient, self.filling = run.patient, run.fill
        names = ["", *["link_data"] * (len(station.links) - 2), "output_data"]
        self.links = [
            LinkBoard(link, name, station.tlast and name == "output_data")
            for link, name in zip(station.links, names, strict=True)
        ]
        probes = () if run.shuffle else station.probes  # other columns make other partial sums
        self.probes = [ProbeBoard(probe, station.network.repeats(probe.depth)) for probe in probes]
        self.batches = (b for frames in run.frames for b in station.network.batches(frames))
        self.fed, self.most_frames, self.exhausted = 0, np.inf, False
        self.received, self.wanted = self.links[-1].owed, self.links[-1].owed
        self.outputs = np.load(run.outputs, mmap_mode="r+") if run.outputs else None
        # A reset in mid-frame is as short as the module allows.
        self.reset_cycles = station.reset_cycles + (0 if attempt else 3)
        self.outcome, self.longest = Outcome(), block_cycles(station)

    async def play(self, cut: int | None, progress: Callable[[int], None]) -> Outcome:
        outcome, station = self.outcome, self.station
        await self._block(self.reset_cycles, reset=True)
        idle, quiet, stuck = 0, 0, None  # cycles without a beat at a port, and those not stalled
        while self._feed() and outcome.cycles < (cut or np.inf) and not self._dumped:
            ports = self.links[0].done + self.links[-1].done
            ahead = (self.fed - outcome.frames) * station.cycles
            held = max(self.run.pause, station.latency + 1) - idle if self.filling and idle else 0
            length = max(ahead, 64, quiet, held, *(source.pausing for source in self.sources))
            start = outcome.cycles
            chances = await self._block(min(self.longest, length, (cut or 2**62) - start))
            progress(outcome.cycles)
            moved = ports != self.links[0].done + self.links[-1].done
            idle, quiet = (0, 0) if moved else (idle + outcome.cycles - start, quiet + chances)
            if self.filling:
                self._release_if_full(idle)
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
            end += max(station.listen, self.run.pause)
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

    def _release_if_full(self, idle: int) -> None:
        first = self.links[0]
        taken, stopped = first.done // first.link.stream.beats, idle > self.station.latency
        if stopped and first.waiting and self.observer:
            self.observer.see_full()
        done = (stopped and idle >= self.run.pause) or taken >= len(self.run.frames) // 2
        if done or self.outcome.failure:
            self.filling, self.most_frames = False, 2 * taken + 2

    def _feed(self) -> bool:
        """Keep a block's worth of frames ready. Returns whether anything is still owed."""
        run, first = self.run, self.links[0]
        ahead = (self.longest // self.station.cycles + 8) * first.link.stream.beats
        if run.fill:
            ahead = min(ahead, first.done + 2 * first.link.stream.beats)
        if run.dry:
            ahead = int(not len(self.links[-1].owed))
        self.exhausted |= self.fed >= self.most_frames or self.outcome.cycles > run.most_cycles
        # Only the data's frames are still of use after a failure, for their outputs.
        self.exhausted |= bool(self.outcome.failure and not run.outputs)
        batches, short = [], ahead - len(self.sources[0].supply)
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
        self.sources[0].add(*noisy)

    async def _block(self, cycles: int, reset: bool = False, draining: bool = False) -> int:
        """Play and check some cycles. Returns how many of them the most stalled port allowed."""
        start, waves = self.outcome.cycles, self.run.waves
        if start < waves.start:
            cycles = cycles if reset else min(cycles, waves.start - start)
        for source, port in zip(self.sources[1:], self.weights, strict=True):
            source.repeat(port, cycles, self.rng)
        offers, beats = zip(*(source.offer(cycles) for source in self.sources), strict=True)
        ready = self.ready.take(cycles) & (not self.filling) | draining
        timed = self.station.timed or (start + cycles > waves.start and start < waves.stop)
        block = Block(start, offers, beats, ready, self.patient and not draining, reset, timed)
        trace = await self.sampler.play(block)
        for source, sent in zip(self.sources, trace.sent, strict=True):
            source.used(sent)
        self.outcome.cycles += cycles
        self._check(trace, reset)
        return min(int(np.count_nonzero(pattern)) for pattern in (*offers, ready))

    def _check(self, trace: Trace, reset: bool) -> None:
        outcome = self.outcome
        found: list[Failure | None] = []
        if not outcome.failure and not reset:
            found += [
                board.check(pes) for board, pes in zip(self.probes, trace.probes, strict=False)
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
