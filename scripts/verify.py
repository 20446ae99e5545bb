"""`verify`: does the source equal the model, and the model the RTL?"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from popcheck.model.data import DataLike
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder, command
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.model.synthetic import named_matvec
from popcheck.model.ties import Allowance
from popcheck.rtl.generate.folder import ANOTHERS, folder_files, read_recipe
from popcheck.scripts import tools
from popcheck.scripts.inputs import (
    Choices,
    choose_recipe,
    design_from,
    read_inputs,
    refuse_hardware,
    with_stimulus,
)
from popcheck.scripts.outputs import cleared, publish, replay_command
from popcheck.scripts.report import Report, make_report
from popcheck.tb.jobs import Progress
from popcheck.tb.own_rtl import verify_folder
from popcheck.tb.runs import Mode
from popcheck.tb.verification import Settings


@command
def verify(
    model: object,
    data: DataLike | None = None,
    *,
    rtl: Path | str | None = None,
    out: Path | str | None = None,
    accept_ties: int | str | None = None,
    seed: int = 0,
    stall: float = 0.2,
    sim: str = "verilator",
    mode: Mode = "burst",
    waves: bool = False,
    workers: int | None = None,
    progress: bool = False,
    code_coverage: Path | None = None,
    **choices: Unpack[Choices],
) -> Report:
    """Verify a model's RTL: made afresh, or the folder `rtl` as it stands.

    The options are those of `popcheck verify`. A failing design gives a report whose `passed` is
    false, and bad input raises `InputError`. Files are written only if `out` is given.
    """
    folder, allowance = cleared(out, waves), Allowance.parse(accept_ties)
    settings = Settings(seed, stall, mode, waves, workers, code_coverage=code_coverage)
    recipe = read_recipe(Path(rtl)) if rtl is not None else None
    if recipe:
        refuse_hardware(choices)
    if recipe and recipe.hollow_cells:
        raise InputError(
            f"{rtl}: the open model of {' and '.join(recipe.hollow_cells)} has no behaviour, so "
            "this netlist cannot be simulated; synthesise with --no-hard-blocks, or for ice40"
        )
    reading: Choices = {**choices}
    if recipe and recipe.input_type and not choices.get("input_type"):
        reading["input_type"] = recipe.input_type
    inputs = read_inputs(model, data, **reading)
    design = design_from(inputs.model, recipe or choose_recipe(inputs.model, **choices))
    inputs = with_stimulus(inputs, design, seed, choices.get("limit"))
    assert inputs.frames is not None
    simulator = tools.simulator(sim)
    with tempfile.TemporaryDirectory(prefix="popcheck-") as fresh, progress_bar(progress) as bar:
        if rtl is None:
            OutFolder(fresh).write(folder_files(design, inputs.model.name))
        place = Path(fresh if rtl is None else rtl).resolve()
        result = verify_folder(design, place, inputs.frames, simulator, settings, bar)
    if result.failure and recipe and recipe.is_anothers(design.network):
        result.hint = ANOTHERS
    report = make_report(inputs, design, result, settings, sim, data is not None, allowance)
    if folder and not report.passed:
        options = {"rtl": rtl, "seed": seed, "stall": stall, "sim": sim, "mode": mode}
        options["accept_ties"] = accept_ties
        replay = replay_command(model, data, inputs, design, folder, options | choices)
        report = replace(report, replay=replay)
    publish(report, folder, result.waves)
    return report


def verify_mvtu(
    rows: int,
    columns: int,
    pe: int = 1,
    simd: int = 1,
    *,
    weight_type: str = "BIPOLAR",
    input_type: str = "BIPOLAR",
    output_type: str | None = "BIPOLAR",
    streamed: bool = False,
    pipeline: int = 0,
    seed: int = 0,
    mode: Mode = "lockstep",
    **options: Any,
) -> Report:
    """Verify a bare MVTU with random weights. An `output_type` of None or RAW gives raw sums."""
    layer = named_matvec(seed, rows, columns, weight_type, input_type, output_type)
    memory = "external" if streamed else "internal_embedded"
    folding = {"MVAU_0": {"PE": pe, "SIMD": simd, "mem_mode": memory, "pipeline": pipeline}}
    model = Model(Network((layer,)), f"MVTU {rows}x{columns}")
    return verify(model, folding=folding, seed=seed, mode=mode, **options)


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Progress | None]:
    """Shown on standard error once a run has taken two seconds."""
    if not wanted:
        yield None
        return
    from tqdm import tqdm

    shape = "verifying {percentage:3.0f}% |{bar:30}| {elapsed} gone, {remaining} left"
    pause = 1 if sys.stderr.isatty() else 10  # a log keeps every update
    with tqdm(total=1.0, bar_format=shape, delay=2, mininterval=pause, leave=False) as bar:
        yield lambda done: bar.update(done - bar.n)
