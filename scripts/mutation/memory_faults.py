"""Single-bit changes to weights, thresholds and tables, and whether each alters its layer.

That is worked out from the model alone, not from the bench's stimulus, which is what is on trial.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from popcheck.model.datatypes import Array, DataType
from popcheck.model.layers import Lut, MatVec, Threshold
from popcheck.rtl.generate import tables, verilog
from popcheck.rtl.generate.design import Design

Rng = np.random.Generator
_MOST_SUMS = 2**22  # past this, every sum in the type's range is taken to be reachable


@dataclass(frozen=True)
class Flip:
    layer: str
    kind: str  # weight, threshold or table
    file: str
    line: int  # from 0
    bit: int
    what: str
    alters: bool  # some input gives another output

    def applied(self, files: Mapping[str, str]) -> dict[str, str]:
        lines = files[self.file].splitlines()
        word = lines[self.line]
        lines[self.line] = f"{int(word, 16) ^ 1 << self.bit:0{len(word)}x}"
        return {**files, self.file: "\n".join(lines) + "\n"}


def _flipped(value: int, bit: int, dtype: DataType) -> int:
    code = int(dtype.encode(np.array([value]))[0]) % 2**dtype.bits ^ 1 << bit
    return int(dtype.decode(np.array([code]))[0])


def _values(dtype: DataType) -> Array:
    return np.arange(dtype.lo, dtype.hi + 1, dtype.step)


def _reachable(layer: MatVec, weights: Array) -> Array | None:
    """Every sum that these weights can give. None if there are too many to list."""
    if layer.xnor:
        return np.arange(len(weights) + 1)
    if layer.sum_type.steps > _MOST_SUMS:
        return None
    kind, least, found = layer.in_type, 0, 1  # bit n of `found` stands for `least` + n
    for weight in weights.tolist():
        least += min(weight * kind.lo, weight * kind.hi)
        steps = 0
        while steps < kind.steps:
            more = min(steps + 1, kind.steps - steps)
            found |= found << abs(weight) * kind.step * more
            steps += more
    octets = np.frombuffer(found.to_bytes(found.bit_length() // 8 + 1, "little"), np.uint8)
    return least + np.flatnonzero(np.unpackbits(octets, bitorder="little"))


def _weight(design: Design, index: int, layer: MatVec, rng: Rng) -> Flip:
    name, fold, bits = (
        design.layers[index].name,
        design.options.folds[index],
        layer.weight_type.bits,
    )
    row, column, bit = rng.integers([layer.out_len, layer.in_len, bits]).tolist()
    old = int(layer.weights[row, column])
    new, alters = _flipped(old, bit, layer.weight_type), True
    others = _reachable(layer, np.delete(layer.weights[row], column)) if layer.threshold else None
    if layer.threshold and others is not None:
        level = partial(np.searchsorted, layer.threshold.values[row], side="right")
        terms = [(0, 1)] if layer.xnor else [(old * x, new * x) for x in _values(layer.in_type)]
        alters = any(np.any(level(others + a) != level(others + b)) for a, b in terms)
    word = row // fold.pe * fold.sf(layer) + column // fold.simd
    lane = (word * fold.pe + row % fold.pe) * fold.simd + column % fold.simd
    port = verilog.weight_streams(design).get(index)
    line, at = divmod(lane * bits + bit, port.bits if port else fold.pe * fold.simd * bits)
    what = f"row {row}, column {column}: {old} => {new}"
    return Flip(name, "weight", f"{name}_weights.hex", line, at, what, alters)


def _threshold(design: Design, index: int, steps: Threshold, rng: Rng) -> Flip:
    unit, layer, kind = design.layers[index], design.network.layers[index], steps.value_type
    row_bits = steps.out_type.steps * kind.bits + int(np.any(steps.descending))
    channel, at = rng.integers([steps.in_len, row_bits]).tolist()
    sums = _reachable(layer, layer.weights[channel]) if isinstance(layer, MatVec) else None
    values, (step, bit) = steps.values[channel], divmod(at, kind.bits)
    if step == len(values):
        what = f"channel {channel}: direction"
        seen = sums if sums is not None else np.array([steps.in_type.lo, steps.in_type.hi])
        alters = bool(np.any(2 * np.searchsorted(values, seen, "right") != len(values)))
    else:
        old, new = int(values[step]), _flipped(int(values[step]), bit, kind)
        what, low, high = f"channel {channel}: {old} => {new}", min(old, new), max(old, new)
        alters = low <= steps.in_type.hi and high > steps.in_type.lo
        if sums is not None:
            alters = bool(np.any((low <= sums) & (sums < high)))
    line, pe = divmod(channel, unit.m.lanes)
    file = f"{unit.name}_thresholds.hex"
    return Flip(unit.name, "threshold", file, line, pe * row_bits + at, what, alters)


def _entry(design: Design, index: int, layer: Lut, rng: Rng) -> Flip:
    name, bits = design.layers[index].name, layer.out_type.bits
    neuron, address, bit = rng.integers([*layer.tables.shape, bits]).tolist()
    # Address bits that share a wire cannot differ.
    wires = layer.wiring[neuron].tolist()
    alters = len({(wire, address >> j & 1) for j, wire in enumerate(wires)}) == len(set(wires))
    alters = alters and _is_a_value(layer, wires, address)
    place = f"{name}_tables.hex", neuron, address * bits + bit
    for number, neurons in enumerate(tables.memories(layer) if layer.memory_width else []):
        if neuron in neurons:
            place = f"{name}_table{number}.hex", address, neurons.index(neuron) * bits + bit
    return Flip(name, "table", *place, f"neuron {neuron}, address {address}, bit {bit}", alters)


def _is_a_value(layer: Lut, wires: list[int], address: int) -> bool:
    """A narrow type leaves some codes unused, and so some addresses."""
    kind = layer.in_type
    if kind.steps + 1 == 2**kind.bits or kind.steps > _MOST_SUMS:
        return True
    codes, possible = kind.encode(_values(kind)), dict[int, Array]()
    for j, wire in enumerate(wires):
        value, bit = divmod(wire, kind.bits)
        possible[value] = possible.get(value, True) & (codes >> bit & 1 == address >> j & 1)
    return all(each.any() for each in possible.values())


def flips(design: Design, seed: int) -> Iterator[Flip]:
    """Random changes without end, to each layer's memories in turn. None if it has no memory."""
    memories: list[Callable[[Rng], Flip]] = []
    for index, layer in enumerate(design.network.layers):
        steps = layer.threshold if isinstance(layer, MatVec) else layer
        if isinstance(layer, MatVec):
            memories.append(partial(_weight, design, index, layer))
        if isinstance(steps, Threshold):
            memories.append(partial(_threshold, design, index, steps))
        if isinstance(layer, Lut):
            memories.append(partial(_entry, design, index, layer))
    rng = np.random.default_rng(seed)
    while memories:
        yield from (draw(rng) for draw in memories)
