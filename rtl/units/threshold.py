"""Thresholds on their own, and the parts of them that an MVTU holds too."""

from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import BINARY, Array, Ints, to_bits
from popcheck.model.layers.threshold import MOST_COMPARATORS, Threshold
from popcheck.rtl.generate.memory import Memory, by_channel
from popcheck.rtl.generate.syntax import Packed, Value
from popcheck.rtl.units.base import Place, Unit, UnitKind


class ThresholdUnit(UnitKind[Threshold]):
    title = "Threshold"

    def lane_choices(self) -> dict[int, int]:
        return self.any_lanes(self.layer.in_len)

    def unit(self, place: Place) -> Unit:
        layer, name, pe = self.layer, self.node.name, place.lanes
        parameters: dict[str, Value] = {"CHANNELS": layer.in_len, "PE": pe}
        parameters |= {"IN_W": layer.in_type.bits, "SIGNED": layer.in_type.signed}
        parameters |= {"VALUE_W": layer.value_type.bits, **quantizer(layer)}
        if layer.out_type.steps <= MOST_COMPARATORS:
            module, memories, latency = "popcheck_threshold", [threshold_memory(name, layer, pe)], 1
            parameters["FILE"] = memories[0].file
        else:
            levels, prefix = layer.out_type.steps.bit_length(), f"{name}_thresholds"
            module, latency = "popcheck_search", levels + 1
            memories = [_level_memory(prefix, layer, level, pe) for level in range(levels)]
            falls = np.pad(np.asarray(layer.descending, np.int8), (0, -layer.in_len % pe))
            parameters |= {"DESCENDING": Packed(falls, BINARY), "FILE": prefix}
        s = self.stream(layer.in_type, layer.in_len, pe)
        unit = Unit.even(module, parameters, s, replace(s, dtype=layer.out_type), latency)
        return replace(unit, memories=memories)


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

    return by_channel(f"{name}_thresholds.hex", "threshold", layer.in_len, bits, pe)


def searched(layer: Threshold, level: int) -> Ints:
    """Channels x the thresholds that one level of the search may compare with."""
    levels = layer.out_type.steps.bit_length()
    spare = (0, 0), (0, 2**levels - 1 - layer.out_type.steps)
    half = 2 ** (levels - 1 - level)
    return np.pad(layer.values, spare, constant_values=layer.value_type.hi)[:, half - 1 :: 2 * half]


def _level_memory(prefix: str, layer: Threshold, level: int, pe: int) -> Memory:
    def bits() -> Array:
        return to_bits(searched(layer, level)[:, :, None], layer.value_type)

    def arrange(steps: Array) -> Array:
        folds = np.pad(steps, ((0, -len(steps) % pe), (0, 0), (0, 0))).reshape(
            -1, pe, *steps.shape[1:]
        )
        return folds.swapaxes(1, 2).reshape(-1, pe * steps.shape[2])

    return Memory(f"{prefix}{level:02}.hex", "threshold", np.arange(layer.in_len), bits, arrange)
