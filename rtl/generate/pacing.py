"""Buffer depths that let a pipeline keep its rate.

Each unit is slowed evenly until a frame takes `period` cycles, and each consumer is delayed just
enough never to starve. Buffers that hold what is then in flight make that schedule possible, and
hardware that moves every beat as early as it can is at least as fast.
"""

from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import Ints


@dataclass(frozen=True, eq=False)
class Pace:
    """In which of a frame's `cycles` each beat moves, when nothing stalls."""

    slots: Ints
    cycles: int

    @classmethod
    def even(cls, beats: int) -> "Pace":
        return cls(np.arange(beats), beats)

    def repeated(self, times: int) -> "Pace":
        slots = np.arange(times)[:, None] * self.cycles + self.slots
        return Pace(slots.ravel(), times * self.cycles)

    def times(self, period: int) -> Ints:
        return self.slots * period // self.cycles


def link_depth(gives: Pace, takes: Pace, period: int) -> int:
    """The beats that a link must hold: 0 for a wire, 2 for a skid buffer, more for a FIFO."""
    given, taken = gives.times(period), takes.times(period)
    taken = taken + np.max(given - taken)
    # The producer's output register holds a beat until the next one is due.
    if np.all(taken < np.append(given[1:], given[0] + period)):
        return 0
    held = np.arange(1, len(given) + 1) - _count_before(given, taken + 1, period)
    return 2 if held.max() <= 2 else int(held.max()) + 1


def ring_depth(beats: int, newest: Ints, oldest: Ints, period: int) -> int:
    """The size of a window's ring. Read k needs the input beats `oldest[k]` to `newest[k]`."""
    written, read = Pace.even(beats).times(period), Pace.even(len(newest)).times(period)
    read = read + np.max(written[newest] + 1 - read)
    frame, pending = np.divmod(_count_before(written, read, period), len(read))
    return int(np.max(np.arange(1, beats + 1) - (frame * beats + oldest[pending])))


def _count_before(times: Ints, events: Ints, period: int) -> Ints:
    """How many of `events`, which recur every `period`, come before each of `times`."""
    frame, offset = np.divmod(times - events[0], period)
    count: Ints = frame * len(events) + np.searchsorted(events - events[0], offset)
    return count
