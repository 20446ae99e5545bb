"""Show that what a part offers is what the model states, or find rows of input that say not."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from popcheck.model.datatypes import to_bits
from popcheck.rtl.generate.options import Fold
from popcheck.tb.formal.prover.circuit import Circuit, Function
from popcheck.tb.formal.prover.contracts import Boxes
from popcheck.tb.formal.prover.control import Control, Doubt
from popcheck.tb.formal.prover.dataflow import Dataflow, Offer
from popcheck.tb.formal.prover.gates import UNKNOWN, Bits, assigned, nodes_of
from popcheck.tb.formal.prover.parts import FIRST_BIT, Part
from popcheck.tb.formal.prover.samples import (
    Rows,
    columns,
    patterns,
    random_rows,
    rows_with,
    wakings,
)
from popcheck.tb.formal.prover.solvers import (
    LITTLE_ROOM,
    MUCH_ROOM,
    Diagrams,
    Sat,
    TooHard,
    by_diagrams,
    simulated,
)
from popcheck.tb.formal.prover.statement import Codes, Statement
from popcheck.tb.formal.prover.sums import Sums
from popcheck.tb.formal.prover.terms import Terms
from popcheck.tb.kinds.base import kind_of

_CONFLICTS = 300_000


def stated(part: Part, statement: Statement) -> dict[str, Codes]:
    """Every tensor of a row, as literals."""
    tensors = dict(statement.inputs)
    for node in part.nodes:
        operands = zip(node.inputs, node.layer.operands, strict=True)
        rows = (tensors[name].reshape(-1, length, dtype.bits) for name, (length, dtype) in operands)
        kind = kind_of(node.layer, Fold(simd=part.lanes.get(node.name, 1)))
        made = [kind.stated(statement, *row) for row in zip(*rows, strict=True)]
        tensors[node.name] = np.concatenate([np.asarray(each, np.int64) for each in made])
    return tensors


class ValueProof:
    def __init__(
        self, circuit: Circuit, control: Control, boxes: Boxes, holds: Callable[[Function], bool]
    ) -> None:
        self._control, self._part, terms = control, control.part, Terms()
        self._gates, self._statement = (
            terms.gates,
            Statement(terms.gates, self._part.given, len(self._part.nodes) == 1),
        )
        self._flow = Dataflow(circuit, control, terms, self._statement.inputs)
        self._sums = Sums(terms, self._statement, boxes, holds)
        self._rng = np.random.default_rng(0)

    def run(self) -> None:
        """Raises `Doubt` unless every value is proved."""
        part, offers = self._part, self._flow.offers()
        tensors = stated(part, self._statement)
        self._check_statement(tensors[part.result])
        wanted = {each: each.laid_out(tensors[part.result].ravel()) for each in part.outputs}
        doubts: dict[tuple[tuple[int, ...], tuple[int, ...]], tuple[Offer, int]] = {}
        for offer in offers:
            right = wanted[offer.channel][offer.beat]
            value = (offer.channel.layout[offer.beat] - FIRST_BIT) // tensors[part.result].shape[1]
            for at in np.unique(value[offer.literals != right]).tolist():
                wires = (value == at) & (right != UNKNOWN)
                doubts[tuple(offer.literals[wires].tolist()), tuple(right[wires].tolist())] = (
                    offer,
                    at,
                )
        matched = self._matched(tensors) if len(part.nodes) > 1 else None
        for (got, right), (offer, at) in doubts.items():
            with suppress(TooHard):
                if matched and matched.of(self._gates, got) == matched.of(self._gates, right):
                    continue
            what = f"value {at} of a row" if at >= 0 else "TLAST or the padding"
            if (rows := self._difference(list(got), list(right))) is not None:
                text = "may differ from the model's" if rows else "was too hard to compare"
                raise Doubt(
                    f"{what} on {offer.channel.name} {text}", [self._control.path(offer.step)], rows
                )

    def _check_statement(self, result: Codes) -> None:
        """The statement is a second account of the model, so the two are compared on a sample."""
        part, statement = self._part, self._statement
        rows = random_rows(part.given, 64, self._rng)
        given = patterns(statement, rows)
        x = statement.summed_type.encode(next(iter(rows.values()))).astype(np.int64)
        for total in dict.fromkeys(statement.totals.values()):
            sums = total.offset + x @ total.factors
            given |= assigned(total.bits, columns(to_bits(sums[:, None], total.dtype)))
        got = [each % 2**64 for each in simulated(self._gates, result.ravel().tolist(), given)]
        if got != columns(to_bits(part.model(rows)[part.result], part.tensors[part.result][1])):
            raise AssertionError(f"{part.name}: the statement to prove is not the model")

    def _difference(self, got: Bits, right: Bits) -> Rows | None:
        """None if they are equal for all legal inputs. No rows if that could not be settled."""
        gates, statement = self._gates, self._statement
        differs = gates.equal(summed := self._sums.with_totals(got), right) ^ 1
        if not differs:
            return None
        with suppress(TooHard):  # what both sides share can be any value, and they are still equal
            cuts = gates.support([differs], set(gates.cone(summed)) & set(gates.cone(right)))
            if by_diagrams(gates, differs, sorted(cuts, reverse=True), LITTLE_ROOM) is None:
                return None
        leaves = gates.support([differs])
        inputs = set(
            nodes_of(np.concatenate([c.ravel() for c in statement.inputs.values()]).tolist())
        )
        in_boxes = not inputs.issuperset(leaves)
        with suppress(TooHard):
            if not any(node not in inputs and node not in statement.totals for node in leaves):
                found = self._by_diagrams(gates.and_(differs, statement.legal(leaves)))
                if found is None or not in_boxes:
                    return found if found is None else rows_with(statement, found, 1, self._rng)
        (differs,) = self._sums.spelt_out([gates.equal(got, right) ^ 1])
        goal = gates.and_(differs, statement.legal(gates.support([differs])))
        for rows in self._candidates(self._sums.spelt_out(got)):
            cases = len(next(iter(rows.values())))
            if hits := simulated(gates, [goal], patterns(statement, rows))[0] % 2**cases:
                return {name: each[[hits.bit_length() - 1]] for name, each in rows.items()}
        try:
            found = Sat(gates).satisfy([goal], _CONFLICTS)
        except TooHard:
            return {}
        return None if found is None else rows_with(statement, found, 1, self._rng)

    def _candidates(self, got: Bits) -> Iterator[Rows]:
        """Rows at random, those that simulation aims with, and those that wake sleeping logic."""
        part = self._part
        yield (seen := random_rows(part.given, 1024, self._rng))
        if len(part.nodes) == 1 and part.nodes[0].repeats == part.rows:
            node = part.nodes[0]
            ends = np.cumsum([length for length, _ in node.layer.operands])[:-1]
            for rows in kind_of(node.layer).directed(
                self._rng, np.hstack([seen[n] for n in node.inputs])
            ):
                split = zip(
                    node.inputs, np.split(rows, ends, axis=1), node.layer.operands, strict=True
                )
                yield {name: np.clip(x, dtype.lo, dtype.hi) for name, x, (_, dtype) in split}
        for fixed in wakings(self._statement, got):
            yield rows_with(self._statement, fixed, 4096, self._rng)

    def _by_diagrams(self, goal: int) -> dict[int, bool] | None:
        """Wide words need their bits interleaved, and many narrow ones need them apart."""
        apart = sorted(self._gates.support([goal]))
        places: dict[int, int] = {}
        words = [
            total.bits for total in dict.fromkeys(map(self._statement.totals.get, apart)) if total
        ]
        for codes in self._statement.inputs.values():
            words += codes[np.isin(codes >> 1, apart).any(axis=1)].tolist()
        for word in words:
            places |= assigned(word, range(len(word)))
        interleaved = sorted(apart, key=lambda node: -places[node])
        for order, room in (
            (interleaved, LITTLE_ROOM),
            (apart, LITTLE_ROOM),
            (interleaved[::-1], MUCH_ROOM),
        ):
            with suppress(TooHard):
                return by_diagrams(self._gates, goal, order, room)
        raise TooHard

    def _matched(self, tensors: Mapping[str, Codes]) -> Diagrams | None:
        """For several layers in one part, as in a netlist, whose links have lost their names.

        Where each register that can now be worked out has the same BDD as some bit of a layer,
        both become one new variable. The next layer is then a small function of those.
        """
        gates, diagrams, held = self._gates, Diagrams(MUCH_ROOM), set(self._flow.held())
        known = diagrams.known
        known |= {
            bit >> 1: diagrams.variable()
            for name in self._part.given
            for bit in tensors[name].ravel().tolist()
        }
        reads = {node: gates.support(gates.fanins[node] or [2 * node], held) for node in held}
        with suppress(TooHard):
            for node in self._part.nodes[:-1]:
                due = [
                    n for n in held if n not in known and all(each in known for each in reads[n])
                ]
                bits = tensors[node.name].ravel().tolist()
                ours = diagrams.of(gates, bits)
                theirs = diagrams.of(gates, [2 * each for each in due])
                same = {each: each for old in known.values() for each in (old, ~old)}
                for function in ours:
                    if function not in same:
                        same[function] = diagrams.variable()
                        same[~function] = ~same[function]
                if due and all(function in same for function in theirs):
                    known |= {n: same[function] for n, function in zip(due, theirs, strict=True)}
                    known |= {
                        b >> 1: same[~f if b & 1 else f] for b, f in zip(bits, ours, strict=True)
                    }
            return diagrams
        return None
