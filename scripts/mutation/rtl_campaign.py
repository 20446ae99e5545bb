"""Try each RTL mutant in the designs that use its file, cheapest first, until one fails."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from popcheck.model.errors import InputError
from popcheck.model.files import read_settings
from popcheck.rtl.generate.design import plan
from popcheck.rtl.generate.folder import folder_files, handwritten
from popcheck.scripts.mutation.rtl_faults import Mutant
from popcheck.scripts.mutation.trials import NO_VERDICT, Referee, Trial
from popcheck.scripts.mutation.verdicts import Score, Status, Verdict
from popcheck.scripts.regression.corners import corner
from popcheck.tb.stimulus import random_frames
from popcheck.tb.trees import tree_shapes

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
        trial = Trial(name, network, options, files, frames, sim, seed)
        if tree_shapes(design):
            trials.append(replace(trial, trees=True))
        # The layers of a design with several trees are only there to carry them.
        if len(set(tree_shapes(design).values())) <= 1:
            trials.append(trial)
    return sorted(trials, key=_cost)


def _cost(trial: Trial) -> tuple[int, ...]:
    design = trial.design
    lanes = max(shape.lanes for shape in tree_shapes(design).values()) if trial.trees else 0
    return lanes, len(design.units), design.cycles


def rtl_campaign(
    referee: Referee, mutants: list[Mutant], trials: list[Trial], reasons: Mapping[str, str]
) -> Score:
    in_trees, seed = handwritten({"popcheck_lanes"}), trials[0].seed

    def uses(trial: Trial, mutant: Mutant) -> bool:
        return mutant.file in trial.files and (not trial.trees or mutant.file in in_trees)

    trials = [trial for trial in trials if any(uses(trial, mutant) for mutant in mutants)]
    failures = referee.pool.map(lambda t: referee.failure(t, t.files), trials, " designs")
    for trial, failure in zip(trials, failures, strict=True):
        if failure:
            return Score("RTL", seed, [], f"{trial.name}: {failure}")

    def screened(trial: Trial) -> Trial:
        if complaint := referee.pool.call(trial.complaint, referee.timeout):
            raise InputError(f"{trial.name} does not compile with no fault: {complaint.actual}")
        return replace(trial, unchanged=referee.pool.call(trial.netlist, referee.timeout))

    if trials[0].sim == "icarus":
        trials = referee.pool.map(screened, trials, " designs")

    def judge(mutant: Mutant) -> Verdict:
        def verdict(status: Status, detail: str = "", design: str | None = None) -> Verdict:
            place, change = f"{mutant.file}:{mutant.line}", f"{mutant.before}  =>  {mutant.after}"
            return Verdict(mutant.name, mutant.kind, place, change, status, detail, design)

        reason = reasons.get(mutant.name, "")
        if reason.startswith("no_circuit"):
            return verdict("invalid", reason)
        for trial in trials:
            if not uses(trial, mutant):
                continue
            faulty = replace(trial, files={**trial.files, mutant.file: mutant.text})
            if not (failure := referee.failure(faulty, trial.files)):
                continue
            if failure.check == "compile":
                return verdict("invalid", str(failure.actual), trial.name)
            status: Status = "undecided" if failure.check in NO_VERDICT else "killed"
            return verdict(status, str(failure), trial.name)
        if reason:
            return verdict("tested" if reason.startswith("tested") else "equivalent", reason)
        return verdict("survived")

    return Score("RTL", seed, referee.pool.map(judge, mutants, " mutants"))
