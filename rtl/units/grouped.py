"""Multipliers that only ever meet their own group's channels."""

import numpy as np

from popcheck.model.datatypes import Array, to_bits
from popcheck.model.layers.grouped import Grouped
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.generate.schedule import Schedule
from popcheck.rtl.generate.syntax import Value
from popcheck.rtl.units.base import Place, Unit, UnitKind
from popcheck.rtl.units.matvec import operand_parameters


class GroupedUnit(UnitKind[Grouped]):
    title = "Grouped"

    def lane_choices(self) -> dict[int, int]:
        """A beat holds an equal part of one group's channels, or several groups."""
        groups, _, _, width = self.layer.weights.shape
        widths = {*divisors(width), *(width * count for count in divisors(groups))}
        return {lanes: self.repeats * self.layer.in_len // lanes for lanes in sorted(widths)}

    def unit(self, place: Place) -> Unit:
        layer, (groups, rows, taps, width) = self.layer, self.layer.weights.shape
        simd = min(place.lanes, width)
        pe, run = place.lanes // simd, width // simd

        def bits() -> Array:
            return to_bits(layer.weights.reshape(layer.out_len, -1, 1), layer.weight_type)

        def arrange(weights: Array) -> Array:
            parts = weights.reshape(groups // pe, pe * rows, taps, run, -1)
            return parts.transpose(2, 0, 3, 1, 4).reshape(layer.in_len // place.lanes, -1)

        file = f"{self.node.name}_weights.hex"
        parameters: dict[str, Value] = {"GROUPS": groups, "ROWS": rows, "TAPS": taps}
        parameters |= {"WIDTH": width, "PE": pe, "SIMD": simd}
        parameters |= operand_parameters(layer.in_type, layer.weight_type)
        parameters |= {"ACC_W": layer.out_type.bits, "FILE": file}
        s = self.stream(layer.in_type, layer.in_len, place.lanes)
        m = self.stream(layer.out_type, layer.out_len, pe * rows)
        slots = s.vector_beats - 1 - run * np.arange(m.vector_beats)[::-1]
        return Unit(
            "popcheck_grouped",
            parameters,
            (s,),
            m,
            (Schedule.even(s.beats),),
            Schedule(slots, s.vector_beats).repeated(self.repeats),
            latency=2,
            memories=[Memory(file, "weight", np.arange(layer.out_len), bits, arrange)],
        )
