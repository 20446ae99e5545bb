"""Every state that a part's control can reach, under every pattern of stalls.

Control is all that no data can reach. The search starts from every flip-flop UNKNOWN and one cycle
of reset, which covers any power-up state and any later reset as well. Beside the flip-flops, a
state holds each channel's count of beats, less the rows that all channels have finished, and
whether a beat is waiting on it.
"""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from popcheck.model.datatypes import Array, Bools, Ints
from popcheck.tb.formal.prover.circuit import Circuit
from popcheck.tb.formal.prover.cycle import Cycle
from popcheck.tb.formal.prover.gates import TRUE, UNKNOWN, Bits, Unprovable, nodes_of
from popcheck.tb.formal.prover.parts import RESET, Part
from popcheck.tb.formal.prover.ring import Ring, find_ring

_MOST_CYCLES = 100_000  # from reset to the furthest state, beyond what a part's own rows take


@dataclass(eq=False)
class Doubt(Exception):
    """A claim that did not go through. Only a run of the real logic can refute it."""

    text: str
    # Each is cycles x channels, from reset: whether a source offers, or a sink is ready.
    paths: list[Bools] = field(default_factory=list)
    rows: dict[str, Ints] = field(default_factory=dict)  # of input, that may show a fault
    needed: dict[str, Bools] = field(default_factory=dict)  # the bits of those that matter most


@dataclass(frozen=True, eq=False)
class Transitions:
    """Each is one cycle, from a state and with one choice of the neighbours. Sorted by `source`."""

    source: Ints
    target: Ints
    valid: Bools  # steps x channels
    ready: Bools
    finished: Bools  # whether the last channel finishes a row, so that rows are numbered anew
    turns: Ints  # of the ring


@dataclass(frozen=True, eq=False)
class StateGraph:
    part: Part
    flops: Bits
    values: Array  # states x `flops`
    counts: Ints  # states x channels
    steps: Transitions
    ring: Ring | None
    found_by: Ints  # the step that first reached each state

    def path(self, step: int) -> Bools:
        """The shortest from reset that ends with this step."""
        taken = [step]
        while state := self.steps.source[taken[-1]]:
            taken.append(self.found_by[state])
        entering = np.arange(len(self.part.channels)) < len(self.part.inputs)
        return np.where(entering, self.steps.valid[taken[::-1]], self.steps.ready[taken[::-1]])

    def resting(self) -> Ints:
        """The steps after which no valid and no count need ever change again."""
        steps = self.steps
        left = np.flatnonzero(~(steps.valid & steps.ready).any(axis=1))
        offers = steps.valid[left] @ (1 << np.arange(steps.valid.shape[1])) * len(self.counts)
        start, end = steps.source[left] + offers, steps.target[left] + offers
        while not (goes_on := np.isin(end, start)).all():
            left, start, end = left[goes_on], start[goes_on], end[goes_on]
        return left

    def levels(self, steps: Ints) -> Ints:
        """For each channel: twice the beats taken, plus one if another is on offer."""
        return 2 * self.counts[self.steps.source[steps]] + self.steps.valid[steps]


def handshake(part: Part, circuit: Circuit) -> tuple[Bits, Bits]:
    """For each channel, the wire that the neighbour drives, and the wire that the part does."""
    pairs = [(each.valid, each.ready) for each in part.inputs]
    pairs += [(each.ready, each.valid) for each in part.outputs]
    theirs, ours = ([circuit.pins[name][0] for name in names] for names in zip(*pairs, strict=True))
    return theirs, ours


def data_wires(part: Part, circuit: Circuit) -> list[Bits]:
    """By channel."""
    return [[bit for wire in each.data for bit in circuit.pins[wire]] for each in part.channels]


def explore(part: Part, circuit: Circuit) -> StateGraph:
    """Raises `Doubt` unless the part keeps the stream rules, given that its sources do."""
    return _Search(part, circuit).run()


