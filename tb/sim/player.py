"""What a run needs besides its streams: writes to registers, and the design's own assertions."""

import random
from itertools import repeat
from typing import Any

from cocotb.simtime import convert, get_sim_time

from popcheck.tb.checking.assertions import Log
from popcheck.tb.checking.failure import Failure
from popcheck.tb.sim.registers import AxiLiteWriter, PlainWriter
from popcheck.tb.sim.samplers import PERIOD_NS, Burst, Stimulus, Trace

_writers: dict[Any, AxiLiteWriter | PlainWriter] = {}  # by scope; a master outlives its run


class Player:
    """Plays blocks on an env, and hears what the design prints meanwhile."""

    def __init__(self, sampler: Burst, log: Log) -> None:
        self._sampler, self._log = sampler, log
        self.in_reset: str | None = None  # an assertion that failed there, which proves nothing
        self.excused = False  # whether any has failed that does not count

    async def play(self, block: Stimulus) -> tuple[Trace, Failure | None]:
        start, trace = get_sim_time("step"), await self._sampler.play(block)
        for message in self._log.messages():
            if message.check in self._sampler.env.skipped:
                self.excused = True
                continue
            if block.reset and not (message.fatal and not message.time):
                self.in_reset, self.excused = self.in_reset or message.text, True
                continue
            # A sampled assertion fails on a rising edge. Any other fails just after one.
            period = convert(PERIOD_NS, "ns", to="step")
            cycles = min(max(int((message.time - start) // period), 0), len(block.ready) - 1)
            cycle = block.first_cycle + cycles if block.timed else None
            return trace, Failure(message.check, None, None, None, cycle, *message.sides)
        return trace, None

    async def write_registers(self, seed: int) -> Failure | None:
        """Call after each reset."""
        writes, scope = self._sampler.env.writes, self._sampler.scope
        if not writes:
            return None
        dut, clock, values = scope.dut, scope.clock.clk, writes.values
        if scope in _writers:
            values = () if writes.once else values
        elif writes.axi_lite:
            _writers[scope] = AxiLiteWriter(dut, "config", clock)
        else:
            _writers[scope] = PlainWriter(
                clock, dut.config_enable, dut.config_addr, dut.config_data
            )
        if isinstance(writer := _writers[scope], AxiLiteWriter):
            rng = random.Random(seed)
            writer.stalls = (rng.random() < 0.5 for _ in repeat(None))
        try:
            if values:
                await self._sampler.while_clocked(writer.write(values))
        except AssertionError as error:
            return Failure("register_write", expected="OKAY", actual=str(error))
        dut.written.value = 1
        return None
