"""Every number of taps at their greatest, from none to all."""

from collections.abc import Iterator

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, Bools, Ints
from popcheck.model.layers.sum_pool import SumPool
from popcheck.model.numbers import divisors
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Boxes, Codes, Statement
from popcheck.tb.kinds.base import INT3, UINT2, Corners, Hits, Kind, Rng, at_rate, ends_of, unit_of
from popcheck.tb.kinds.group_sum import COUNTS, ramp
from popcheck.tb.stimulus.draft import Draft


class SumPoolKind(Kind[SumPool]):
    def bins(self) -> dict[str, Bools]:
        return {COUNTS: np.ones((2, self.layer.channels), bool)}

    def see(self, hit: Hits, x: Ints) -> None:
        extremes = self.layer(ends_of(self.layer.operands))
        hit[COUNTS][:] |= (self.layer(x)[:, None] == extremes).any(axis=0)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        layer = self.layer
        rows = ramp(layer.in_type, layer.channels, layer.taps, rng)
        yield rows.swapaxes(1, 2).reshape(len(rows), -1)

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer, ones = self.layer, np.ones((1, self.layer.taps), np.int64)
        channels = (rows[0][at :: layer.channels] for at in range(layer.channels))
        return [statement.sums(ones, x, layer.in_type, layer.out_type)[0] for x in channels]

    def boxes(self) -> Boxes:
        return Boxes(adding=("popcheck_sum_pool",))

    @classmethod
    def example(cls, draft: Draft) -> None:
        if (tip := draft.tip).dtype.bits <= 16:
            taps = draft.pick(divisors(tip.channels)[1:] or [1])
            draft.add(SumPool(taps, tip.channels // taps, tip.dtype))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "sum_pool_signed": lambda rng: at_rate(9, SumPool(3, 6, INT3)),
            "sum_pool_unsigned": lambda rng: at_rate(5, SumPool(5, 3, UINT2)),
            "sum_pool_bipolar": lambda rng: at_rate(4, SumPool(2, 2, BIPOLAR)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        return {"sum_pool": Proof(unit_of(SumPool(2, 2, BINARY), Place(1)))}
