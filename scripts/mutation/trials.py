"""One design, with its files as given, through the bench. This runs in a worker."""

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.io.files import OutFolder
from popcheck.model.network import Network
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.generate.planner import Plan, plan
from popcheck.scripts import tools
from popcheck.scripts.regression.pool import WorkerPool
from popcheck.scripts.regression.result_cache import ResultCache
from popcheck.scripts.regression.worker import Lost
from popcheck.tb.checking.failure import Failure
from popcheck.tb.options import Settings
from popcheck.tb.sim.fingerprint import digest, fingerprint
from popcheck.tb.sim.processes import finish
from popcheck.tb.sim.simulator import CompileError, Sources, build
from popcheck.tb.targets.folder import verify_folder
from popcheck.tb.targets.rtl import VENDOR_LUTS

# None of these shows that a check saw the fault.
NO_VERDICT = ("compile", "simulator", "timeout", "worker", "error")
_ELABORATION = 10  # seconds, for a design that takes a few hundredths with no fault


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    network: Network
    options: Hardware
    files: Mapping[str, str]
    frames: Ints
    sim: str
    seed: int
    private_cache: bool = True  # a build that is used once should not push others out
    linted: bool = False  # a fault that trips the lint is no fault to find
    unchanged: str | None = None  # `netlist` of the design without a fault

    @property
    def design(self) -> Plan:
        return plan(self.network, self.options)

    def __call__(self) -> Failure | None:
        if self.linted and (complaint := self.complaint()):
            return complaint
        with tempfile.TemporaryDirectory() as name:
            simulator, folder = tools.simulator(self.sim), Path(name) / "rtl"
            if self.private_cache:
                simulator = replace(simulator, cache=Path(name))
            OutFolder(folder).write(self.files)
            settings = Settings(self.seed, workers=1, fail_fast=True)
            return verify_folder(self.design, folder, self.frames, simulator, settings).failure

    def complaint(self) -> Failure | None:
        """Verilator's lint, which also refuses the mismatched widths that the bench compiles."""
        verilator = tools.simulator("verilator")
        with tempfile.TemporaryDirectory() as name:
            OutFolder(name).write(self.files)
            lint = ["--lint-only", "--top-module", self.options.top, "-f", "files.f"]
            lint += ["-v", str(VENDOR_LUTS)]
            env, log = os.environ | dict(verilator.env), Path(name, "log")
            status = finish([verilator.program, *lint], Path(name), log, env)
            first = log.read_text(errors="replace").partition("\n")[0]
        return Failure("compile", expected="clean RTL", actual=first) if status else None

    def netlist(self) -> str | None:
        """A hash of what Icarus elaborates. A fault that leaves it alone is not in this design."""
        with tempfile.TemporaryDirectory() as name:
            files = {each: self.files[each] for each in self.files["files.f"].split()}
            sources = Sources(self.options.top, files | {"cells.sv": VENDOR_LUTS.read_text()})
            try:
                built = build(replace(tools.simulator("icarus"), cache=Path(name)), sources)
            except CompileError:
                return None
            text = built.program.read_text()
        labels: dict[str, str] = {}  # Icarus names things after their addresses in its memory
        return digest(
            re.sub(r"0x[0-9a-f]{6,}", lambda m: labels.setdefault(m[0], str(len(labels))), text)
        )


class TrialRunner:
    """Runs each trial once, however often the command is started."""

    def __init__(self, pool: WorkerPool, results: ResultCache, timeout: float) -> None:
        self.pool, self._results, self.timeout = pool, results, timeout
        self._bench = fingerprint("model", "rtl/generate", "tb")

    def failure(self, trial: Trial, expected: Mapping[str, str]) -> Failure | None:
        """`expected` is the design's files without a fault, which stand for its model."""
        version = tools.simulator(trial.sim).version
        stimulus = (trial.frames.tobytes(), trial.seed, type(trial).__name__)
        key = digest(self._bench, version, expected, trial.files, stimulus)
        if (kept := self._results.get(key)) is not None:
            return Failure(**kept) if kept else None
        try:
            failure = self._tried(trial)
        except Lost as lost:
            return Failure(lost.cause, expected="a verdict", actual=lost.detail)
        except InputError as error:
            return Failure("error", expected="a verdict", actual=str(error))
        if not failure or failure.check != "simulator":
            self._results.put(key, vars(failure) | {"around": {}} if failure else {})
        return failure

    def elaborated(self, trial: Trial) -> str | None:
        return self.pool.call(trial.netlist, self.timeout)

    def screen(self, trial: Trial, unchanged: str | None) -> Failure | Literal["same", "changed"]:
        """Whether a fault is in the design at all, and compiles. That is quick to find out."""
        try:
            if unchanged == self.pool.call(trial.netlist, _ELABORATION):
                return "same"
            return self.pool.call(trial.complaint, _ELABORATION) or "changed"
        except Lost as lost:
            if lost.cause != "timeout":
                raise
            return Failure("compile", expected="RTL that elaborates", actual=lost.detail)

    def _tried(self, trial: Trial) -> Failure | None:
        screened = self.screen(trial, trial.unchanged) if trial.unchanged else "changed"
        if screened == "changed":
            return self.pool.call(trial, self.timeout)
        return screened if isinstance(screened, Failure) else None
