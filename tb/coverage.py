"""Functional coverage: which situations a run's trace shows, out of those that can occur."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from popcheck.model.datatypes import Bools, Ints
from popcheck.model.layers import Lut, MatVec, Threshold
from popcheck.rtl.generate.streams import Beats
from popcheck.tb.directed import beat_ends, nearest_sums, row_ends
from popcheck.tb.stations import Station
from popcheck.tb.trace import VALID, LinkTrace, PeTrace

VALUE_GROUPS = (
    "just below a threshold",
    "on a threshold",
    "above a threshold",
    "accumulator extremes",
    "table addresses",
    "beat extremes",
)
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
    """Fills the bins of some groups from a station's trace.

    Buffers are seen on any station. The other groups need one of a single layer.
    """

    def __init__(self, station: Station, groups: Sequence[str]) -> None:
        self.station, self.layer, self._groups = station, station.network.layers[0], groups
        self.name = station.name or station.links[-1].name
        self.bins: Coverage = {}
        steps = self.layer.threshold if isinstance(self.layer, MatVec) else self.layer
        self._threshold = steps if isinstance(steps, Threshold) else None
        self._folds = [(p.fold.sf(p.layer), p.fold.nf(p.layer), p.fold.pe) for p in station.probes]
        for link in station.links:
            if link.name.endswith(("_fifo", "_skid")):
                self._add(BUFFERS, np.ones(2, bool), link.name)
        self._add(REFUSAL, np.ones(1, bool))
        self._add(
            RESETS,
            np.array([True, True, bool(self._folds), bool(self._folds) and self._folds[0][1] > 1]),
        )
        for sf, nf, _ in self._folds[:1]:
            # A step waits for an input in the first pass, and for the output at the end of a row.
            step = np.arange(sf * nf)
            self._add(STALLS, (step < sf) | (step % sf == sf - 1) | bool(station.weights))
        if VALUE_GROUPS[0] in groups:
            self._add_values()
        self.restart()

    def _add(self, group: str, reachable: Bools, name: str = "") -> None:
        if group in self._groups:
            self.bins[group, name or self.name] = Bins(reachable, np.zeros_like(reachable))

    def _hit(self, group: str) -> Bools:
        return self.bins[group, self.name].hit

    def _add_values(self) -> None:
        layer = self.layer
        if isinstance(layer, MatVec | Threshold) and self._threshold:
            self._below, at_least, most = nearest_sums(layer)
            values = self._threshold.values
            self._add(VALUE_GROUPS[0], self._below < values)
            self._add(VALUE_GROUPS[1], at_least == values)
            self._add(VALUE_GROUPS[2], most[:, None] > values)
        if isinstance(layer, MatVec):
            least, most = row_ends(layer)
            self._extremes = least.min(), most.max()
            self._add(VALUE_GROUPS[3], np.ones(2, bool))
        for probe in self.station.probes:
            least, most = beat_ends(probe.layer, probe.fold.simd)
            self._beat_extremes = least.min(), most.max()
            self._add(VALUE_GROUPS[5], np.ones(2, bool))
        if isinstance(layer, Lut):
            # An address is out of reach if it differs in two bits that one wire drives.
            addresses = np.arange(2**layer.address_bits)
            first = (layer.wiring[:, :, None] == layer.wiring[:, None]).argmax(axis=2)
            reachable = np.ones(layer.tables.shape, bool)
            for neuron, bit in np.argwhere(first != np.arange(layer.address_bits)):
                reachable[neuron] &= (addresses >> bit ^ addresses >> first[neuron, bit]) & 1 == 0
            self._add(VALUE_GROUPS[4], reachable)

    def restart(self) -> None:
        """Call after each reset."""
        self._fired, self._last_fire, self._stalled = 0, None, False
        self._beats: Beats = np.zeros((0, self.station.links[0].stream.words), np.uint64)
        self._ends: Ints = np.zeros((0, self._folds[0][2] if self._folds else 0), np.int8)

    def covered(self, group: str) -> bool:
        return not any(bins.holes for (name, _), bins in self.bins.items() if name == group)

    def before_reset(self) -> None:
        if RESETS in self._groups:
            self._hit(RESETS)[int(self._stalled)] = True
            for sf, nf, _ in self._folds[:1]:
                self._hit(RESETS)[2 + (self._fired % (sf * nf) >= sf)] = True

    def see_full(self) -> None:
        """Call when the output is blocked and nothing more goes in."""
        self._hit(REFUSAL)[0] = True

    def see(self, links: Sequence[LinkTrace], probes: Sequence[PeTrace]) -> None:
        self._stalled = bool(links[-1].waiting[-1])
        for (into, out), link in zip(pairwise(links), self.station.links[1:], strict=True):
            if bins := self.bins.get((BUFFERS, link.name)):
                bins.hit[0] |= into.waiting.any()
                bins.hit[1] |= np.any(out.taken[:-1] & out.where(VALID, 0)[1:])
        if BUFFERS in self._groups:
            return
        if self._folds:
            self._see_pes(probes[0], *self._folds[0])
        elif VALUE_GROUPS[0] in self._groups and self.bins:
            self._see_inputs(links[0])

    def _see_inputs(self, trace: LinkTrace) -> None:
        """Without probes, what a layer met follows from what it took."""
        stream, layer = self.station.links[0].stream, self.layer
        beats = np.concatenate([self._beats, trace.data[trace.taken]])
        beats, self._beats = np.split(beats, [len(beats) // stream.beats * stream.beats])
        x = stream.unpack(beats).reshape(-1, layer.in_len)
        if isinstance(layer, Lut):
            self._hit(VALUE_GROUPS[4])[np.arange(layer.out_len), layer.addresses(x)] = True
        else:
            self._see_values(layer.sums(x) if isinstance(layer, MatVec) else x)

    def _see_pes(self, trace: PeTrace, sf: int, nf: int, pe: int) -> None:
        if STALLS in self._groups and len(trace.cycle):
            gaps = np.diff(trace.cycle, prepend=self._last_fire or trace.cycle[0]) > 1
            self._hit(STALLS)[(np.flatnonzero(gaps) + self._fired) % (sf * nf)] = True
            self._last_fire = trace.cycle[-1]
        if VALUE_GROUPS[0] in self._groups:
            if not (hit := self._hit(VALUE_GROUPS[5])).all():
                first_rows = (np.arange(len(trace.dots)) + self._fired) // sf % nf * pe
                dots = trace.dots[first_rows[:, None] + np.arange(pe) < self.layer.out_len]
                hit |= [np.any(dots == extreme) for extreme in self._beat_extremes]
            ends = np.concatenate([self._ends, trace.totals[(sf - 1 - self._fired) % sf :: sf]])
            ends, self._ends = np.split(ends, [len(ends) // nf * nf])
            self._see_values(ends.reshape(-1, nf * pe)[:, : self.layer.out_len])
        self._fired += len(trace.cycle)

    def _see_values(self, sums: Ints) -> None:
        if isinstance(self.layer, MatVec):
            self._hit(VALUE_GROUPS[3])[:] |= [np.any(sums == extreme) for extreme in self._extremes]
        if not self._threshold or not len(sums):
            return
        values = self._threshold.values
        self._hit(VALUE_GROUPS[2])[:] |= sums.max(axis=0)[:, None] > values
        for group, wanted in zip(VALUE_GROUPS, (self._below, values), strict=False):
            hit = self._hit(group)
            for step in np.flatnonzero(~hit.all(axis=0)):
                hit[:, step] |= (sums == wanted[:, step]).any(axis=0)
