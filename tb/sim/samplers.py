"""Two ways to play a block of stimulus and get its trace. Both give the same handshakes."""

import ctypes
import re
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge, Timer

from popcheck.model.datatypes import Array, Bools
from popcheck.rtl.generate.streams import Beats, ceil_div, to_hex, to_ints
from popcheck.tb.sim.axis import AxisSink, AxisSource
from popcheck.tb.sim.env import Env
from popcheck.tb.sim.harness import in_a_word, logged, source_names
from popcheck.tb.sim.pins import immediate_writer
from popcheck.tb.sim.trace import LinkTrace, PeTrace

PERIOD_NS = 10
T = TypeVar("T")
Ticks = Sequence[Callable[[bool], None]]  # each is told whether the design is in reset


@dataclass(frozen=True, eq=False)
class Stimulus:
    """Stimulus for some cycles. What is allowed in one cycle shows on the pins in the next."""

    first_cycle: int
    offer: Sequence[Bools]  # for each source, the cycles in which it may offer a new beat
    beats: Sequence[Beats]  # for each source, those that it has not offered yet
    ready: Bools
    patient: bool = False
    reset: bool = False
    timed: bool = False  # let time pass, so that the cycles show in waves


@dataclass(frozen=True, eq=False)
class Trace:
    """A block's trace. Its arrays may be the simulator's own, good until the next block."""

    links: list[LinkTrace]
    probes: list[PeTrace]
    sent: list[int]  # how many beats each source has used up


class _Buffer:
    """Python's side of `popcheck_tb_buffer`."""

    def __init__(self, handle: Any, kind: np.dtype[Any] | type, columns: int = 1) -> None:
        self.handle, self.kind, self.columns = handle, np.dtype(kind), columns
        self.view: Array | None = None
        if hasattr(handle, "address"):
            size = int(handle.bytes.value)
            memory = memoryview((ctypes.c_char * size).from_address(int(handle.address.value)))
            self.view = np.frombuffer(memory, self.kind).reshape(-1, columns)

    async def _transfer(self, words: int) -> None:
        self.handle.count.value = words
        self.handle.transfer.value = int(self.handle.transfer.value) + 1
        await Timer(1, "step")

    async def write(self, rows: Array) -> None:
        if self.view is not None:
            self.view[: len(rows)] = rows.reshape(len(rows), self.columns)
        elif len(rows):
            words = rows.astype(np.uint64).reshape(len(rows), self.columns)
            _transfer_file().write_text(to_hex(words, 8 * self.kind.itemsize * self.columns))
            await self._transfer(len(rows))

    async def read(self, rows: int) -> Array:
        if self.view is not None:
            return self.view[:rows]
        if not rows:
            return np.zeros((0, self.columns), self.kind)
        await self._transfer(rows)
        # The probes flag X apart, so any digit will do for it here.
        text = re.sub("[xXzZ]", "f", re.sub("//.*", "", _transfer_file().read_text()))
        words = np.frombuffer(bytes.fromhex(text), self.kind.newbyteorder(">"))
        return words.reshape(rows, self.columns)[:, ::-1].astype(self.kind)


def _transfer_file() -> Path:
    return Path(str(cocotb.plusargs["popcheck_transfer"]))


