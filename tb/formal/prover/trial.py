"""Run a part's real logic from power-up, and hold its outputs against the model and the rules.

Nothing is cut or boxed here, so a fault that this finds is a trace from reset.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import Array, Bools, Ints
from popcheck.tb.formal.prover.circuit import Circuit
from popcheck.tb.formal.prover.control import begun, data_wires, handshake
from popcheck.tb.formal.prover.cycle import Cycle
from popcheck.tb.formal.prover.gates import TRUE, UNKNOWN
from popcheck.tb.formal.prover.parts import RESET, Part
from popcheck.tb.formal.prover.samples import Rows, columns


@dataclass(frozen=True, eq=False)
class Case:
    rows: Rows  # all that the sources send
    path: Bools  # the neighbours' first choices, as `Doubt` has them
    # After that, sources offer and sinks are ready in this share of the cycles. At 0, sources
    # always offer, and a sink waits until it has seen valid.
    share: float = 1.0
    power_up: Array | None = None  # for each flip-flop, or UNKNOWN to draw it at random


@dataclass(frozen=True, eq=False)
class Fault:
    check: str  # as `verify` names it
    text: str
    case: Case
    row: int  # of the case's, in which it showed
    waves: dict[str, Array]  # by wire, cycles x bits


class Trial:
    def __init__(self, part: Part, circuit: Circuit) -> None:
        self.part, self.circuit, self._inputs = part, circuit, len(part.inputs)
        self.flops, self.following = list(circuit.flops), list(circuit.flops.values())
        self.wires, (self.theirs, self.ours) = data_wires(part, circuit), handshake(part, circuit)
        self._pins = [bit for bits in circuit.pins.values() for bit in bits]
        self.cycle = Cycle(circuit, self._pins + self.following)
        self.offered: list[
            Ints
        ] = []  # by cycle of the last run: cases x the beat on each input, or -1
        self.chosen: list[Bools] = []

    def run(self, cases: Sequence[Case], cycles: int) -> Fault | None:
        """The first fault. All cases send as many rows."""
        part, inputs, rng = self.part, self._inputs, np.random.default_rng(0)
        beats = self._beats(cases)
        totals, everyone = np.array([each.shape[1] for each in beats]), np.arange(len(cases))
        counts = np.zeros((len(cases), len(beats)), np.int64)
        waiting, share = counts > 0, np.array([[case.share] for case in cases])
        paths = np.full((max(len(case.path) for case in cases), *counts.shape), UNKNOWN, np.int8)
        state = np.full((len(self.flops), len(cases)), UNKNOWN, np.int8)
        for at, case in enumerate(cases):
            paths[: len(case.path), at] = case.path
            state[:, at] = UNKNOWN if case.power_up is None else case.power_up
        state, kept, idle = _drawn(state, rng), state, np.zeros(len(cases), np.int64)
        waves, self.offered, self.chosen, after_last = [], [], [], 0
        for now in range(-1, cycles):
            chosen = np.where(share > 0, rng.random(counts.shape) < share, waiting)
            chosen[:, :inputs] |= share == 0
            free = np.ones(len(cases), bool)
            if 0 <= now < len(paths):
                free = paths[now, :, 0] == UNKNOWN
                chosen = np.where(free[:, None], chosen, paths[now] == TRUE)
            chosen[:, :inputs] = ((chosen | waiting) & (counts < totals) & (now > 0))[:, :inputs]
            due = [
                each[everyone, np.minimum(n, each.shape[1] - 1)]
                for each, n in zip(beats, counts.T, strict=True)
            ]
            given = [
                (self.flops, state),
                (self.theirs, chosen.T),
                (self.circuit.pins[RESET], np.full((1, 1), now >= 0)),
            ]
            given += [
                (self.wires[at], _drawn(np.where(chosen[:, at], due[at].T, UNKNOWN), rng))
                for at in range(inputs)
            ]
            given.append(
                (
                    self.cycle.undefined,
                    rng.integers(2, size=(len(self.cycle.undefined), len(cases)), dtype=np.int8),
                )
            )
            read = self.cycle.run(len(cases), given)
            state, ours = _drawn(read(self.following), rng), _drawn(read(self.ours), rng).T == TRUE
            waves.append(np.packbits(read(self._pins) == TRUE, axis=0))
            self.offered.append(np.where(chosen, counts, -1)[:, :inputs])
            self.chosen.append(chosen)
            if now < 0:
                continue
            valid = np.hstack([chosen[:, :inputs], ours[:, inputs:]])
            ready = np.hstack([ours[:, :inputs], chosen[:, inputs:]])
            got = [_drawn(read(wires), rng).T for wires in self.wires[inputs:]]
            wrong = np.zeros_like(valid)
            for at, beat in enumerate(got, inputs):
                wrong[:, at] = ((beat != due[at]) & (due[at] != UNKNOWN)).any(axis=1)
            # With steady neighbours, a state that comes again with no beat between is a hang.
            steady = free & (share[:, 0] % 1 == 0) & (now > 0) & ~(valid & ready).any(axis=1)
            idle = np.where(steady & ((valid & ~ready) == waiting).all(axis=1), idle + 1, 0)
            hung = (idle > 1) & (state == kept).all(axis=0)
            kept = np.where(idle & (idle - 1) == 0, state, kept)
            broken = {
                "quiet_in_reset": valid & (now == 0),
                "valid_held": waiting & ~valid,
                "surplus_beat": valid & ~begun(part, counts, valid),
                "value": valid & wrong,
                "hang": hung[:, None] & (counts < totals),
            }
            for check, where in broken.items():
                for case, at in np.argwhere(where)[:1].tolist():
                    text = self._described(check, now + 1, at, int(counts[case, at]))
                    if check == "value":
                        real = due[at][case] != UNKNOWN
                        right, seen = (
                            _number(each[case] * real) for each in (due[at], got[at - inputs])
                        )
                        text += f" is {seen:#x}, and should be {right:#x}"
                    row = min(counts[case, at], totals[at] - 1) // part.channels[at].beats
                    return Fault(
                        check,
                        text,
                        cases[case],
                        int(row),
                        self._waves([each[:, case] for each in waves]),
                    )
            counts, waiting = counts + (valid & ready), valid & ~ready
            after_last += bool((counts >= totals).all())
            if after_last > 16:
                break
        return None

    def _beats(self, cases: Sequence[Case]) -> list[Array]:
        """For each channel, cases x beats x wires."""
        part = self.part
        tensors = part.model(
            {n: np.concatenate([case.rows[n] for case in cases]) for n in part.given}
        )
        made = (part.beats_of(channel, tensors) for channel in part.channels)
        return [each.reshape(len(cases), -1, each.shape[2]) for each in made]

    def _described(self, check: str, cycle: int, at: int, count: int) -> str:
        channel = self.part.channels[at]
        beat = f"beat {count:,} of {channel.name}"
        what = {
            "quiet_in_reset": f"{channel.valid} is high after a reset",
            "valid_held": f"{channel.valid} falls before {beat} is taken",
            "surplus_beat": f"{beat} is offered before any of its input",
            "value": beat + (", with TLAST on top," if len(channel.data) > 1 else ""),
            "hang": f"it has stopped for good, short of {beat}",
        }
        return f"in cycle {cycle:,}, {what[check]}"

    def _waves(self, packed: list[Array]) -> dict[str, Array]:
        bits, pins = np.unpackbits(np.array(packed), axis=1), self.circuit.pins
        parts = np.split(bits, np.cumsum([len(each) for each in pins.values()]), axis=1)
        return dict(zip(pins, parts, strict=False))


def _drawn(labels: Array, rng: np.random.Generator) -> Array:
    """With a random bit for each UNKNOWN."""
    found = labels.astype(np.int8)
    unknown = found > TRUE
    found[unknown] = rng.integers(2, size=np.count_nonzero(unknown))
    return found


def _number(bits: Array) -> int:
    return columns(bits[:, None].astype(np.uint8))[0]
