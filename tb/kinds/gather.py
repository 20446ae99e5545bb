"""Rows that tell every position from every other."""

from collections.abc import Iterator

import numpy as np

from popcheck.model.datatypes import BINARY, DataType, Ints, to_bits
from popcheck.model.layers.gather import Gather
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.kinds.base import INT3, UINT2, Corners, MovingKind, Rng, at_rate, unit_of
from popcheck.tb.stimulus.draft import Draft


class GatherKind(MovingKind[Gather]):
    odds = 2

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        """A row for each bit of a position, and its opposite."""
        length, kind = self.layer.in_len, self.layer.in_type
        bits = to_bits(np.arange(length)[:, None], DataType(0, length - 1)).T
        yield np.where(np.vstack([bits, 1 - bits]), kind.hi, kind.lo).astype(kind.storage)

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        return f"part {index[0]}: bit {index[1]} of its place", self.layer.in_type.steps > 0

    def stated(self, statement: Statement, *rows: Codes) -> Codes:
        return rows[0][self.layer.positions]

    @classmethod
    def example(cls, draft: Draft) -> None:
        """An upsampling, or any choice of each pixel's channels."""
        tip, (height, width, channels) = draft.tip, draft.tip.shape
        if not draft.nesting and 1 < height * width <= 12 and draft.maybe():
            down, across = draft.between(1, 2), draft.between(1, 3)
            line = np.arange(width * channels).reshape(width, channels).repeat(across, axis=0)
            layer = Gather(np.tile(line.ravel(), down), width * channels, tip.dtype)
            draft.add(layer, pixels=(height * down, width * across))
            return
        run = draft.pick(divisors(channels)[:3])
        starts = run * draft.rng.integers(channels // run, size=(draft.between(1, 12), 1))
        draft.add(Gather((starts + np.arange(run)).ravel(), channels, tip.dtype))

    @classmethod
    def corners(cls) -> Corners:
        upsampled = np.tile(np.arange(6).reshape(3, 2).repeat(2, axis=0).ravel(), 2)
        return {
            "gather_runs": lambda rng: at_rate(12, Gather(upsampled, 6, INT3)),
            "gather_parts": lambda rng: at_rate(5, Gather(rng.permutation(15)[:9], 15, UINT2)),
            "gather_one_beat": lambda rng: at_rate(1, Gather(np.array([1, 0]), 2, UINT2)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        return {"gather": Proof(unit_of(Gather(np.array([1, 0, 1]), 2, BINARY), Place(1)))}
