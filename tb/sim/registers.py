"""Write a design's registers, in this bench or in yours.

await AxiLiteWriter(dut, "s_axilite", dut.clk).write({0x10: 5, 0x14: -3})
await PlainWriter(dut.clk, dut.we, dut.addr, dut.wdata).write({0: 5, 1: -3})
"""

import logging
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

Values = Mapping[int, int] | Iterable[tuple[int, int]]  # by address, in order


def _pairs(values: Values) -> Iterable[tuple[int, int]]:
    return values.items() if isinstance(values, Mapping) else values


class PlainWriter:
    """One write a cycle, while `enable` is high. Afterwards the data is inverted."""

    def __init__(self, clock: Any, enable: Any, address: Any, data: Any) -> None:
        self._edge, self._enable, self._pins = RisingEdge(clock), enable, (address, data)
        enable.value = 0

    async def write(self, values: Values) -> None:
        pair = 0, 0
        for pair in _pairs(values):
            self._drive(1, *pair)
            await self._edge
        self._drive(0, pair[0], ~pair[1])
        await self._edge

    def _drive(self, enable: int, *numbers: int) -> None:
        self._enable.value = enable
        for pin, number in zip(self._pins, numbers, strict=True):
            pin.value = number % 2 ** len(pin)


class AxiLiteWriter:
    """Whole words through cocotbext-axi's master, one after another.

    `stalls` says in turn, in each cycle, whether the address, the data and the response stall.
    `write` fails on a response other than OKAY, or on none within `timeout` cycles.
    """

    def __init__(
        self,
        entity: Any,
        prefix: str,
        clock: Any,
        stalls: Iterable[bool] | None = None,
        timeout: int = 1000,
    ) -> None:
        from cocotbext.axi import AxiLiteMasterWrite, AxiLiteWriteBus  # slow to import

        self.master = AxiLiteMasterWrite(AxiLiteWriteBus.from_prefix(entity, prefix), clock)
        self.master.log.setLevel(logging.WARNING)
        self._edge, self._timeout = RisingEdge(clock), timeout
        self.stalls = iter(repeat(False) if stalls is None else stalls)

    async def write(self, values: Values) -> None:
        size = self.master.byte_lanes
        for address, value in _pairs(values):
            word = (value % 256**size).to_bytes(size, "little")
            task = cocotb.start_soon(self.master.write(address, word))
            for _ in range(self._timeout):
                for channel in (
                    self.master.aw_channel,
                    self.master.w_channel,
                    self.master.b_channel,
                ):
                    channel.pause = next(self.stalls)
                await self._edge
                if task.done():
                    break
            else:
                raise AssertionError(f"no response to the write at {address:#x}")
            if response := task.result().resp:
                raise AssertionError(f"{response.name} for the write at {address:#x}")
