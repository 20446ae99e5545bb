"""Every number of inputs at their greatest, from none to all."""

from collections.abc import Iterator

import numpy as np

from popcheck.model.datatypes import BINARY, Bools, DataType, Ints
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.numbers import divisors
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.kinds.base import UINT2, Corners, Hits, Kind, Rng, at_rate, ends_of, unit_of
from popcheck.tb.stimulus.draft import Draft

COUNTS = "count extremes"
_MOST_COUNTS = 257


class GroupSumKind(Kind[GroupSum]):
    def bins(self) -> dict[str, Bools]:
        return {COUNTS: np.ones((2, self.layer.groups), bool)}

    def see(self, hit: Hits, x: Ints) -> None:
        extremes = self.layer(ends_of(self.layer.operands))
        hit[COUNTS][:] |= (self.layer(x)[:, None] == extremes).any(axis=0)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        layer = self.layer
        yield ramp(layer.in_type, layer.groups, layer.size, rng).reshape(-1, layer.in_len)

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer, ones = self.layer, np.ones(self.layer.size, np.int64)
        groups = np.split(rows[0], layer.groups)
        return [statement.added(ones, 0, x, layer.in_type, layer.out_type.bits) for x in groups]

    @classmethod
    def example(cls, draft: Draft) -> None:
        if (tip := draft.tip).dtype.lo >= 0 and tip.dtype.bits <= 8:
            groups = draft.pick(divisors(tip.channels)[:3])
            draft.add(GroupSum(groups, tip.channels // groups, tip.dtype))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "count_bits": lambda rng: at_rate(1, GroupSum(2, 36, BINARY)),
            "count_column": lambda rng: at_rate(1, GroupSum(1, 31, BINARY)),
            "count_halves": lambda rng: at_rate(1, GroupSum(1, 33, BINARY)),  # each needs a top bit
            "count_twenty": lambda rng: at_rate(1, GroupSum(1, 20, BINARY)),
            "count_one": lambda rng: at_rate(1, GroupSum(2, 1, BINARY)),
            "count_values": lambda rng: at_rate(1, GroupSum(3, 3, UINT2)),
            "count_many_values": lambda rng: at_rate(1, GroupSum(1, 32, UINT2)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        return {"group_sum": Proof(unit_of(GroupSum(2, 3, BINARY), Place(6)))}


def ramp(kind: DataType, groups: int, size: int, rng: Rng) -> Ints:
    """Rows x groups x size, in which ever more values are at the greatest instead of the least."""
    counts = np.linspace(0, size, min(size + 1, _MOST_COUNTS)).round()
    high = np.tile(np.arange(size) < counts[:, None, None], (1, groups, 1))
    return np.where(rng.permuted(high, axis=2), kind.hi, kind.lo).astype(kind.storage)
