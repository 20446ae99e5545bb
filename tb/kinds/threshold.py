"""Both sides of every threshold, and the values near each power of two."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import BINARY, Array, Bools, DataType, Ints
from popcheck.model.layers.threshold import Threshold
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.kinds.base import INT2, INT3, Corners, Hits, Kind, Rng, at_rate, flipped, unit_of
from popcheck.tb.stimulus.draft import NARROW_TYPES, Draft
from popcheck.tb.stimulus.frames import near_powers_of_two

BELOW, ON, ABOVE = "just below a threshold", "on a threshold", "above a threshold"


class ThresholdKind(Kind[Threshold]):
    @cached_property
    def _below(self) -> Array:
        kind = self.layer.in_type
        return np.clip(self.layer.values.astype(np.int64) - 1, kind.lo, kind.hi)

    def bins(self) -> dict[str, Bools]:
        values, most = self.layer.values, self.layer.in_type.hi
        return {BELOW: self._below < values, ON: values <= most, ABOVE: values < most}

    def see(self, hit: Hits, x: Ints) -> None:
        see_thresholds(hit, self.layer, self._below, x)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        layer, kind = self.layer, self.layer.in_type
        sides = np.concatenate([self._below.T, np.minimum(layer.values.T, kind.hi, dtype=np.int64)])
        yield sides.astype(kind.storage)
        powers = near_powers_of_two(kind.lo, kind.hi).astype(kind.storage)
        yield np.repeat(powers[:, None], layer.in_len, axis=1)

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        return flip_threshold(self.layer, *index, sums=None)

    @classmethod
    def example(cls, draft: Draft) -> None:
        if not (tip := draft.tip).dtype.bipolar:
            out = draft.pick(NARROW_TYPES)
            values = draft.rng.choice(tip.rows, out.steps).T
            draft.add(Threshold(values, tip.dtype, out, draft.rng.random(tip.channels) < 0.1))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "signedsteps": lambda rng: at_rate(3, steps(rng, 5, INT3, INT2, True)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        layer = Threshold(np.array([[0], [1], [-1]]), INT2, BINARY, np.array([False, True, False]))
        return {"threshold": Proof(unit_of(layer, Place(2)))}


def steps(rng: Rng, channels: int, given: DataType, out: DataType, falling: bool) -> Threshold:
    values = rng.integers(given.lo, given.hi + 2, (channels, out.steps))
    return Threshold(values, given, out, falling & (np.arange(channels) % 2 == 0))


def see_thresholds(hit: Hits, layer: Threshold, below: Array, x: Ints) -> None:
    """`below` holds the nearest value under each threshold that can occur."""
    hit[ABOVE][:] |= x.max(axis=0)[:, None] > layer.values
    for group, wanted in ((BELOW, below), (ON, layer.values)):
        for step in np.flatnonzero(~hit[group].all(axis=0)):
            hit[group][:, step] |= (x == wanted[:, step]).any(axis=0)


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
