"""Verify someone else's design, once its streams are bound to a model's tensors."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.network import Network
from popcheck.tb.checking.assertions import EXPECTED
from popcheck.tb.checking.coverage import Coverage, totals
from popcheck.tb.checking.failure import Failure
from popcheck.tb.options import Settings
from popcheck.tb.sim.costs import cycle_cost
from popcheck.tb.sim.jobs import Progress
from popcheck.tb.sim.simulator import CompileError, Simulator
from popcheck.tb.stimulus.drivers import Run
from popcheck.tb.stimulus.frames import ListedFrames
from popcheck.tb.stimulus.steering import steer
from popcheck.tb.targets.bench import Bench, Rerun, Result, verify_bench
from popcheck.tb.targets.foreign import hints, verdict
from popcheck.tb.targets.foreign.benches import Benches
from popcheck.tb.targets.foreign.elaboration import (
    Elaborated,
    as_synthesis_reads,
    elaborate,
    hazards_in,
    in_slang,
)
from popcheck.tb.targets.foreign.hierarchy import Module
from popcheck.tb.targets.foreign.trial import Settled

_ONLY_IN_SYNTHESIS = "only the text that synthesis reads fails; look at `ifdef and translate_off"
_STEERED_MICROSECONDS = 3e6  # of simulation, as `cycle_cost` reckons it


@dataclass(frozen=True, eq=False)
class BoundDesign:
    top: Module
    network: Network  # as the hardware has it, so perhaps with an argmax
    settled: Settled
    benches: Benches
    text: Elaborated
    folder: Path
    simulator: Simulator

    @cached_property
    def bench(self) -> Bench:
        return self._bench(self.text)

    def _bench(self, text: Elaborated) -> Bench:
        return self.benches.bench(self.network, self.settled, text)

    def verify(
        self,
        frames: Ints,
        settings: Settings,
        progress: Progress | None,
        other: Callable[[], Simulator],
    ) -> Result:
        """As the simulator reads it, and then as synthesis does, if that differs.

        `other` gives the other simulator, for a second opinion on a race.
        """
        dut, env = self.top.dut, self.bench.envs[0]
        runs, reached = self._steered(frames, settings.seed)

        def explain(result: Result, rerun: Rerun) -> str | None:
            race = self._race(rerun, other)
            return race or hints.stalls(dut, result, rerun, self.bench, self.simulator)

        def run(bench: Bench, why: Callable[[Result, Rerun], str | None] | None = None) -> Result:
            bench = replace(bench, runs=runs)
            result = verify_bench(bench, frames, self.simulator, settings, progress, why)
            if result.failure and result.failure.check == "compile":
                raise InputError(f"the design does not compile: {result.failure.actual}")
            result.checks = verdict.checks_made(result, dut, env)
            return self._with_initial_assertions(hints.as_surplus(result, env))

        if not (result := run(self.bench, explain)).failure:
            others = map(self._bench, as_synthesis_reads(dut, self.folder, self.simulator))
            result = self._with_hazards(_with_others(result, map(run, others)))
        result.coverage |= totals(reached)
        result.warnings += verdict.unchecked(self.top, self.settled)
        result.unseen += verdict.out_of_sight(self.benches, self.network, env, reached)
        if self.simulator.name == "icarus" and re.search(rb"\bassert\s+property\b", self.text.text):
            result.unseen.append("Icarus does not check `assert property`")
        result.unseen += [
            *verdict.assumptions(dut, env),
            *verdict.found_by_trial(dut, self.settled),
        ]
        return hints.explained(result, dut, self.settled, self.network, env, self.benches.paths)

    def _steered(self, data: Ints, seed: int) -> tuple[list[Run], Coverage]:
        """A run for the layers of a network that are not driven directly."""
        env, *instances = self.bench.envs
        alone = {each.nodes[0].name for each in instances if each.nodes}
        nodes = [node for node in env.nodes if node.name not in alone] if env.nodes[1:] else []
        most = int(_STEERED_MICROSECONDS / cycle_cost(env, self.simulator.name) / env.cycles) + 1
        frames, reached = steer(env, nodes, data, seed, most)
        run = Run("steered", 0, ListedFrames(frames), source_stall=0.05)
        return [run] if len(frames) else [], reached

    def _with_initial_assertions(self, result: Result) -> Result:
        """One in an `initial` block does not depend on a reset, so it counts."""
        texts = sorted({outcome.in_reset for _, outcome in result.runs if outcome.in_reset})
        design = in_slang(self.top.dut, self.folder, self.simulator) if texts else None
        for text in (each for each in texts if design and design.is_initial(each.split(": ")[0])):
            return replace(result, failure=Failure("assertion", expected=EXPECTED, actual=text))
        return result

    def _with_hazards(self, result: Result) -> Result:
        found = hazards_in(self.top.dut, self.folder)
        for hazard in (each for each in found if each.certain):
            failure = Failure("compile", expected="RTL that has one meaning", actual=hazard.message)
            result.failure = result.failure or failure
        if found:
            more = f", and {len(found) - 1} more" if found[1:] else ""
            result.unseen.append(f"the hardware may differ ({found[0].message}{more})")
        return result

    def _race(self, rerun: Rerun, other: Callable[[], Simulator]) -> str | None:
        """If the design has one, and with the other simulator's opinion where that can be had."""
        races = [each.message for each in hazards_in(self.top.dut, self.folder) if each.race]
        if not races:
            return None
        try:
            simulator = other()
            passes = rerun(self._bench(elaborate(self.top.dut, self.folder, simulator)), simulator)
        except (InputError, CompileError):
            return f"a race may be the cause ({races[0]})"
        said = f"runs that failed pass in {simulator.name}, so the simulators differ"
        return f"{said} ({races[0]})" if passes > 0.5 else None


def _with_others(result: Result, others: Iterator[Result]) -> Result:
    """The first failure among the texts that only synthesis reads, or else `result`."""
    try:
        for other in others:
            if other.failure:
                return replace(other, hint=_ONLY_IN_SYNTHESIS)
    except InputError as error:  # such as a vendor's cell that has no model
        cause = " ".join(str(error).split())
        result.unseen.append(f"synthesis may read other text, which was not checked ({cause})")
    return result
