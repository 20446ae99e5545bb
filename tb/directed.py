"""Inputs for one layer that reach what data seldom does.

They are every table address, and the nearest reachable sum on each side of every threshold. A
change to one entry or threshold that alters the layer's function must show on one of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import Array, Ints, from_bits
from popcheck.model.layers import Layer, Lut, MatVec, Threshold
from popcheck.tb.stimulus import random_frames

_RANDOM_VALUES = 2**14
_BATCH_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class DirectedFrames:
    layer: Layer
    seed: int

    def __iter__(self) -> Iterator[Ints]:
        layer, rng = self.layer, np.random.default_rng(self.seed)
        yield (frames := random_frames(layer.in_type, layer.in_len, self._random, rng))
        if isinstance(layer, Lut):
            yield from every_address(layer, rng)
        elif isinstance(layer, Threshold):
            sides = np.concatenate([layer.values.T.astype(np.int64) - 1, layer.values.T])
            yield np.clip(sides, layer.in_type.lo, layer.in_type.hi).astype(layer.in_type.storage)
        elif isinstance(layer, MatVec):
            yield extreme_inputs(layer)
            yield from threshold_sides(layer, rng, layer.sums(frames))

    @property
    def _random(self) -> int:
        return int(np.clip(_RANDOM_VALUES // self.layer.in_len, 8, 64))

    def __len__(self) -> int:
        """Roughly, for sharing out work."""
        layer = self.layer
        if isinstance(layer, Lut):
            return self._random + (len(_disjoint_groups(layer)) << layer.address_bits)
        if isinstance(layer, MatVec) and layer.threshold:
            return self._random + 2 * layer.threshold.values.size
        return self._random


def _disjoint_groups(layer: Lut) -> list[list[int]]:
    """Neurons that share no input bit, so that one input addresses them all at will."""
    groups: list[tuple[set[int], list[int]]] = []
    for neuron, wires in enumerate(layer.wiring.tolist()):
        group = next((each for each in groups if each[0].isdisjoint(wires)), None)
        if group is None:
            groups.append(group := (set(), []))
        group[0].update(wires)
        group[1].append(neuron)
    return [neurons for _, neurons in groups]


def every_address(layer: Lut, rng: np.random.Generator) -> Iterator[Ints]:
    width = layer.in_len * layer.in_type.bits
    batch = max(1, _BATCH_VALUES // width)
    for neurons in _disjoint_groups(layer):
        # Neurons run through their addresses in different orders, or crossed wires could hide.
        offsets = rng.integers(2**layer.address_bits, size=len(neurons))
        for start in range(0, 2**layer.address_bits, batch):
            addresses = (
                np.arange(start, min(start + batch, 2**layer.address_bits))[:, None] ^ offsets
            )
            bits = rng.integers(2, size=(len(addresses), width), dtype=np.uint8)
            for bit, wires in enumerate(layer.wiring[neurons].T):
                bits[:, wires] = addresses >> bit & 1
            yield from_bits(bits, layer.in_type)


def extreme_inputs(layer: MatVec) -> Ints:
    """The inputs that give the least and the greatest sum of any row."""
    kind, (least, most) = layer.in_type, _row_ends(layer)
    rows = layer.weights[[least.argmin(), most.argmax()]].astype(np.int64) * [[-1], [1]]
    return np.where(rows > 0, kind.hi, kind.lo).astype(kind.storage)


def _row_ends(layer: MatVec) -> tuple[Array, Array]:
    """Each row's least and greatest sum."""
    if layer.xnor:
        return np.zeros(layer.out_len, np.int64), np.full(layer.out_len, layer.in_len)
    up, down = (np.clip(layer.weights, *ends).sum(1, np.int64) for ends in ((0, None), (None, 0)))
    lo, hi = layer.in_type.lo, layer.in_type.hi
    return up * lo + down * hi, up * hi + down * lo


