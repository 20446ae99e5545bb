"""The sum of each window."""

from popcheck.model.layers.sum_pool import SumPool
from popcheck.model.numbers import divisors
from popcheck.rtl.units.base import Place, Unit, UnitKind


class SumPoolUnit(UnitKind[SumPool]):
    title = "SumPool"

    def lane_choices(self) -> dict[int, int]:
        values = self.repeats * self.layer.in_len
        return {lanes: values // lanes for lanes in divisors(self.layer.channels)}

    def unit(self, place: Place) -> Unit:
        layer, kind, lanes = self.layer, self.layer.in_type, place.lanes
        parameters = {"TAPS": layer.taps, "FOLDS": layer.channels // lanes, "LANES": lanes}
        parameters |= {"IN_W": kind.bits, "SIGNED": kind.signed, "BIPOLAR": kind.bipolar}
        parameters["OUT_W"] = layer.out_type.bits
        s, m = (
            self.stream(kind, layer.in_len, lanes),
            self.stream(layer.out_type, layer.out_len, lanes),
        )
        return Unit.reducing("popcheck_sum_pool", parameters, s, m)
