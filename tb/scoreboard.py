"""What each link and PE still owes, from block to block. The checks themselves are pure."""

import hashlib
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import BINARY, Array, Ints
from popcheck.model.products import exact_float
from popcheck.rtl.generate.images import tiled
from popcheck.rtl.generate.streams import Beats, Stream
from popcheck.tb import checks
from popcheck.tb.harness import logged
from popcheck.tb.snapshot import link_snapshot, pe_snapshot
from popcheck.tb.stations import Link, Probe
from popcheck.tb.trace import Failure, LinkTrace, PeTrace, earliest

_CHUNK = 2**17  # PE results compared at a time, to stay in the processor's cache


class LinkBoard:
    def __init__(self, link: Link, check: str, tlast: bool) -> None:
        self.link, self._check, self._tlast = link, check, tlast
        self.owed: Beats = np.zeros((0, link.stream.words), np.uint64)
        self.done = 0
        self.recent: LinkTrace | None = None
        self.handshakes = hashlib.sha256()
        self.blocked = 0  # cycles
        self.first_beat: int | None = None
        self.frame_ends: list[int] = []  # the last few

    def expect(self, *beats: Beats) -> None:
        self.owed = np.concatenate([self.owed, *beats])

    @property
    def waiting(self) -> bool:
        """Whether a beat was on offer and not taken in the last cycle."""
        return bool(self.recent and self.recent.waiting[-1])

    def check(self, block: LinkTrace, end: int) -> Failure | None:
        """Check a block that ends before cycle `end`, and move on past it."""
        stream, self.recent = self.link.stream, block.after(self.recent)
        taken = block.cycle.compress(block.taken)
        if broken := checks.stream_rules(self.recent):
            frame, channel = stream.locate(
                self.done + int(np.searchsorted(taken, broken.cycle or 0))
            )
            broken = replace(broken, frame=frame, channel=channel)
        wrong = None
        if self._check:
            wrong = checks.payload(block, self.link, self.owed, self.done, self._check, self._tlast)
        if self.first_beat is None and len(taken):
            self.first_beat = int(taken[0])
        ends = taken[(-self.done - 1) % stream.beats :: stream.beats]
        self.frame_ends = [*self.frame_ends, *ends[-16:].tolist()][-16:]
        if failure := earliest([broken, wrong]):
            around = link_snapshot(block, end, stream, self.owed, failure)
            failure = replace(failure, layer=self.link.name, around=around)
        self.owed, self.done = self.owed[len(taken) :], self.done + len(taken)
        if not self.link.wires:
            self.handshakes.update(taken.data)
        stalled = np.flatnonzero(self.recent.waiting[:-1])
        self.blocked += int((self.recent.cycle[stalled + 1] - self.recent.cycle[stalled]).sum())
        return failure


class ProbeBoard:
    """Works out what each PE must add in each cycle, from the model's matrix and the folding."""

    def __init__(self, probe: Probe, repeats: int) -> None:
        self.probe, self._repeats = probe, repeats
        layer, fold = probe.layer, probe.fold
        self._sf, self._nf = fold.sf(layer), fold.nf(layer)
        self._kind, total = logged(probe)
        self._held = np.zeros(fold.pe, total)
        self.done = 0  # cycles fired
        if layer.xnor:
            self._stream = Stream(BINARY, layer.in_len, layer.in_len, fold.simd)
            self._word = np.min_scalar_type(2 ** min(fold.simd, 64) - 1)
            rows = np.pad(layer.weights < 0, ((0, self._nf * fold.pe - layer.out_len), (0, 0)))
            words = self._packed(rows).reshape(self._nf, fold.pe, self._sf, -1)
            self._weights = words.transpose(3, 0, 2, 1).reshape(words.shape[3], self._nf, -1)
        else:
            weights = tiled(layer.weights, layer, fold).astype(exact_float(layer.sum_type))
            self._weights = weights.transpose(1, 3, 0, 2).reshape(self._sf, fold.simd, -1)
        self._vectors = self._prepared(np.zeros((0, layer.in_len), np.int8))

    def _packed(self, bits: Array) -> Array:
        return self._stream.pack(bits.view(np.int8)).astype(self._word)

    def _prepared(self, vectors: Ints) -> Array:
        """Vectors x SF x (words or lanes)."""
        layer, simd = self.probe.layer, self.probe.fold.simd
        if layer.xnor:
            return self._packed(vectors > 0).reshape(-1, self._sf, self._stream.words)
        padded = np.pad(vectors, ((0, 0), (0, self._sf * simd - layer.in_len)))
        return padded.reshape(-1, self._sf, simd)

    def expect(self, frames: Ints) -> None:
        vectors = self._prepared(frames.reshape(-1, self.probe.layer.in_len))
        self._vectors = np.concatenate([self._vectors, vectors])

    def _dots(self, vectors: Array) -> Ints:
        """Cycles x PE."""
        pe = self.probe.fold.pe
        if self.probe.layer.xnor:
            # The weights are stored inverted and both paddings are zero, so XOR marks agreement.
            spread = np.repeat(vectors.transpose(2, 0, 1), pe, axis=2)[:, :, None]
            dots = np.bitwise_count(spread[0] ^ self._weights[0]).astype(self._kind, copy=False)
            for word in range(1, len(spread)):
                dots += np.bitwise_count(spread[word] ^ self._weights[word])
        else:
            products = vectors.swapaxes(0, 1).astype(self._weights.dtype) @ self._weights
            dots = products.astype(self._kind).reshape(self._sf, -1, pe).swapaxes(0, 1)
        flat: Ints = dots.reshape(-1, pe)
        return flat

    def check(self, trace: PeTrace) -> Failure | None:
        period = self._sf * self._nf
        chunk = max(1, _CHUNK // (period * self.probe.fold.pe)) * period
        start, failure = 0, None
        while start < len(trace.cycle) and not failure:
            rows = slice(start, start + chunk - self.done % period)
            failure = self._check(PeTrace(trace.cycle[rows], trace.dots[rows], trace.totals[rows]))
            start = rows.stop
        return failure

    def _check(self, trace: PeTrace) -> Failure | None:
        sf, period, pe = self._sf, self._sf * self._nf, self.probe.fold.pe
        skip, rows = self.done % period, len(trace.cycle)
        dots = self._dots(self._vectors[: -(-(skip + rows) // period)])[skip : skip + rows]
        known = len(dots)
        idle = []
        if real := self.probe.layer.out_len % pe:
            last_pass = (np.arange(known) + skip) % period >= period - sf
            idle.append((last_pass, slice(real, None)))
        head = PeTrace(trace.cycle[:known], trace.dots[:known], trace.totals[:known])
        starts = slice(-skip % sf, None, sf)
        found = checks.partial_sums(head, dots, self._held, starts, idle) if known else None
        if not found and known < rows:
            cycle = int(trace.cycle[known])
            found = known, 0, Failure("surplus_beat", None, None, None, cycle, "idle PEs", "a sum")
        if found:
            row, unit, failure = found
            vector, step = divmod(self.done + row, period)
            frame, channel = vector // self._repeats, step // sf * pe + unit
            around = pe_snapshot(head, dots, row, unit, skip, sf)
            return replace(
                failure, layer=self.probe.name, frame=frame, channel=channel, around=around
            )
        self._vectors, self._held = (
            self._vectors[(skip + rows) // period :],
            trace.totals[-1].copy(),
        )
        self.done += rows
        return None
