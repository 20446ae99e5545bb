"""Choose how to read a link, from the words that a trial run has recorded on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.streams import Beats, from_ints
from popcheck.tb.sim.packing import Packing

LIKELY = 0.8  # a fit at which a link is taken to carry a tensor, and its wrong values for faults
_CHANCE = 0.25  # a fit that tells nothing
_MOST_VALUES = 2**16


@dataclass(frozen=True)
class Match:
    tensor: str
    packing: Packing
    latency: int | None = None  # from the input, where there is no valid
    fit: float = 1.0  # 1 if exact, 0 if no better than chance, less for a wrong number of beats


def best(
    matches: Sequence[Match],
    latencies: Sequence[int],
    words: Beats,
    tensors: Mapping[str, Ints],
    port: bool = False,
) -> Match:
    """The first of those that fit best. Where there are `latencies`, a word is a cycle."""
    scored = []
    for match in matches:
        wanted, stream = tensors[match.tensor], match.packing.stream
        if latencies:
            got = match.packing.values(words)
            wanted = wanted[: max(len(got) - max(latencies), 1)][
                : max(_MOST_VALUES // stream.size, 32)
            ]
            fits = [(at, _fit(got[at : at + len(wanted)].ravel(), wanted)) for at in latencies]
            plain = not port or _padded_plainly(match, words[max(latencies) :])
            scored += [replace(match, latency=at, fit=fit * plain) for at, fit in fits]
            continue
        # A frame may lead, and a design that hangs gives too few.
        miss = abs(np.log2((len(words) + 0.5) / (len(wanted) * stream.beats + 0.5)))
        whole = len(words) // stream.beats == len(wanted)
        some = words[: min(_MOST_VALUES // stream.lanes + stream.vector_beats, len(words))]
        if not whole and any(each.fit >= 0 for each in scored):
            continue
        got = match.packing.values(some[: len(some) - len(some) % stream.vector_beats])
        got = got.reshape(-1, stream.vector_beats * stream.lanes)[:, : stream.length].ravel()
        fit = _fit(got, wanted) if not port or _padded_plainly(match, some) else 0
        scored.append(replace(match, fit=fit if whole else fit / 2 - 1 - miss / 8))
    return max(scored, key=lambda match: match.fit)


def _fit(got: Ints, wanted: Ints) -> float:
    """How much of the way from chance to equality, as Cohen's kappa."""
    count = min(len(got), wanted.size)
    if not count:
        return 0
    same, chance = (
        np.mean(got[:count] == each.ravel()[:count]) for each in (wanted, np.roll(wanted, 1, 0))
    )
    fit = 1 if same == 1 else (same - chance) / max(1 - chance, 1e-9)
    return float(fit) if fit > _CHANCE else 0


def _padded_plainly(match: Match, words: Beats) -> bool:
    """Whether all above the lanes is zeros or ones. If not, a fault could hide as padding."""
    packing = match.packing
    if packing.pitch != packing.lane.bits or packing.span == packing.bits:
        return True
    spare = from_ints([2**packing.bits - 1 - packing.used], words.shape[1])
    return bool(np.all(~(words & spare).any(axis=1) | (words & spare == spare).all(axis=1)))
