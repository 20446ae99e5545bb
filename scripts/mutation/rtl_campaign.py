"""Try each RTL mutant in the designs that use its file, cheapest first, until one fails."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from popcheck.model.errors import InputError
from popcheck.model.io.files import read_settings
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.planner import plan
from popcheck.scripts.mutation.rtl_faults import Mutant
from popcheck.scripts.mutation.trials import NO_VERDICT, Trial, TrialRunner
from popcheck.scripts.mutation.verdicts import Score, Status, Verdict
from popcheck.scripts.regression.corners import corner
from popcheck.tb.stimulus.frames import random_frames

_FRAMES = 32


def known_reasons() -> dict[str, str]:
    """By mutant: why the bench does not kill it."""
    groups = read_settings(Path(__file__).with_name("survivors.toml"))
    return {name: f"{kind}: {why}" for kind, each in groups.items() for name, why in each.items()}


def corner_trials(names: Iterable[str], sim: str, seed: int) -> list[Trial]:
    trials = []
    for name in names:
        network, options = corner(name, seed)
        design, rng = plan(network, options), np.random.default_rng(seed)
        frames = random_frames(design.s.dtype, design.s.size, _FRAMES, rng)
        files = folder_files(design, name)
        trials.append(
            Trial(name, network, options, files, frames, sim, seed, linted=sim != "icarus")
        )
    return sorted(trials, key=_cost)


def _cost(trial: Trial) -> tuple[int, ...]:
    design = trial.design
    lanes = sum(fold.pe * fold.simd for fold in design.options.folds.values())
    return lanes // 8, len(design.instances), design.cycles


def rtl_campaign(
    runner: TrialRunner, mutants: list[Mutant], trials: list[Trial], reasons: Mapping[str, str]
) -> Score:
    seed, files = trials[0].seed, {mutant.file for mutant in mutants}
    trials = [trial for trial in trials if files & trial.files.keys()]
    failures = runner.pool.map(lambda t: runner.failure(t, t.files), trials, " designs")
    for trial, failure in zip(trials, failures, strict=True):
        if failure:
            return Score("RTL", seed, [], f"{trial.name}: {failure}")

    def screened(trial: Trial) -> Trial:
        if complaint := runner.pool.call(trial.complaint, runner.timeout):
            raise InputError(f"{trial.name} does not compile with no fault: {complaint.actual}")
        return replace(trial, unchanged=runner.elaborated(trial))

    if trials[0].sim == "icarus":
        trials = runner.pool.map(screened, trials, " designs")

    def judge(mutant: Mutant) -> Verdict:
        def verdict(status: Status, detail: str = "", design: str | None = None) -> Verdict:
            return Verdict(mutant.name, mutant.kind, *mutant.described, status, detail, design)

        reason = reasons.get(mutant.name, "")
        if reason.startswith("no_circuit"):
            return verdict("invalid", reason)
        for trial in trials:
            if mutant.file not in trial.files:
                continue
            faulty = replace(trial, files={**trial.files, mutant.file: mutant.text})
            if not (failure := runner.failure(faulty, trial.files)):
                continue
            if failure.check == "compile":
                return verdict("invalid", str(failure.actual), trial.name)
            status: Status = "undecided" if failure.check in NO_VERDICT else "killed"
            return verdict(status, str(failure), trial.name)
        if reason:
            return verdict("tested" if reason.startswith("tested") else "equivalent", reason)
        return verdict("survived")

    return Score("RTL", seed, runner.pool.map(judge, mutants, " mutants"))
