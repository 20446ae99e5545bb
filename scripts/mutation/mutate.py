"""`mutate`: how many planted faults does the bench find?"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from popcheck.model.errors import InputError, about
from popcheck.model.io.files import OutFolder, command
from popcheck.model.io.options import Reading
from popcheck.model.io.settings import known_keys
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts import tools
from popcheck.scripts.api.inputs import plan_for, read_inputs, with_stimulus
from popcheck.scripts.api.options import Options
from popcheck.scripts.mutation.folder_campaign import folder_campaign
from popcheck.scripts.mutation.memory_campaign import memory_campaign
from popcheck.scripts.mutation.rtl_campaign import corner_trials, known_reasons, rtl_campaign
from popcheck.scripts.mutation.rtl_faults import Mutant, all_mutants, sample
from popcheck.scripts.mutation.trials import Trial, TrialRunner
from popcheck.scripts.mutation.verdicts import Score
from popcheck.scripts.regression.corners import CORNERS
from popcheck.scripts.regression.pool import open_pool
from popcheck.scripts.regression.result_cache import ResultCache
from popcheck.tb.options import Settings


@command
def mutate(
    model: object = None,
    *,
    out: Path | str,
    count: int = 200,
    module: Sequence[str] = (),
    folders: bool = False,
    prove: bool = False,
    seed: int = 0,
    sim: str | None = None,
    workers: int | None = None,
    timeout: float = 300,
    progress: bool = False,
    **options: Any,
) -> Score:
    """Plant faults in the handwritten RTL or, given a `model`, in its memory images.

    With `folders`, plant them anywhere in the built folders of random networks. `prove` does
    the same, and runs `popcheck prove` on each.
    The options are those of `popcheck mutate`. A run into the same `out` resumes.
    """
    folder = OutFolder(out)
    folder.clear(["report.json"])
    if count < 1 or seed < 0 or not timeout > 0:
        raise InputError("--count and --timeout must be above 0, and --seed 0 or more")
    if model is None and options:
        raise InputError(f"--{min(options).replace('_', '-')} needs a MODEL")
    if model is not None and module:
        raise InputError("--module chooses among the RTL's faults; leave out MODEL")
    folders |= prove
    if folders and (model is not None or module):
        raise InputError(
            "--folders and --prove make their own networks; leave out MODEL and --module"
        )
    with open_pool(workers, progress=progress) as pool:
        runner = TrialRunner(pool, ResultCache(folder), timeout)
        if folders:
            score = folder_campaign(
                runner, count, seed, tools.simulator(sim or "verilator").name, prove
            )
        elif model is None:
            # These designs are tiny, and Icarus has run one before Verilator has compiled it.
            trials = corner_trials(CORNERS, tools.simulator(sim or "icarus").name, seed)
            mutants = sample(_within(module), count, seed)
            score = rtl_campaign(runner, mutants, trials, known_reasons())
        else:
            trial = _model_trial(model, tools.simulator(sim or "verilator").name, seed, options)
            score = memory_campaign(runner, trial, count)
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


def _model_trial(model: object, sim: str, seed: int, keywords: dict[str, Any]) -> Trial:
    """What `verify --rtl` does when it is given no data."""
    options = replace(Options.of(keywords, Reading, Hardware), settings=Settings(seed))
    inputs = read_inputs(model, None, options.reading)
    design, name = plan_for(inputs.model, options.hardware), inputs.model.name
    frames = with_stimulus(inputs, design.cycles, options).frames
    assert frames is not None
    files = folder_files(design, name)
    trial = Trial(name, design.network, design.options, files, frames, sim, seed)
    return replace(trial, private_cache=False)
