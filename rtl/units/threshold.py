"""Thresholds on their own, and the parts of them that an MVTU holds too."""

from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import Array, to_bits
from popcheck.model.layers.threshold import Threshold
from popcheck.rtl.generate.memory import Memory, in_lines
from popcheck.rtl.generate.syntax import Value
from popcheck.rtl.units.base import Place, Unit, UnitKind


class ThresholdUnit(UnitKind[Threshold]):
    title = "Threshold"

    def lane_choices(self) -> dict[int, int]:
        return self.any_lanes(self.layer.in_len)

    def unit(self, place: Place) -> Unit:
        layer, memory = self.layer, threshold_memory(self.node.name, self.layer, place.lanes)
        parameters: dict[str, Value] = {"CHANNELS": layer.in_len, "PE": place.lanes}
        parameters |= {"IN_W": layer.in_type.bits, "SIGNED": layer.in_type.signed}
        parameters |= {"VALUE_W": layer.value_type.bits, **quantizer(layer), "FILE": memory.file}
        s = self.stream(layer.in_type, layer.in_len, place.lanes)
        unit = Unit.even("popcheck_threshold", parameters, s, replace(s, dtype=layer.out_type))
        return replace(unit, memories=[memory])


def quantizer(layer: Threshold) -> dict[str, int]:
    return {
        "STEPS": layer.out_type.steps,
        "OUT_W": layer.out_type.bits,
        "OUT_BASE": 0 if layer.out_type.bipolar else layer.out_type.lo,
        "DESCENDING": bool(np.any(layer.descending)),
    }


def threshold_memory(name: str, layer: Threshold, pe: int) -> Memory:
    """A channel has the bits of each step in turn, then one for its direction if any descends."""

    def bits() -> Array:
        rows = to_bits(layer.values, layer.value_type)
        return np.column_stack([rows, layer.descending]) if np.any(layer.descending) else rows

    def arrange(rows: Array) -> Array:
        return in_lines(rows.reshape(1, -1), pe * rows.shape[1])

    return Memory(f"{name}_thresholds.hex", "threshold", np.arange(layer.in_len), bits, arrange)
