"""Each mix of the operands' ends, and the sums near each power of two."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, Bools, Ints
from popcheck.model.layers.add import Add
from popcheck.model.layers.threshold import Threshold
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.model.synthetic import random_matvec as matvec
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import FALSE, Bits
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.formal.prover.words import constant, integer
from popcheck.tb.kinds.base import (
    INT2,
    INT3,
    UINT3,
    Corner,
    Corners,
    Hits,
    Kind,
    Rng,
    ends_of,
    unit_of,
)
from popcheck.tb.kinds.threshold import steps
from popcheck.tb.stimulus.draft import NARROW_TYPES, Draft
from popcheck.tb.stimulus.frames import near_powers_of_two

CORNERS = "operand corners"
_MOST_MIXED = 6  # inputs; any further ones repeat the ends of those


class AddKind(Kind[Add]):
    odds = 2

    @cached_property
    def _corners(self) -> Ints:
        """Rows that hold each input at one end or the other."""
        layer, inputs = self.layer, len(self.layer.in_types)
        sides = np.array(
            [np.resize(s, inputs) for s in product((0, 1), repeat=min(inputs, _MOST_MIXED))]
        )
        least, most = ends_of(layer.operands)
        return np.asarray(np.where(np.repeat(sides, layer.out_len, axis=1), most, least))

    def bins(self) -> dict[str, Bools]:
        return {CORNERS: np.ones((len(self._corners), self.layer.out_len), bool)}

    def see(self, hit: Hits, *rows: Ints) -> None:
        for reached, corner in zip(hit[CORNERS], self._corners, strict=True):
            same = (np.hstack(rows) == corner).reshape(len(rows[0]), len(rows), -1)
            reached |= same.all(axis=1).any(axis=0)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        yield self._corners.astype(seen.dtype)
        parts = [
            rng.choice(
                dtype.values if dtype.bipolar else near_powers_of_two(dtype.lo, dtype.hi),
                (len(seen), length),
            )
            for length, dtype in self.layer.operands
        ]
        yield np.hstack(parts).astype(seen.dtype)

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer, gates, width = self.layer, statement.gates, self.layer.out_type.bits
        sums = [[FALSE] * width] * layer.out_len
        for x, dtype, factors in zip(rows, layer.in_types, layer.factors.tolist(), strict=True):
            for at, (code, factor) in enumerate(zip(x.tolist(), factors, strict=True)):
                term = gates.multiply(integer(code, dtype, width), constant(abs(factor), width))
                sums[at] = (gates.subtract if factor < 0 else gates.add)(sums[at], term)
        return sums

    @classmethod
    def example(cls, draft: Draft) -> None:
        ends = draft.branches(draft.pick([2, 2, 2, 3]))
        for at, tip in enumerate(ends):
            draft.tip = tip
            if tip.dtype.bits > 16:
                draft.example(Threshold)
            if (tip := draft.tip).channels != (channels := ends[0].channels):
                out = draft.pick(NARROW_TYPES)
                draft.add(matvec(draft.rng, channels, tip.channels, TERNARY, tip.dtype, out))
            ends[at] = draft.tip
        if ends:
            factors = draft.rng.choice([1, 1, 1, -1, 2, -3], (len(ends), draft.pick([1, channels])))
            factors = np.broadcast_to(factors, (len(ends), channels))
            draft.add(Add(factors, tuple(tip.dtype for tip in ends)), *ends)

    @classmethod
    def corners(cls) -> Corners:
        def residual(rng: Rng) -> Corner:
            layers = (
                matvec(rng, 5, 5, INT2, INT3, BIPOLAR),
                Add(np.ones((2, 5), int), (INT3, BIPOLAR)),
            )
            network = Network(layers, reads=((INPUT,), (INPUT, "layer0")))
            return network, Hardware(folds={0: Fold(1, 5, pipeline=4)})

        def by_channel(rng: Rng) -> Corner:
            factors = rng.permutation([*range(-7, 0), *range(1, 9)]).reshape(3, 5)
            layers = steps(rng, 5, UINT3, INT2, False), Add(factors, (UINT3, INT2, UINT3))
            return Network(layers, reads=((INPUT,), (INPUT, "layer0", INPUT))), Hardware(3)

        return {"add_residual": residual, "add_by_channel": by_channel}

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        layer = Add(np.array([[1, 2, 1], [-1, 1, 1]]), (BINARY, BIPOLAR))
        return {"add": Proof(unit_of(layer, Place(2)))}
