"""A run: reset an env, stream frames through it, and check every cycle."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from popcheck.tb.checking.coverage import RESETS, Coverage, Observer
from popcheck.tb.checking.failure import Failure, earliest
from popcheck.tb.checking.scoreboard import Scoreboard
from popcheck.tb.checking.thresholds import with_threshold
from popcheck.tb.checking.watchdog import Watchdog
from popcheck.tb.sim.env import Env
from popcheck.tb.sim.harness import block_cycles
from popcheck.tb.sim.player import Player
from popcheck.tb.sim.samplers import Stimulus, Trace
from popcheck.tb.sim.trace import LinkTrace
from popcheck.tb.stimulus.drivers import Driver, Run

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
    in_reset: str | None = None  # one of the design's assertions that failed during a reset
    excused: bool = False  # whether one failed that does not count
    recorded: list[LinkTrace] = field(default_factory=list)  # each link's beats, if asked for


async def perform(run: Run, env: Env, player: Player, progress: Callable[[int], None]) -> Outcome:
    """`progress` is told how many cycles have passed since the last reset."""
    started = time.perf_counter()
    observer = Observer(env, run.cover) if run.cover else None
    for attempt, cut in enumerate((*run.cuts, None)):
        if cut and attempt >= _LEAST_RESETS and observer and observer.covered(RESETS):
            continue
        outcome = await _Attempt(run, env, player, attempt, observer).play(cut, progress)
        if observer and cut:
            observer.before_reset()
        if outcome.failure:
            failure = with_threshold(outcome.failure, env, run.frames)
            frame = None if failure.frame is None else failure.frame + run.first_frame
            outcome.failure = replace(failure, run=run.name, frame=frame)
            break
    outcome.coverage = observer.bins if observer else {}
    outcome.in_reset, outcome.excused = player.in_reset, player.excused
    outcome.seconds = time.perf_counter() - started
    return outcome


class _Attempt:
    """From one reset to the next. It chooses each block's length, and when to stop."""

    def __init__(
        self, run: Run, env: Env, player: Player, attempt: int, observer: Observer | None
    ) -> None:
        self.run, self.env, self.player, self.observer = run, env, player, observer
        self.driver = Driver(run, env, attempt)
        # Shuffled columns make other partial sums.
        self.board = Scoreboard(env, probed=not run.shuffle)
        self.watchdog = Watchdog(env, self.board)
        self.patient, self.filling = run.patient, run.fill
        self.outputs = np.load(run.outputs, mmap_mode="r+") if run.outputs else None
        # A reset in mid-frame is as short as the module allows.
        self.reset_cycles = env.reset_cycles + (0 if attempt else 3)
        self.cycles, self.longest = 0, block_cycles(env)

    async def play(self, cut: int | None, progress: Callable[[int], None]) -> Outcome:
        board, watchdog, env = self.board, self.watchdog, self.env
        await self._block(self.reset_cycles, reset=True)
        if unwritten := await self.player.write_registers(self.driver.seed):
            return Outcome(board.failure or unwritten)
        gave_way = False  # the patient sink has raised ready first after all
        while self._feed() and self.cycles < (cut or np.inf) and not self._dumped:
            start = self.cycles
            unstalled = await self._block(min(self._length(), (cut or 2**62) - start))
            progress(self.cycles)
            watchdog.see(self.cycles - start, unstalled)
            if self.filling:
                self._release_if_full()
            if gave_way and not watchdog.quiet:
                failure = Failure(
                    "valid_waits_on_ready", expected="valid", actual="none until ready"
                )
                board.failure = board.failure or board.output.placed(failure, self.cycles - 1)
                break
            if watchdog.expired:
                if not self.patient or board.output.waiting:
                    board.failure = board.failure or watchdog.diagnose(self.cycles - 1)
                    break
                self.patient, gave_way, watchdog.quiet = False, True, 1
        if cut is None:
            # Keep listening: a surplus beat may follow the last expected one.
            end = self.cycles + min(env.latency, 2 * env.cycles + 8 * len(env.links)) + 32
            end += max(env.listen, self.run.pause)
            while self.cycles < end and not board.failure and not self._dumped:
                await self._block(min(self.longest, end - self.cycles), draining=True)
        return _outcome(board, self.cycles)

    @property
    def _dumped(self) -> bool:
        return bool(self.run.waves) and not self.run.cuts and self.cycles >= self.run.waves.stop

    def _length(self) -> int:
        """Long enough for the frames under way, or for the stall that is due."""
        ahead, idle = (self.driver.fed - self.board.frames) * self.env.cycles, self.watchdog.idle
        held = max(self.run.pause, self.env.latency + 1) - idle if self.filling and idle else 0
        return min(self.longest, max(ahead, 64, self.watchdog.quiet, held, self.driver.pausing))

    def _release_if_full(self) -> None:
        first, idle = self.board.input, self.watchdog.idle
        taken, stopped = first.done // first.link.stream.beats, idle > self.env.latency
        if stopped and first.waiting and self.observer:
            self.observer.see_full()
        done = (stopped and idle >= self.run.pause) or taken >= len(self.run.frames) // 2
        if done or self.board.failure:
            self.filling, self.driver.most_frames = False, 2 * taken + 2

    def _feed(self) -> bool:
        """Keep a block's worth of frames ready. Returns whether anything is still owed."""
        run, first = self.run, self.board.input
        ahead = (self.longest // self.env.cycles + 8) * first.link.stream.beats
        if run.fill:
            ahead = min(ahead, first.done + 2 * first.link.stream.beats)
        if run.dry:
            ahead = int(not self.board.output.due)
        if first.link.port in self.env.steady:
            ahead = self.longest + 1
        # Only the data's frames are still of use after a failure, for their outputs.
        if self.cycles > run.most_cycles or (self.board.failure and not run.outputs):
            self.driver.most_frames = 0
        batches = self.driver.more(ahead)
        if batch := next(batches, None):
            self.driver.send(self.board.expect(chain([batch], batches)))
        return self.board.owes

    async def _block(self, cycles: int, reset: bool = False, draining: bool = False) -> int:
        """Play and check some cycles. Returns how many of them the most stalled port allowed."""
        start, waves = self.cycles, self.run.waves
        if start < waves.start and not reset:
            cycles = min(cycles, waves.start - start)
        offers, beats, ready = self.driver.block(cycles)
        ready = ready & (not self.filling) | draining
        timed = self.env.timed or (start + cycles > waves.start and start < waves.stop)
        patient = self.patient and not draining
        trace, asserted = await self.player.play(
            Stimulus(start, offers, beats, ready, patient, reset, timed)
        )
        stopped = self.driver.used(trace.sent)
        self.cycles += cycles
        earlier = self.board.failure
        self._check(trace, reset)
        self.board.failure = earlier or earliest([asserted, self.board.failure])
        return 0 if stopped else min(int(np.count_nonzero(each)) for each in (*offers, ready))

    def _check(self, trace: Trace, reset: bool) -> None:
        board, first = self.board, self.run.first_frame + self.board.frames
        board.check(trace.links, [] if reset else trace.probes, self.cycles)
        if self.observer and reset:
            self.observer.restart()
        elif self.observer and not board.failure:
            self.observer.see(trace.links, trace.probes)
        beats = board.collect(trace.links[-1])
        if self.outputs is not None:
            frames = board.output.link.stream.unpack(beats)
            self.outputs[first : first + len(frames)] = frames


def _outcome(board: Scoreboard, cycles: int) -> Outcome:
    outcome = Outcome(board.failure, board.frames, board.mismatches, cycles)
    first, last = board.input, board.output
    outcome.handshakes = first.handshakes.hexdigest()[:16] + last.handshakes.hexdigest()[:16]
    outcome.fired = {each.probe.name: each.done for each in board.pes}
    outcome.moved = {each.link.name: each.done for each in board.links}
    outcome.blocked = {each.link.name: each.blocked for each in board.links}
    if last.frame_ends and first.first_beat is not None:
        outcome.latency = last.frame_ends[-1] - first.first_beat + 1
    if all(len(each.frame_ends) >= 4 for each in board.links):
        # Filling buffers make single gaps longer or shorter; the slowest link sets the rate.
        gaps = [int(np.diff(each.frame_ends[-4:]).min()) for each in board.links]
        outcome.cycles_per_frame = max(gaps)
    return outcome
