"""The checks: pure functions of a trace that return its first bad cycle, or None.

A link's failure names the beat that was on offer; `popcheck.tb.checking.scoreboard` adds the layer.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import Bools, Ints
from popcheck.rtl.generate.streams import Beats, to_ints
from popcheck.tb.checking.failure import Failure, earliest
from popcheck.tb.sim.env import LinkProbe
from popcheck.tb.sim.trace import LAST, READY, RESET, UNKNOWN, VALID, LinkTrace, PeTrace

STREAM_RULES = ("unknown_value", "quiet_in_reset", "valid_held", "data_held")


def _first(bad: Bools) -> int | None:
    return int(bad.argmax()) if bad.any() else None


def stream_rules(trace: LinkTrace, skipped: Collection[str] = ()) -> Failure | None:
    """AXI-Stream's rules, for each row after the first.

    Reset is synchronous, so valid must be low from the cycle after reset begins to the cycle
    after it ends. A beat that is not taken must stay, unchanged, until it is or until reset.
    """
    before, now = trace[:-1], trace[1:]
    was_reset = before.where(RESET, RESET)
    unknown = now.where(UNKNOWN, UNKNOWN) & (was_reset | now.where(RESET, 0))
    waiting = np.flatnonzero(trace.waiting[:-1] & now.where(RESET, 0))
    withdrawn = now.flags[waiting] & VALID == 0
    changed = (before.flags[waiting] ^ now.flags[waiting]) & LAST != 0
    differs = before.data.take(waiting, axis=0) != now.data.take(waiting, axis=0)
    if differs.any():
        changed |= differs.any(axis=1)

    def failure(check: str, row: int, expected: str, actual: str) -> Failure:
        return Failure(check, cycle=int(now.cycle[row]), expected=expected, actual=actual)

    found: list[Failure] = []
    if (row := _first(was_reset & now.where(VALID, VALID))) is not None:
        found.append(failure("quiet_in_reset", row, "valid low", "valid high"))
    if (row := _first(unknown)) is not None:  # second: data is often X in a beat offered too early
        found.append(failure("unknown_value", row, "0 or 1", "X or Z"))
    if (at := _first(withdrawn)) is not None:
        found.append(failure("valid_held", int(waiting[at]), "valid high until taken", "valid low"))
    if (at := _first(changed)) is not None:
        row = int(waiting[at])
        found.append(failure("data_held", row, _beat(before, row), _beat(now, row)))
    return earliest(each for each in found if each.check not in skipped)


def _beat(trace: LinkTrace, row: int) -> str:
    last = " with TLAST" if trace.flags[row] & LAST else ""
    return f"{to_ints(trace.data[row : row + 1])[0]:#x}{last}"


def payload(
    trace: LinkTrace, link: LinkProbe, expected: Beats, done: int, check: str, tlast: bool
) -> Failure | None:
    """Every beat on offer must be the next of `expected`, which follow `done` earlier beats."""
    loose = link.skipped & {"valid_held", "data_held"}  # so only what is taken has a meaning
    rows, stream = np.flatnonzero(trace.taken if loose else trace.offered), link.stream
    taken = trace.flags[rows] & READY != 0
    beats = np.arange(len(rows)) if taken.all() else np.cumsum(taken) - taken
    known = int(np.searchsorted(beats, len(expected)))

    def failure(name: str, at: int, lane: int, want: int | str, got: int | str) -> Failure:
        frame, channel = stream.locate(done + int(beats[at]), lane)
        return Failure(name, None, frame, channel, int(trace.cycle[rows[at]]), want, got)

    found: list[Failure] = []
    if known < len(rows):
        found.append(failure("surplus_beat", known, 0, "no beat", _beat(trace, int(rows[known]))))
    got, want = trace.data.take(rows[:known], axis=0), expected.take(beats[:known], axis=0)
    wrong = got ^ want
    stray = None
    if wrong.any():  # perhaps only in padding
        stray = _first(np.count_nonzero(wrong, axis=1) > 0) if link.zero_padding else None
        wrong &= stream.mask.take((done + beats[:known]) % stream.vector_beats, axis=0)
    if wrong.any():
        at = int(wrong.any(axis=1).argmax())
        bits = to_ints(wrong[at : at + 1])[0]
        lane = ((bits & -bits).bit_length() - 1) // stream.dtype.bits
        values = stream.values(np.stack([want[at], got[at]]))[:, lane].tolist()
        vector = (done + int(beats[at])) % stream.beats // stream.vector_beats
        found.append(replace(failure(check, at, lane, *values), offset=vector * stream.length))
    if stray is not None:
        words = [f"{word:#x}" for word in to_ints(np.stack([want[stray], got[stray]]))]
        found.append(replace(failure("padding", stray, 0, *words), channel=None))
    if tlast:
        ends = (done + beats + 1) % stream.beats == 0
        if (bad := _first(ends != (trace.flags[rows] & LAST != 0))) is not None:
            found.append(failure("tlast", bad, 0, int(ends[bad]), int(not ends[bad])))
    return earliest(each for each in found if each.check not in link.skipped)


def partial_sums(
    trace: PeTrace, dots: Ints, held: Ints, starts: slice, idle: list[tuple[Bools, slice]]
) -> tuple[int, int, Failure] | None:
    """Each PE must add `dots` to what it held, and hold nothing at the rows in `starts`.

    `held` is the accumulators before the first row. The rows and PEs in `idle` are padding.
    Returns the first bad row and PE too.
    """
    added = np.empty_like(trace.totals)
    np.subtract(trace.totals[1:], trace.totals[:-1], out=added[1:])
    added[0] = trace.totals[0] - held
    added[starts] = trace.totals[starts]
    bad = added != dots
    bad |= trace.dots != dots
    for padding in idle:
        bad[padding] = False
    if not bad.any():
        return None
    row, pe = divmod(int(bad.argmax()), bad.shape[1])
    dot = int(dots[row, pe])
    failure = Failure("popcount", None, None, None, int(trace.cycle[row]), dot)
    if trace.dots[row, pe] != dot:
        return row, pe, replace(failure, actual=int(trace.dots[row, pe]))
    before = int((trace.totals[row] - added[row])[pe])
    expected, actual = before + dot, int(trace.totals[row, pe])
    return row, pe, replace(failure, check="accumulator", expected=expected, actual=actual)
