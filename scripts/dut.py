"""`verify --dut` and `draft`: turn the bench on RTL that popcheck did not write."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from popcheck.model.data import DataLike
from popcheck.model.errors import InputError, about
from popcheck.model.files import OutFolder, command
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.model.ties import Allowance
from popcheck.scripts import tools
from popcheck.scripts.inputs import Reading, read_inputs, with_stimulus
from popcheck.scripts.outputs import cleared, publish, replay_command
from popcheck.scripts.report import Report, make_report
from popcheck.scripts.verify import progress_bar
from popcheck.tb.foreign.bench import Adapted, adapt, copy_memories, explained
from popcheck.tb.foreign.draft import draft_text
from popcheck.tb.foreign.elaboration import VERILATOR_FLAGS, as_synthesis_reads, elaborate, literal
from popcheck.tb.foreign.matrix import matrix_layer
from popcheck.tb.foreign.presets import check_wiring, streams, with_preset
from popcheck.tb.foreign.settings import Dut, Value, read_dut
from popcheck.tb.runs import Mode
from popcheck.tb.simulator import CompileError, Sources, build, run_cases
from popcheck.tb.verification import Bench, Result, Settings, verify_bench

_ONLY_IN_SYNTHESIS = "only the text that synthesis reads fails; look at `ifdef and translate_off"


@command
def verify_dut(
    dut: Path | str,
    data: DataLike | None = None,
    *,
    model: object = None,
    out: Path | str | None = None,
    accept_ties: int | str | None = None,
    seed: int = 0,
    stall: float = 0.2,
    sim: str = "verilator",
    mode: Mode = "burst",
    waves: bool = False,
    workers: int | None = None,
    progress: bool = False,
    **reading: Unpack[Reading],
) -> Report:
    """Verify the design that the file `dut` describes. A `model` stands in for the file's own.

    The other options, the report and the errors are those of `verify`.
    """
    folder, path = cleared(out, waves), Path(dut)
    settings, allowance = Settings(seed, stall, mode, waves, workers), Allowance.parse(accept_ties)
    if unknown := set(reading) - set(Reading.__annotations__):
        option = min(unknown).replace("_", "-")
        raise InputError(f"--dut takes the hardware as it is; leave out --{option}")
    described, simulator = read_dut(path), tools.simulator(sim)
    with about(path):
        design = elaborate(described, path.parent, simulator)
        described = with_preset(described, design.ports)
        check_wiring(described, design.ports)
        function = _function(described, path.parent, model, seed)
        if described.matrix and reading.get("input_type"):
            raise InputError("[matrix] has its own `input_type`; leave out --input-type")
    inputs = read_inputs(function, data, **reading)
    with about(path):
        network = inputs.model.network.with_argmax() if described.argmax else inputs.model.network
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work, progress_bar(progress) as bar:
        with about(path):
            adapted = adapt(described, design, network)
            place = copy_memories(described, path.parent, Path(work))
        station, promised = adapted.station, described.cycles
        inputs = with_stimulus(inputs, station, seed, reading.get("limit"))

        def run(text: Adapted) -> Result:
            assert inputs.frames is not None
            bench = Bench([text.station], text.sources, place, rate_known=promised is not None)
            result = verify_bench(bench, inputs.frames, simulator, settings, bar)
            return explained(result, described, text.station)

        with about(path):
            result = run(adapted)
        if not result.failure:
            others = as_synthesis_reads(described, path.parent, simulator)
            result = _with_others(result, (run(adapt(described, text, network)) for text in others))
    report = make_report(inputs, station, result, settings, sim, data is not None, allowance)
    warnings = [*report.warnings, *adapted.warnings]
    if report.passed and (report.scores == report.scores[0]).all():
        warnings.append("every frame has the same output, which shows little; give varied --data")
    report = replace(report, model=described.top, warnings=warnings)
    report = replace(report, predicted_cycles_per_frame=promised)
    if folder and not report.passed:
        options = {"dut": dut, "seed": seed, "stall": stall, "sim": sim, "mode": mode, **reading}
        options["accept_ties"] = accept_ties
        report = replace(report, replay=replay_command(model, data, inputs, None, folder, options))
    publish(report, folder, result.waves)
    return report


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


def _function(dut: Dut, folder: Path, model: object, seed: int) -> object:
    """What the design should compute, as `load_model` takes it."""
    if model is None and dut.model:
        model = folder / dut.model
    if (model is None) == (dut.matrix is None):
        raise InputError("say what the design computes, with either a `model` or a [matrix]")
    if dut.matrix is None:
        return model
    with about("matrix"):
        return Model(Network((matrix_layer(dut.matrix, folder, "weights" in streams(dut), seed),)))


def draft_dut(
    sources: Sequence[Path | str],
    *,
    out: Path | str,
    top: str | None = None,
    include: Sequence[Path | str] = (),
    define: Sequence[str] = (),
    parameter: Sequence[str] = (),
    sim: str = "verilator",
) -> Path:
    """Write `out/dut.toml` from the ports of `top`, by default the first file's name.

    Each of `define` is NAME or NAME=VALUE, and each of `parameter` NAME=VALUE.
    """
    dut = Dut(
        top or Path(sources[0]).stem,
        [str(name) for name in sources],
        [str(name) for name in include],
        defines={
            n: value if sign else True for n, sign, value in (d.partition("=") for d in define)
        },
        parameters=dict(map(_parameter, parameter)),
    )
    ports, home = elaborate(dut, Path(), tools.simulator(sim)).ports, Path(out).resolve()

    def moved(names: list[str]) -> list[str]:
        return [os.path.relpath(Path(name).resolve(), home) for name in names]

    dut = replace(dut, sources=moved(dut.sources), includes=moved(dut.includes))
    OutFolder(out).write({"dut.toml": draft_text(dut, ports)})
    return Path(out, "dut.toml")


def _parameter(given: str) -> tuple[str, Value]:
    name, _, text = given.partition("=")
    if not text:
        raise InputError(f"--parameter {given}: give NAME=VALUE")
    for number in (partial(int, base=0), int, float):
        with suppress(ValueError):
            return name, number(text)
    return name, text


def run_cocotb(
    dut: Path | str, cases: Path | str, *, seed: int = 0, sim: str = "verilator"
) -> None:
    """Run the cocotb tests in the file `cases` on the design's own top module.

    Only the files, defines and parameters in `dut` count. Raises `AssertionError` unless some
    tests ran and all passed.
    """
    path, cases = Path(dut), Path(cases).absolute()
    if not cases.is_file():
        raise InputError(f"{cases}: no such file; check the path")
    described, simulator = read_dut(path), tools.simulator(sim)
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        with about(path):
            sources = Sources(
                described.top,
                {"design.sv": elaborate(described, path.parent, simulator).text},
                parameters={name: literal(value) for name, value in described.parameters.items()},
                flags=VERILATOR_FLAGS,
                public=True,
                optimise=False,
            )
            place = copy_memories(described, path.parent, Path(work))
            try:
                built = build(simulator, sources)
            except CompileError as error:
                raise InputError(f"the design does not compile: {error}") from None
        with _importable(cases.parent):
            run_cases(built, cases.stem, place, seed)


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """The simulator's Python inherits this one's path."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
