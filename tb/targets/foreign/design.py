"""Someone else's design, as a `dut.toml` describes it, from reading it to its result."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, about
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.tb.checking.failure import Failure
from popcheck.tb.options import Settings
from popcheck.tb.sim.jobs import Progress
from popcheck.tb.sim.simulator import Simulator
from popcheck.tb.targets.bench import Bench, Result, verify_bench
from popcheck.tb.targets.foreign.binding import Adapted, adapt, copy_memories, explained
from popcheck.tb.targets.foreign.elaboration import as_synthesis_reads, elaborate, hazards_in
from popcheck.tb.targets.foreign.matrix import matrix_layer
from popcheck.tb.targets.foreign.presets import check_wiring, streams, with_preset
from popcheck.tb.targets.foreign.settings import Dut

_ONLY_IN_SYNTHESIS = "only the text that synthesis reads fails; look at `ifdef and translate_off"


class ForeignDesign:
    """Its errors do not name the file, whose paths start from `folder`."""

    def __init__(self, dut: Dut, folder: Path, simulator: Simulator) -> None:
        self._folder, self._simulator = folder, simulator
        self._text = elaborate(dut, folder, simulator)
        self.dut = with_preset(dut, self._text.ports)
        check_wiring(self.dut, self._text.ports)

    def function(self, model: object, seed: int) -> object:
        """What the design should compute, as `load_model` takes it."""
        dut = self.dut
        if model is None and dut.model:
            model = self._folder / dut.model
        if (model is None) == (dut.matrix is None):
            raise InputError("say what the design computes, with either a `model` or a [matrix]")
        if dut.matrix is None:
            return model
        with about("matrix"):
            layer = matrix_layer(dut.matrix, self._folder, "weights" in streams(dut), seed)
        return Model(Network((layer,)))

    def adapted(self, network: Network) -> Adapted:
        return adapt(self.dut, self._text, network)

    def verify(
        self, network: Network, frames: Ints, settings: Settings, progress: Progress | None
    ) -> Result:
        """As the simulator reads it, and then as synthesis does, if that differs."""
        dut, simulator = self.dut, self._simulator
        with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
            place = copy_memories(dut, self._folder, Path(work))

            def run(text: Adapted) -> Result:
                bench = Bench([text.env], text.sources, place, rate_known=dut.cycles is not None)
                result = verify_bench(bench, frames, simulator, settings, progress)
                return explained(result, dut, text.env)

            if (result := run(self.adapted(network))).failure:
                return result
            others = as_synthesis_reads(dut, self._folder, simulator)
            result = _with_others(result, (run(adapt(dut, text, network)) for text in others))
        found = hazards_in(dut, self._folder)
        for hazard in (each for each in found if each.certain):
            failure = Failure("compile", expected="RTL that has one meaning", actual=hazard.message)
            result.failure = result.failure or failure
        if found:
            more = f", and {len(found) - 1} more" if found[1:] else ""
            result.unseen.append(f"the hardware may differ ({found[0].message}{more})")
        return result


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
