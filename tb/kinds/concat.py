"""Inputs of any lengths and types, taking turns or side by side."""

from functools import partial

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR
from popcheck.model.layers.concat import Concat
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.model.synthetic import random_matvec as matvec
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.statement import Codes, Statement, widened
from popcheck.tb.kinds.base import INT2, INT3, UINT2, Corner, Corners, MovingKind, Rng, unit_of
from popcheck.tb.stimulus.draft import Draft


class ConcatKind(MovingKind[Concat]):
    odds = 2

    def stated(self, statement: Statement, *rows: Codes) -> Codes:
        given = zip(rows, self.layer.in_types, strict=True)
        return np.concatenate([widened(x, dtype, self.layer.out_type) for x, dtype in given])

    @classmethod
    def example(cls, draft: Draft) -> None:
        if ends := draft.branches(draft.pick([2, 2, 3])):
            lengths, types = zip(*((tip.channels, tip.dtype) for tip in ends), strict=True)
            draft.add(Concat(lengths, types), *ends)

    @classmethod
    def corners(cls) -> Corners:
        def joined(cycles: int, rng: Rng) -> Corner:
            first, second = matvec(rng, 2, 4, INT2, UINT2), matvec(rng, 8, 4, INT2, UINT2, INT3)
            layers = first, second, Concat((2, 4, 8), (BIPOLAR, UINT2, INT3))
            reads = (INPUT,), (INPUT,), ("layer0", INPUT, "layer1")
            return Network(layers, reads=reads), Hardware(cycles)

        return {"concat_in_turn": partial(joined, 7), "concat_at_once": partial(joined, 2)}

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        layer = Concat((2, 1, 1), (BINARY,) * 3)
        return {
            "concat": Proof(unit_of(layer, Place(1)), ordered=True),
            "join": Proof(unit_of(layer, Place(4)), ordered=True),
        }
