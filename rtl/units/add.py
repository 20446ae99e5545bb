"""The sum of streams, lane by lane."""

from dataclasses import replace
from functools import partial

import numpy as np

from popcheck.model.datatypes import BINARY, DataType, to_bits
from popcheck.model.layers.add import Add
from popcheck.rtl.generate.schedule import Schedule
from popcheck.rtl.generate.syntax import Packed, Value
from popcheck.rtl.units.base import Place, Unit, UnitKind, joining


class AddUnit(UnitKind[Add]):
    title = "Add"

    def lane_choices(self) -> dict[int, int]:
        return self.any_lanes(self.layer.out_len)

    def unit(self, place: Place) -> Unit:
        layer, lanes, bits = self.layer, place.lanes, self.layer.out_type.bits
        m = self.stream(layer.out_type, layer.out_len, lanes)
        # The lanes past a row's end repeat the first beat's factors, so that equal beats stay so.
        channel = np.arange(m.vector_beats * lanes)
        channel = np.where(channel < layer.out_len, channel, channel % lanes)
        folds = layer.factors[:, channel].reshape(-1, m.vector_beats, lanes).swapaxes(0, 1)
        folds = (folds[:1] if np.all(folds == folds[0]) else folds).astype(np.int64)
        codes = to_bits(np.abs(folds)[..., None] % 2**bits, DataType.of(bits))
        factors = np.concatenate([codes, (folds[..., None] < 0).view(np.uint8)], axis=-1)
        parameters: dict[str, Value] = {"INPUTS": len(layer.in_types), "LANES": lanes}
        parameters |= {"VALUE_W": bits, "FOLDS": len(folds)}
        parameters["FACTORS"] = Packed(factors.ravel(), BINARY)
        inputs, even = (
            tuple(replace(m, dtype=each) for each in layer.in_types),
            Schedule.even(m.beats),
        )
        unit = Unit("popcheck_add", parameters, inputs, m, (even,) * len(inputs), even, latency=1)
        return replace(unit, body=partial(joining, unit, layer.out_type))
