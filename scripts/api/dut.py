"""`verify --dut` and `draft`: turn the bench on RTL that popcheck did not write."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.builder import with_thresholds_inside
from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, about
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder, command
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts import tools
from popcheck.scripts.api.inputs import read_inputs
from popcheck.scripts.api.options import names_in
from popcheck.scripts.api.verification import Request
from popcheck.scripts.reports.outputs import cleared
from popcheck.scripts.reports.report import Report, Subject
from popcheck.tb.sim.jobs import Progress
from popcheck.tb.sim.simulator import CompileError, Sources, build, run_cases
from popcheck.tb.targets.bench import Result
from popcheck.tb.targets.foreign.binding import copy_memories
from popcheck.tb.targets.foreign.design import ForeignDesign
from popcheck.tb.targets.foreign.draft import draft_text
from popcheck.tb.targets.foreign.elaboration import VERILATOR_FLAGS, elaborate, literal
from popcheck.tb.targets.foreign.presets import streams
from popcheck.tb.targets.foreign.settings import Dut, Value, read_dut


@command
def verify_dut(
    dut: Path | str,
    data: DataLike | None = None,
    *,
    model: object = None,
    out: Path | str | None = None,
    **options: Any,
) -> Report:
    """Verify the design that the file `dut` describes. A `model` stands in for the file's own.

    The other options, the report and the errors are those of `verify`.
    """
    if unwanted := options.keys() & {"rtl", *names_in(Hardware)}:
        cleared(out)
        option = min(unwanted).replace("_", "-")
        raise InputError(f"--dut takes the hardware as it is; leave out --{option}")
    request, path = Request.of(model, data, out, options, dut=dut), Path(dut)
    reading, settings = request.options.reading, request.options.settings
    described, simulator = read_dut(path), tools.simulator(settings.sim)
    with about(path):
        design = ForeignDesign(described, path.parent, simulator)
        function = design.function(model, settings.seed)
        if described.matrix and reading.input_type:
            raise InputError("[matrix] has its own `input_type`; leave out --input-type")
    inputs = read_inputs(function, data, reading)
    with about(path):
        network = inputs.model.network
        network = with_thresholds_inside(network) if "weights" in streams(design.dut) else network
        network = network.with_argmax() if described.argmax else network
        adapted = design.adapted(network)

    def run(frames: Ints, bar: Progress | None) -> Result:
        with about(path):
            result = design.verify(network, frames, settings, bar)
        result.warnings += adapted.warnings
        if (
            not result.failure
            and result.outputs is not None
            and not np.ptp(result.outputs, 0).any()
        ):
            result.warnings.append(
                "every frame has the same output, which shows little; give varied --data"
            )
        return result

    subject = Subject(described.top, network, adapted.env.cycles, described.cycles)
    return request.carry_out(inputs, subject, run)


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
