"""Run a part's real logic from power-up, and hold its outputs against the model and the rules.

Nothing is cut or boxed here, so a fault that this finds is a trace from reset in cycle 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from popcheck.model.datatypes import Array, Bools, Ints, from_bits
from popcheck.tb.formal.prover.circuit import Circuit
from popcheck.tb.formal.prover.control import begun, data_wires, handshake
from popcheck.tb.formal.prover.cycle import Cycle
from popcheck.tb.formal.prover.gates import TRUE, UNKNOWN, Bits
from popcheck.tb.formal.prover.parts import FIRST_BIT, RESET, Channel, Part
from popcheck.tb.formal.prover.samples import Rows

# By cycle and variable, for what is otherwise drawn at random: the power-up state, padding, data
# that is not valid, and whatever is undefined.
Loose = Mapping[int, Mapping[int, bool]]
_LISTENING = 16  # cycles, after the last beat that is due


@dataclass(frozen=True, eq=False)
class Attempt:
    rows: Rows  # all that the sources send
    path: Bools  # the neighbours' first choices, as `Doubt` has them
    # After that, sources offer and sinks are ready in this share of the cycles. At 0, sources
    # always offer, and a sink waits until it has seen valid.
    share: float = 1.0


@dataclass(frozen=True, eq=False)
class Fault:
    check: str  # "value", or the name that `verify` has for it
    text: str
    case: Attempt
    row: int  # of the case's, in which it showed
    waves: dict[str, Array]  # by wire, cycles x bits


@dataclass(eq=False)
class Record:
    """By cycle, each with a row for every case."""

    chosen: list[Bools] = field(default_factory=list)  # by the neighbours
    counts: list[Ints] = field(default_factory=list)
    pins: list[Array] = field(default_factory=list)  # packed
    fault: Fault | None = None


class RealLogic:
    def __init__(self, part: Part, circuit: Circuit) -> None:
        self.part, self.circuit = part, circuit
        self.flops, self.following = list(circuit.flops), list(circuit.flops.values())
        self.wires, (self.theirs, self.ours) = data_wires(part, circuit), handshake(part, circuit)
        self.pins = [bit for bits in circuit.pins.values() for bit in bits]
        self.cycle = Cycle(circuit, self.pins + self.following)

    def run(self, cases: Sequence[Attempt], loose: Loose | None = None) -> Record:
        """Up to the first fault. All cases send as many rows."""
        return _Playing(self, cases, loose or {}).play()


class _Playing:
    def __init__(self, trial: RealLogic, cases: Sequence[Attempt], loose: Loose) -> None:
        self._trial, self._cases, self._loose, part = trial, cases, loose, trial.part
        self._inputs, self._rng, self._now = len(part.inputs), np.random.default_rng(0), 0
        tensors = part.model({n: np.concatenate([c.rows[n] for c in cases]) for n in part.given})
        beats = (part.beats_of(channel, tensors) for channel in part.channels)
        self._beats = [each.reshape(len(cases), -1, each.shape[2]) for each in beats]
        self._totals = np.array([each.shape[1] for each in self._beats])
        self._counts = np.zeros((len(cases), len(part.channels)), np.int64)
        self._waiting, self._share = self._counts > 0, np.array([[case.share] for case in cases])
        longest = max(len(case.path) for case in cases)
        self._paths = np.full((longest + 2, *self._counts.shape), UNKNOWN, np.int8)
        for at, case in enumerate(cases):
            self._paths[1 : 1 + len(case.path), at] = case.path
        self._state = self._kept = self._drawn(trial.flops)
        self._idle = np.zeros(len(cases), np.int64)
        self._record = Record()

    def play(self) -> Record:
        part, heard = self._trial.part, 0
        most = len(self._paths) + 8 * part.cycles * self._totals[0] // part.inputs[0].beats + 1000
        while self._now < most and heard < _LISTENING and not self._record.fault:
            self._tick()
            self._now += 1
            heard += bool((self._counts >= self._totals).all())
        return self._record

    def _tick(self) -> None:
        trial, inputs, cases = self._trial, self._inputs, len(self._cases)
        chosen, steady = self._choices()
        due = [
            beats[np.arange(cases), np.minimum(count, beats.shape[1] - 1)].T
            for beats, count in zip(self._beats, self._counts.T, strict=True)
        ]
        given = [(trial.flops, self._state), (trial.theirs, chosen.T)]
        given.append((trial.circuit.pins[RESET], np.full((1, 1), self._now > 0)))
        given.append((trial.cycle.undefined, self._drawn(trial.cycle.undefined)))
        for wires, beat, offered in zip(trial.wires[:inputs], due, chosen.T, strict=False):
            given.append((wires, self._drawn(wires, np.where(offered, beat, UNKNOWN))))
        read = trial.cycle.run(cases, given)
        self._state = self._drawn(trial.following, read(trial.following))
        self._record.chosen.append(chosen)
        self._record.counts.append(self._counts)
        self._record.pins.append(np.packbits(read(trial.pins).T == TRUE, axis=1))
        if not self._now:
            return
        ours = self._drawn(trial.ours, read(trial.ours)).T == TRUE
        valid = np.hstack([chosen[:, :inputs], ours[:, inputs:]])
        ready = np.hstack([ours[:, :inputs], chosen[:, inputs:]])
        got = [*due[:inputs], *(self._drawn(wires, read(wires)) for wires in trial.wires[inputs:])]
        wrong = [((a != b) & (b != UNKNOWN)).any(axis=0) for a, b in zip(got, due, strict=True)]
        still = steady & (valid == self._waiting).all(axis=1) & ~(valid & ready).any(axis=1)
        broken = {
            "quiet_in_reset": valid & (self._now == 1),
            "valid_held": self._waiting & ~valid,
            "surplus_beat": valid & ~begun(trial.part, self._counts, valid),
            "value": valid & np.transpose(wrong),
            "hang": self._repeats(still)[:, None] & (self._counts < self._totals),
        }
        for check, where in broken.items():
            for case, at in np.argwhere(where)[: not self._record.fault].tolist():
                self._record.fault = self._fault(
                    check, case, at, got[at][:, case], due[at][:, case]
                )
        self._counts, self._waiting = self._counts + (valid & ready), valid & ~ready

    def _choices(self) -> tuple[Bools, Bools]:
        """The neighbours', and the cases in which those depend on nothing but what is waiting."""
        inputs, share = self._inputs, self._share
        chosen = np.where(share > 0, self._rng.random(self._counts.shape) < share, self._waiting)
        chosen[:, :inputs] |= share == 0
        path = self._paths[min(self._now, len(self._paths) - 1)]
        chosen = np.where(path == UNKNOWN, chosen, path == TRUE)
        offers = (chosen | self._waiting) & (self._counts < self._totals) & (self._now > 1)
        chosen[:, :inputs] = offers[:, :inputs]
        return chosen, (path[:, 0] == UNKNOWN) & (share[:, 0] % 1 == 0) & (self._now > 1)

    def _repeats(self, still: Bools) -> Bools:
        """Whether a state has come again while nothing else changed, and so will for ever."""
        self._idle = idle = np.where(still, self._idle + 1, 0)
        again: Bools = (idle > 1) & (self._state == self._kept).all(axis=0)
        self._kept = np.where(idle & (idle - 1) == 0, self._state, self._kept)
        return again

    def _drawn(self, literals: Bits, labels: Array | None = None) -> Array:
        """Their labels x cases, with a bit in the place of each UNKNOWN."""
        found = np.full((len(literals), len(self._cases)), UNKNOWN, np.int8)
        found[:] = UNKNOWN if labels is None else labels
        if loose := self._loose.get(self._now):
            fixed = np.array([loose.get(bit, UNKNOWN) for bit in literals], np.int8)
            found = np.where(found == UNKNOWN, fixed[:, None], found)
        unknown = found == UNKNOWN
        found[unknown] = self._rng.integers(2, size=np.count_nonzero(unknown))
        return found

    def _fault(self, check: str, case: int, at: int, got: Array, due: Array) -> Fault:
        channel, count = self._trial.part.channels[at], int(self._counts[case, at])
        beat = f"beat {count:,} of {channel.name}"
        what = {
            "quiet_in_reset": f"{channel.valid} is high after a reset",
            "valid_held": f"{channel.valid} falls before {beat} is taken",
            "surplus_beat": f"{beat} is offered before any of its input",
            "hang": f"it has stopped for good, short of {beat}",
        }
        text = what.get(check) or f"{beat} has {self._wrong(channel, count, got, due)}"
        pins = self._trial.circuit.pins
        bits = np.unpackbits(np.array([each[case] for each in self._record.pins]), axis=1)
        ends = np.cumsum([len(each) for each in pins.values()])
        waves = dict(zip(pins, np.split(bits, ends, axis=1), strict=False))
        row = min(count, int(self._totals[at]) - 1) // channel.beats
        return Fault(check, f"in cycle {self._now:,}, {text}", self._cases[case], row, waves)

    def _wrong(self, channel: Channel, count: int, got: Array, due: Array) -> str:
        wire = int(np.argmax((got != due) & (due != UNKNOWN)))
        layout, dtype = (
            channel.layout[count % channel.beats],
            self._trial.part.tensors[self._trial.part.result][1],
        )
        if layout[wire] < FIRST_BIT:
            what = "TLAST" if wire == len(got) - 1 else f"bit {wire}, which is padding,"
            return f"{what} at {got[wire]}, and it should be {due[wire]}"
        lane = wire // dtype.bits
        seen, right = (
            from_bits(each[lane * dtype.bits :][: dtype.bits], dtype)[0] for each in (got, due)
        )
        return f"{seen} in lane {lane}, which should be {right}"
