"""`verify`: does the source equal the model, and the model the RTL?"""

import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from popcheck.model.data import Data, DataLike, range_warning
from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder, npz_bytes
from popcheck.model.network import Network
from popcheck.model.sources import Agreement, Model
from popcheck.model.storage import network_bytes
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import folder_files, read_recipe
from popcheck.rtl.generate.folding import folds_json
from popcheck.scripts import tools
from popcheck.scripts.html_report import html_page
from popcheck.scripts.inputs import (
    Choices,
    Inputs,
    choose_recipe,
    design_from,
    read_inputs,
    refuse_hardware,
)
from popcheck.scripts.junit import junit_xml
from popcheck.scripts.report import Report, accuracy, lane_use, layer_rows
from popcheck.tb.jobs import Progress
from popcheck.tb.own_rtl import verify_folder
from popcheck.tb.runs import Mode
from popcheck.tb.stations import Station
from popcheck.tb.stimulus import random_frames
from popcheck.tb.trace import Failure
from popcheck.tb.verification import Result, Settings

RESULTS = ("report.json", "outputs.npz", "junit.xml", "report.html", "waves.fst")
_OWN_FRAMES, _OWN_CYCLES = 256, 100_000


def verify(
    model: object,
    data: DataLike | None = None,
    *,
    rtl: Path | str | None = None,
    out: Path | str | None = None,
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
    folder = cleared(out, waves)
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
        result = verify_folder(
            design, place, inputs.frames, simulator, settings, bar, bool(recipe and recipe.netlist)
        )
    report = make_report(inputs, design, result, settings, sim, warn=data is not None)
    if folder and not report.passed:
        options = {"rtl": rtl, "seed": seed, "stall": stall, "sim": sim, "mode": mode}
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
    """Verify a bare MVTU with random weights. With no `output_type` it gives raw sums."""
    types = DataType.parse(weight_type), DataType.parse(input_type)
    out_type = DataType.parse(output_type) if output_type else None
    layer = random_matvec(np.random.default_rng(abs(seed)), rows, columns, *types, out_type)
    memory = "external" if streamed else "internal_embedded"
    folding = {"MVAU_0": {"PE": pe, "SIMD": simd, "mem_mode": memory, "pipeline": pipeline}}
    model = Model(Network((layer,)), f"MVTU {rows}x{columns}")
    return verify(model, folding=folding, seed=seed, mode=mode, **options)


def cleared(out: Path | str | None, waves: bool = False) -> OutFolder | None:
    """The folder without an earlier verdict, which must not outlive a run that does not finish."""
    if out is None:
        if waves:
            raise InputError("waves need a folder to go to; give `out`")
        return None
    folder = OutFolder(out)
    folder.clear(RESULTS)
    return folder


def with_stimulus(inputs: Inputs, design: Design | Station, seed: int, limit: int | None) -> Inputs:
    """Make inputs where the user gave none: in the source's units if there is one to compare."""
    if inputs.frames is not None:
        return inputs
    model, rng = inputs.model, np.random.default_rng(seed)
    count = limit or max(8, min(_OWN_FRAMES, _OWN_CYCLES // design.cycles))
    if not model.sources:
        kind, size = design.network.in_type, design.network.sizes[0]
        return replace(inputs, frames=random_frames(kind, size, count, rng))
    x = model.sources[0].sample(model.network, rng, count)
    return Inputs(model, Data(x), model.network.encode(x))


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


def make_report(
    inputs: Inputs,
    design: Design | Station,
    result: Result,
    settings: Settings,
    sim: str,
    warn: bool,
) -> Report:
    model, data, frames = inputs.model, inputs.data, inputs.frames
    assert frames is not None
    agreements: dict[str, Agreement] = {
        source.name: source.compare(model.network, data.x) for source in model.sources if data
    }
    outputs = result.outputs if result.outputs is not None else design.network.run(frames[:0])
    scores, labels = design.network.decode(outputs)
    accuracies = {}
    if data and data.y is not None:
        accuracies = {name: accuracy(each.labels, data.y) for name, each in agreements.items()}
        # With no mismatch the pins have been shown to equal the model, so it need not run again.
        ours = model.network.decode(model.network.run(frames))[1] if result.mismatches else labels
        accuracies |= {"model": accuracy(ours, data.y), "RTL": accuracy(labels, data.y)}
    failure = result.failure
    for name, each in agreements.items():
        if each.mismatches and not failure:
            at = each.first
            place = (at.layer, at.frame, at.channel, None, at.expected, at.actual) if at else ()
            failure = replace(Failure("source_mismatch", *place), run=name)
    warning = range_warning(model.network, data.x) if data and warn else None
    rows = layer_rows(design, result.timing) if isinstance(design, Design) else []
    rate = result.timing.cycles_per_frame
    return Report(
        passed=not failure and not result.mismatches,
        model=model.name,
        simulator=sim,
        mode=settings.mode,
        seed=settings.seed,
        checks=(*result.checks, *["source_mismatch"] * bool(agreements)),
        frames=len(frames),
        cycles=result.cycles,
        sim_seconds=result.seconds,
        mismatches=result.mismatches,
        source_mismatches=sum(each.mismatches for each in agreements.values()),
        source_ties=sum(each.ties for each in agreements.values()),
        accuracy=accuracies.get("RTL"),
        accuracies=accuracies,
        cycles_per_frame=rate,
        predicted_cycles_per_frame=design.cycles,
        latency_cycles=result.latency,
        lane_use=lane_use(design, rate) if isinstance(design, Design) else None,
        bottleneck=max(rows, key=lambda row: row.cycles).name if rows else None,
        layers=rows,
        handshakes=result.handshakes,
        runs=[
            {"name": name, "frames": o.frames, "cycles": o.cycles, "seconds": o.seconds}
            | {"failure": str(o.failure) if o.failure else None}
            for name, o in result.runs
        ],
        warnings=[warning] if warning else [],
        first_failure=failure,
        replay=None,
        coverage=result.coverage,
        scores=scores,
        labels=labels,
        truth=data.y if data else None,
        classes=model.network.classes,
    )


def publish(report: Report, folder: OutFolder | None, waves: bytes | None = None) -> None:
    if folder:
        files: dict[str, bytes | str] = {"waves.fst": waves} if waves else {}
        files["outputs.npz"] = npz_bytes({"scores": report.scores, "labels": report.labels})
        files |= {"junit.xml": junit_xml(report), "report.html": html_page(report)}
        # The verdict goes last, so that it never stands without the rest.
        folder.write(files | {"report.json": report.to_json()})


def replay_command(
    model: object,
    data: DataLike | None,
    inputs: Inputs,
    design: Design | None,
    folder: OutFolder,
    options: Mapping[str, Any],
) -> str:
    """The command that repeats this run with waves. What was given as an object is saved for it."""
    saved: dict[str, bytes | str] = {}
    given = dict(options)

    def save(name: str, content: bytes | str) -> Path:
        saved[f"replay/{name}"] = content
        return folder.path / "replay" / name

    if not isinstance(model, str | Path | None):
        model = save("network.npz", network_bytes(inputs.model.network))
        given["input_type"] = None
        data = inputs.data.x if inputs.data and not isinstance(data, str | Path) else data
    if data is not None and not isinstance(data, str | Path) and inputs.data:
        data, given["input_scale"] = save("data.npz", npz_bytes({"x": inputs.data.x})), None
    if design and isinstance(given.get("folding"), Mapping):
        given["folding"] = save("folding.json", folds_json(design.options.folds))
    folder.write(saved)
    words = ["popcheck", "verify", *([] if model is None else [str(model)])]
    for name, value in {"data": data, **given, "out": folder.path, "waves": True}.items():
        if value is not None and value is not False:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)