class Burst:
    """Hands each block to the SystemVerilog transactors, which run it in one time step."""

    def __init__(self, scope: Any, env: Env) -> None:
        self.scope, self.env, self.clock = scope, env, scope.clock
        self.sources = [scope[name] for name in source_names(env)]
        self._recorded = {link.prefix: scope[f"link{at}"] for at, link in enumerate(env.recorded)}
        self.links = [self._recorded[link.prefix] for link in env.links]
        self.probes = [scope[f"pes{index}"] for index in range(len(env.probes))]
        self._patterns = [_Buffer(port.pattern, np.uint8) for port in (*self.sources, scope.m_axis)]
        self._beats = [
            _Buffer(s.beats, np.uint64, ceil_div(len(s.tdata), 64)) for s in self.sources
        ]
        self._link_logs = [
            (
                _Buffer(each.stamps, np.uint32),
                _Buffer(each.beats, np.uint64, ceil_div(link.bits, 64)),
            )
            for each, link in zip(self.links, env.links, strict=True)
        ]
        self._probe_logs = [
            (
                _Buffer(each.stamps, np.uint32),
                *(
                    _Buffer(log, kind, in_a_word(probe, kind))
                    for log, kind in zip((each.dots, each.totals), logged(probe), strict=True)
                ),
            )
            for each, probe in zip(self.probes, env.probes, strict=True)
        ]
        scope.manual.value = 0
        for name, value in env.variables.items():
            scope.dut[name].value = value

    async def play(self, block: Stimulus) -> Trace:
        for buffer, pattern in zip(self._patterns, (*block.offer, block.ready), strict=True):
            await buffer.write(pattern)
        for source, buffer, beats in zip(self.sources, self._beats, block.beats, strict=True):
            await buffer.write(beats)
            source.given.value, source.sent.value = len(beats), 0
        self.scope.m_axis.patient.value = int(block.patient)
        await self._clock(block, [])
        links = [await self._link(index, block) for index in range(len(self.links))]
        return Trace(links, await self._pes(block), [int(s.sent.value) for s in self.sources])

    async def _clock(self, block: Stimulus, ticks: Ticks) -> None:
        """Run the block's cycles, and call `ticks` just before each rising edge."""
        self.scope.rst_n.value = int(not block.reset)
        self.clock.cycles.value = self.clock.cycle.value = 0
        for log in (*self._recorded.values(), *self.probes):
            log.count.value = 0
        if block.timed:
            return await self._timed(block, ticks)
        step, count = Timer(1, "step"), len(block.ready)
        run_to = immediate_writer(self.clock.cycles)
        await step
        for end in range(1, count + 1) if ticks else [count]:
            run_to(end)  # so the edge comes before what the ticks write
            for tick in ticks:
                tick(block.reset)
            await step

    async def _timed(self, block: Stimulus, ticks: Ticks) -> None:
        clock, edge = Clock(self.clock.clk, PERIOD_NS, "ns", impl="gpi"), RisingEdge(self.clock.clk)
        clock.start(start_high=False)
        if not ticks and len(block.ready) > 1:  # up to just before the last rising edge
            await Timer(PERIOD_NS * (len(block.ready) - 1), "ns")
        for _ in range(len(block.ready) if ticks else 1):
            await edge
            for tick in ticks:
                tick(block.reset)
        await self._stop(clock)

    async def while_clocked(self, work: Coroutine[Any, Any, T]) -> T:
        """Clock the design out of reset, with its streams as they are, until `work` is done.

        That must end on a rising edge. Nothing is recorded.
        """
        manual, clock = self.scope.manual.value, Clock(self.clock.clk, PERIOD_NS, "ns", impl="gpi")
        self.scope.rst_n.value = self.scope.manual.value = 1
        clock.start(start_high=False)
        try:
            return await work
        finally:
            await self._stop(clock)
            self.scope.manual.value = manual

    async def _stop(self, clock: Clock) -> None:
        await Timer(1, "step")
        clock.stop()
        await Timer(PERIOD_NS * 500 - 2, "ps")
        self.clock.clk.value = 0
        await Timer(1, "step")

    async def _link(self, index: int, block: Stimulus) -> LinkTrace:
        rows = int(self.links[index].count.value)
        stamps, beats = [await log.read(rows) for log in self._link_logs[index]]
        cycle = np.add(stamps[:, 0] >> 8, block.first_cycle, dtype=np.int64)
        return self._trace(index, cycle, stamps[:, 0].astype(np.uint8), beats)

    def _trace(self, index: int, cycle: Array, flags: Array, words: Beats) -> LinkTrace:
        packing = self.env.links[index].packing
        return LinkTrace(cycle, flags, packing.decode(words) if packing else words)

    async def _pes(self, block: Stimulus) -> list[PeTrace]:
        traces = []
        for handle, probe, logs in zip(self.probes, self.env.probes, self._probe_logs, strict=True):
            rows, pe = int(handle.count.value), probe.fold.pe
            cycle = np.add((await logs[0].read(rows))[:, 0], block.first_cycle, dtype=np.int64)
            dots, totals = [
                (await log.read(rows * pe // log.columns)).reshape(rows, pe) for log in logs[1:]
            ]
            traces.append(PeTrace(cycle, dots, totals))
        return traces


class Lockstep(Burst):
    """Drives and samples the ports on every edge through `popcheck.tb.sim.axis`.

    What lies inside the module is recorded as in a burst.
    """

    def __init__(self, scope: Any, env: Env) -> None:
        super().__init__(scope, env)
        self._drivers = [
            AxisSource(port, None, self.clock.clk, tick=False) for port in self.sources
        ]
        self._sink = AxisSink(scope.m_axis, None, self.clock.clk, tick=False)
        scope.manual.value = 1

    async def play(self, block: Stimulus) -> Trace:
        for driver, offer, beats in zip(self._drivers, block.offer, block.beats, strict=True):
            driver.stalls = iter((~offer).tolist())
            driver.queue.clear()
            driver.queue.extend((beat, False) for beat in to_ints(beats))
        self._sink.stalls, self._sink.patient = iter((~block.ready).tolist()), block.patient
        await self._clock(block, [port.tick for port in (*self._drivers, self._sink)])
        cycles = np.arange(len(block.ready)) + block.first_cycle
        first, *_, last = [port.take_trace() for port in (*self._drivers, self._sink)]
        inner = [await self._link(index, block) for index in range(1, len(self.links) - 1)]
        first = self._trace(0, cycles, first.flags, first.data)
        last = self._trace(-1, cycles, last.flags, last.data)
        sent = [len(b) - len(d.queue) for b, d in zip(block.beats, self._drivers, strict=True)]
        return Trace([first, *inner, last], await self._pes(block), sent)
