"""AXI-Stream source, sink and monitor on cocotb-bus, for this bench and for yours.

    source = AxisSource(dut, "s_axis", dut.clk, reset_n=dut.rst_n, stalls=random_stalls(0.3))
    sink = AxisSink(dut, "m_axis", dut.clk, reset_n=dut.rst_n)
    await source.send([1, 2, 3])
    assert await sink.recv(3) == [1, 2, 3]
    await sink.expect_silence(20)

A beat is an integer. `stalls` yields True for each cycle in which to stall. Sinks and monitors
hold the design to the stream rules, in `recv` and when the test ends.
"""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import repeat
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, Event, RisingEdge
from cocotb_bus.drivers import BusDriver
from cocotb_bus.monitors import BusMonitor

from popcheck.rtl.generate.streams import ceil_div, from_ints
from popcheck.tb.checking.checks import stream_rules
from popcheck.tb.sim.pins import reader
from popcheck.tb.sim.trace import LAST, READY, RESET, UNKNOWN, VALID, LinkTrace

_SIGNALS = ("tdata", "tvalid", "tready")
_VALID, _READY, _LAST = ({"0": 0, "1": flag} for flag in (VALID, READY, LAST))
_ticks: dict[Any, list[Callable[[], None]]] = {}


def random_stalls(rate: float) -> Iterator[bool]:
    """Stall each cycle with probability `rate`. cocotb's seed settles the pattern."""
    rng = random.Random(random.getrandbits(64))
    return (rng.random() < rate for _ in repeat(None))


async def _tick_forever(clock: Any, tick: Callable[[], None]) -> None:
    """Call `tick` on each rising edge. All components share one coroutine a clock, for speed."""
    if clock in _ticks:
        _ticks[clock].append(tick)
        await Event().wait()
    ticks = _ticks[clock] = [tick]
    edge = RisingEdge(clock)
    try:
        while True:
            await edge
            for each in ticks:
                each()
    finally:
        del _ticks[clock]


async def wait_for_beats(monitor: Sized, clock: Any, beats: int, timeout: int) -> int:
    """Until it holds that many, or has had none for `timeout` cycles. Gives how many it holds."""
    quiet, have = 0, len(monitor)
    while have < beats and quiet < timeout:
        await RisingEdge(clock)
        quiet, have = (quiet + 1 if len(monitor) == have else 0), len(monitor)
    return have


class _Port:
    """Sampling and recording, for either side of a stream."""

    bus: Any

    def _spell(self, entity: Any, name: str | None) -> None:
        """Take FINN's `name_TDATA` where there is no `name_tdata`."""
        if name and not hasattr(entity, f"{name}_tdata") and hasattr(entity, f"{name}_TDATA"):
            self._signals: Any = {signal: signal.upper() for signal in _SIGNALS}
            self._optional_signals: Any = {name: name.upper() for name in self._optional_signals}

    def _watch(self, reset: Any, reset_n: Any) -> None:
        self._reset_pin, self._reset_level = (reset_n, "0") if reset is None else (reset, "1")
        self._tlast = getattr(self.bus, "tlast", None)
        self._read_data, self._read_valid, self._read_ready = (
            reader(getattr(self.bus, signal)) for signal in _SIGNALS
        )
        self._read_last = None if self._tlast is None else reader(self._tlast)
        self._cycle = 0
        self._flags: list[int] = []
        self._data: list[int] = []

    def _resetting(self) -> bool:
        return self._reset_pin is not None and str(self._reset_pin.value) == self._reset_level

    def tick(self, resetting: bool) -> None:
        """Sample the pins at a rising edge, and drive them for the next cycle."""
        raise NotImplementedError

    def take_trace(self) -> LinkTrace:
        """The cycles since the last call, counted from this component's first."""
        flags, data, self._flags, self._data = self._flags, self._data, [], []
        self._cycle += len(flags)
        return LinkTrace(
            np.arange(self._cycle - len(flags), self._cycle),
            np.array(flags, np.uint8),
            from_ints(data, ceil_div(len(self.bus.tdata), 64)),
        )


