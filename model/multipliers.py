"""Find the whole multipliers and offsets of a `Requantize`."""

from contextlib import suppress
from fractions import Fraction
from math import ceil, floor

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Line
from popcheck.model.layers.requantize import Requantize
from popcheck.model.layers.threshold import Threshold
from popcheck.model.nodes import batches

_MOST_SHIFT, _FLOAT32_BITS = 32, 24
RANK_BITS = 16  # of the least multiplier


def as_requantizer(layer: Threshold) -> Requantize | None:
    """The same function for every input. None if some channel's steps are not evenly spaced.

    >>> found = as_requantizer(Threshold(np.array([[2, 6, 10]]), DataType(0, 15), DataType(0, 3)))
    >>> found.multipliers.tolist(), found.offsets.tolist(), found.shift
    ([1], [2], 2)
    """
    kind = layer.in_type
    ends = layer(np.repeat([[kind.lo], [kind.hi]], layer.in_len, axis=1))
    # Both sides of every step, which settle a monotonic function.
    sides = np.clip(
        np.vstack([layer.values.T.astype(np.int64) - 1, layer.values.T]), kind.lo, kind.hi
    )
    for parity in (None, 0, 1):
        with suppress(InputError, OverflowError):  # too wide
            found = _fitted(layer, int(ends.min()), int(ends.max()), parity)
            if found and all(
                np.array_equal(found(x), layer(x)) for x in batches(sides, layer.in_len)
            ):
                return found
    return None


def on_one_scale(line: Line, dtype: DataType) -> Requantize:
    """Integers that rank as the channels' values on `line` do.

    That is exact where the channels share a scale, and otherwise good to `RANK_BITS` or more.
    """
    ratios = line.scale / np.abs(line.scale).max()
    offsets = -line.zero * ratios
    if np.all(np.abs(ratios) == 1):
        # Only the order of the offsets' fractions matters.
        fractions, ranks = np.unique(offsets % 1, return_inverse=True)
        unit = 1 << (len(fractions) - 1).bit_length()
        offsets = np.floor(offsets) * unit + ranks
    else:
        peak = int(max(-dtype.lo, dtype.hi) + np.abs(offsets).max())
        spread = ceil(-np.log2(np.abs(ratios).min()))
        bits = min(_FLOAT32_BITS + spread, limits.VALUE_BITS - 2 - peak.bit_length())
        if bits - spread < RANK_BITS:
            raise InputError(
                "the classes' scales lie too far apart for hardware to rank their scores; "
                "leave out --argmax"
            )
        unit = 1 << bits
        offsets = np.rint(offsets * unit)
    multipliers = np.rint(ratios * unit)
    ends = np.array([[dtype.lo], [dtype.hi]]) * multipliers + offsets
    out = DataType(ends.min(), ends.max())
    return Requantize(multipliers, offsets, 0, (out.lo, out.hi), dtype, out)


def _fitted(layer: Threshold, least: int, most: int, parity: int | None) -> Requantize | None:
    kind, levels, lines = layer.in_type, np.arange(least + 1, most + 1), []
    for values, falls in zip(
        layer.values.astype(np.int64), np.asarray(layer.descending), strict=True
    ):
        # A falling channel is a rising one of the negated input.
        inputs = DataType(-kind.hi, -kind.lo) if falls else kind
        steps = (1 - values[::-1] if falls else values)[levels - 1 - layer.out_type.lo]
        line = _line(steps, least + 1, inputs)
        if line and parity is not None:  # an odd sum never stands for a half
            line = 2 * line[0], 2 * line[1] + 1, line[2] + 1
        elif parity is not None:
            late = (levels % 2 != parity) & (steps > inputs.lo) & (steps <= inputs.hi)
            line = _line(steps - late, least + 1, inputs)
        if line is None:
            return None
        lines.append((-line[0] if falls else line[0], *line[1:]))
    shift = max(line[2] for line in lines)
    multipliers, offsets = np.array(
        [(m << shift - n, b << shift - n) for m, b, n in lines], np.int64
    ).T
    return Requantize(
        multipliers, offsets, shift, (least, most), kind, layer.out_type, parity, layer.origin
    )


def _line(steps: Ints, first: int, inputs: DataType) -> tuple[int, int, int] | None:
    """For a channel that reaches the level `first + n` from `steps[n]` on.

    Each slope that fails does so on some pair of steps, and that pair bounds the slopes left.
    """
    levels, reached, missed = first + np.arange(len(steps)), steps <= inputs.hi, steps > inputs.lo
    if not np.any(reached & missed):  # the channel is constant
        return 0, first - 1 + int(reached.sum()), 0
    on, on_levels = steps[reached], levels[reached]
    under, under_levels = steps[missed] - 1, levels[missed]
    low, high = Fraction(0), Fraction(2**limits.ACTIVATION_BITS + 1)
    shift = 0
    while low < high and shift <= _MOST_SHIFT:
        multiplier = floor(low * 2**shift) + 1
        if multiplier >= high * 2**shift:
            shift += 1
            continue
        if multiplier.bit_length() + inputs.bits > 62:
            break
        needed = (on_levels << shift) - multiplier * on
        room = (under_levels << shift) - multiplier * under
        i, j = needed.argmax(), room.argmin()
        if needed[i] < room[j]:
            return multiplier, int(needed[i]), shift
        run, rise = int(under[j] - on[i]), int(under_levels[j] - on_levels[i])
        if not run:
            break
        low, high = (low, Fraction(rise, run)) if run > 0 else (Fraction(rise, run), high)
    return None
