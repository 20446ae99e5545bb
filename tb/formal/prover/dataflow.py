"""What each output beat holds, as terms, whatever path the control takes.

Each state of the control gets a label for every data flip-flop and RAM word. Where two paths bring
different labels to one state, it gets UNKNOWN. Once nothing changes, the labels hold for all time.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.tb.formal.prover.circuit import Circuit
from popcheck.tb.formal.prover.contents import Contents
from popcheck.tb.formal.prover.control import Doubt, StateGraph, data_wires, handshake
from popcheck.tb.formal.prover.cycle import Cycle, Reads
from popcheck.tb.formal.prover.gates import UNKNOWN
from popcheck.tb.formal.prover.parts import RESET, Channel
from popcheck.tb.formal.prover.terms import LEAST_TERM, ROW, TermGraph, in_row

_MOST_FORKS = 24  # of the places where paths disagree, those that are kept for a refutation


@dataclass(frozen=True, eq=False)
class Offer:
    """One thing that a beat of an output may hold. Most beats have only one."""

    channel: Channel
    beat: int
    literals: Ints  # UNKNOWN in its padding
    step: int  # in which it was first seen


class Dataflow:
    """`inputs` has a row's literals for each tensor that enters."""

    def __init__(
        self, circuit: Circuit, control: StateGraph, terms: TermGraph, inputs: dict[str, Array]
    ) -> None:
        self._circuit, self._control, self._terms, part = circuit, control, terms, control.part
        self._wires, self._theirs = data_wires(part, circuit), handshake(part, circuit)[0]
        self._sent = [
            each.laid_out(inputs.get(each.tensor or "", np.zeros(0, np.int64)).ravel())
            for each in part.inputs
        ]
        self._flops = sorted(circuit.flops.keys() - set(control.flops))
        self._following = [circuit.flops[flop] for flop in self._flops]
        roots = [bit for bits in self._wires[len(part.inputs) :] for bit in bits]
        roots += [*self._following, *(bit for ram in circuit.rams for bit in ram.write)]
        self._cycle = Cycle(circuit, roots)
        self._contents = {ram: Contents(ram) for ram in circuit.rams}
        self._labels = np.zeros((len(control.counts), len(self._flops)), np.int64)
        self._held = np.zeros((len(control.counts), len(circuit.rams)), np.int64)
        self._seen = np.zeros(len(control.counts), bool)
        self._forks: list[int] = []
        self._offers: dict[tuple[Channel, int, bytes], Offer] = {}
        self._first = {each: np.full(each.layout.shape, -1) for each in part.outputs}

    def offers(self) -> list[Offer]:
        """Raises `Doubt` if an output may hold anything but a function of its own row."""
        control, steps = self._control, self._control.steps
        given = [(self._circuit.pins[RESET], np.zeros((1, 1)))]
        after_reset = self._cycle.run(1, given, self._terms, self._reads(self._held[:1]))
        self._labels[0], self._seen[0] = after_reset(self._following)[:, 0], True
        starts = np.searchsorted(steps.source, np.arange(len(control.counts) + 1))
        changed, size = np.zeros(1, np.int64), self._cycle.cases_at_once
        while len(changed):
            counts = starts[changed + 1] - starts[changed]
            due = np.repeat(starts[changed] + counts - counts.cumsum(), counts) + np.arange(
                counts.sum()
            )
            batches = (due[at : at + size] for at in range(0, len(due), size))
            changed = np.unique(np.concatenate([self._join(b, *self._take(b)) for b in batches]))
        return list(self._offers.values())

    def held(self) -> list[int]:
        """The nodes that a data flip-flop holds in some state."""
        return list(np.unique(self._labels[self._labels >= LEAST_TERM] % ROW >> 1).tolist())

    def _reads(self, held: Ints) -> Reads:
        pairs = zip(self._contents.items(), held.T, strict=True)
        return {ram: partial(contents.read, numbers) for (ram, contents), numbers in pairs}

    def _take(self, taken: Ints) -> tuple[Array, Ints]:
        """After each of these steps: the flip-flops' labels, and the RAMs' contents."""
        control, steps, part = self._control, self._control.steps, self._control.part
        state, valid, inputs = steps.source[taken], steps.valid[taken], len(part.inputs)
        held, counts = self._held[state], control.counts[state].astype(np.int64)
        given = [
            (self._circuit.pins[RESET], np.ones((1, 1), np.int64)),
            (control.flops, control.values[state].T),
            (self._flops, self._labels[state].T),
            (self._theirs, np.hstack([valid[:, :inputs], steps.ready[taken, inputs:]]).T),
        ]
        for at, sent in enumerate(self._sent):
            row, beat = np.divmod(counts[:, at], len(sent))
            given.append(
                (self._wires[at], np.where(valid[:, at], in_row(sent[beat].T, row), UNKNOWN))
            )
        read = self._cycle.run(len(taken), given, self._terms, self._reads(held))
        for at, channel in enumerate(part.outputs, inputs):
            on = valid[:, at]
            self._note(channel, taken[on], counts[on, at], read(self._wires[at]).T[on])
        finished, labels = steps.finished[taken], read(self._following).T
        for at, (ram, contents) in enumerate(self._contents.items()):
            turns = steps.turns[taken] * bool(control.ring and control.ring.ram is ram)
            held[:, at] = contents.after(held[:, at], read(ram.write), turns, finished)
        older = labels[finished]
        younger = np.where(older < ROW, UNKNOWN, older - ROW)
        labels[finished] = np.where(older < LEAST_TERM, older, younger)
        return labels, held

    def _note(self, channel: Channel, taken: Ints, counts: Ints, labels: Array) -> None:
        row, beat = np.divmod(counts, channel.beats)
        literals = np.where(labels < LEAST_TERM, labels, labels - row[:, None] * ROW)
        stray = (labels == UNKNOWN) | ((labels >= LEAST_TERM) & (labels // ROW != row[:, None]))
        padding = channel.layout[beat] == UNKNOWN
        if (wrong := (stray & ~padding).any(axis=1)).any():
            paths = map(self._control.path, [taken[wrong.argmax()], *self._forks])
            raise Doubt(
                f"beat {beat[wrong.argmax()]} of {channel.name} may depend on stalls, on another "
                "row, on padding or on an undefined value",
                list(paths),
            )
        literals[padding] = UNKNOWN
        for at in np.flatnonzero((literals != self._first[channel][beat]).any(axis=1)).tolist():
            offer = Offer(channel, int(beat[at]), literals[at].copy(), int(taken[at]))
            self._offers.setdefault((channel, offer.beat, offer.literals.tobytes()), offer)
            self._first[channel][offer.beat] = offer.literals

    def _join(self, taken: Ints, labels: Array, held: Ints) -> Ints:
        """Bring these labels and contents to the steps' targets, and give those that changed."""
        targets = self._control.steps.target[taken]
        states, first = np.unique(targets, return_index=True)
        new, first = states[~self._seen[states]], first[~self._seen[states]]
        self._labels[new], self._held[new], self._seen[new] = labels[first], held[first], True
        before = self._labels[targets]
        case, flop = ((before != labels) & (before != UNKNOWN)).nonzero()
        self._labels[targets[case], flop] = UNKNOWN
        forks, changed = np.unique(case[labels[case, flop] != UNKNOWN]).tolist(), []
        for at, contents in enumerate(self._contents.values()):
            for each in np.flatnonzero(self._held[targets, at] != held[:, at]).tolist():
                old = int(self._held[target := targets[each], at])
                if (common := contents.common(old, int(held[each, at]))) != old:
                    self._held[target, at] = common
                    changed.append(each)
        self._forks = [*self._forks, *taken[forks + changed].tolist()][-_MOST_FORKS:]
        return np.concatenate([new, targets[case], targets[changed]])
