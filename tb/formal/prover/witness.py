"""Find inputs of the whole network on which simulation shows a part's fault."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import Bools, Ints, to_bits
from popcheck.tb.formal.prover.control import Doubt
from popcheck.tb.formal.prover.parts import Part
from popcheck.tb.formal.prover.samples import Rows, rows_with
from popcheck.tb.formal.prover.solvers import Sat, TooHard
from popcheck.tb.formal.prover.statement import Statement
from popcheck.tb.formal.prover.trial import Attempt, Fault, RealLogic
from popcheck.tb.formal.prover.values import stated
from popcheck.tb.formal.prover.words import Words

_MOST_PRODUCTS, _CONFLICTS = 300_000, 50_000
_FRAMES = 8


def frames_that_show(trial: RealLogic, whole: Part, doubt: Doubt, fault: Fault) -> Ints | None:
    """With them the part fails when nothing stalls, whatever its registers start with."""
    part, (source,) = trial.part, whole.given
    for frames in _candidates(part, whole, doubt, fault):
        tensors = whole.model({source: frames})
        sent = {name: tensors[name].reshape(-1, count) for name, (count, _) in part.given.items()}
        cases = [Attempt(sent, np.zeros((0, len(part.channels)), bool))]
        starts = ({0: dict.fromkeys(trial.flops, bit)} for bit in (False, True))
        if all(trial.run(cases, start).fault for start in starts):
            return frames
    return None


def _candidates(part: Part, whole: Part, doubt: Doubt, fault: Fault) -> Iterator[Ints]:
    ((source, (size, dtype)),), rows = whole.given.items(), fault.case.rows
    if list(rows) == [source]:
        yield np.resize(rows[source], (-(-len(rows[source]) // part.rows), size))
        return
    if doubt.rows:
        yield from _leading_to(whole, part, doubt.rows, doubt.needed)
    yield dtype.random(np.random.default_rng(0), (_FRAMES, size))
    yield from _leading_to(whole, part, {name: x[[fault.row]] for name, x in rows.items()}, {})


def _leading_to(whole: Part, part: Part, row: Rows, needed: dict[str, Bools]) -> Iterator[Ints]:
    """Frames that bring the `needed` bits of this row, if the layers before are small enough."""
    last = max((node.index for node in whole.nodes if node.name in row), default=-1)
    before = replace(whole, nodes=whole.nodes[: last + 1])
    products = (node.repeats * np.size(getattr(node.layer, "weights", 0)) for node in before.nodes)
    if sum(products) > _MOST_PRODUCTS:
        return
    statement = Statement(gates := Words(), whole.given, with_totals=False)
    tensors, goals = stated(before, statement), []
    for name, values in row.items():
        wanted = to_bits(values, part.tensors[name][1]).ravel()
        bits = needed.get(name, slice(None))
        codes = tensors[name].reshape(part.rows, -1)[:, bits].tolist()
        goals.append([gates.equal(each, wanted[bits].tolist()) for each in codes])
    goal = gates.any_of(gates.all_of(each) for each in zip(*goals, strict=True))
    with suppress(TooHard):
        fixed = Sat(gates).satisfy([goal, statement.legal(gates.support([goal]))], _CONFLICTS)
        if fixed is not None:
            yield from rows_with(statement, fixed, _FRAMES, np.random.default_rng(0)).values()
