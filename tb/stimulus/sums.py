"""Inputs that take a matrix's rows to chosen sums, by a subset-sum search."""

from collections.abc import Iterator

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.layers.matvec import MatVec
from popcheck.rtl.generate.options import Fold

_BATCH_VALUES = 2**20
_POWER_ROWS = 4  # that are driven to each power of two


def extreme_inputs(layer: MatVec, fold: Fold) -> Ints:
    """The inputs that give each PE its least and its greatest sum, of a row and of a beat."""
    kind, pe, inputs = layer.in_type, fold.pe, []
    for side, sign in enumerate((-1, 1)):
        rows = set()
        for ends in (row_ends(layer)[side], beat_ends(layer, fold.simd)[side]):
            rows |= {first + pe * int(np.argmax(sign * ends[first::pe])) for first in range(pe)}
        inputs.append(np.where(np.sign(layer.weights[sorted(rows)]) == sign, kind.hi, kind.lo))
    return np.concatenate(inputs).astype(kind.storage)


def beat_ranges(layer: MatVec, simd: int) -> tuple[Array, Array]:
    """The least and the greatest that each row can add in each beat of `simd` columns."""
    starts, lo, hi = np.arange(0, layer.in_len, simd), layer.in_type.lo, layer.in_type.hi
    if layer.xnor:
        most = np.tile(np.diff(starts, append=layer.in_len), (layer.out_len, 1))
        return np.zeros_like(most), most
    up, down = (
        np.add.reduceat(np.clip(layer.weights, *ends), starts, axis=1, dtype=np.int64)
        for ends in ((0, None), (None, 0))
    )
    return up * lo + down * hi, up * hi + down * lo


def beat_ends(layer: MatVec, simd: int) -> tuple[Array, Array]:
    """For each row, over all of its beats."""
    least, most = beat_ranges(layer, simd)
    return least.min(axis=1), most.max(axis=1)


def row_ends(layer: MatVec) -> tuple[Array, Array]:
    """Each row's least and greatest sum."""
    return beat_ends(layer, layer.in_len)


def sums_near_powers_of_two(layer: MatVec, rng: np.random.Generator) -> Iterator[Ints]:
    """For the rows that reach furthest, the nearest sums on each side of every power of two."""
    least, most = row_ends(layer)
    for row in np.argsort(least - most, kind="stable")[:_POWER_ROWS].tolist():
        powers = 1 << np.arange(layer.sum_type.bits)
        sums = np.unique(np.clip([*-powers, 0, *powers], least[row], most[row]))
        yield _inputs(
            layer, row, _steps(layer, row, least[row], sums, rng.permutation(layer.in_len))
        )


def _inputs(layer: MatVec, row: int, steps: Array) -> Ints:
    kind = layer.in_type
    far = steps * kind.step
    return np.asarray(np.where(layer.weights[row] < 0, kind.hi - far, kind.lo + far), kind.storage)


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


def nearest_sums(layer: MatVec) -> tuple[Array, Array, Array]:
    """The reachable sums nearest each threshold, under it and from it up, and each row's greatest.

    Where a side has none, its entry lies on the other side.
    """
    assert layer.threshold
    values, (least, most) = layer.threshold.values.astype(np.int64), row_ends(layer)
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
    kind, pending, size, (least, most) = layer.in_type, [], 0, row_ends(layer)
    for row, values in enumerate(layer.threshold.values):
        steps = _steps(layer, row, least[row], np.unique(values), rng.permutation(layer.in_len))
        if seen is not None and seen[:, row].max() <= min(values[-1], most[row] - 1):
            steps = np.vstack([steps, np.full(layer.in_len, kind.steps)])
        pending.append(_inputs(layer, row, steps))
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
