"""The few cycles around a failure, expected beside actual, for the report to draw."""

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.streams import Beats, Stream
from popcheck.tb.checking.failure import Failure, Snapshot
from popcheck.tb.sim.trace import LAST, READY, VALID, LinkTrace, PeTrace

BEFORE, AFTER = 12, 4  # cycles


def link_snapshot(
    block: LinkTrace, end: int, stream: Stream, expected: Beats, failure: Failure
) -> Snapshot:
    """The handshake, and the lane that carries the failing channel."""
    at, lane = failure.cycle or 0, (failure.channel or 0) % stream.lanes
    beats: Ints = np.cumsum(block.taken) - block.taken
    actual, wanted = f"lane {lane}", f"lane {lane} expected"
    signals: Snapshot = {name: {} for name in ("tvalid", "tready", "tlast", actual, wanted)}
    for cycle in range(max(at - BEFORE, int(block.cycle[0])), min(at + AFTER + 1, end)):
        row = int(np.searchsorted(block.cycle, cycle, side="right")) - 1
        for name, flag in (("tvalid", VALID), ("tready", READY), ("tlast", LAST)):
            signals[name][cycle] = int(block.flags[row] & flag != 0)
        if block.flags[row] & VALID:
            signals[actual][cycle] = int(stream.values(block.data[row : row + 1])[0, lane])
            for values in stream.values(expected[beats[row] : beats[row] + 1]):
                signals[wanted][cycle] = int(values[lane])
    return signals


def pe_snapshot(trace: PeTrace, dots: Ints, row: int, pe: int, skip: int, sf: int) -> Snapshot:
    """One PE's popcount and accumulator. The first row is step `skip` of a vector."""
    names = [f"PE {pe} {name}{kind}" for name in ("adds", "holds") for kind in ("", " expected")]
    signals: Snapshot = {name: {} for name in names}
    if row >= len(dots):
        return {}
    at, held = int(trace.cycle[row]), None
    for each in range(max(0, row - BEFORE), min(row + AFTER + 1, len(dots))):
        cycle, dot, total = int(trace.cycle[each]), int(dots[each, pe]), int(trace.totals[each, pe])
        if (skip + each) % sf == 0:
            held = dot
        else:
            held = total - int(trace.dots[each, pe]) + dot if held is None else held + dot
        if at - BEFORE <= cycle <= at + AFTER:
            for name, value in zip(
                names, (int(trace.dots[each, pe]), dot, total, held), strict=True
            ):
                signals[name][cycle] = value
    return signals
