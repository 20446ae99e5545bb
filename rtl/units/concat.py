"""Streams that take turns or, where that would be too slow, whole rows side by side."""

from dataclasses import replace
from functools import partial
from math import gcd

import numpy as np

from popcheck.model.datatypes import DataType
from popcheck.model.layers.concat import Concat
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.schedule import Schedule
from popcheck.rtl.generate.syntax import Packed, Value
from popcheck.rtl.units.base import Place, Unit, UnitKind, joining


class ConcatUnit(UnitKind[Concat]):
    title = "Concat"

    def lane_choices(self) -> dict[int, int]:
        whole = self.layer.out_len
        widths = [*divisors(gcd(*self.layer.lengths)), whole]
        return {lanes: self.repeats * whole // lanes for lanes in widths}

    def unit(self, place: Place) -> Unit:
        layer, lanes = self.layer, place.lanes
        m = self.stream(layer.out_type, layer.out_len, lanes)
        inputs = tuple(self.stream(dtype, n, min(lanes, n)) for n, dtype in layer.operands)
        parameters: dict[str, Value] = {"INPUTS": len(inputs), "DATA_W": m.bits}
        if lanes == layer.out_len:
            module, starts = "popcheck_join", np.zeros(len(inputs), np.int64)
        else:
            module, starts = "popcheck_concat", np.cumsum([0, *layer.lengths[:-1]]) // lanes
            parameters |= {"BEATS": m.vector_beats, "STARTS": Packed(starts, DataType.of(32))}
        takes = tuple(
            Schedule(start + np.arange(stream.vector_beats), m.vector_beats).repeated(self.repeats)
            for start, stream in zip(starts, inputs, strict=True)
        )
        unit = Unit(module, parameters, inputs, m, takes, Schedule.even(m.beats), latency=1)
        return replace(unit, body=partial(joining, unit, layer.out_type))
