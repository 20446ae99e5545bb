"""Truth tables: in logic, in block RAM, or as the FPGA's own cells."""

from dataclasses import replace
from functools import partial

import numpy as np

from popcheck.model.datatypes import Array, DataType, Ints, to_bits
from popcheck.model.errors import at_most
from popcheck.model.layers.lut import Lut
from popcheck.rtl.generate.lut_cells import as_cells, in_block_ram
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.generate.syntax import Packed, Parameters
from popcheck.rtl.units.base import Place, Unit, UnitKind


class LutUnit(UnitKind[Lut]):
    title = "Lut"

    def lane_choices(self) -> dict[int, int]:
        return {self.layer.in_len: self.repeats}

    def unit(self, place: Place) -> Unit:
        layer, hints, name = self.layer, self.node.hints, self.node.name
        levels = (place.before.lut_levels if place.before else 0) + hints.registered
        due = hints.registered and levels % place.hardware.register_every == 0
        registered = place.last or due or hints.memory_width > 0
        s = self.stream(layer.in_type, layer.in_len, layer.in_len)
        m = self.stream(layer.out_type, layer.out_len, layer.out_len)
        unit = replace(Unit.even("", {}, s, m, latency=int(registered)), lut_levels=levels)
        if hints.memory_width:
            memories = _block_rams(name, layer, hints.memory_width)
            return replace(unit, memories=memories, body=partial(in_block_ram, layer, memories))
        if family := place.hardware.primitives:
            return replace(unit, body=partial(as_cells, layer, family, registered))
        at_most(s.bits, 2**16, "input bits", "use a narrower layer")
        memory = _memory(f"{name}_tables.hex", layer, np.arange(layer.out_len), by_address=False)
        parameters: Parameters = {
            "IN_W": s.bits,
            "NEURONS": layer.out_len,
            "ADDR_W": layer.address_bits,
            "OUT_W": layer.out_type.bits,
            "REGISTERED": registered,
            "FILE": memory.file,
            "WIRING": Packed(layer.wiring.ravel().astype(np.int32), DataType.of(16)),
        }
        return replace(unit, module="popcheck_lut", parameters=parameters, memories=[memory])


def _block_rams(name: str, layer: Lut, width: int) -> list[Memory]:
    """Neurons with the same wiring share one, as many as fit in a word."""
    alike: dict[bytes, list[int]] = {}
    for neuron, wires in enumerate(layer.wiring):
        alike.setdefault(wires.tobytes(), []).append(neuron)
    fit = max(width // layer.out_type.bits, 1)
    groups = (group[at : at + fit] for group in alike.values() for at in range(0, len(group), fit))
    return [
        _memory(f"{name}_table{number}.hex", layer, np.array(neurons), by_address=True)
        for number, neurons in enumerate(groups)
    ]


def _memory(file: str, layer: Lut, neurons: Ints, by_address: bool) -> Memory:
    """A line is one address of all the neurons, or else one neuron's whole table."""

    def bits() -> Array:
        return to_bits(layer.tables[neurons, :, None], layer.out_type)

    def arrange(tables: Array) -> Array:
        lines = tables.swapaxes(0, 1) if by_address else tables
        return lines.reshape(len(lines), -1)

    return Memory(file, "table", neurons, bits, arrange)
