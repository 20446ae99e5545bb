"""No design of these parts can fall silent with a frame inside it.

If no beat ever moves again, each part is resting, and the two ends of each link agree on its level:
twice the beats taken, plus one if a beat is on offer. Each part's list of resting levels raises the
least that its links can be at. If every link is so raised to a whole frame, then no rest leaves the
first frame unfinished. The lists are the same for every frame, so no rest leaves any unfinished.
"""

from collections.abc import Mapping

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.design import FIRST_LINK
from popcheck.tb.formal.prover.parts import LAST_LINK, Part


def unfinished_link(resting: Mapping[Part, Ints]) -> str | None:
    """The first link that may stop short of a frame's end, from each part's resting levels.

    The source offers a beat unless it has sent a whole frame. Weights are always on offer, and the
    sink leaves no beat waiting.
    """
    frame = {c.name: 2 * c.beats * part.rows for part in resting for c in part.channels}
    least, lists = dict.fromkeys(frame, 0), {}
    for part, levels in resting.items():
        possible = np.ones(len(levels), bool)
        for column, channel in zip(levels.T, part.channels, strict=True):
            if not channel.tensor or channel.name == LAST_LINK:
                possible &= column % 2 == (channel.name != LAST_LINK)
        lists[part] = levels[possible].T.astype(np.int64)
    pending = dict.fromkeys(resting)
    readers = {
        name: [p for p in resting if any(c.name == name for c in p.channels)] for name in frame
    }
    while short := [name for name in frame if least[name] < frame[name]]:
        if not pending:
            return short[0]
        del pending[part := next(iter(pending))]
        if not (levels := lists[part]).size:
            return None  # this part never rests
        names = [channel.name for channel in part.channels]
        row = np.array([[2 * channel.beats] for channel in part.channels])
        bounds = np.array([[least[name]] for name in names]) + np.zeros_like(levels)
        if FIRST_LINK in names:
            idle = levels[at := names.index(FIRST_LINK)] % 2 == 0
            bounds[at, idle] = max(least[FIRST_LINK], frame[FIRST_LINK])
        rows = (-((levels - bounds) // row)).max(axis=0)
        for name, level in zip(names, (levels + rows * row).min(axis=1).tolist(), strict=True):
            if level > least[name]:
                least[name] = level
                pending |= dict.fromkeys(readers[name])
    return None
