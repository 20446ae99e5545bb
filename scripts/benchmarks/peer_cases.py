"""The peer: a cocotbext-axi source and sink, written as that library's own documentation shows."""

import json
import logging
import time
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


@cocotb.test(timeout_time=100, timeout_unit="ms")
async def every_frame_equals_the_model(dut: Any) -> None:
    folder = Path(str(cocotb.plusargs["folder"]))
    given = dict(np.load(folder / "stimulus.npz"))
    Clock(dut.clk, 10, "ns").start(start_high=False)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst_n, False)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst_n, False)
    for port, name in ((source, "source"), (sink, "sink")):
        port.log.setLevel(logging.WARNING)
        if given[name].any():
            port.set_pause_generator(iter(given[name].tolist()))
    dut.rst_n.value = 0
    await ClockCycles(dut.clk, 4)
    dut.rst_n.value = 1
    started, first = time.perf_counter(), get_sim_time("ns")
    for frame in given["inputs"]:
        await source.send(frame.tobytes())
    for frame in given["outputs"]:
        assert bytes((await sink.recv()).tdata) == frame.tobytes()
    seconds, cycles = time.perf_counter() - started, (get_sim_time("ns") - first) / 10
    (folder / "rate.json").write_text(json.dumps(cycles / seconds))
