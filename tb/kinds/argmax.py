"""Each position wins on its own."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from popcheck.model.datatypes import Bools, Ints
from popcheck.model.layers.argmax import Argmax
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits, in_pairs
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.formal.prover.words import constant
from popcheck.tb.kinds.base import INT2, UINT2, UINT3, Corners, Hits, Kind, Rng, at_rate, unit_of
from popcheck.tb.kinds.pool import WINNERS, winners
from popcheck.tb.stimulus.draft import Draft


class ArgmaxKind(Kind[Argmax]):
    def bins(self) -> dict[str, Bools]:
        positions = winners(self.layer.in_len if self.layer.in_type.steps else 1)
        return {WINNERS: np.isin(np.arange(self.layer.in_len), positions)}

    def see(self, hit: Hits, x: Ints) -> None:
        hit[WINNERS][self.layer(x)] = True

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        length, kind = self.layer.in_len, self.layer.in_type
        wins = rng.permutation(winners(length))[:, None] == np.arange(length)
        yield np.where(wins, kind.hi, kind.lo).astype(kind.storage)

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        """Any bracketing finds the same one. That of the beats makes the proof short."""
        gates, width, lanes = statement.gates, self.layer.out_type.bits, self.fold.simd
        ranks = rows[0].copy()
        ranks[:, -1] ^= self.layer.in_type.signed  # they now compare as unsigned numbers

        def better(earlier: Bits, later: Bits) -> Bits:
            return gates.choose(gates.less(earlier[width:], later[width:]), earlier, later)

        def best_from(first: int) -> Bits:
            beat = enumerate(ranks[first : first + lanes].tolist())
            best: Bits = in_pairs(better, [constant(lane, width) + rank for lane, rank in beat])
            return gates.add(best[:width], constant(first, width)) + best[width:]

        return [reduce(better, map(best_from, range(0, len(ranks), lanes)))[:width]]

    @classmethod
    def example(cls, draft: Draft) -> None:
        if draft.tip.channels > 1:
            draft.add(Argmax(draft.tip.channels, draft.tip.dtype))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "argmax_signed": lambda rng: at_rate(3, Argmax(7, INT2)),
            "argmax_wide": lambda rng: at_rate(2, Argmax(13, UINT3)),
            "argmax_one_beat": lambda rng: at_rate(1, Argmax(5, UINT2)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        return {"argmax": Proof(unit_of(Argmax(3, INT2), Place(2)))}
