"""Change one bit of a model's memory images at a time. The bench must fail, and name the layer."""

from dataclasses import replace
from itertools import islice

from popcheck.model.errors import InputError
from popcheck.scripts.mutation.memory_faults import Flip, flips
from popcheck.scripts.mutation.trials import NO_VERDICT, Trial, TrialRunner
from popcheck.scripts.mutation.verdicts import Score, Status, Verdict

_DRAWS_EACH = 50  # a tiny model runs out of bits


def memory_campaign(runner: TrialRunner, trial: Trial, count: int) -> Score:
    """Plants `count` changes that alter a layer. Others that are drawn are listed as equivalent."""
    drawn: dict[Flip, None] = {}
    for flip in islice(flips(trial.design, trial.seed), _DRAWS_EACH * count):
        count -= flip.alters and flip not in drawn
        drawn[flip] = None
        if not count:
            break
    if not drawn:
        raise InputError(f"{trial.name} has no weights, thresholds or tables to change")
    if failure := runner.failure(trial, trial.files):
        return Score(trial.name, trial.seed, [], str(failure))

    def judge(flip: Flip) -> Verdict:
        status: Status = "equivalent"
        detail = "no input gives another output"
        if flip.alters:
            failure = runner.failure(replace(trial, files=flip.applied(trial.files)), trial.files)
            status, detail = "survived", str(failure or "")
            if failure and failure.check in NO_VERDICT:
                status = "undecided"
            elif failure and failure.layer == flip.layer:
                status = "killed"
        place = f"{flip.file}:{flip.line + 1}, bit {flip.bit}"
        return Verdict(flip.layer, flip.kind, place, flip.what, status, detail)

    return Score(trial.name, trial.seed, runner.pool.map(judge, drawn, " mutants"))
