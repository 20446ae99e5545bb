"""A buffer of two rows, which is read at the places that a memory lists."""

from dataclasses import replace
from math import gcd

import numpy as np

from popcheck.model.datatypes import Array, DataType, to_bits
from popcheck.model.layers.gather import Gather
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.memory import by_channel
from popcheck.rtl.generate.syntax import Value
from popcheck.rtl.units.base import Place, Unit, UnitKind

_MOST_PARTS = 16  # each is one more copy of the buffer


class GatherUnit(UnitKind[Gather]):
    title = "Gather"

    @property
    def _run(self) -> int:
        """The most values that always stay together, and start on a multiple of their number."""
        positions = self.layer.positions.astype(np.int64)
        starts = np.flatnonzero(np.diff(positions, prepend=-2) != 1)
        return int(np.gcd.reduce(np.concatenate([starts, positions[starts], [len(positions)]])))

    def lane_choices(self) -> dict[int, int]:
        layer, run = self.layer, self._run
        values = self.repeats * max(layer.in_len, layer.out_len)
        widths = divisors(gcd(layer.in_len, layer.out_len))
        return {n: values // n for n in widths if n // gcd(n, run) <= _MOST_PARTS}

    def unit(self, place: Place) -> Unit:
        layer, lanes = self.layer, place.lanes
        s, m = (self.stream(layer.in_type, n, lanes) for n in (layer.in_len, layer.out_len))
        parts = lanes // (run := gcd(lanes, self._run))

        def bits() -> Array:
            beat, slot = np.divmod(layer.positions[::run, None].astype(np.int64) // run, parts)
            slot_bits, beat_bits = (parts - 1).bit_length(), DataType(0, s.vector_beats - 1).bits
            return to_bits(beat << slot_bits | slot, DataType.of(slot_bits + beat_bits))

        file = f"{self.node.name}_places.hex"
        memory = by_channel(file, "place", layer.out_len // run, bits, parts)
        parameters: dict[str, Value] = {"S_BEATS": s.vector_beats, "M_BEATS": m.vector_beats}
        parameters |= {"PARTS": parts, "PART_W": run * layer.in_type.bits, "FILE": file}
        needs = np.repeat(np.arange(1, self.repeats + 1) * s.vector_beats - 1, m.vector_beats)
        unit = Unit.even("popcheck_gather", parameters, s, m, latency=2)
        return replace(unit, needs=needs, memories=[memory])
