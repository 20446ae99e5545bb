"""The greatest, or the least, of each window."""

import numpy as np

from popcheck.model.datatypes import BINARY
from popcheck.model.layers.pool import Pool
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.syntax import Packed, Value
from popcheck.rtl.units.base import Place, Unit, UnitKind


class PoolUnit(UnitKind[Pool]):
    title = "Pool"

    def lane_choices(self) -> dict[int, int]:
        values = self.repeats * self.layer.in_len
        return {lanes: values // lanes for lanes in divisors(self.layer.channels)}

    def unit(self, place: Place) -> Unit:
        layer, kind = self.layer, self.layer.in_type
        parameters: dict[str, Value] = {"TAPS": layer.taps, "CHANNELS": layer.channels}
        parameters |= {"LANES": place.lanes, "VALUE_W": kind.bits, "SIGNED": kind.signed}
        if np.any(layer.minimum):
            parameters["MINIMUM"] = Packed(np.asarray(layer.minimum, np.int8), BINARY)
        s, m = (self.stream(kind, length, place.lanes) for length in (layer.in_len, layer.out_len))
        return Unit.reducing("popcheck_pool", parameters, s, m)
