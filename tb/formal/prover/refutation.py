"""Turn a doubt into a trace from reset, if one can be found."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.tb.formal.prover.control import Doubt
from popcheck.tb.formal.prover.gates import UNKNOWN
from popcheck.tb.formal.prover.parts import RESET, Part
from popcheck.tb.formal.prover.samples import Rows, random_rows, rows_with, wakings
from popcheck.tb.formal.prover.solvers import Sat, TooHard
from popcheck.tb.formal.prover.statement import Statement, constants
from popcheck.tb.formal.prover.terms import Terms
from popcheck.tb.formal.prover.trial import Case, Fault, Trial
from popcheck.tb.formal.prover.values import stated
from popcheck.tb.formal.prover.words import Words

_SHARES = (1.0, 0.0, 0.5, 0.9)
_CASES = 64
_MOST_UNROLLED = 10**7  # gates times cycles
_MOST_STATED, _CONFLICTS = 300_000, 50_000


def refute(trial: Trial, doubt: Doubt) -> Fault | None:
    """First on the doubt's own paths and rows, then on inputs that wake logic which lay still."""
    part, rng = trial.part, np.random.default_rng(0)
    paths = [*doubt.paths, np.zeros((0, len(part.channels)), bool)]
    longest = max(map(len, paths))
    taken = max(
        int(-(-path[:, at].sum() // c.beats)) for path in paths for at, c in enumerate(part.inputs)
    )
    rows = min(taken, longest // part.cycles + 16) + 3
    cycles = longest + 8 * rows * part.cycles + 1000
    sent = {name: np.repeat(each, rows, axis=0) for name, each in doubt.rows.items()}
    if sent and (fault := trial.run([Case(sent, path) for path in paths[::-1]], cycles)):
        return fault
    tries = [(path, share) for share in _SHARES for path in paths]
    tries *= max(_CASES // len(tries), 1)
    cases = [Case(random_rows(part.given, rows, rng), *each) for each in tries]
    if fault := trial.run(cases, cycles):
        return fault
    for path in paths[:1] + paths[1:][-1:]:
        for woken in _woken(trial, Case(cases[0].rows, path), cycles, rng):
            if fault := trial.run(woken, cycles):
                return fault
    return None


def _woken(
    trial: Trial, usual: Case, cycles: int, rng: np.random.Generator
) -> Iterator[list[Case]]:
    """Follow one run again, with variables for its data and its power-up state."""
    part, terms, rows = trial.part, Terms(), len(next(iter(usual.rows.values())))
    trial.run([usual], cycles)
    statement = Statement(
        terms.gates, {n: (rows * count, t) for n, (count, t) in part.given.items()}
    )
    codes = {name: each.reshape(rows, -1) for name, each in statement.inputs.items()}
    sent = [
        each.laid_out(codes[each.tensor or next(iter(codes))]).reshape(rows * each.beats, -1)
        for each in part.inputs
    ]
    state = power_up = np.array(terms.gates.variables(len(trial.flops)), np.int64)[:, None]
    watched = [*trial.ours, *(bit for wires in trial.wires[len(sent) :] for bit in wires)]
    roots: set[int] = set()
    run = list(zip(trial.offered, trial.chosen, strict=True))
    for now, (offered, chosen) in enumerate(
        run[: _MOST_UNROLLED // len(trial.circuit.gates.fanins)]
    ):
        given = [
            (trial.flops, state),
            (trial.theirs, chosen.T),
            (trial.cycle.undefined, np.zeros((1, 1), int)),
        ]
        given.append((trial.circuit.pins[RESET], np.full((1, 1), now > 0)))
        for wires, beats, at in zip(trial.wires, sent, offered[0].tolist(), strict=False):
            given.append(
                (wires, np.where((beats[at] == UNKNOWN) | (at < 0), 0, beats[at])[:, None])
            )
        read = trial.cycle.run(1, given, terms)
        state = read(trial.following)
        roots.update(read(watched).ravel().tolist() if now else ())
    for fixed in wakings(statement, sorted(root for root in roots if root > UNKNOWN)):
        start = np.array([fixed.get(bit >> 1, UNKNOWN) for bit in power_up.ravel().tolist()])
        drawn = rows_with(statement, fixed, _CASES, rng)
        yield [
            replace(
                usual, rows={n: x[at].reshape(rows, -1) for n, x in drawn.items()}, power_up=start
            )
            for at in range(_CASES)
        ]


def frames_that_show(trial: Trial, whole: Part, fault: Fault) -> Ints | None:
    """Inputs of the whole network on which the part fails with no stalls and any power-up state."""
    part, rng = trial.part, np.random.default_rng(0)
    (source, (size, dtype)), *_ = whole.given.items()
    found = [dtype.random(rng, (4, size))]
    rows = fault.case.rows
    if list(rows) == [source]:
        count = -(-len(rows[source]) // part.rows)
        found.insert(0, np.resize(rows[source], (count, size)))
    elif (
        frame := _leading_to(whole, part, {name: each[[fault.row]] for name, each in rows.items()})
    ) is not None:
        found.append(frame)
    for frames in found:
        tensors = whole.model({source: frames})
        sent = {name: tensors[name].reshape(-1, count) for name, (count, _) in part.given.items()}
        case = Case(sent, np.zeros((0, len(part.channels)), bool))
        if trial.run([case], 8 * len(frames) * part.rows * part.cycles + 1000):
            return frames
    return None


def _leading_to(whole: Part, part: Part, row: Rows) -> Ints | None:
    """A frame that brings this row to the part, if the layers before it are few enough to solve."""
    last = max((node.index for node in whole.nodes if node.name in row), default=-1)
    before = replace(whole, nodes=whole.nodes[: last + 1])
    work = sum(node.repeats * np.size(getattr(node.layer, "weights", 0)) for node in before.nodes)
    if work > _MOST_STATED:
        return None
    statement = Statement(gates := Words(), whole.given, with_totals=False)
    tensors, goals = stated(before, statement), []
    for name, values in row.items():
        wanted = constants(values[0], part.tensors[name][1])
        codes = tensors[name].reshape(part.rows, -1).tolist()
        goals.append([gates.equal(each, wanted.ravel().tolist()) for each in codes])
    goal = gates.any_of(gates.all_of(each) for each in zip(*goals, strict=True))
    with suppress(TooHard):
        if (
            fixed := Sat(gates).satisfy([goal, statement.legal(gates.support([goal]))], _CONFLICTS)
        ) is not None:
            return next(iter(rows_with(statement, fixed, 1, np.random.default_rng(0)).values()))
    return None
