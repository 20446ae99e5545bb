"""What each link still owes, from block to block. The checks themselves are pure."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.streams import Beats
from popcheck.tb.checking import checks
from popcheck.tb.checking.failure import Failure, by_time, earliest, first_wrong
from popcheck.tb.checking.pe_board import PeBoard
from popcheck.tb.checking.snapshot import link_snapshot
from popcheck.tb.sim.env import Env, LinkProbe
from popcheck.tb.sim.trace import LinkTrace, PeTrace


class LinkBoard:
    def __init__(self, link: LinkProbe, check: str, tlast: bool, spare: bool = False) -> None:
        """With `spare`, the last frame to be expected has not been sent."""
        self.link, self._check, self._tlast = link, check, tlast
        self.owed: Beats = np.zeros((0, link.stream.words), np.uint64)
        self._kept_back = self.owed
        self._early = link.stream.beats - 1 if link.leads else 0  # of the spare frame's beats
        self._late = link.stream.beats - self._early if spare else 0
        self.done = 0
        self.recent: LinkTrace | None = None
        self.handshakes = hashlib.sha256()
        self.blocked = 0  # cycles
        self.first_beat: int | None = None
        self.frame_ends: list[int] = []  # the last few

    def expect(self, batches: list[Beats]) -> list[Beats]:
        """Gives those of the beats that are now owed."""
        if self._late:
            now, self._kept_back = np.split(
                np.concatenate([self._kept_back, *batches]), [-self._late]
            )
            batches = [now]
        self.owed = np.concatenate([self.owed, *batches])
        return batches

    @property
    def due(self) -> int:
        """Beats that must still come."""
        return max(len(self.owed) - self._early, 0)

    @property
    def waiting(self) -> bool:
        """Whether a beat was on offer and not taken in the last cycle."""
        return bool(self.recent and self.recent.waiting[-1])

    def check(self, block: LinkTrace, end: int) -> Failure | None:
        """Check a block that ends before cycle `end`, and move on past it."""
        stream, self.recent = self.link.stream, block.after(self.recent)
        taken = block.cycle.compress(block.taken)
        if broken := checks.stream_rules(self.recent, self.link.skipped):
            frame, channel = stream.locate(
                self.done + int(np.searchsorted(taken, broken.cycle or 0))
            )
            broken = replace(broken, frame=frame, channel=channel)
        wrong = None
        if self._check:
            wrong = checks.payload(block, self.link, self.owed, self.done, self._check, self._tlast)
        if self.first_beat is None and len(taken):
            self.first_beat = int(taken[0])
        ends = taken[(-self.done - 1) % stream.beats :: stream.beats]
        self.frame_ends = [*self.frame_ends, *ends[-16:].tolist()][-16:]
        if failure := earliest([broken, wrong]):
            around = link_snapshot(block, end, stream, self.owed, failure)
            failure = replace(failure, layer=self.link.name, around=around)
        moved = (
            min(len(taken), len(self.owed)) if "surplus_beat" in self.link.skipped else len(taken)
        )
        self.owed, self.done = self.owed[moved:], self.done + moved
        if self.link.port:
            self.handshakes.update(taken.data)
        stalled = np.flatnonzero(self.recent.waiting[:-1])
        self.blocked += int((self.recent.cycle[stalled + 1] - self.recent.cycle[stalled]).sum())
        return failure

    def placed(self, failure: Failure, cycle: int) -> Failure:
        """A failure that this link's state in the last cycle, `cycle`, has shown."""
        frame, channel = self.link.stream.locate(self.done)
        layer = failure.layer or self.link.name
        failure = replace(failure, layer=layer, frame=frame, channel=channel, cycle=cycle)
        assert self.recent
        around = link_snapshot(self.recent[1:], cycle + 1, self.link.stream, self.owed, failure)
        return replace(failure, around=around)


class Scoreboard:
    """All of an env's links and PEs, from one reset to the next.

    After a failure only the ports are followed: for the outputs, and for the watchdog.
    """

    def __init__(self, env: Env, probed: bool) -> None:
        *others, output = env.links
        self.links = [
            LinkBoard(link, "" if link.port else "link_data", False, env.leads) for link in others
        ]
        self.links.append(LinkBoard(output, "output_data", env.tlast, env.leads))
        self.input, self.output = self.links[0], self.links[-1]
        self.pes = [PeBoard(probe) for probe in env.probes if probed]
        self.failure: Failure | None = None
        self.frames = self.mismatches = 0  # that came out, and those of them that were wrong
        self._received = self._wanted = self.output.owed

    def _followed(self, board: LinkBoard) -> bool:
        return bool(board.link.port) or not self.failure

    @property
    def owes(self) -> bool:
        return any(board.due for board in ([self.output] if self.failure else self.links))

    def expect(self, batches: Iterable[Mapping[str, Ints]]) -> list[list[Beats]]:
        """Take the tensors of some more batches of frames. Gives each input's beats."""
        boards = list(filter(self._followed, self.links))
        packed = {(board.link.tensor, board.link.stream): list[Beats]() for board in boards}
        for tensors in batches:
            for (tensor, stream), beats in packed.items():
                beats.append(stream.pack(tensors[tensor]))
            for pes in [] if self.failure else self.pes:
                pes.expect(tensors[pes.probe.tensor])
        owed = [board.expect(packed[board.link.tensor, board.link.stream]) for board in boards]
        *inputs, output = (each for b, each in zip(boards, owed, strict=True) if b.link.port)
        self._wanted = np.concatenate([self._wanted, *output])
        return inputs

    def check(self, links: Sequence[LinkTrace], probes: Sequence[PeTrace], end: int) -> None:
        """Check a block that ends before cycle `end`."""
        pes = [] if self.failure else self.pes
        found = [board.check(trace) for board, trace in zip(pes, probes, strict=False)]
        pairs = zip(self.links, links, strict=True)
        found += [board.check(trace, end) for board, trace in pairs if self._followed(board)]
        order = [board.link.name for board in self.links]
        self.failure = self.failure or first_wrong(by_time(found), order)

    def collect(self, trace: LinkTrace) -> Beats:
        """Count the whole frames that have now left the pins, and give their beats."""
        stream, beats = self.output.link.stream, trace.data.compress(trace.taken, axis=0)
        self._received = np.concatenate([self._received, beats])[: len(self._wanted)]
        count = len(self._received) // stream.beats
        got, self._received = np.split(self._received, [count * stream.beats])
        want, self._wanted = np.split(self._wanted, [count * stream.beats])
        if self.failure:
            self.mismatches += int(np.any(stream.unpack(got) != stream.unpack(want), axis=1).sum())
        self.frames += count
        return got
