"""Both sides of every threshold, and the values near each power of two."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import BINARY, Array, Bools, DataType, Ints
from popcheck.model.layers.threshold import MOST_COMPARATORS, Threshold
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Codes, Statement, constants
from popcheck.tb.kinds.base import INT2, INT3, Corners, Hits, Kind, Rng, at_rate, flipped, unit_of
from popcheck.tb.stimulus.draft import NARROW_TYPES, Draft
from popcheck.tb.stimulus.frames import near_powers_of_two

BELOW, ON, ABOVE = "just below a threshold", "on a threshold", "above a threshold"
UINT6, INT6 = DataType.of(6), DataType.of(6, signed=True)


class ThresholdKind(Kind[Threshold]):
    steered = (BELOW, ON)

    @cached_property
    def _below(self) -> Array:
        kind = self.layer.in_type
        return np.clip(self.layer.values.astype(np.int64) - 1, kind.lo, kind.hi)

    def bins(self) -> dict[str, Bools]:
        values, most = self.layer.values, self.layer.in_type.hi
        return {BELOW: self._below < values, ON: values <= most, ABOVE: values < most}

    def see(self, hit: Hits, x: Ints) -> None:
        see_thresholds(hit, self.layer, self._below, x)

    def compared(self, x: Ints) -> tuple[Threshold, Ints]:
        return self.layer, x

    def finders(self, hit: Hits, x: Ints) -> Ints:
        return find_thresholds(hit, self.layer, self._below, x)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        layer, kind = self.layer, self.layer.in_type
        sides = np.concatenate([self._below.T, np.minimum(layer.values.T, kind.hi, dtype=np.int64)])
        yield sides.astype(kind.storage)
        yield powers_of_two(kind, layer.in_len)

    def directed_rows(self) -> int:
        return 2 * self.layer.out_type.steps

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        if len(index) == 2:
            return flip_threshold(self.layer, *index, sums=None)
        # In a search, a threshold decides only the inputs that its neighbours above send to it.
        layer, kind, (channel, at, bit) = self.layer, self.layer.in_type, index
        half = 2 ** layer.out_type.steps.bit_length() // (2 * memory.bits().shape[1])
        values = [kind.lo, *layer.values[channel].tolist(), kind.hi + 1]
        low, old, high = (values[min((2 * at + n) * half, len(values) - 1)] for n in range(3))
        new = flipped(old, bit, layer.value_type)
        return f"channel {channel}: {old} => {new}", new > old < high or new < old > low

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        """The values are sorted, so the last that is reached settles the count."""
        layer, gates, found = self.layer, statement.gates, []
        levels = constants(layer.out_type.values, layer.out_type).tolist()
        for code, steps, falls in zip(
            rows[0].tolist(), layer.values.tolist(), np.asarray(layer.descending), strict=True
        ):
            level, *others = levels[::-1] if falls else levels
            for step, other in zip(steps, others, strict=True):
                level = gates.choose(gates.reaches(code, layer.in_type, step), level, other)
            found.append(level)
        return found

    @classmethod
    def example(cls, draft: Draft) -> None:
        if not (tip := draft.tip).dtype.bipolar:
            out = draft.pick([*NARROW_TYPES, DataType.of(5), DataType(-9, 9), DataType.of(8, True)])
            values = draft.rng.choice(tip.rows, out.steps).T
            draft.add(Threshold(values, tip.dtype, out, draft.rng.random(tip.channels) < 0.1))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "signedsteps": lambda rng: at_rate(3, steps(rng, 5, INT3, INT2, True)),
            "search_signed": lambda rng: at_rate(3, steps(rng, 5, INT6, DataType(-9, 9), True)),
            "search_deep": lambda rng: at_rate(1, steps(rng, 1, UINT6, DataType(0, 1024), False)),
            "search_unsigned": lambda rng: at_rate(1, steps(rng, 2, UINT6, DataType.of(5), False)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        layer = Threshold(np.array([[0], [1], [-1]]), INT2, BINARY, np.array([False, True, False]))
        wide = steps(np.random.default_rng(0), 2, BINARY, DataType(0, 16), True)
        return {
            "threshold": Proof(unit_of(layer, Place(2))),
            "search": Proof(unit_of(wide, Place(1))),
        }


def steps(rng: Rng, channels: int, given: DataType, out: DataType, falling: bool) -> Threshold:
    values = rng.integers(given.lo, given.hi + 2, (channels, out.steps))
    return Threshold(values, given, out, falling & (np.arange(channels) % 2 == 0))


def see_thresholds(hit: Hits, layer: Threshold, below: Array, x: Ints) -> None:
    """`below` holds the nearest value under each threshold that can occur."""
    hit[ABOVE][:] |= x.max(axis=0)[:, None] > layer.values
    met(hit[BELOW], below, x)
    met(hit[ON], layer.values, x)


def find_thresholds(hit: Hits, layer: Threshold, below: Array, x: Ints) -> Ints:
    """Rows of `x` that are the first just below some threshold, or on it."""
    rows = [np.zeros(0, np.int64)]
    for known, wanted in ((hit[BELOW], below), (hit[ON], layer.values)):
        for channel in np.flatnonzero(~known.all(axis=1)):
            rows.append(
                np.intersect1d(x[:, channel], wanted[channel, ~known[channel]], False, True)[1]
            )
    return np.concatenate(rows)


def met(hit: Bools, wanted: Array, x: Ints) -> None:
    """Mark those of each channel's `wanted` values that some row of `x` has."""
    if wanted.shape[1] > max(len(wanted), MOST_COMPARATORS):
        for channel in np.flatnonzero(~hit.all(axis=1)):
            hit[channel] |= np.isin(wanted[channel], x[:, channel])
        return
    for step in np.flatnonzero(~hit.all(axis=0)):
        hit[:, step] |= (x == wanted[:, step]).any(axis=0)


def powers_of_two(kind: DataType, channels: int) -> Ints:
    """A row for each value near one, and for the type's ends."""
    powers = near_powers_of_two(kind.lo, kind.hi).astype(kind.storage)
    return np.repeat(powers[:, None], channels, axis=1)


def flip_threshold(
    layer: Threshold, channel: int, at: int, *, sums: Array | None
) -> tuple[str, bool]:
    """`sums` are all that the channel can be given, if they are known."""
    values, (step, bit) = layer.values[channel], divmod(at, layer.value_type.bits)
    if step == len(values):
        seen = sums if sums is not None else np.array([layer.in_type.lo, layer.in_type.hi])
        alters = np.any(2 * np.searchsorted(values, seen, "right") != len(values))
        return f"channel {channel}: direction", bool(alters)
    old, new = int(values[step]), flipped(int(values[step]), bit, layer.value_type)
    what, low, high = f"channel {channel}: {old} => {new}", min(old, new), max(old, new)
    if sums is None:
        return what, low <= layer.in_type.hi and high > layer.in_type.lo
    return what, bool(np.any((low <= sums) & (sums < high)))
