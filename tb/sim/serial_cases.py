"""A board's UART pins, driven by the folder's own Python driver through cocotbext-uart."""

import json
import runpy
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import SimTimeoutError, Timer, with_timeout
from cocotbext.uart import UartSink, UartSource

_BREAK_BITS = 30


class SimulatedPort:
    """What the driver uses of a pyserial port. Each call blocks until it is done."""

    def __init__(self, dut: Any, baud: int, patience: int) -> None:
        self._line, self._bit, self._patience = dut.uart_rx, 10**9 // baud, patience
        self._source, self._sink = UartSource(dut.uart_rx, baud), UartSink(dut.uart_tx, baud)
        self.heard = bytearray()

    @resume
    async def write(self, data: bytes) -> None:
        await self._source.write(data)
        await self._source.wait()

    @resume
    async def read(self, count: int) -> bytes:
        """Fewer bytes, if the line falls silent."""
        got = bytearray()
        try:
            while len(got) < count:
                got += await with_timeout(self._sink.read(1), self._patience, "ns")
        except SimTimeoutError:
            pass
        self.heard += got
        return bytes(got)

    @resume
    async def send_break(self, _: float) -> None:
        for level in (0, 1):
            self._line.value = level
            await Timer(_BREAK_BITS * self._bit, "ns")

    def reset_input_buffer(self) -> None:
        self._sink.clear()


@cocotb.test()
async def classify(dut: Any) -> None:
    """Half of the frames follow power-up. The others follow a frame cut short, and a reset."""
    work = Path(str(cocotb.plusargs["popcheck_work"]))
    job, x = json.loads((work / "job.json").read_text()), np.load(work / "x.npy")
    driver = runpy.run_path(job["driver"])
    Clock(dut.clk, 2 * round(5e11 / job["hertz"]), "ps").start()
    port = SimulatedPort(dut, driver["BAUD"], job["patience"])
    results: list[tuple[int, list[float]]] = []

    def host() -> None:
        for at, each in enumerate(x):
            if at == len(x) // 2:
                port.write(driver["pack"](each)[:-1])
                driver["reset"](port)
            label, scores = driver["classify"](port, each)
            results.append((label, scores.tolist()))
        port.read(1)  # there should be none

    await Timer(50, "us")
    error = None
    try:
        await bridge(host)()
    except Exception as raised:  # the driver is the user's to edit
        error = repr(raised)
    outcome = {"results": results, "heard": port.heard.hex(), "error": error}
    (work / "outcome.json").write_text(json.dumps(outcome))
