"""Each class's count, of a whole row in a cycle."""

from popcheck.model.layers.group_sum import GroupSum
from popcheck.rtl.units.base import Place, Unit, UnitKind


class GroupSumUnit(UnitKind[GroupSum]):
    title = "GroupSum"

    def lane_choices(self) -> dict[int, int]:
        return {self.layer.in_len: self.repeats}

    def unit(self, place: Place) -> Unit:
        layer = self.layer
        parameters = {"GROUPS": layer.groups, "SIZE": layer.size}
        parameters |= {"IN_W": layer.in_type.bits, "OUT_W": layer.out_type.bits}
        s = self.stream(layer.in_type, layer.in_len, layer.in_len)
        m = self.stream(layer.out_type, layer.out_len, layer.out_len)
        return Unit.even("popcheck_group_sum", parameters, s, m)
