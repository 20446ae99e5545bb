"""Turn a doubt into a trace from reset, if one can be found."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.tb.formal.prover.control import Doubt
from popcheck.tb.formal.prover.gates import UNKNOWN, Bits
from popcheck.tb.formal.prover.parts import RESET
from popcheck.tb.formal.prover.samples import random_rows, rows_with, wakings
from popcheck.tb.formal.prover.statement import Statement
from popcheck.tb.formal.prover.terms import TermGraph
from popcheck.tb.formal.prover.trial import Attempt, Fault, Loose, RealLogic

_SHARES = (1.0, 0.0, 0.5, 0.9)
_CASES = 64
_MOST_UNROLLED = 10**7  # gates times cycles


def refute(trial: RealLogic, doubt: Doubt) -> Fault | None:
    return next(filter(None, (trial.run(*each).fault for each in _tries(trial, doubt))), None)


def _tries(trial: RealLogic, doubt: Doubt) -> Iterator[tuple[list[Attempt], Loose]]:
    """The doubt's own paths and rows, then random ones, then what wakes logic that lay still."""
    part, rng = trial.part, np.random.default_rng(0)
    paths = [*doubt.paths, np.zeros((0, len(part.channels)), bool)]
    beats = np.array([each.beats for each in part.inputs])
    offered = max((path[:, : len(beats)].sum(axis=0) // beats).max() for path in paths)
    rows = int(min(offered, max(map(len, paths)) // part.cycles + 16)) + len(part.nodes) + 4
    if doubt.rows:
        sent = {name: np.repeat(each, rows, axis=0) for name, each in doubt.rows.items()}
        yield [Attempt(sent, path) for path in paths[::-1]], {}
    mixes = [(path, share) for share in _SHARES for path in paths]
    mixes *= max(_CASES // len(mixes), 1)
    yield [Attempt(random_rows(part.given, rows, rng), *each) for each in mixes], {}
    for path in paths[:1] + paths[1:][-1:]:
        yield from _woken(trial, Attempt(random_rows(part.given, rows, rng), path), rows, rng)


def _woken(
    trial: RealLogic, usual: Attempt, rows: int, rng: np.random.Generator
) -> Iterator[tuple[list[Attempt], Loose]]:
    """Follow one run again, with variables for its data and for all that it drew at random."""
    part, terms, record = trial.part, TermGraph(), trial.run([usual])
    statement = Statement(terms.gates, {n: (rows * size, t) for n, (size, t) in part.given.items()})
    codes = {name: each.reshape(rows, -1) for name, each in statement.inputs.items()}
    sent = [
        each.laid_out(codes[each.tensor or next(iter(codes))]).reshape(rows * each.beats, -1)
        for each in part.inputs
    ]
    places: dict[int, tuple[int, int]] = {}  # the cycle and the circuit's variable, by node

    def free(now: int, variables: Bits, labels: Array | int = UNKNOWN) -> tuple[Bits, Array]:
        found = np.zeros(len(variables), np.int64) + labels
        for at in np.flatnonzero(found == UNKNOWN).tolist():
            found[at] = terms.gates.variable()
            places[int(found[at]) >> 1] = now, variables[at]
        return variables, found[:, None]

    _, state = free(0, trial.flops)
    roots: set[int] = set()
    watched = [*trial.ours, *(bit for wires in trial.wires[len(sent) :] for bit in wires)]
    for now in range(min(len(record.chosen), _MOST_UNROLLED // len(trial.circuit.gates.fanins))):
        (chosen,), (counts,) = record.chosen[now], record.counts[now]
        given = [(trial.flops, state), (trial.theirs, chosen[:, None])]
        given += [(trial.circuit.pins[RESET], np.full((1, 1), now > 0))]
        given += [(trial.cycle.undefined, np.zeros((1, 1), np.int64))]
        for at, beats in enumerate(sent):
            given.append(free(now, trial.wires[at], beats[counts[at]] if chosen[at] else UNKNOWN))
        read = trial.cycle.run(1, given, terms)
        state = read(trial.following)
        roots.update(read(watched).ravel().tolist() if now else ())
    for fixed in wakings(statement, sorted(root for root in roots if root > UNKNOWN)):
        loose: dict[int, dict[int, bool]] = defaultdict(dict)
        for node in fixed.keys() & places.keys():
            loose[places[node][0]][places[node][1]] = fixed[node]
        drawn = rows_with(statement, fixed, _CASES, rng)
        each = (
            {name: x[at].reshape(rows, -1) for name, x in drawn.items()} for at in range(_CASES)
        )
        yield [Attempt(one, usual.path) for one in each], loose
