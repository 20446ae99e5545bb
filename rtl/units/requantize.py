"""A multiplier, an adder and a shift for each lane."""

from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import Array, DataType, to_bits
from popcheck.model.layers.requantize import Requantize
from popcheck.rtl.generate.memory import by_channel
from popcheck.rtl.generate.syntax import Packed, Value
from popcheck.rtl.units.base import Place, Unit, UnitKind


class RequantizeUnit(UnitKind[Requantize]):
    title = "Requantize"

    def lane_choices(self) -> dict[int, int]:
        return self.any_lanes(self.layer.in_len)

    def unit(self, place: Place) -> Unit:
        layer, (factors, sums) = self.layer, stored_types(self.layer)

        def bits() -> Array:
            fields = (layer.multipliers, factors), (layer.offsets, sums)
            return np.hstack([to_bits(values[:, None], dtype) for values, dtype in fields])

        file = f"{self.node.name}_multipliers.hex"
        memory = by_channel(file, "multiplier", layer.in_len, bits, place.lanes)
        least, most = (Packed(np.array([end]), sums) for end in layer.ends)
        parameters: dict[str, Value] = {"CHANNELS": layer.in_len, "PE": place.lanes}
        parameters |= {"IN_W": layer.in_type.bits, "SIGNED": layer.in_type.signed}
        parameters |= {"FACTOR_W": factors.bits, "SUM_W": sums.bits, "SHIFT": layer.shift}
        parameters |= {"HALVES": layer.parity is not None, "PARITY": bool(layer.parity)}
        parameters |= {"OUT_W": layer.out_type.bits, "LEAST": least, "MOST": most, "FILE": file}
        s = self.stream(layer.in_type, layer.in_len, place.lanes)
        m = replace(s, dtype=layer.out_type)
        return replace(Unit.even("popcheck_requantize", parameters, s, m, 2), memories=[memory])


def stored_types(layer: Requantize) -> tuple[DataType, DataType]:
    """Of a multiplier, and of an offset or any other value. Both are signed."""
    factors = DataType(min(layer.multipliers.min(), -1), max(layer.multipliers.max(), 0))
    types = factors, layer.sum_type, layer.in_type, layer.out_type
    return factors, DataType(min(each.lo for each in types), max(each.hi for each in types))