def _steps(layer: MatVec, row: int, least: int, values: Array, order: Array) -> Array:
    """How far each input is from its worst end, to come nearest each of `values` from each side.

    A step of an input adds its weight's magnitude, times `unit`, to the row's `least` sum.
    """
    unit, sizes = (
        1 if layer.xnor else layer.in_type.step,
        np.abs(layer.weights[row].astype(np.int64)),
    )
    steps = np.empty((2 * len(values), layer.in_len), np.int64)
    targets = -((least - values.astype(np.int64)) // unit)
    steps[:, order] = _nearest(sizes[order], layer.in_type.steps, targets)
    return steps


def nearest_sums(layer: MatVec | Threshold) -> tuple[Array, Array, Array]:
    """The reachable sums nearest each threshold, under it and from it up, and each row's greatest.

    Where a side has none, its entry lies on the other side.
    """
    if isinstance(layer, Threshold):
        values, lo, hi = layer.values.astype(np.int64), layer.in_type.lo, layer.in_type.hi
        return np.clip(values - 1, lo, hi), np.clip(values, lo, hi), np.full(layer.in_len, hi)
    assert layer.threshold
    values, (least, most) = layer.threshold.values.astype(np.int64), _row_ends(layer)
    unit = 1 if layer.xnor else layer.in_type.step
    # That is all there is to it in rows whose weights are -1, 0 or 1.
    reached = least[:, None] - (least[:, None] - values) // unit * unit
    sums = np.clip(np.hstack([reached - unit, reached]), least[:, None], most[:, None])
    for row in np.flatnonzero(((layer.weights > 1) | (layer.weights < -1)).any(axis=1)):
        steps = _steps(layer, int(row), least[row], values[row], np.arange(layer.in_len))
        sums[row] = least[row] + unit * steps @ np.abs(layer.weights[row].astype(np.int64))
    below, at_least = np.hsplit(sums, 2)
    return below, at_least, most


def threshold_sides(
    layer: MatVec, rng: np.random.Generator, seen: Ints | None = None
) -> Iterator[Ints]:
    """For each row and threshold, the greatest sum below it and the least that reaches it.

    A row whose sums in `seen` do not pass its top threshold is also driven to its greatest.
    """
    if not layer.threshold:
        return
    kind, pending, size, (least, most) = layer.in_type, [], 0, _row_ends(layer)
    for row, values in enumerate(layer.threshold.values):
        steps = _steps(layer, row, least[row], np.unique(values), rng.permutation(layer.in_len))
        if seen is not None and seen[:, row].max() <= min(values[-1], most[row] - 1):
            steps = np.vstack([steps, np.full(layer.in_len, kind.steps)])
        steps *= kind.step
        inputs = np.where(layer.weights[row] < 0, kind.hi - steps, kind.lo + steps)
        pending.append(inputs.astype(kind.storage))
        if (size := size + steps.size) >= _BATCH_VALUES:
            yield np.concatenate(pending)
            pending, size = [], 0
    if pending:
        yield np.concatenate(pending)


def _nearest(sizes: Array, most: int, targets: Array) -> Array:
    """Counts from 0 to `most` of each size, with the nearest totals on each side of each target.

    The first half of the rows stays below the targets, and the second reaches them, where any
    counts can.
    """
    if not sizes.any():
        return np.zeros((2 * len(targets), len(sizes)), np.int64)
    common = int(np.gcd.reduce(sizes))
    sizes, targets = sizes // common, -(-targets // common)
    goals = np.clip(np.concatenate([targets - 1, targets]), 0, most * sizes.sum())
    upward = np.arange(len(goals)) >= len(targets)
    # Filling one column after another comes within one size of the goal, and is exact for ones.
    room = most * sizes
    counts: Array = np.clip(
        (goals[:, None] - (np.cumsum(room) - room)) // np.maximum(sizes, 1), 0, most
    )
    # Some best choice differs from that by at most twice the greatest size, in any one size
    # (Eisenbrand and Weismantel's proximity bound). A narrow search usually hits the goal first.
    for reach in (2, 2 * int(sizes.max()) + 1):
        if (missed := counts @ sizes != goals).any():
            counts[missed] = _search(
                sizes, most, counts[missed], goals[missed], upward[missed], reach
            )
    return counts


def _search(
    sizes: Array, most: int, counts: Array, goals: Array, upward: Array, reach: int
) -> Array:
    """Subset sum over the counts within `reach` of those given, pooling columns of equal size."""
    kinds = np.unique(sizes[sizes > 0])
    member = sizes == kinds[:, None]
    capacity = most * member.sum(axis=1)
    window = np.minimum(capacity, 2 * reach)
    pooled = np.clip(counts @ member.T - reach, 0, capacity - window)
    # Pieces of 1, 2, 4, ... and a rest add up to any count in a window.
    pieces = [
        (kind, min(1 << power, int(span) - (1 << power) + 1))
        for kind, span in enumerate(window)
        for power in range(int(span).bit_length())
    ]
    last_piece = np.full(window @ kinds + 1, -1, np.int16)  # the one that first made each total
    reached, top = np.zeros(len(last_piece), bool), 0
    reached[0] = True
    for number, (kind, count) in enumerate(pieces):
        shift = int(kinds[kind]) * count
        new = reached[: top + 1] & ~reached[shift : shift + top + 1]
        last_piece[shift : shift + top + 1][new] = number
        reached[shift : shift + top + 1] |= new
        top += shift
    totals, rest = np.flatnonzero(reached), goals - pooled @ kinds
    at = np.where(upward, np.searchsorted(totals, rest), np.searchsorted(totals, rest, "right") - 1)
    rest = totals[np.clip(at, 0, len(totals) - 1)]
    for number, (kind, count) in reversed(list(enumerate(pieces))):
        used = last_piece[rest] == number
        pooled[:, kind] += count * used
        rest = rest - kinds[kind] * count * used
    before = ((np.cumsum(member, axis=1) - 1) * member).sum(axis=0)
    spread: Array = np.clip(pooled @ member - most * before, 0, most)
    return spread
