"""Plant faults in the built folders of random networks, and run `verify --rtl` as a user would.

A survivor is judged by what Yosys makes of it: if a long run of that netlist differs from the
model, the fault changed the hardware and the bench missed it.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from popcheck.model.io.files import OutFolder
from popcheck.rtl.generate.folder import HANDWRITTEN, folder_files, source_files
from popcheck.rtl.generate.manifest import MANIFEST, Manifest
from popcheck.rtl.generate.planner import plan
from popcheck.scripts.api.verify import verify
from popcheck.scripts.mutation.rtl_faults import Mutant, mutants_of, swapped_signals
from popcheck.scripts.mutation.trials import NO_VERDICT, Trial, TrialRunner
from popcheck.scripts.mutation.verdicts import Score, Status, Verdict
from popcheck.scripts.proof.prove import prove
from popcheck.scripts.synthesis.flow import yosys
from popcheck.tb.checking.failure import Failure
from popcheck.tb.stimulus.frames import random_frames
from popcheck.tb.stimulus.random_networks import random_network
from popcheck.tb.targets.rtl import VENDOR_LUTS
from popcheck.tb.targets.trees import STAND_IN

_FIRST_NETWORK = 10_000  # no test or regression uses seeds this high
_FAULTS_EACH = 8
_PROOF_SECONDS = 60
# Checks of the rate, or of what lies inside a unit. A proof says nothing about those.
_NOT_CLAIMED = ("cycles_per_frame", "popcount", "accumulator", "compressor_tree")
_NETLIST_FRAMES, _NETLIST_CYCLES = 2**18, 2**21  # whichever comes first


@dataclass(frozen=True, eq=False)
class _PlainVerify(Trial):
    def __call__(self) -> Failure | None:
        with tempfile.TemporaryDirectory() as name:
            OutFolder(name).write(self.files)
            report = verify(self.network, rtl=name, seed=self.seed, sim=self.sim, workers=1)
        return report.first_failure


@dataclass(frozen=True, eq=False)
class _NetlistRun(Trial):
    """Other frames, stalls and first values than the bench had, and many more of them."""

    def __call__(self) -> Failure | None:
        design, rng = self.design, np.random.default_rng(self.seed + 1)
        count = min(_NETLIST_FRAMES, _NETLIST_CYCLES // design.cycles)
        frames = random_frames(design.s.dtype, design.s.size, count, rng)
        with tempfile.TemporaryDirectory() as name:
            folder, top = Path(name), self.options.top
            OutFolder(folder).write({**self.files, "cells.sv": VENDOR_LUTS.read_text()})
            read = (
                f"read_slang --no-implicit-memories --unroll-limit 100000000 --top {top} cells.sv"
            )
            script = [
                " ".join([read, *source_files(folder)]),
                "setattr -mod -unset keep_hierarchy; setattr -unset keep_hierarchy",
                f"prep -flatten -top {top}; bwmuxmap; opt_clean -purge",
                "write_verilog -noattr netlist.v",
            ]
            yosys(script, folder)
            manifest = replace(Manifest.of(design), netlist=True)
            OutFolder(folder).write({"files.f": "netlist.v\n", MANIFEST: manifest.to_json()})
            report = verify(
                self.network, frames, rtl=name, seed=self.seed + 1, stall=0.4, workers=1
            )
        return report.first_failure


@dataclass(frozen=True, eq=False)
class _PlainProve(Trial):
    def __call__(self) -> Failure | None:
        with tempfile.TemporaryDirectory() as name:
            OutFolder(name).write(self.files)
            first = prove(self.network, rtl=name, timeout=_PROOF_SECONDS, workers=1).first_failure
        if not first:
            return None
        return Failure(first.status, first.unit, expected="a proof", actual=first.detail)


def folder_campaign(
    runner: TrialRunner, count: int, seed: int, sim: str, proving: bool = False
) -> Score:
    """Each of the `count` faults compiles, and lies in text that its design elaborates.

    With `proving`, it is `prove` that is on trial.
    """
    trials = []
    for number in range(-(-count // _FAULTS_EACH)):
        name = f"network {(network_seed := _FIRST_NETWORK * (seed + 1) + number)}"
        network, options = random_network(network_seed)
        files = folder_files(plan(network, options), name)
        kind = _PlainProve if proving else _PlainVerify
        trials.append(kind(name, network, options, files, np.zeros(0, np.int8), sim, seed))
    failures = runner.pool.map(lambda each: runner.failure(each, each.files), trials, " designs")
    for trial, failure in zip(trials, failures, strict=True):
        if failure:
            return Score("built folders", seed, [], f"{trial.name}: {failure}")

    def judge(number: int) -> Verdict:
        trial = trials[number // _FAULTS_EACH]
        unchanged = runner.elaborated(trial)
        for mutant in _faults(trial, np.random.default_rng([seed, number])):
            faulty = replace(trial, files={**trial.files, mutant.file: mutant.text})
            if mutant.kind == "bit" or runner.screen(faulty, unchanged) == "changed":
                status, detail = (fate_in_proof if proving else fate)(runner, faulty, trial)
                if status != "invalid":
                    break
        return Verdict(mutant.name, mutant.kind, *mutant.described, status, detail, trial.name)

    return Score("built folders", seed, runner.pool.map(judge, range(count), " mutants"))


def fate(runner: TrialRunner, faulty: Trial, correct: Trial) -> tuple[Status, str]:
    if failure := runner.failure(faulty, correct.files):
        if failure.check == "compile":
            return "invalid", str(failure)
        return "undecided" if failure.check in NO_VERDICT else "killed", str(failure)
    if failure := runner.failure(_NetlistRun(**vars(faulty)), correct.files):
        status: Status = "undecided" if failure.check in NO_VERDICT else "survived"
        return status, f"in its netlist, {failure}"
    return "equivalent", "a long run of its netlist equals the model"


def fate_in_proof(runner: TrialRunner, faulty: Trial, correct: Trial) -> tuple[Status, str]:
    """A mutant that is proved survives if `verify` finds a wrong value or a broken rule in it."""
    if failure := runner.failure(faulty, correct.files):
        return "undecided" if failure.check in NO_VERDICT else "killed", str(failure)
    failure = runner.failure(_PlainVerify(**vars(faulty)), correct.files)
    if not failure or failure.check in _NOT_CLAIMED:
        return "equivalent", f"proved, and verify gives {failure or 'a pass'}"
    return "undecided" if failure.check in NO_VERDICT else "survived", f"proved, but {failure}"


def _faults(trial: Trial, rng: np.random.Generator) -> Iterator[Mutant]:
    """Without end. Seven in ten lie in handwritten files, two in generated ones, one in images."""
    sources = [name for name in trial.files if name.endswith(".sv") and name != f"{STAND_IN}.sv"]
    handwritten = [name for name in sources if (HANDWRITTEN / name).exists()]
    images = [name for name in trial.files if name.endswith(".hex")]
    share = rng.random()
    while share < 0.1 and images:
        yield _flipped(name := str(rng.choice(images)), trial.files[name], rng)
    names = [name for name in sources if (name in handwritten) == (share >= 0.3)]
    draw = swapped_signals if rng.random() < 0.25 else mutants_of
    mutants = [mutant for name in names for mutant in draw(name, trial.files[name])]
    yield from (mutants[at] for at in rng.permutation(len(mutants)))
    yield from _faults(trial, rng)


def _flipped(file: str, text: str, rng: np.random.Generator) -> Mutant:
    words = text.split()
    line = int(rng.integers(len(words)))
    bit = int(rng.integers(max(int(word, 16).bit_length() for word in ["1", *words])))
    words[line] = f"{int(words[line], 16) ^ 1 << bit:0{len(words[line])}x}"
    return Mutant(file, "bit", line + 1, f"bit {bit}", "its inverse", "\n".join(words) + "\n")
