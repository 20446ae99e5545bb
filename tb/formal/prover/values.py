"""Show that every beat that a part offers holds what the model states."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import to_bits
from popcheck.rtl.generate.options import Fold
from popcheck.tb.formal.prover.circuit import BoxLogic, Circuit
from popcheck.tb.formal.prover.control import Doubt, StateGraph
from popcheck.tb.formal.prover.dataflow import Dataflow, Offer
from popcheck.tb.formal.prover.difference import Differences
from popcheck.tb.formal.prover.gates import UNKNOWN, Bits, Gates, assigned, nodes_of
from popcheck.tb.formal.prover.parts import FIRST_BIT, Part
from popcheck.tb.formal.prover.samples import columns, patterns, random_rows
from popcheck.tb.formal.prover.solvers import MUCH_ROOM, Diagrams, TooHard, simulated
from popcheck.tb.formal.prover.statement import Boxes, Codes, Statement
from popcheck.tb.formal.prover.sums import SumReader
from popcheck.tb.formal.prover.terms import TermGraph
from popcheck.tb.kinds.base import kind_of

_SAMPLE = 64


def prove_values(
    circuit: Circuit,
    control: StateGraph,
    boxes: Boxes,
    holds: Callable[[BoxLogic], bool],
    abc: Path,
) -> None:
    """Raises `Doubt` unless every value is proved."""
    part, terms = control.part, TermGraph()
    gates, several = terms.gates, len(part.nodes) > 1
    statement = Statement(gates, part.given, with_totals=not several)
    flow = Dataflow(circuit, control, terms, statement.inputs)
    offers, tensors = flow.offers(), stated(part, statement)
    _check_statement(part, statement, tensors[part.result])
    matched = _matched(part, gates, tensors, set(flow.held())) if several else None
    differences = Differences(part, statement, SumReader(terms, statement, boxes, holds), abc)
    for offer, what, got, right in _unlike(offers, tensors[part.result]):
        with suppress(TooHard):
            if matched and matched.of(gates, got) == matched.of(gates, right):
                continue
        paths = [control.path(offer.step)]
        try:
            if found := differences.between(got, right):
                raise Doubt(f"{what} may differ from the model's", paths, *found)
        except TooHard:
            raise Doubt(f"{what} is too hard to compare with the model's", paths) from None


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


def _check_statement(part: Part, statement: Statement, result: Codes) -> None:
    """The statement is a second account of the model, so the two are compared on a sample."""
    rows = random_rows(part.given, _SAMPLE, np.random.default_rng(0))
    given = patterns(statement, rows)
    x = statement.summed_type.encode(next(iter(rows.values()))).astype(np.int64)
    for total in dict.fromkeys(statement.totals.values()):
        sums = total.offset + x @ total.factors
        given |= assigned(total.bits, columns(to_bits(sums[:, None], total.dtype)))
    got = [each % 2**_SAMPLE for each in simulated(statement.gates, result.ravel().tolist(), given)]
    if got != columns(to_bits(part.model(rows)[part.result], part.tensors[part.result][1])):
        raise AssertionError(f"{part.name}: the statement to prove is not the model")


def _unlike(offers: Sequence[Offer], result: Codes) -> Iterator[tuple[Offer, str, Bits, Bits]]:
    """Each value on offer whose literals are not the statement's own, with its name and both."""
    wanted = {each: each.laid_out(result.ravel()) for each in {offer.channel for offer in offers}}
    for offer in offers:
        right = wanted[offer.channel][offer.beat]
        value = (offer.channel.layout[offer.beat] - FIRST_BIT) // result.shape[1]
        for at in np.unique(value[offer.literals != right]).tolist():
            wires = (value == at) & (right != UNKNOWN)
            what = f"value {at:,} of a row" if at >= 0 else "TLAST or the padding"
            yield offer, what, offer.literals[wires].tolist(), right[wires].tolist()


def _matched(part: Part, gates: Gates, tensors: Mapping[str, Codes], held: set[int]) -> Diagrams:
    """For several layers in one part, as in a netlist, whose links have lost their names.

    Where each register that can now be worked out has the same BDD as some bit of a layer, both
    become one new variable. The next layer is then a small function of those.
    """
    diagrams = Diagrams(MUCH_ROOM)
    known = diagrams.known
    for name in part.given:
        known |= {node: diagrams.variable() for node in nodes_of(tensors[name].ravel().tolist())}
    reads = {node: gates.support(gates.fanins[node] or [2 * node], held) for node in sorted(held)}
    with suppress(TooHard):
        for node in part.nodes[:-1]:
            bits = tensors[node.name].ravel().tolist()
            found = dict(zip(bits, diagrams.of(gates, bits), strict=True))
            same = {each: each for old in known.values() for each in (old, ~old)}
            for function in (each for each in found.values() if each not in same):
                same[function] = diagrams.variable()
                same[~function] = ~same[function]
            # One register's logic may be a part of another's, so they are taken in order.
            met: set[int] = set()
            for register, read in reads.items():
                old = known.keys() & read
                if register not in known and old and met.issuperset(set(read) - old):
                    (function,) = diagrams.of(gates, [2 * register])
                    if function in same:
                        found[2 * register] = function
                        met.add(register)
                    elif len(old) == len(read):
                        break  # this layer has no registers of its own
            else:
                for bit, function in found.items() if met else ():
                    known[bit >> 1] = same[~function if bit & 1 else function]
    return diagrams
