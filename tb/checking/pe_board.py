"""What each PE of an MVTU still owes, from block to block."""

from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import BINARY, Array, Ints
from popcheck.model.products import exact_float
from popcheck.rtl.generate.streams import Stream
from popcheck.rtl.units.matvec import tiled
from popcheck.tb.checking import checks
from popcheck.tb.checking.failure import Failure
from popcheck.tb.checking.snapshot import pe_snapshot
from popcheck.tb.sim.env import PeProbe
from popcheck.tb.sim.harness import logged
from popcheck.tb.sim.trace import PeTrace

_CHUNK = 2**17  # PE results compared at a time, to stay in the processor's cache


class PeBoard:
    """Works out what each PE must add in each cycle, from the model's matrix and the folding."""

    def __init__(self, probe: PeProbe) -> None:
        self.probe = probe
        layer, fold = probe.layer, probe.fold
        self._sf, self._nf = fold.sf(layer.in_len), fold.nf(layer.out_len)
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
            weights = tiled(layer.weights, fold).astype(exact_float(layer.sum_type))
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
            frame, channel = vector // self.probe.repeats, step // sf * pe + unit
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
