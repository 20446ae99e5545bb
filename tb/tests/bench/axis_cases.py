"""The stream components in a bench of the kind that users write, on `popcheck_fifo`."""

import cocotb
import pytest
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles

from popcheck import AxisMonitor, AxisSink, AxisSource, random_stalls


async def start(dut, stall=0.0, **sink):
    Clock(dut.clk, 10, "ns").start(start_high=False)
    dut.rst_n.value = 0
    ports = (
        AxisSource(dut, "s_axis", dut.clk, reset_n=dut.rst_n, stalls=random_stalls(stall)),
        AxisSink(dut, "m_axis", dut.clk, reset_n=dut.rst_n, stalls=random_stalls(stall), **sink),
    )
    await ClockCycles(dut.clk, 2)
    dut.rst_n.value = 1
    return ports


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(stall=[0.0, 0.7], patient=[False, True])
async def beats_keep_their_order_from_the_first_cycle(dut, stall, patient):
    source, sink = await start(dut, stall, patient=patient)
    monitor = AxisMonitor(dut, "s_axis", dut.clk, reset_n=dut.rst_n)
    source.append(range(1, 50))
    await source.send([])
    assert await sink.recv(49) == await monitor.recv(49) == list(range(1, 50))
    await sink.expect_silence(10)


@cocotb.test(timeout_time=100, timeout_unit="us")
async def a_missing_or_surplus_beat_fails(dut):
    source, sink = await start(dut)
    await source.send([1, 2])
    with pytest.raises(AssertionError, match="missing_beat: got 2 of 3"):
        await sink.recv(3, timeout=20)
    with pytest.raises(AssertionError, match="surplus_beat"):
        await sink.expect_silence(5)


async def withdraw_a_beat(dut):
    """Fill the FIFO, then take back the beat that waits at its input."""
    source, _ = await start(dut, stall=1.0)
    monitor = AxisMonitor(dut, "s_axis", dut.clk, reset_n=dut.rst_n)
    source.stalls = random_stalls(0)
    source.append(range(9))
    await ClockCycles(dut.clk, 12)
    dut.s_axis_tvalid.value = 0
    await ClockCycles(dut.clk, 3)
    return monitor


@cocotb.test(timeout_time=100, timeout_unit="us")
async def a_broken_rule_fails_the_next_recv(dut):
    monitor = await withdraw_a_beat(dut)
    with pytest.raises(AssertionError, match="valid_held"):
        await monitor.recv(0)


@cocotb.test(timeout_time=100, timeout_unit="us")
async def a_broken_rule_fails_a_test_that_never_asks(dut):
    await withdraw_a_beat(dut)
