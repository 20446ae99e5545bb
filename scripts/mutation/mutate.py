"""`mutate`: how many planted faults does the bench find?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from popcheck.model.errors import InputError, about
from popcheck.model.files import OutFolder, command
from popcheck.model.settings import known_keys
from popcheck.rtl.generate.folder import folder_files
from popcheck.scripts import tools
from popcheck.scripts.inputs import Choices, choose_recipe, design_from, read_inputs, with_stimulus
from popcheck.scripts.mutation.folder_campaign import folder_campaign
from popcheck.scripts.mutation.memory_campaign import memory_campaign
from popcheck.scripts.mutation.rtl_campaign import corner_trials, known_reasons, rtl_campaign
from popcheck.scripts.mutation.rtl_faults import Mutant, all_mutants, sample
from popcheck.scripts.mutation.trials import Referee, Trial
from popcheck.scripts.mutation.verdicts import Score
from popcheck.scripts.regression.corners import CORNERS
from popcheck.scripts.regression.journal import Journal
from popcheck.scripts.regression.pool import open_pool


@command
def mutate(
    model: object = None,
    *,
    out: Path | str,
    count: int = 200,
    module: Sequence[str] = (),
    folders: bool = False,
    seed: int = 0,
    sim: str | None = None,
    workers: int | None = None,
    timeout: float = 300,
    progress: bool = False,
    **choices: Unpack[Choices],
) -> Score:
    """Plant faults in the handwritten RTL or, given a `model`, in its memory images.

    With `folders`, plant them anywhere in the built folders of random networks.
    The options are those of `popcheck mutate`. A run into the same `out` resumes.
    """
    folder = OutFolder(out)
    folder.clear(["report.json"])
    if count < 1 or seed < 0 or not timeout > 0:
        raise InputError("--count and --timeout must be above 0, and --seed 0 or more")
    if model is None and choices:
        raise InputError(f"--{min(choices).replace('_', '-')} needs a MODEL")
    if model is not None and module:
        raise InputError("--module chooses among the RTL's faults; leave out MODEL")
    if folders and (model is not None or module):
        raise InputError("--folders makes its own networks; leave out MODEL and --module")
    with open_pool(workers, progress=progress) as pool:
        referee = Referee(pool, Journal(folder), timeout)
        if folders:
            score = folder_campaign(referee, count, seed, tools.simulator(sim or "verilator").name)
        elif model is None:
            # These designs are tiny, and Icarus has run one before Verilator has compiled it.
            trials = corner_trials(CORNERS, tools.simulator(sim or "icarus").name, seed)
            mutants = sample(_within(module), count, seed)
            score = rtl_campaign(referee, mutants, trials, known_reasons())
        else:
            trial = _model_trial(model, tools.simulator(sim or "verilator").name, seed, choices)
            score = memory_campaign(referee, trial, count)
    folder.write({"report.json": score.to_json()})
    return score


def _within(modules: Sequence[str]) -> list[Mutant]:
    def short(name: str) -> str:
        return name.removeprefix("popcheck_").removesuffix(".sv")

    mutants = all_mutants()
    known = sorted({short(mutant.file) for mutant in mutants})
    with about("--module"):
        wanted = known_keys(dict.fromkeys(map(short, modules)), known) or known
    return [mutant for mutant in mutants if short(mutant.file) in wanted]


def _model_trial(model: object, sim: str, seed: int, choices: Choices) -> Trial:
    """What `verify --rtl` does when it is given no data."""
    inputs = read_inputs(model, None, **choices)
    recipe, name = choose_recipe(inputs.model, **choices), inputs.model.name
    design = design_from(inputs.model, recipe)
    frames = with_stimulus(inputs, design, seed, None).frames
    assert frames is not None
    files = folder_files(design, name)
    trial = Trial(name, design.network, recipe.options, files, frames, sim, seed)
    return replace(trial, private_cache=False)
