"""Each tap wins on its own."""

from collections.abc import Iterator

import numpy as np

from popcheck.model.datatypes import Bools, Ints
from popcheck.model.layers.pool import Pool
from popcheck.model.numbers import divisors
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.kinds.base import INT2, INT3, UINT2, Corners, Hits, Kind, Rng, at_rate, unit_of
from popcheck.tb.stimulus.draft import Draft

WINNERS = "winning positions"
_MOST_WINNERS = 1024


class PoolKind(Kind[Pool]):
    odds = 2

    def bins(self) -> dict[str, Bools]:
        tried = np.isin(np.arange(self.layer.taps), winners(self.layer.taps))
        return {WINNERS: np.tile(tried[:, None] & self._varies, (1, self.layer.channels))}

    @property
    def _varies(self) -> bool:
        return self.layer.in_type.steps > 0

    def see(self, hit: Hits, x: Ints) -> None:
        best = x.reshape(len(x), self.layer.taps, -1) == self.layer(x)[:, None]
        hit[WINNERS][:] |= (best & (best.sum(axis=1, keepdims=True) == 1)).any(axis=0)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        layer, kind = self.layer, self.layer.in_type
        for taps in np.array_split(tried := winners(layer.taps), -(-len(tried) // 16)):
            wins = (taps[:, None] == np.arange(layer.taps))[:, :, None] != layer.minimum
            yield np.where(wins, kind.hi, kind.lo).astype(kind.storage).reshape(len(taps), -1)

    def directed_rows(self) -> int:
        return len(winners(self.layer.taps))

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer, gates, found = self.layer, statement.gates, []
        for at, least in enumerate(np.asarray(layer.minimum).tolist()):
            best, *others = rows[0][at :: layer.channels].tolist()
            for code in others:
                best = gates.choose(gates.exceeds(code, best, layer.in_type) ^ least, best, code)
            found.append(best)
        return found

    @classmethod
    def example(cls, draft: Draft) -> None:
        taps = draft.pick(divisors(draft.tip.channels)[1:] or [1])
        channels = draft.tip.channels // taps
        draft.add(Pool(taps, channels, draft.tip.dtype, draft.rng.random(channels) < 0.3))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "pool_signed": lambda rng: at_rate(9, Pool(3, 6, INT3, np.arange(6) % 3 == 0)),
            "pool_unsigned": lambda rng: at_rate(2, Pool(2, 3, UINT2, np.arange(3) == 1)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        return {"pool": Proof(unit_of(Pool(2, 2, INT2, np.array([False, True])), Place(1)))}


def winners(count: int) -> Ints:
    """The positions that are tried as the best of `count`: all, or an even spread."""
    return np.linspace(0, count - 1, min(count, _MOST_WINNERS)).round().astype(np.int64)
