"""Both sides of every step, of some that saturation hides, and the ends of the input's range."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import Bools, DataType, Ints
from popcheck.model.layers.requantize import Requantize
from popcheck.model.nodes import batches
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.units.base import Place
from popcheck.rtl.units.requantize import stored_types
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.formal.prover.words import constant, integer, resized
from popcheck.tb.kinds.base import (
    BOTH_ENDS,
    INT2,
    INT3,
    UINT2,
    UINT3,
    UINT4,
    Corners,
    Hits,
    Kind,
    Rng,
    at_rate,
    ends_of,
    flipped,
    unit_of,
)
from popcheck.tb.kinds.threshold import BELOW, ON, met, powers_of_two
from popcheck.tb.stimulus.draft import TYPES, Draft
from popcheck.tb.stimulus.frames import near_powers_of_two

_SPREAD = 256  # steps, where there are more than any activation has


class RequantizeKind(Kind[Requantize]):
    odds = 2

    @cached_property
    def _steps(self) -> Ints:
        """Channels x steps: the first input past each. Those out of range are held to it."""
        layer, (least, most) = self.layer, self.layer.ends
        count = most - least if most - least < 2**limits.ACTIVATION_BITS else _SPREAD
        reach = layer.sum_type.lo >> layer.shift, (layer.sum_type.hi >> layer.shift) + 1
        hidden = [least - 1, least, most + 1, most + 2, *near_powers_of_two(*reach)]
        inside = np.linspace(least + 1, most, count).astype(np.int64)
        levels = np.unique(np.clip(np.concatenate([inside, hidden]), *reach))
        short, slope = (levels << layer.shift) - layer.offsets[:, None], layer.multipliers[:, None]
        short += 0 if layer.parity is None else (levels ^ layer.parity) & 1
        found = (short - (slope > 0)) // np.where(slope, slope, 1) + 1
        return np.asarray(np.clip(found, layer.in_type.lo, layer.in_type.hi + 1))

    def bins(self) -> dict[str, Bools]:
        kind = self.layer.in_type
        inside = (self._steps > kind.lo) & (self._steps <= kind.hi)
        return {BELOW: inside, ON: inside, BOTH_ENDS: np.ones((2, self.layer.in_len), bool)}

    def see(self, hit: Hits, x: Ints) -> None:
        met(hit[BELOW], self._steps - 1, x)
        met(hit[ON], self._steps, x)
        hit[BOTH_ENDS][:] |= (x[:, None] == ends_of(self.layer.operands)).any(axis=0)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        kind = self.layer.in_type
        for steps in batches(self._steps.T, self.layer.in_len):
            yield np.clip(np.vstack([steps - 1, steps]), kind.lo, kind.hi).astype(kind.storage)
        yield powers_of_two(kind, self.layer.in_len)

    def directed_rows(self) -> int:
        return 2 * len(self._steps.T)

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        """Two lines that agree at both ends of each level agree everywhere."""
        layer, (factors, sums), (channel, bit) = self.layer, stored_types(self.layer), index
        old = new = int(layer.multipliers[channel]), int(layer.offsets[channel])
        if bit < factors.bits:
            new = flipped(old[0], bit, factors), old[1]
        else:
            new = old[0], flipped(old[1], bit - factors.bits, sums)
        steps, kind = self._steps[channel], layer.in_type
        x = np.clip([kind.lo, *steps - 1, *steps, kind.hi], kind.lo, kind.hi)
        before, after = (
            layer.levels(sums.decode((x * m + b) % 2**sums.bits).astype(np.int64))
            for m, b in (old, new)
        )
        return f"channel {channel}: {old} => {new}", bool(np.any(before != after))

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer, gates, wide, found = self.layer, statement.gates, stored_types(self.layer)[1], []
        width, (least, most) = wide.bits, (constant(end, wide.bits) for end in layer.ends)
        for code, factor, offset in zip(
            rows[0].tolist(), layer.multipliers, layer.offsets, strict=True
        ):
            product = gates.multiply(integer(code, layer.in_type, width), constant(factor, width))
            total = gates.add(product, constant(offset, width))
            if layer.parity is not None:
                lowers = total[min(layer.shift, width - 1)] ^ layer.parity
                total = gates.choose(lowers, total, gates.subtract(total, constant(1, width)))
            level = resized(total[min(layer.shift, width - 1) :], width, signed=True)
            held = gates.choose(gates.exceeds(level, most, wide), level, most)
            held = gates.choose(gates.exceeds(least, level, wide), held, least)
            found.append(held[: layer.out_type.bits])
        return found

    @classmethod
    def example(cls, draft: Draft) -> None:
        tip, out = draft.tip, draft.pick([each for each in TYPES if not each.bipolar])
        if tip.dtype.bipolar or tip.dtype.bits > 24:
            return
        shift, rows = draft.between(0, 12), tip.rows.astype(np.int64)
        slopes = draft.rng.uniform(-1, 3, tip.channels) * out.steps / (np.ptp(rows, axis=0) + 1)
        multipliers = np.ceil(slopes * 2**shift).astype(np.int64)
        offsets = ((out.lo + out.hi) << shift) // 2 - multipliers * draft.rng.choice(rows)
        ends = out.lo + (out.steps > 2 and draft.maybe(0.3)), out.hi
        draft.add(
            Requantize(multipliers, offsets, shift, ends, tip.dtype, out, draft.pick([None, 0, 1]))
        )

    @classmethod
    def corners(cls) -> Corners:
        wide = DataType.of(5, signed=True)
        lines = np.array([[3, -5, 1, 7, -2], [2, 9, -3, 0, 5]])
        return {
            "requantize_signed": lambda rng: at_rate(
                3, Requantize(lines[0], lines[1], 2, (-3, 2), wide, INT3, 0)
            ),
            "requantize_unsigned": lambda rng: at_rate(
                1, Requantize(lines[0], lines[1], 1, (1, 6), UINT4, UINT3)
            ),
            "requantize_odd": lambda rng: at_rate(
                5, Requantize(lines[0], lines[1], 3, (0, 7), UINT4, UINT3, 1)
            ),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        layer = Requantize(np.array([1, -1, 3]), np.array([2, 1, 0]), 1, (0, 2), INT2, UINT2)
        return {"requantize": Proof(unit_of(layer, Place(2)))}
