"""A cocotb bench of your own, on popcheck's stream components."""

from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles

from popcheck import AxisMonitor, AxisSink, AxisSource, random_stalls

WEIGHTS = np.load(Path(__file__).with_name("weights.npy"))
THRESHOLDS = np.load(Path(__file__).with_name("thresholds.npy"))


def packed(bits):
    """Eight lanes a beat, with lane 0 lowest."""
    return np.packbits(bits, axis=1, bitorder="little").ravel().tolist()


@cocotb.test(timeout_time=1, timeout_unit="ms")
@cocotb.parametrize(stall=[0.0, 0.6])
async def every_vector_gives_its_neurons(dut, stall):
    Clock(dut.ap_clk, 10, "ns").start(start_high=False)
    dut.ap_rst_n.value = 0
    source = AxisSource(dut, "in0_V", dut.ap_clk, reset_n=dut.ap_rst_n, stalls=random_stalls(stall))
    sink = AxisSink(dut, "out_V", dut.ap_clk, reset_n=dut.ap_rst_n, stalls=random_stalls(stall))
    monitor = AxisMonitor(dut, "in0_V", dut.ap_clk, reset_n=dut.ap_rst_n)
    await ClockCycles(dut.ap_clk, 16)
    dut.ap_rst_n.value = 1
    x = np.random.default_rng(cocotb.RANDOM_SEED).choice([-1, 1], (100, 16))
    popcounts = (x[:, None] == WEIGHTS).sum(axis=2)

    await source.send(packed(x > 0))

    assert await sink.recv(len(x)) == packed(popcounts > THRESHOLDS)
    assert await monitor.recv(2 * len(x)) == packed(x > 0)
    await sink.expect_silence(20)
