"""Settle what `dut.toml` leaves open, by running a few frames and recording each link.

The trial only chooses among matches. It passes nothing: the bench then checks the choice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, about
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.tb.sim.trace import LinkTrace
from popcheck.tb.stimulus.frames import random_frames
from popcheck.tb.targets.foreign.adapter import LONGEST_FOUND_LATENCY, InnerLink
from popcheck.tb.targets.foreign.choices import Choices, Chooser
from popcheck.tb.targets.foreign.hierarchy import Module
from popcheck.tb.targets.foreign.matches import LIKELY, Match, best

_MOST_TRIALS = 24
# Given how to read the input and the output, and some frames: the beats on the input, on each tap
# and on the output. Nothing comes if the design cannot be run.
Record = Callable[[Match, Match, Ints], Sequence[LinkTrace]]


@dataclass(frozen=True, eq=False)
class Settled:
    source: Match
    taps: Sequence[Match | None]  # None for one that carries no tensor
    sink: Match
    tried: bool = False
    cycles: int = 0  # a frame, as measured
    label: bool = False  # the output was found to be the class

    @property
    def fit(self) -> float:
        return self.sink.fit + sum(tap.fit for tap in self.taps if tap)

    @property
    def shows_a_layer(self) -> bool:
        return self.tried and any(
            tap and tap.fit >= LIKELY and tap.tensor != INPUT for tap in self.taps
        )

    @property
    def input_borne_out(self) -> bool:
        """Whether so much came out right that the input must have been packed rightly."""
        return self.shows_a_layer or (self.tried and self.sink.fit >= LIKELY)

    @property
    def exact(self) -> bool:
        return self.tried and self.sink.fit == 1


def settle(
    module: Module,
    network: Network,
    outputs: Sequence[str],
    taps: Sequence[InnerLink],
    data: Ints | None,
    record: Record,
) -> Settled:
    """`outputs` are the tensors that the output may be."""
    frames = _frames(network, data, module.dut.latency is not None)
    tensors = network.activations(frames)
    chooser, inner = Chooser(module, network, tensors), []
    for tap in taps:
        with about(f"links: {tap.link.data[0]}"):
            inner.append(chooser.tap(tap))
    feeds = [(each, chooser.sink(outputs, each)) for each in chooser.source().matches]
    if not (feeds := [(source, sinks) for source, sinks in feeds if sinks.matches]):
        raise InputError("no PE and SIMD fill the ports of all three streams; give each's `lanes`")
    if "weights" in module.dut.streams:  # which are sent in another order for each PE
        feeds = [
            (source, Choices([r for r in sinks.matches if r.packing.stream.lanes == lanes]))
            for source, sinks in feeds
            for lanes in dict.fromkeys(r.packing.stream.lanes for r in sinks.matches)
        ]
    source, sinks = feeds[0]
    first = Settled(source, [_first(each) for each in inner], _first(sinks) or source)
    unsure = any(each.open or not tap.link.tensor for each, tap in zip(inner, taps, strict=True))
    if len(feeds) == 1 and not sinks.open and not unsure:
        return first
    found = []
    for source, sinks in feeds[:_MOST_TRIALS]:
        if not (traces := record(source, sinks.matches[0], frames)):
            return first
        sink = best(sinks.matches, sinks.latencies, traces[-1].data, tensors, port=True)
        order, matches, latest = list(tensors), list[Match | None](), 0
        for choices, trace in zip(inner, traces[1:], strict=False):
            # Among equals, the tensor that follows the last one found is the likeliest.
            ranked = sorted(
                choices.matches, key=lambda r: (order.index(r.tensor) - latest - 1) % len(order)
            )
            match = best(ranked, choices.latencies, trace.data, tensors) if ranked else None
            latest = order.index(match.tensor) if match and match.fit >= LIKELY else latest
            matches.append(match)
        ends = traces[-1].cycle[sink.packing.stream.beats - 1 :: sink.packing.stream.beats]
        cycles = int(np.diff(ends).min()) if len(ends) > 1 else 0
        found.append(Settled(source, _believed(matches, taps, sink), sink, True, cycles))
        if found[-1].input_borne_out:
            return found[-1]
    return max(found, key=lambda settled: settled.fit)


def _first(choices: Choices) -> Match | None:
    latency = choices.latencies[0] if choices.latencies else None
    return replace(choices.matches[0], latency=latency) if choices.matches else None


def _believed(
    matches: Sequence[Match | None], taps: Sequence[InnerLink], sink: Match
) -> list[Match | None]:
    """A link that fits no tensor is left out, unless it is where a wrong output goes wrong."""
    kept = [
        match if match and (tap.link.tensor or match.fit >= LIKELY) else None
        for match, tap in zip(matches, taps, strict=True)
    ]
    start = max((at + 1 for at, each in enumerate(kept) if each and each.fit == 1), default=0)
    if sink.fit < 1 and (wrong := [at for at in range(start, len(kept)) if matches[at]]):
        # One that has as many beats as some tensor is the likelier to carry it.
        first = next((at for at in wrong if (matches[at] or sink).fit >= 0), wrong[0])
        kept[first] = matches[first]
    return kept


def _frames(network: Network, data: Ints | None, every_clock: bool) -> Ints:
    """Some of the user's and some random ones, with outputs as varied as they come."""
    rng, size = np.random.default_rng(0), sum(network.sizes.values())
    count = 2 * LONGEST_FOUND_LATENCY if every_clock else int(np.clip(2**15 // size, 4, 64))
    pool = random_frames(network.in_type, network.in_size, 4 * count, rng)
    pool = rng.permutation(pool if data is None else np.concatenate([pool, data[: 4 * count]]))
    kinds = np.unique(network.run(pool), axis=0, return_inverse=True)[1].ravel()
    earlier = np.tril(kinds[:, None] == kinds).sum(axis=1)  # frames with the same output
    chosen = rng.permutation(
        np.argsort(earlier, kind="stable")[: count // 2 if every_clock else count]
    )
    # A sample's result is recorded only as later ones go in.
    return np.concatenate([pool[chosen], pool[: count - len(chosen)]])