class AxisSource(_Port, BusDriver):  # type: ignore[misc]  # cocotb-bus has no types
    """Sends beats, and holds each until it is taken. Between beats its data is inverted.

    A transaction, for `send` and `append`, is a sequence of beats; TLAST marks its last one. A
    reset drops the beat on offer. TKEEP and TSTRB are all ones, unless `keep` is given.
    """

    _signals = _SIGNALS
    _optional_signals = ("tlast", "tkeep", "tstrb")

    def __init__(
        self,
        entity: Any,
        name: str | None,
        clock: Any,
        *,
        reset: Any = None,
        reset_n: Any = None,
        stalls: Iterable[bool] | None = None,
        keep: int | None = None,
        tick: bool = True,
    ) -> None:
        """With `tick` false nothing happens until the owner calls `tick` on each rising edge."""
        self._spell(entity, name)
        BusDriver.__init__(self, entity, name, clock, case_insensitive=False)
        self._watch(reset, reset_n)
        self.stalls: Iterator[bool] = iter(repeat(False) if stalls is None else stalls)
        self.queue: deque[tuple[int, bool]] = deque()
        self._ones = (1 << len(self.bus.tdata)) - 1
        self._offer, self._beat, self._idle = 0, 0, Event()
        self.bus.tvalid.value = self.bus.tdata.value = 0
        for pin in (getattr(self.bus, s) for s in ("tkeep", "tstrb") if hasattr(self.bus, s)):
            pin.value = 2 ** len(pin) - 1 if keep is None else keep
        if tick:
            cocotb.start_soon(_tick_forever(clock, lambda: self.tick(self._resetting())))

    async def _driver_send(self, transaction: Iterable[int], sync: bool = True) -> None:
        beats = [int(beat) for beat in transaction]
        self.queue.extend((beat, at == len(beats)) for at, beat in enumerate(beats, 1))
        self._idle.clear()
        await self._idle.wait()

    def tick(self, resetting: bool) -> None:
        flags = self._offer | _READY.get(self._read_ready(), UNKNOWN) | (RESET if resetting else 0)
        self._flags.append(flags)
        self._data.append(self._beat)
        stall = next(self.stalls)
        if flags & (VALID | READY | RESET) == VALID:
            return
        if self.queue and not stall and not resetting:
            self._beat, last = self.queue.popleft()
            self.bus.tdata.value = self._beat
            if not self._offer:
                self.bus.tvalid.value = 1
            self._offer = VALID
            if self._tlast is not None:
                self._tlast.value = int(last)
                self._offer |= LAST if last else 0
        elif self._offer:
            self.bus.tdata.value = self._beat ^ self._ones
            self.bus.tvalid.value = self._offer = 0
        if not self.queue and not self._idle.is_set():
            self._idle.set()


class AxisMonitor(_Port, BusMonitor):  # type: ignore[misc]  # cocotb-bus has no types
    """Watches a stream and drives nothing. Each beat taken goes to `callback`, or to `recv`."""

    _signals = _SIGNALS
    _optional_signals = ("tlast",)

    def __init__(
        self,
        entity: Any,
        name: str | None,
        clock: Any,
        *,
        reset: Any = None,
        reset_n: Any = None,
        callback: Callable[[int], None] | None = None,
        tick: bool = True,
    ) -> None:
        """With `tick` false the owner calls `tick` on each rising edge, and checks the trace."""
        self._spell(entity, name)
        BusMonitor.__init__(
            self, entity, name, clock, reset, reset_n, callback, case_insensitive=False
        )
        self._watch(reset, reset_n)
        self._ticking = tick
        self._checked: LinkTrace | None = None

    async def _monitor_recv(self) -> None:
        if self._ticking:
            try:
                await _tick_forever(self.clock, lambda: self.tick(self._resetting()))
            finally:
                self.check()

    def tick(self, resetting: bool) -> None:
        self._sample(_READY.get(self._read_ready(), UNKNOWN), resetting)

    def _sample(self, ready: int, resetting: bool) -> int:
        flags = _VALID.get(self._read_valid(), UNKNOWN) | ready | (RESET if resetting else 0)
        beat = 0
        if flags & VALID:
            try:
                beat = int(self._read_data(), 2)
            except ValueError:
                flags |= UNKNOWN
            if self._read_last:
                flags |= _LAST.get(self._read_last(), UNKNOWN)
            if self._ticking and flags & (READY | RESET) == READY:
                self._recv(beat)
        self._flags.append(flags)
        self._data.append(beat)
        return flags

    def check(self) -> None:
        """Raise `AssertionError` if the stream has broken a rule since the last call."""
        self._checked = self.take_trace().after(self._checked)
        if failure := stream_rules(self._checked):
            raise AssertionError(f"{self.name}: {failure}")

    async def recv(self, beats: int, timeout: int = 10_000) -> list[int]:
        """The next `beats` beats. Fails after `timeout` cycles in a row without one."""
        have = await wait_for_beats(self, self.clock, beats, timeout)
        self.check()
        if have < beats:
            raise AssertionError(f"{self.name}: missing_beat: got {have} of {beats} beats")
        return [self._recvQ.popleft() for _ in range(beats)]

    async def expect_silence(self, cycles: int) -> None:
        """Fail if a beat is left over, or if one is offered within `cycles`."""
        await ClockCycles(self.clock, cycles)
        offered = bool(self._flags and self._flags[-1] & VALID)
        self.check()
        if len(self) or offered:
            raise AssertionError(f"{self.name}: surplus_beat: {list(self._recvQ) or 'on offer'}")


class AxisSink(AxisMonitor):
    """A monitor that also drives ready. A `patient` one is ready only once it has seen valid."""

    def __init__(
        self,
        entity: Any,
        name: str | None,
        clock: Any,
        *,
        stalls: Iterable[bool] | None = None,
        patient: bool = False,
        **monitor: Any,
    ) -> None:
        super().__init__(entity, name, clock, **monitor)
        self.stalls: Iterator[bool] = iter(repeat(False) if stalls is None else stalls)
        self.patient = patient
        self.bus.tready.value = self._driven = 0

    def tick(self, resetting: bool) -> None:
        flags = self._sample(READY if self._driven else 0, resetting)
        ready = not next(self.stalls)
        if self.patient and flags & (VALID | READY) != VALID:
            ready = False
        if ready != self._driven:
            self.bus.tready.value = self._driven = int(ready)
