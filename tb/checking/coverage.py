"""Functional coverage: which situations a run's trace shows, out of those that can occur."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import Bools
from popcheck.rtl.generate.streams import Beats
from popcheck.tb.kinds.base import kind_in
from popcheck.tb.sim.env import Env
from popcheck.tb.sim.trace import VALID, LinkTrace, PeTrace

VALUES = "values"  # stands for the groups that the layer's kind has
STALLS, RESETS, BUFFERS = "stalls by fold position", "resets by phase", "buffers full and empty"
REFUSAL = "input refused when full"


@dataclass(frozen=True, eq=False)
class Bins:
    reachable: Bools
    hit: Bools

    @property
    def holes(self) -> int:
        return int(np.count_nonzero(self.reachable & ~self.hit))


Coverage = dict[tuple[str, str], Bins]  # by group and layer


def merged(coverages: Iterable[Coverage]) -> Coverage:
    """A bin is hit if any run hit it."""
    whole: Coverage = {}
    for coverage in coverages:
        for key, bins in coverage.items():
            whole[key] = Bins(bins.reachable, bins.hit | whole.get(key, bins).hit)
    return whole


def totals(coverage: Coverage) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for (group, _), bins in coverage.items():
        count = counts.setdefault(group, {"hit": 0, "reachable": 0})
        count["hit"] += int(np.count_nonzero(bins.hit & bins.reachable))
        count["reachable"] += int(np.count_nonzero(bins.reachable))
    return counts


class Observer:
    """Fills the bins of some groups from an env's trace.

    Buffers are seen on any env. The other groups need one of a single layer.
    """

    def __init__(self, env: Env, groups: Sequence[str]) -> None:
        self._env, self._groups, self._name = env, groups, env.name or env.links[-1].name
        self.bins: Coverage = {}
        self._buffers = [each for each in env.instances if each.role == "buffer"]
        for buffer in self._buffers:
            self._add(BUFFERS, np.ones(2, bool), buffer.name)
        self._add(REFUSAL, np.ones(1, bool))
        # The beats of a row, and the rows of a PE. Without an MVTU there are none.
        self._sf = self._nf = 0
        for probe in env.probes[:1]:
            self._sf, self._nf = (
                probe.fold.sf(probe.layer.in_len),
                probe.fold.nf(probe.layer.out_len),
            )
            # A step waits for an input in the first pass, and for the output at the end of a row.
            sf, step = self._sf, np.arange(self._sf * self._nf)
            self._add(STALLS, (step < sf) | (step % sf == sf - 1) | bool(env.weights))
        waits = "m_axis" not in env.steady and "valid_waits_on_ready" not in env.skipped
        self._add(RESETS, np.array([True, waits, self._nf > 0, self._nf > 1]))
        if VALUES in groups:
            self._kind = kind_in(env)
            if not (reachable := self._kind.bins()):
                raise NotImplementedError(f"{type(self._kind).__name__} has no bins")
            self._values = {group: np.zeros_like(each) for group, each in reachable.items()}
            for group, hit in self._values.items():
                self.bins[group, self._name] = Bins(reachable[group], hit)
        self.restart()

    def _add(self, group: str, reachable: Bools, name: str = "") -> None:
        if group in self._groups:
            self.bins[group, name or self._name] = Bins(reachable, np.zeros_like(reachable))

    def _hit(self, group: str) -> Bools:
        return self.bins[group, self._name].hit

    def restart(self) -> None:
        """Call after each reset."""
        self._fired, self._last_fire, self._stalled = 0, None, False
        self._beats: list[Beats] = [
            np.zeros((0, link.stream.words), np.uint64) for link in self._env.inputs
        ]

    def covered(self, group: str) -> bool:
        return not any(bins.holes for (name, _), bins in self.bins.items() if name == group)

    def before_reset(self) -> None:
        if RESETS in self._groups:
            self._hit(RESETS)[int(self._stalled)] = True
            if self._nf:
                self._hit(RESETS)[2 + (self._fired % (self._sf * self._nf) >= self._sf)] = True

    def see_full(self) -> None:
        """Call when the output is blocked and nothing more goes in."""
        self._hit(REFUSAL)[0] = True

    def see(self, links: Sequence[LinkTrace], probes: Sequence[PeTrace]) -> None:
        self._stalled = bool(links[-1].waiting[-1])
        if BUFFERS in self._groups:
            self._see_buffers({p.name: t for p, t in zip(self._env.links, links, strict=True)})
        elif VALUES in self._groups:
            self._see_inputs(links)
        elif probes and len(cycles := probes[0].cycle):
            if STALLS in self._groups:
                gaps = np.flatnonzero(np.diff(cycles, prepend=self._last_fire or cycles[0]) > 1)
                self._hit(STALLS)[(gaps + self._fired) % (self._sf * self._nf)] = True
            self._fired, self._last_fire = self._fired + len(cycles), cycles[-1]

    def _see_buffers(self, traces: dict[str, LinkTrace]) -> None:
        for buffer in self._buffers:
            into, out = traces[buffer.inputs[0]], traces[buffer.outputs[0]]
            hit = self.bins[BUFFERS, buffer.name].hit
            hit[0] |= into.waiting.any()
            hit[1] |= np.any(out.taken[:-1] & out.where(VALID, 0)[1:])

    def _see_inputs(self, traces: Sequence[LinkTrace]) -> None:
        """What a layer has met follows from the whole frames that it took."""
        streams, rows = [link.stream for link in self._env.inputs], []
        pairs = zip(self._beats, traces, strict=False)
        self._beats = [np.concatenate([held, trace.data[trace.taken]]) for held, trace in pairs]
        frames = min(len(b) // stream.beats for b, stream in zip(self._beats, streams, strict=True))
        for at, (length, _) in enumerate(self._kind.layer.operands):
            beats, self._beats[at] = np.split(self._beats[at], [frames * streams[at].beats])
            rows.append(streams[at].unpack(beats).reshape(-1, length))
        if frames:
            self._kind.see(self._values, *rows)