class _Search:
    def __init__(self, part: Part, circuit: Circuit) -> None:
        self._part, self._circuit, self._inputs = part, circuit, len(part.inputs)
        entering = data_wires(part, circuit)[: self._inputs]
        data = circuit.carrying([bit for bits in entering for bit in bits])
        self._flops = [flop for flop in circuit.flops if flop >> 1 not in data]
        self._following = np.array([circuit.flops[flop] for flop in self._flops], np.int64)
        self._theirs, self._ours = handshake(part, circuit)
        roots = [*self._following.tolist(), *self._ours]
        self._cycle = Cycle(circuit, roots, frozenset(data))
        self._ring = find_ring(circuit, self._flops, self._ours, circuit.pins[RESET][0])
        self._beats = np.array([each.beats for each in part.channels])
        self._choices = np.array(list(product((False, True), repeat=len(self._beats))))
        held = len(circuit.flops) + sum(ram.size * ram.width for ram in circuit.rams)
        self._most_rows = 16 + held // min(n * dtype.bits for n, dtype in part.tensors.values())
        self._numbers: dict[bytes, int] = {}
        self._states: list[tuple[Array, Ints, Bools]] = []  # values, counts and waiting
        self._steps: list[tuple[Array, ...]] = []
        self._found_by: list[Ints] = [np.zeros(1, np.int64)]
        self._taken = 0

    def run(self) -> StateGraph:
        values, channels = self._after_reset(), len(self._beats)
        # A source offers nothing in the cycle after a reset, so this state has a key of its own.
        self._states.append(
            (values, np.zeros((1, channels), np.int32), np.zeros((1, channels), bool))
        )
        self._numbers[b""], first, done = 0, 0, 0
        for _ in range(_MOST_CYCLES + 8 * self._part.cycles):
            if not (fresh := self._states[done:]):
                return self._checked(self._control())
            done, size = len(self._states), max(self._cycle.cases_at_once >> channels, 1)
            values, counts, waiting = (np.concatenate(each) for each in zip(*fresh, strict=True))
            for at in range(0, len(values), size):
                self._expand(
                    first + at, *(each[at : at + size] for each in (values, counts, waiting))
                )
            first += len(values)
        raise Unprovable(
            f"its control is still reaching new states {_MOST_CYCLES:,} cycles after reset"
        )

    def _after_reset(self) -> Array:
        reset = self._circuit.pins[RESET]
        values = self._cycle.run(1, [(reset, np.zeros((1, 1)))])(self._following)
        given = [(self._flops, values), (self._theirs[: self._inputs], np.zeros((1, 1)))]
        if self._cycle.run(1, given)(self._ours[self._inputs :]).any():
            raise Doubt("valid may be high after a reset")
        return values.T

    def _expand(self, first: int, values: Array, counts: Ints, waiting: Bools) -> None:
        """Take every step from these states, which are numbered from `first`."""
        inputs = self._inputs
        allowed = (self._choices[:, :inputs] >= waiting[:, None, :inputs]).all(axis=2)
        allowed &= bool(first) | ~self._choices[:, :inputs].any(axis=1)
        state, choice = np.nonzero(allowed)
        theirs = self._choices[choice]
        given = [(self._flops, values[state].T), (self._theirs, theirs.T)]
        read = self._cycle.run(len(state), [*given, (self._circuit.pins[RESET], np.ones((1, 1)))])
        ours = read(self._ours).T
        valid = np.hstack([theirs[:, :inputs], ours[:, inputs:] == TRUE])
        ready = np.hstack([ours[:, :inputs] == TRUE, theirs[:, inputs:]])
        after = counts[state] + (valid & ready)
        finished = (after >= self._beats).all(axis=1)
        after[finished] -= self._beats.astype(np.int32)
        flops = read(self._following)
        turns = self._ring.turn(flops) if self._ring else np.zeros(len(state), int)
        following = flops.T, after, valid & ~ready
        keys = np.hstack([np.ascontiguousarray(each).view(np.uint8) for each in following])
        known, numbers = len(self._numbers), self._numbers
        texts = keys.view(f"V{keys.shape[1]}").ravel().tolist()
        target = np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int32)
        reached, by = np.unique(target, return_index=True)
        if len(new := by[reached >= known]):
            self._states.append((following[0][new], following[1][new], following[2][new]))
            self._found_by.append(self._taken + new)
        self._steps.append(
            (
                (first + state).astype(np.int32),
                target,
                valid,
                ready,
                finished,
                turns.astype(np.int32),
            )
        )
        rules = {
            "a valid or a ready may depend on data, or on an undefined value": ours == UNKNOWN,
            "valid may fall before its beat is taken": waiting[state] & ~valid,
            "a beat may be offered for a row that has not begun": valid
            & ~begun(self._part, counts[state], valid),
            "beats may be lost": after > self._most_rows * self._beats,
        }
        for text, broken in rules.items():
            if broken.any():
                raise Doubt(
                    text, [self._control().path(self._taken + int(broken.any(axis=1).argmax()))]
                )
        self._taken += len(state)

    def _control(self) -> StateGraph:
        values, counts, _ = (np.concatenate(each) for each in zip(*self._states, strict=True))
        steps = Transitions(*(np.concatenate(each) for each in zip(*self._steps, strict=True)))
        return StateGraph(
            self._part,
            self._flops,
            values,
            counts,
            steps,
            self._ring,
            np.concatenate(self._found_by),
        )

    def _checked(self, control: StateGraph) -> StateGraph:
        """A part that offers nothing rests only for want of input. No offer reads a ready."""
        part, circuit, inputs = self._part, self._circuit, self._inputs
        levels = control.levels(resting := control.resting())
        owed = levels[:, inputs:].min(axis=1, keepdims=True) // (2 * self._beats[inputs]) + 1
        fed = (levels[:, :inputs] % 2 == 1) | (
            levels[:, :inputs] >= 2 * owed * self._beats[:inputs]
        )
        if (hung := fed.all(axis=1) & (levels[:, inputs:] % 2 == 0).all(axis=1)).any():
            raise Doubt("it may fall silent", [control.path(int(resting[hung.argmax()]))])
        offered = [bit for bits in data_wires(part, circuit)[inputs:] for bit in bits]
        if set(nodes_of(self._theirs[inputs:])) & {*circuit.cone(offered + self._ours[inputs:])}:
            raise Doubt("an output's valid or data reads its ready, which may close a loop")
        return control


def begun(part: Part, counts: Ints, valid: Bools) -> Bools:
    """Cases x channels: whether some tensor has been offered for the row that each is in."""
    beats = np.array([each.beats for each in part.channels])
    tensors = [at for at, each in enumerate(part.inputs) if each.tensor]
    rows = (-(-(counts + valid) // beats))[:, tensors].max(axis=1, keepdims=True)
    return np.asarray((counts // beats < rows) | (np.arange(len(beats)) < len(part.inputs)))
