"""The packings that a stream may have, given its ports' widths and what `dut.toml` says."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from popcheck.model import limits
from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.streams import Stream
from popcheck.tb.sim.packing import Packing
from popcheck.tb.targets.foreign.settings import Lanes


def stated(pins: Lanes, stream: Stream, bits: int, gives: bool) -> Packing:
    """With the defaults for all that `pins` leave open. The design `gives` or takes the values."""
    lane = DataType.parse(pins.type) if pins.type else stream.dtype
    packing = _packing(pins, stream, lane, pins.pitch or lane.bits, bits, gives)
    if packing.pitch < lane.bits:
        raise InputError(f"`pitch` is {packing.pitch}, but {lane} needs {lane.bits} bits")
    if packing.span > bits:
        raise InputError(
            f"{', '.join(pins.data)} has {bits} bits, but {stream.lanes} lanes of {lane} need "
            f"{packing.span}; check `lanes` (or `pe` and `simd`), `type` and the parameters"
        )
    return packing


def with_lanes(whole: Stream, lanes: int) -> Stream:
    if lanes > whole.size:
        raise InputError(f"{lanes} lanes are more than the {whole.size} values of a frame")
    return replace(whole, lanes=lanes, length=whole.size if lanes > whole.length else whole.length)


def possible(
    pins: Lanes,
    whole: Stream,
    bits: int,
    lanes: int | None,
    seen: DataType | None,
    alone: Literal["whole", "tight", "any"] = "tight",
) -> list[Packing]:
    """Those that fill the port, but for padding to whole bytes. The likeliest comes first.

    `seen` spans some of the values that the design gives, and is None for an input. A number that
    is `alone` in its beat has the `whole` port, or may have its own `tight` type, or `any` width.
    """
    values, found = whole.dtype, []
    counts = {*divisors(whole.length), *(n for n in divisors(whole.size) if n > whole.length)}
    even = sorted(counts, reverse=True)
    # Lanes that do not divide a vector leave padding in its last beat.
    uneven = [n for n in range(min(bits, whole.length), 1, -1) if n not in counts and bits % n == 0]
    for count in [lanes] if lanes else [n for n in [*even, *uneven] if n <= bits]:
        for lane, pitch in _codings(pins, values, seen, count, bits, alone == "any"):
            spare = bits - count * pitch
            padded = 0 < spare < 8 and bits % 8 == 0 and not pins.data[1:]
            if seen and count == 1 and not (pins.type or values.bipolar):
                # Padding an unsigned number with zeros leaves it the same.
                padded &= (alone == "tight" and values.signed) or alone == "any"
            if pitch >= lane.bits and (spare == 0 or padded):
                found.append(
                    _packing(pins, with_lanes(whole, count), lane, pitch, bits, bool(seen))
                )

    def doubt(packing: Packing) -> tuple[bool, bool, bool]:
        # Of two that fit what was seen of one value, the wider leaves fewer bits unchecked.
        likely = bits if seen and packing.stream.lanes == 1 else values.bits
        overflows = seen is not None and not values.bipolar and packing.lane.bits < seen.bits
        return overflows, not packing.stream.dense, packing.pitch != likely

    return sorted(dict.fromkeys(found), key=doubt)


def _codings(
    pins: Lanes, values: DataType, seen: DataType | None, lanes: int, bits: int, odd: bool
) -> Iterator[tuple[DataType, int]]:
    """Each type and pitch that a lane may have."""
    widest = bits // lanes
    if pins.type:
        lane = DataType.parse(pins.type)
        yield from (
            (lane, pitch)
            for pitch in ([pins.pitch] if pins.pitch else [widest, lane.bits])
            if pitch == lane.bits or pins.pitch or bits % lanes == 0
        )
        return
    pitches = [widest] if bits % lanes == 0 else []
    if seen and (lanes > 1 or odd):
        pitches = list(range(widest, max(widest - 8, 0), -1))
    for pitch in [pins.pitch] if pins.pitch else pitches:
        signed = (seen or values).lo < 0 or (values.signed and values.bits < limits.VALUE_BITS)
        # An output that its lanes fill may be too narrow, which is for the bench to show.
        least = 1 if seen and lanes * pitch == bits else (seen or values).bits
        if max(least, 1 + values.bipolar) <= pitch < limits.VALUE_BITS:
            lane = DataType.of(pitch, signed)
            yield values if lane.codes_like(values) else lane, pitch
            if values.bipolar:  # one bit in a wider lane
                yield values, pitch
    yield values, pins.pitch or values.bits


def _packing(
    pins: Lanes, stream: Stream, lane: DataType, pitch: int, bits: int, gives: bool
) -> Packing:
    values = stream.dtype
    # An output may be narrower than the model's worst case: its values will show if it overflows.
    holds = (gives and not values.bipolar) or (lane.lo <= values.lo and values.hi <= lane.hi)
    if not holds or lane.bipolar > values.bipolar:
        raise InputError(f"`type` {lane} cannot carry {values} values")
    if gives and lane != values:
        # Every bit of a lane is compared, and no expected value is cut down to fit.
        stream = replace(stream, dtype=DataType(min(lane.lo, values.lo), max(lane.hi, values.hi)))
    last = not gives and bool(getattr(pins, "last", None))
    return Packing(stream, lane, pitch, bits, pins.first_lane == "high", last)
