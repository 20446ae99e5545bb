"""Find a multiplier, an offset and a shift that put every step where a `Threshold` has it."""

from fractions import Fraction
from math import floor

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.layers.requantize import Requantize
from popcheck.model.layers.threshold import Threshold

_MOST_SHIFT = 32


def as_requantizer(layer: Threshold) -> Requantize | None:
    """The same function for every input. None if some channel's steps are not evenly spaced.

    >>> found = as_requantizer(Threshold(np.array([[2, 6, 10]]), DataType(0, 15), DataType(0, 3)))
    >>> found.multipliers.tolist(), found.offsets.tolist(), found.shift
    ([1], [2], 2)
    """
    kind = layer.in_type
    ends = layer(np.repeat([[kind.lo], [kind.hi]], layer.in_len, axis=1))
    least, most, lines = int(ends.min()), int(ends.max()), []
    for values, falls in zip(
        layer.values.astype(np.int64), np.asarray(layer.descending), strict=True
    ):
        # A falling channel is a rising one of the negated input.
        inputs = DataType(-kind.hi, -kind.lo) if falls else kind
        steps = 1 - values[::-1] if falls else values
        line = _line(steps[least - layer.out_type.lo : most - layer.out_type.lo], least + 1, inputs)
        if line is None:
            return None
        lines.append((-line[0] if falls else line[0], *line[1:]))
    multipliers, offsets, shifts = np.array(lines, object).T
    shift = max(shifts)
    if max(np.abs([*multipliers << shift - shifts, *offsets << shift - shifts])) >= 2**62:
        return None
    scaled = ((each << shift - shifts).astype(np.int64) for each in (multipliers, offsets))
    try:
        return Requantize(*scaled, shift, (least, most), kind, layer.out_type, layer.origin)
    except InputError:  # too wide
        return None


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
