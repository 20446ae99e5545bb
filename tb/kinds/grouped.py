"""Each row's least and greatest sum, and the way from one to the other.

Every input is at both ends in those, so a change to any weight shows.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, Bools, DataType, Ints
from popcheck.model.layers.grouped import Grouped
from popcheck.model.numbers import divisors
from popcheck.rtl.generate.memory import Memory
from popcheck.rtl.units.base import Place
from popcheck.tb.formal.proof import Proof
from popcheck.tb.formal.prover.gates import Bits
from popcheck.tb.formal.prover.statement import Boxes, Codes, Statement
from popcheck.tb.kinds.base import (
    INT2,
    INT3,
    UINT2,
    UINT3,
    Corners,
    Hits,
    Kind,
    Rng,
    at_rate,
    flipped,
    unit_of,
)
from popcheck.tb.kinds.matvec import EXTREMES
from popcheck.tb.stimulus.draft import TYPES, Draft

_BETWEEN = 16  # windows between a row's two extremes


class GroupedKind(Kind[Grouped]):
    odds = 2

    @cached_property
    def _extreme_windows(self) -> Ints:
        """2 x rows x window: those that take that row of every group to its least and greatest."""
        kind, falls = self.layer.in_type, self.layer.weights.transpose(1, 2, 0, 3) < 0
        ends = np.where([falls, ~falls], kind.hi, kind.lo).astype(kind.storage)
        return ends.reshape(2, len(falls), -1)

    @cached_property
    def _extremes(self) -> Ints:
        sums = self.layer(self._extreme_windows.reshape(-1, self.layer.in_len))
        return np.array([sums.min(axis=0), sums.max(axis=0)])

    def bins(self) -> dict[str, Bools]:
        return {EXTREMES: np.ones(self._extremes.shape, bool)}

    def see(self, hit: Hits, x: Ints) -> None:
        hit[EXTREMES][:] |= (self.layer(x)[:, None] == self._extremes).any(axis=0)

    def directed(self, rng: Rng, seen: Ints) -> Iterator[Ints]:
        shares = np.linspace(0, 1, _BETWEEN + 2)[:, None]
        for least, most in self._extreme_windows.swapaxes(0, 1):
            yield np.where(rng.random((len(shares), len(least))) < shares, most, least)

    def directed_rows(self) -> int:
        return (_BETWEEN + 2) * len(self._extreme_windows[0])

    def flip(self, memory: Memory, index: tuple[int, ...]) -> tuple[str, bool]:
        layer, (row, column, bit) = self.layer, index
        old = int(layer.weights.reshape(layer.out_len, -1)[row, column])
        new = flipped(old, bit, layer.weight_type)
        return f"row {row}, column {column}: {old} => {new}", bool(
            layer.in_type.lo or layer.in_type.hi
        )

    def stated(self, statement: Statement, *rows: Codes) -> list[Bits]:
        layer, (groups, count, taps, width) = self.layer, self.layer.weights.shape
        windows = (
            rows[0]
            .reshape(taps, groups, width, -1)
            .swapaxes(0, 1)
            .reshape(groups, taps * width, -1)
        )
        return [
            code
            for weights, x in zip(layer.weights.reshape(groups, count, -1), windows, strict=True)
            for code in statement.sums(weights, x, layer.in_type, layer.out_type)
        ]

    def boxes(self) -> Boxes:
        types = self.layer.in_type, self.layer.weight_type
        return Boxes(("popcheck_dot",), (), ("popcheck_sum_pool",), *types)

    @classmethod
    def example(cls, draft: Draft) -> None:
        if (tip := draft.tip).dtype.bits <= 16:
            taps = draft.pick(divisors(tip.channels))
            groups = draft.pick(divisors(tip.channels // taps)[-3:])
            shape = groups, draft.pick([1, 1, 2, 3]), taps, tip.channels // taps // groups
            draft.add(_grouped(draft.rng, shape, draft.pick(TYPES), tip.dtype))

    @classmethod
    def corners(cls) -> Corners:
        return {
            "depthwise": lambda rng: at_rate(9, _grouped(rng, (6, 1, 3, 1), INT3, UINT2)),
            "grouped_parts": lambda rng: at_rate(30, _grouped(rng, (2, 3, 5, 6), INT2, INT3)),
            "grouped_whole": lambda rng: at_rate(2, _grouped(rng, (3, 2, 2, 2), UINT3, BIPOLAR)),
            "grouped_bipolar": lambda rng: at_rate(6, _grouped(rng, (2, 1, 3, 2), BIPOLAR, UINT3)),
        }

    @classmethod
    def proofs(cls) -> dict[str, Proof]:
        layer = _grouped(np.random.default_rng(0), (2, 1, 2, 2), BINARY, BINARY)
        return {f"grouped-{lanes}": Proof(unit_of(layer, Place(lanes))) for lanes in (1, 4)}


def _grouped(rng: Rng, shape: tuple[int, ...], weights: DataType, inputs: DataType) -> Grouped:
    return Grouped(weights.random(rng, shape), weights, inputs)
