"""What a part must compute, as gates over one row of its inputs.

Each kind of layer states its own mathematics here. A long sum is not built: it is one word of new
variables, which the RTL's side shares once its own sum is shown to have the same terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popcheck.model.datatypes import BINARY, TERNARY, Array, DataType, Ints
from popcheck.tb.formal.prover.gates import FALSE, Bits, assigned, in_pairs
from popcheck.tb.formal.prover.words import Words, constant, integer, recoded, resized

Codes = Array  # values x bits, of literals


@dataclass(frozen=True)
class Boxes:
    """Where a kind of layer keeps its arithmetic, and the types that it multiplies."""

    products: tuple[str, ...] = ()  # modules whose `dot` + `carry` is `inputs` times `weights`
    adders: tuple[str, ...] = ()  # modules whose `sum` is `base` + `more` + `carry`
    adding: tuple[str, ...] = ()  # modules in which each `+` is a box
    in_type: DataType = TERNARY
    weight_type: DataType = TERNARY
    agreements: bool = False  # a product is 1 if the signs are the same, and otherwise 0

    @property
    def lane_type(self) -> DataType:
        """Of an input, as the products take it."""
        return TERNARY if self.in_type.bipolar and not self.agreements else self.in_type


@dataclass(frozen=True, eq=False)
class Total:
    """A word that stands for `offset + factors @ x`, where a bipolar x counts as 0 or 1."""

    factors: Ints
    offset: int
    dtype: DataType  # holds it for all legal inputs
    bits: Bits


class Statement:
    def __init__(
        self, gates: Words, given: dict[str, tuple[int, DataType]], with_totals: bool = True
    ) -> None:
        self._with_totals = with_totals
        self.gates, self.types = gates, {name: dtype for name, (_, dtype) in given.items()}
        self.inputs: dict[str, Codes] = {
            name: np.array(gates.variables(count * dtype.bits)).reshape(count, -1)
            for name, (count, dtype) in given.items()
        }
        # Sums are over the first tensor.
        self.summed, self.summed_type = (
            next(iter(self.inputs.values())),
            next(iter(self.types.values())),
        )
        self.totals: dict[int, Total] = {}  # by the node of each bit
        self._by_terms: dict[tuple[bytes, int], Total] = {}

    def positions(self, codes: Codes) -> Ints | None:
        """Where these values lie in the first tensor, if they all do."""
        at = np.clip(
            (codes[:, -1] - self.summed[0, 0]) // (2 * self.summed.shape[1]),
            0,
            len(self.summed) - 1,
        )
        return at if np.array_equal(self.summed[at], codes) else None

    def total(self, factors: Ints, offset: int) -> Total:
        if (key := (factors.tobytes(), offset)) not in self._by_terms:
            dtype = DataType(*self.span(factors, offset))
            made = self._by_terms[key] = Total(
                factors, offset, dtype, self.gates.variables(dtype.bits)
            )
            self.totals |= assigned(made.bits, [made] * dtype.bits)
        return self._by_terms[key]

    def span(self, factors: Ints, offset: int) -> tuple[int, int]:
        """The least and the greatest that such a sum can be."""
        ends = np.outer(factors, (self._counted.lo, self._counted.hi))
        return offset + int(ends.min(axis=1).sum()), offset + int(ends.max(axis=1).sum())

    @cached_property
    def _counted(self) -> DataType:
        return BINARY if self.summed_type.bipolar else self.summed_type

    def sums(
        self, weights: Ints, x: Codes, dtype: DataType, out: DataType, agreements: bool = False
    ) -> list[Bits]:
        """Each row of `weights` times `x`; or with `agreements`, the signs that are the same."""
        factors, offsets = linear(weights, dtype, agreements)
        if not self._with_totals or (at := self.positions(x)) is None:
            counted = BINARY if dtype.bipolar else dtype
            return [
                self.added(f, int(o), x, counted, out.bits)
                for f, o in zip(factors, offsets, strict=True)
            ]
        found = []
        for row, offset in zip(factors, offsets.tolist(), strict=True):
            spread = np.zeros(len(self.summed), np.int64)
            np.add.at(spread, at, row)
            total = self.total(spread, offset)
            found.append(resized(total.bits, out.bits, total.dtype.signed))
        return found

    def spelt_out(self, total: Total) -> Bits:
        """That sum as adders."""
        return self.added(total.factors, total.offset, self.summed, self._counted, total.dtype.bits)

    def added(self, factors: Ints, offset: int, x: Codes, dtype: DataType, width: int) -> Bits:
        gates, terms = self.gates, []
        for factor, code in zip(factors.tolist(), x.tolist(), strict=True):
            if factor < 0:  # -v is ~v + 1, and unsigned it is also ~v - (2 ** bits - 1)
                offset += -factor if dtype.signed else factor * (2**dtype.bits - 1)
            value = integer([bit ^ (factor < 0) for bit in code], dtype, width)
            terms += [gates.multiply(value, constant(abs(factor), width))] if factor else []
        return gates.add(in_pairs(gates.add, terms or [[FALSE] * width]), constant(offset, width))

    def legal(self, nodes: Sequence[int]) -> int:
        """Whether each input or total that has a bit among these nodes is in its range."""
        totals = dict.fromkeys(self.totals[node] for node in nodes if node in self.totals)
        words = [(total.bits, total.dtype) for total in totals]
        literals = 2 * np.array(nodes, np.int64)
        for name, codes in self.inputs.items():
            if (dtype := self.types[name]).steps + 1 < 2**dtype.bits:
                words += [
                    (code, dtype) for code in codes[np.isin(codes, literals).any(axis=1)].tolist()
                ]
        return self.gates.all_of(self.gates.is_legal(code, dtype) for code, dtype in words)


def linear(weights: Ints, dtype: DataType, agreements: bool) -> tuple[Ints, Ints]:
    """For each row of weights, the factors and the offset of a `Total`."""
    weights = weights.astype(np.int64)
    if agreements:
        return weights, (weights < 0).sum(axis=-1)
    if dtype.bipolar:
        return 2 * weights, -weights.sum(axis=-1)
    return weights, np.zeros(weights.shape[:-1], np.int64)


def widened(codes: Codes, dtype: DataType, wider: DataType) -> Codes:
    """The same values, in the code of a type that holds them all."""
    if dtype.codes_like(wider):
        return codes
    return np.array([recoded(code, dtype, wider) for code in codes.tolist()])


def constants(values: Ints, dtype: DataType) -> Codes:
    return np.array([constant(code, dtype.bits) for code in dtype.encode(values).tolist()])
