"""Buffer depths that let a pipeline keep its rate.

Each unit is slowed evenly until a frame takes `period` cycles, and is started just late enough
never to starve on any of its inputs. Buffers that hold what is then in flight make that schedule
possible. Hardware that moves every beat as early as it can is at least as fast, and cannot
deadlock.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import Ints


@dataclass(frozen=True, eq=False)
class Schedule:
    """In which of a frame's `cycles` each beat moves, when nothing stalls."""

    slots: Ints
    cycles: int

    @classmethod
    def even(cls, beats: int) -> "Schedule":
        return cls(np.arange(beats), beats)

    def repeated(self, times: int) -> "Schedule":
        slots = np.arange(times)[:, None] * self.cycles + self.slots
        return Schedule(slots.ravel(), times * self.cycles)

    def times(self, period: int) -> Ints:
        return self.slots * period // self.cycles


def buffer_latency(depth: int) -> int:
    return 0 if depth == 0 else 1 if depth == 2 else 2


def link_depth(given: Ints, taken: Ints, period: int, wait: int = 0) -> int:
    """The beats that a link must hold: 0 for a wire, 2 for a skid buffer, more for a FIFO.

    The consumer starts `wait` cycles after it could, or if that is 0, as soon as the buffer allows.
    """
    taken = taken + np.max(given - taken)
    # The producer's output register holds a beat until the next one is due.
    if np.all(taken + wait < np.append(given[1:], given[0] + period)):
        return 0
    held = np.arange(1, len(given) + 1) - _count_before(given, taken + max(wait, 1), period)
    return 2 if held.max() <= 2 else int(held.max()) + 1


def meet(given: Sequence[Ints], taken: Sequence[Ints], period: int) -> tuple[int, list[int]]:
    """When a unit starts, and the depth of the link to each input.

    `given` holds the cycles in which each input's beats arrive, and `taken` those in which the unit
    wants them, counted from its start. At a join, the early inputs wait for the latest.
    """
    earliest = [int(np.max(ours - theirs)) for ours, theirs in zip(given, taken, strict=True)]
    if len(given) == 1:
        depth = link_depth(given[0], taken[0], period)
        return earliest[0] + buffer_latency(depth), [depth]
    start = max(earliest)
    while True:
        waits = [start - each for each in earliest]
        depths = [link_depth(g, t, period, w) for g, t, w in zip(given, taken, waits, strict=True)]
        if all(wait >= buffer_latency(depth) for wait, depth in zip(waits, depths, strict=True)):
            return start, depths
        start += 1


def ring_depth(beats: int, newest: Ints, oldest: Ints, period: int) -> int:
    """The size of a window's ring. Read k needs the input beats `oldest[k]` to `newest[k]`."""
    written, read = Schedule.even(beats).times(period), Schedule.even(len(newest)).times(period)
    read = read + np.max(written[newest] + 1 - read)
    frame, pending = np.divmod(_count_before(written, read, period), len(read))
    return int(np.max(np.arange(1, beats + 1) - (frame * beats + oldest[pending])))


def _count_before(times: Ints, events: Ints, period: int) -> Ints:
    """How many of `events`, which recur every `period`, come before each of `times`."""
    frame, offset = np.divmod(times - events[0], period)
    count: Ints = frame * len(events) + np.searchsorted(events - events[0], offset)
    return count
