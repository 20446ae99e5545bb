"""`verify --dut` and `draft`: turn the bench on RTL that popcheck did not write."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, about
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder, command
from popcheck.model.io.options import Reading
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts import tools
from popcheck.scripts.api.inputs import Inputs, read_inputs
from popcheck.scripts.api.options import names_in
from popcheck.scripts.api.verification import Request
from popcheck.scripts.reports.outputs import cleared
from popcheck.scripts.reports.report import Report, Subject
from popcheck.tb.sim.jobs import Progress
from popcheck.tb.sim.simulator import CompileError, Sources, build, run_cases
from popcheck.tb.targets.bench import Result
from popcheck.tb.targets.foreign.bound import BoundDesign
from popcheck.tb.targets.foreign.design import ForeignDesign
from popcheck.tb.targets.foreign.draft import draft_text
from popcheck.tb.targets.foreign.elaboration import (
    VERILATOR_FLAGS,
    elaborate,
    in_slang,
    literal,
    sole_top,
)
from popcheck.tb.targets.foreign.guess import guessed
from popcheck.tb.targets.foreign.hierarchy import Hierarchy
from popcheck.tb.targets.foreign.project import (
    Memories,
    as_wildcards,
    memory_patterns,
    with_lists_read,
)
from popcheck.tb.targets.foreign.settings import Dut, Value, read_dut

_PIXELS = ("UINT8", "UINT8*1/255")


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
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        with about(path):
            design = ForeignDesign(described, path.parent, simulator, Path(work))
            function = design.function(model, settings.seed, reading.input_type)
        inputs, bound = _bound(design, function, data, reading, path)
        other = partial(tools.simulator, "icarus" if settings.sim == "verilator" else "verilator")

        def run(frames: Ints, bar: Progress | None) -> Result:
            with about(path):
                result = bound.verify(frames, settings, bar, other)
            if (
                not result.failure
                and result.outputs is not None
                and not np.ptp(result.outputs, 0).any()
            ):
                result.warnings.append(
                    "every frame has the same output, which shows little; give varied --data"
                )
            if set(inputs.model.files) & {Path(name).resolve() for name in design.dut.sources}:
                result.unseen.append("the model was read from the design's own files")
            return result

        subject = Subject(
            described.top, bound.network, bound.bench.envs[0].cycles, described.cycles
        )
        return request.carry_out(inputs, subject, run)


def _bound(
    design: ForeignDesign, model: object, data: DataLike | None, reading: Reading, path: Path
) -> tuple[Inputs, BoundDesign]:
    """A graph's input quantizer runs on the host, unless the design is found to hold it."""
    inputs = read_inputs(model, data, reading)
    with about(path):
        found = [(inputs, design.bind(inputs.model.network, inputs.frames))]
    on_the_host = inputs.model.sources and not inputs.model.input_type
    for kind in _PIXELS if on_the_host and design.dut.input.lanes == "auto" else ():
        if not found[-1][1].settled.input_borne_out:
            with suppress(InputError):
                inputs = read_inputs(model, data, replace(reading, input_type=kind))
                found.append((inputs, design.bind(inputs.model.network, inputs.frames)))
    return max(found, key=lambda each: (each[1].settled.exact, each[1].settled.fit))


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
    """Write `out/dut.toml` for `top`: by default the module that no other uses, or else the one
    named as the first file is.

    Each of `define` is NAME or NAME=VALUE, and each of `parameter` NAME=VALUE.
    """
    dut = Dut(
        top or "",
        [str(name) for name in sources],
        [str(name) for name in include],
        defines={
            n: value if sign else True for n, sign, value in (d.partition("=") for d in define)
        },
        parameters=dict(map(_parameter, parameter)),
    )
    simulator, home = tools.simulator(sim), Path(out).resolve()
    whole = with_lists_read(dut, Path())
    whole = replace(whole, top=top or sole_top(whole, Path()) or Path(sources[0]).stem)
    text = elaborate(whole, Path(), simulator)
    design, ports = in_slang(whole, Path(), simulator), text.ports
    memories = (
        memory_patterns([*map(Path, [*sources, *whole.sources])])
        if b"$readmem" in text.text
        else ()
    )

    def moved(names: Iterable[str | Path]) -> list[str]:
        return [os.path.relpath(Path(name).resolve(), home) for name in names]

    dut = replace(
        guessed(dut, ports), top=whole.top, links=Hierarchy(design).links() if design else None
    )
    dut = replace(
        dut,
        sources=moved(as_wildcards(dut.sources)),
        includes=moved(dut.includes),
        memories=moved(memories),
    )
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
            described = with_lists_read(described, path.parent)
            memories = Memories(described, path.parent, Path(work))
            sources = Sources(
                described.top,
                {
                    "design.sv": memories.relocated(
                        elaborate(described, path.parent, simulator).text
                    )
                },
                parameters={name: literal(value) for name, value in described.parameters.items()},
                flags=VERILATOR_FLAGS,
                public=True,
                optimise=False,
            )
            try:
                built = build(simulator, sources)
            except CompileError as error:
                raise InputError(f"the design does not compile: {error}") from None
        with _importable(cases.parent):
            run_cases(built, cases.stem, memories.home, seed)


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """The simulator's Python inherits this one's path."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
