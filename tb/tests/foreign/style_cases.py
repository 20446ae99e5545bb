"""A user's own cocotb tests, one for each module of styles.v that has its name."""

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles

import popcheck

X = np.array([[1, 2, 3, 4], [0, 3, 0, 9], [15, 15, 15, 15], [7, 0, 1, 0]])
BEATS = (X @ [1, 16, 256, 4096]).tolist()


def results(bias=0):
    return (((X @ np.array([[1, -2, 0, 1], [-1, 1, -2, 0]]).T + bias) % 256) @ [1, 256]).tolist()


async def start(clock, reset, active, *quiet):
    Clock(clock, 10, "ns").start()
    for pin in quiet:
        pin.value = 0
    reset.value = active
    await ClockCycles(clock, 4)
    reset.value = 1 - active


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def hls(dut):
    await start(dut.ap_clk, dut.ap_rst, 1, dut.ap_start)
    design = popcheck.ApCtrlHs(dut, ["x"], ["y_0", "y_1"])

    assert await design.call(BEATS, timeout=50) == results()
    await design.outputs.expect_silence(10)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def start_done(dut):
    await start(dut.clock, dut.reset_n, 0, dut.start)
    inputs, outputs = [dut.a, dut.b, dut.c, dut.d], [dut.out0, dut.out1]
    design = popcheck.StartDone(dut.clock, dut.start, dut.done, inputs, outputs)

    assert [await design.call(beat, timeout=50) for beat in BEATS] == results()


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def kept(dut):
    await start(dut.aclk, dut.aresetn, 0, dut.s_axis_tvalid, dut.s_axi_awvalid)
    source = popcheck.AxisSource(dut, "s_axis", dut.aclk)
    sink = popcheck.AxisSink(dut, "m_axis", dut.aclk)

    await popcheck.AxiLiteWriter(dut, "s_axi", dut.aclk).write({4: 20})
    await source.send([0x0201, 0x0403])

    assert await sink.recv(2) == [21, 15]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def written(dut):
    await start(dut.clk, dut.rst, 1, dut.x_valid, dut.cfg_we)
    dut.en.value = 1
    source = popcheck.ValidSource(dut.clk, dut.x, dut.x_valid, popcheck.random_stalls(0.5))
    monitor = popcheck.ValidMonitor(dut.clk, dut.y, dut.y_valid)

    await popcheck.PlainWriter(dut.clk, dut.cfg_we, dut.cfg_addr, dut.cfg_data).write({0: 5, 1: -6})
    await source.send(BEATS)

    assert await monitor.recv(len(BEATS)) == results([5, -6])
