"""cocotb components for designs that have no AXI-Stream, for your own benches.

    source, monitor = ValidSource(dut.clk, dut.x, dut.xv), ValidMonitor(dut.clk, dut.y, dut.yv)
    result = await StartDone(dut.clk, dut.start, dut.done, [dut.a, dut.b], dut.y).call(0x21)
    results = await ApCtrlHs(dut, ["x"], ["y_0", "y_1"]).call([1, 2, 3])

A beat is an integer. Where data is a list of ports, the first has the lowest bits. Make each
component once the design is out of reset. An X on a beat, or on a valid, raises `ValueError`.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from popcheck.tb.sim.axis import wait_for_beats


def _listed(pins: Any) -> list[Any]:
    return list(pins) if isinstance(pins, list | tuple) else [pins]


def _drive(pins: Sequence[Any], word: int) -> None:
    for pin in pins:
        pin.value, word = word % 2 ** len(pin), word >> len(pin)


def _joined(pins: Sequence[Any], values: Iterable[int]) -> int:
    word = low = 0
    for pin, value in zip(pins, values, strict=True):
        word, low = word | value << low, low + len(pin)
    return word


class ValidSource:
    """Each beat lasts one cycle. Between beats the data is inverted."""

    def __init__(
        self, clock: Any, data: Any, valid: Any, stalls: Iterable[bool] | None = None
    ) -> None:
        self._edge, self._data, self._valid = RisingEdge(clock), _listed(data), _listed(valid)
        self.stalls = iter(repeat(False) if stalls is None else stalls)
        _drive([*self._data, *self._valid], 0)

    async def send(self, beats: Iterable[int]) -> None:
        for beat in map(int, beats):
            while next(self.stalls):
                await self._edge
            _drive(self._data, beat)
            _drive(self._valid, -1)
            await self._edge
            _drive(self._data, ~beat)
            _drive(self._valid, 0)


class ValidMonitor:
    """`valid` is one port, or one for each of `data`. Those need not be high in the same cycle."""

    def __init__(self, clock: Any, data: Any, valid: Any) -> None:
        self._clock, self._data, valids = clock, _listed(data), _listed(valid)
        self._valids = valids * len(self._data) if len(valids) == 1 else valids
        self._queues = [deque[int]() for _ in self._data]
        cocotb.start_soon(self._watch())

    async def _watch(self) -> None:
        while True:
            await RisingEdge(self._clock)
            for pin, valid, queue in zip(self._data, self._valids, self._queues, strict=True):
                if int(valid.value):
                    queue.append(int(pin.value))

    def __len__(self) -> int:
        return min(map(len, self._queues))

    async def recv(self, beats: int, timeout: int = 10_000) -> list[int]:
        """The next `beats` beats. Fails after `timeout` cycles in a row without one."""
        have = await wait_for_beats(self, self._clock, beats, timeout)
        if have < beats:
            raise AssertionError(f"missing_beat: got {have} of {beats} beats")
        return [
            _joined(self._data, [each.popleft() for each in self._queues]) for _ in range(beats)
        ]

    async def expect_silence(self, cycles: int) -> None:
        """Fail if a value is left over, or if one comes within `cycles`."""
        await ClockCycles(self._clock, cycles)
        if any(self._queues):
            raise AssertionError(f"surplus_beat: {list(map(list, self._queues))}")


class StartDone:
    """Start lasts one cycle, and the inputs stay until done rises. Done may then stay high."""

    def __init__(self, clock: Any, start: Any, done: Any, inputs: Any, outputs: Any) -> None:
        self._edge, self._start, self._done = RisingEdge(clock), start, done
        self._inputs, self._outputs = _listed(inputs), _listed(outputs)
        _drive([*self._inputs, start], 0)

    async def call(self, beat: int, timeout: int = 10_000) -> int:
        """Gives the outputs as they are when done rises. Fails after `timeout` cycles."""
        was_done = int(self._done.value)
        _drive(self._inputs, int(beat))
        self._start.value = 1
        for _ in range(timeout):
            await self._edge
            self._start.value = 0
            if int(self._done.value) > was_done:
                _drive(self._inputs, ~int(beat))
                return _joined(self._outputs, [int(pin.value) for pin in self._outputs])
            was_done = int(self._done.value)
        raise AssertionError(f"missing_beat: done did not rise in {timeout} cycles")


class ApCtrlHs:
    """Vitis HLS's block protocol. An output is read at its `_ap_vld`, or else at `ap_done`."""

    def __init__(self, entity: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        def valids(names: Sequence[str], otherwise: Any) -> list[Any]:
            return [getattr(entity, f"{name}_ap_vld", otherwise) for name in names]

        self._edge, self._ready, done = RisingEdge(entity.ap_clk), entity.ap_ready, entity.ap_done
        self._inputs = [getattr(entity, name) for name in inputs]
        self._starts = [entity.ap_start, *valids(inputs, entity.ap_start)]
        given = [getattr(entity, name) for name in outputs]
        self.outputs = ValidMonitor(entity.ap_clk, given, valids(outputs, done))
        self._dones = ValidMonitor(entity.ap_clk, done, done)
        _drive([*self._inputs, *self._starts], 0)

    async def call(self, beats: Sequence[int], timeout: int = 10_000) -> list[int]:
        """Start each as soon as the design is ready for it. Gives the outputs of all."""
        for beat in map(int, beats):
            _drive(self._inputs, beat)
            _drive(self._starts, -1)
            for _ in range(timeout):
                await self._edge
                if int(self._ready.value):
                    break
            else:
                raise AssertionError(f"hang: ap_ready stayed low for {timeout} cycles")
            _drive(self._inputs, ~beat)
            _drive(self._starts, 0)
        await self._dones.recv(len(beats), timeout)
        return await self.outputs.recv(len(beats), timeout)
