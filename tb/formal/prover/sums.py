"""Read a chain of proved boxes as one sum of inputs, each times a constant."""

from collections.abc import Callable
from typing import Any

import numpy as np

from popcheck.model.datatypes import DataType, Ints, from_bits
from popcheck.tb.formal.prover.circuit import BoxLogic
from popcheck.tb.formal.prover.gates import FALSE, TRUE, Bits, assigned
from popcheck.tb.formal.prover.solvers import plainest
from popcheck.tb.formal.prover.statement import Boxes, Statement, linear
from popcheck.tb.formal.prover.terms import Application, TermGraph
from popcheck.tb.formal.prover.words import integer, number, resized

Linear = tuple[Ints, int]  # the factors and the offset of a `Total`


class SumReader:
    def __init__(
        self,
        terms: TermGraph,
        statement: Statement,
        boxes: Boxes,
        holds: Callable[[BoxLogic], bool],
    ) -> None:
        self._terms, self._statement, self._boxes, self._holds = terms, statement, boxes, holds
        self._expanded: dict[int, int] = {}

    def with_totals(self, literals: Bits) -> Bits:
        """The same functions, with the statement's own words in place of the adders' outputs."""
        gates, applications = self._terms.gates, self._terms.applications
        given: dict[int, int] = {}
        leaves = gates.support(literals) if applications else []
        for each in dict.fromkeys(applications[node] for node in leaves if node in applications):
            if "sum" in each.function.outputs and (found := self._sum(each.outputs)):
                total = self._statement.total(*found)
                word = resized(total.bits, len(each.outputs), total.dtype.signed)
                given |= {
                    bit >> 1: new for bit, new in zip(each.outputs, word, strict=True) if bit > TRUE
                }
        return gates.copy(gates, literals, given) if given else literals

    def spelt_out(self, literals: Bits) -> Bits:
        """The same functions, with no box or total left in them."""
        gates, known = self._terms.gates, self._expanded
        for node in gates.support(literals):
            if node in known:
                continue
            if total := self._statement.totals.get(node):
                known |= assigned(total.bits, self._statement.spelt_out(total))
            elif each := self._terms.applications.get(node):
                given = assigned(each.function.variables, self.spelt_out(each.inputs.tolist()))
                outputs = gates.copy(each.function.gates, each.function.results, given)
                known |= assigned(each.outputs, outputs) | {0: FALSE}
        return gates.copy(gates, literals, known) if known else literals

    def _plainly(self, literals: Ints) -> Ints:
        """With a variable or a constant in the place of any logic that comes to no more."""
        gates = self._terms.gates
        return np.array(
            [plainest(gates, bit) if gates.fanins[bit >> 1] else bit for bit in literals.tolist()]
        )

    def _sum(self, word: Bits) -> Linear | None:
        """What `word` equals, modulo 2 ** its width."""
        factors, offset = np.zeros(len(self._statement.summed), np.int64), 0
        pending = [(word, FALSE)]  # each is a word and a carry to add to it
        while pending:
            bits, carry = pending.pop()
            each = self._terms.applications.get(next((b for b in bits if b > TRUE), 0) >> 1)
            if (value := number(bits)) is not None and carry <= TRUE:
                offset += value - (bits[-1] << len(bits)) + carry
            elif not each:
                at = self._position(np.array([bits]), self._statement.summed_type)
                if at is None or carry:
                    return None
                factor, more = linear(np.ones(1, int), self._statement.summed_type, False)
                factors[at] += factor
                offset += int(more)
            elif not self._holds(each.function):
                return None
            elif "sum" in each.function.outputs and bits == each.outputs and not carry:
                ports = _by_port(each.function.inputs, self._plainly(each.inputs).tolist())
                pending += [(ports["base"], FALSE), (ports["more"], ports.get("carry", [FALSE])[0])]
            elif "dot" in each.function.outputs and (found := self._products(each, bits, carry)):
                factors += found[0]
                offset += found[1]
            else:
                return None
        return factors, offset

    def _products(self, each: Application, bits: Bits, carry: int) -> Linear | None:
        """What `bits` + `carry` equals, if they are this box's outputs, extended without loss."""
        boxes, statement = self._boxes, self._statement
        ports, outputs = (
            _by_port(each.function.inputs, self._plainly(each.inputs)),
            _by_port(each.function.outputs, each.outputs),
        )
        lanes = ports["inputs"].reshape(-1, boxes.lane_type.bits)
        fixed = (lanes <= TRUE).all(axis=1)
        at = self._position(lanes[~fixed], boxes.in_type, code=boxes.agreements)
        if at is None or ports["weights"].max() > TRUE or outputs.get("carry", [FALSE]) != [carry]:
            return None
        weights = from_bits(ports["weights"], boxes.weight_type).astype(np.int64)
        values = from_bits(lanes[fixed].ravel(), boxes.lane_type).astype(np.int64)
        products = weights[fixed] * values
        factors = np.zeros(len(statement.summed), np.int64)
        own, offset = linear(weights[~fixed], boxes.in_type, boxes.agreements)
        np.add.at(factors, at, own)
        found = factors, int(offset + (products > 0 if boxes.agreements else products).sum())
        dot, (least, most) = outputs["dot"], statement.span(*found)
        # The box's contract is modular, so the sum must lie in the range that its word can spell.
        for signed in (False, True)[: 1 if carry else 2]:
            room = DataType.of(len(dot) + bool(carry), signed)
            fits = room.lo <= least and most <= room.hi
            if bits == resized(dot, len(bits), signed) and (fits or len(bits) <= len(dot)):
                return found
        return None

    def _position(self, words: Ints, dtype: DataType, code: bool = False) -> Ints | None:
        """Where each word lies among the inputs, if it is one: as an integer, or as its `code`."""
        summed = self._statement.summed
        if dtype != self._statement.summed_type or words.shape[1] < dtype.bits + (
            dtype.bipolar and not code
        ):
            return None
        codes = words[:, 1:2] ^ 1 if dtype.bipolar and not code else words[:, : dtype.bits]
        at = self._statement.positions(codes)
        if at is None or code:
            return at
        wanted = [integer(each, dtype, words.shape[1]) for each in summed[at].tolist()]
        return at if wanted == words.tolist() else None


def _by_port(ports: dict[str, Bits], flat: Any) -> dict[str, Any]:
    ends = np.cumsum([0, *map(len, ports.values())]).tolist()
    return {name: flat[start:end] for name, start, end in zip(ports, ends, ends[1:], strict=False)}
