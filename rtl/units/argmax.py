"""The position of the first greatest value."""

from popcheck.model.layers.argmax import Argmax
from popcheck.rtl.units.base import Place, Unit, UnitKind


class ArgmaxUnit(UnitKind[Argmax]):
    title = "Argmax"

    def lane_choices(self) -> dict[int, int]:
        return self.any_lanes(self.layer.in_len)

    def unit(self, place: Place) -> Unit:
        layer = self.layer
        parameters = {"LENGTH": layer.in_len, "LANES": place.lanes}
        parameters |= {"VALUE_W": layer.in_type.bits, "SIGNED": layer.in_type.signed}
        s = self.stream(layer.in_type, layer.in_len, place.lanes)
        return Unit.reducing("popcheck_argmax", parameters, s, self.stream(layer.out_type, 1, 1))
