"""What each command does and prints. Each returns whether the design passed."""

import shlex
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import popcheck
from popcheck.model.errors import InputError

if TYPE_CHECKING:
    from popcheck.scripts.reports.report import Report

EXTRAS = {"torch": "train", "sklearn": "train", "matplotlib": "train", "brevitas": "brevitas"}
EXTRAS |= {"distributed": "dask", "cocotbext": "benchmark"}


def _show(report: "Report", out: str) -> bool:
    from popcheck.scripts.reports.text import text

    print(text(report))
    print(f"Report: {out}/report.html")
    return report.passed


def _fails_on_mismatch(command: Callable[..., bool]) -> Callable[..., bool]:
    """For the commands that compare with the source before they hand anything on."""

    @wraps(command)
    def run(**options: Any) -> bool:
        try:
            return command(**options)
        except popcheck.SourceMismatchError as error:
            print(f"FAILED: {error}")
            return False

    return run


def demo(**options: Any) -> bool:
    print("Training a binarized layer and LUT layers on scikit-learn's digits ...", flush=True)
    return _show(popcheck.demo(progress=True, **options), options["out"])


def verify(**options: Any) -> bool:
    if "dut" in options:
        return _show(popcheck.verify_dut(progress=True, **options), options["out"])
    if "model" not in options:
        raise InputError("verify needs a MODEL, or --dut with a dut.toml")
    return _show(popcheck.verify(progress=True, **options), options["out"])


@_fails_on_mismatch
def prove(**options: Any) -> bool:
    print(report := popcheck.prove(progress=True, **options))
    print(f"Report: {options['out']}/report.json")
    return report.passed


def draft(**options: Any) -> bool:
    path = popcheck.draft_dut(**options)
    print(f"Next: popcheck verify MODEL --dut {shlex.quote(str(path))}")
    return True


def mvtu(**options: Any) -> bool:
    return _show(popcheck.verify_mvtu(progress=True, **options), options["out"])


@_fails_on_mismatch
def predict(**options: Any) -> bool:
    from popcheck.scripts.reports.text import sample_lines

    result = popcheck.predict(**options)
    warnings = [f"warning: {line}" for line in (result.warning or "").splitlines()]
    for line in (*warnings, *sample_lines(result.source)):
        print(line)
    accuracy = "" if result.accuracy is None else f", accuracy {result.accuracy:.2%}"
    if result.errors:
        accuracy = f", MSE {result.errors['mse']:.6g}, worst error {result.errors['greatest']:.6g}"
    print(f"{len(result.labels):,} frames{accuracy}: {options['out']}/outputs.npz")
    return True


@_fails_on_mismatch
def build(**options: Any) -> bool:
    from popcheck.scripts.reports.layers import layer_rows
    from popcheck.scripts.reports.text import layer_table, sample_lines

    built = popcheck.build(**options)
    design = built.design
    print(layer_table(layer_rows(design)), "", *sample_lines(built.source), sep="\n")
    if not (built.folder / "host/driver.c").exists():
        print(f"warning: no driver could be written; see {options['out']}/host/README.md")
    print(f"{design.options.top}, a frame every {design.cycles:,} cycles: {options['out']}/files.f")
    return True


@_fails_on_mismatch
def synth(**options: Any) -> bool:
    result = popcheck.synth(**options)
    print(result)
    print(f"Report: {options['out']}/report.json")
    if result.bitstream:
        print(f"Bitstream for the {result.device}: {options['out']}/{result.bitstream}")
    elif result.fmax_mhz and result:
        print("No bitstream was written, as that needs --board or --pins.")
    return result.passed


@_fails_on_mismatch
def compare(**options: Any) -> bool:
    print(report := popcheck.compare(**options))
    print(f"Report: {options['out']}/report.json")
    return report.passed


def minimise(**options: Any) -> bool:
    result = popcheck.minimise(**options)
    print(f"{result.luts_before:,} LUTs became {result.luts_after:,}: {options['out']}/network.npz")
    return True


@_fails_on_mismatch
def split(**options: Any) -> bool:
    print(result := popcheck.split(**options))
    return result.passed


def benchmark(folder: str | None = None, growth: bool = False) -> bool:
    from popcheck.scripts.benchmarks.rows import rows

    for row in rows(folder, growth):
        print(row, flush=True)
    return True


def train(**options: Any) -> bool:
    print(popcheck.train(**options))
    return True


def regress(**options: Any) -> bool:
    result = popcheck.regress(progress=True, **options)
    print(f"{result}\nReport: {options['out']}/report.html")
    return result.passed


def mutate(**options: Any) -> bool:
    score = popcheck.mutate(progress=True, **options)
    print(f"{score}\nReport: {options['out']}/report.json")
    return score.passed


def setup(tools: Sequence[str] = ("verilator",)) -> bool:
    from popcheck.scripts.tools import NEEDS, describe, install

    for name in map(str.lower, tools):
        if name not in NEEDS:
            raise InputError(f"unknown tool {name!r}; give {', '.join(NEEDS)}")
        install(name)
        print(describe(name)[1])
    return True


def doctor() -> bool:
    from popcheck.scripts.tools import NEEDS, cache_folder, describe

    print(f"python {sys.version.split()[0]} at {sys.executable}")
    found = {name: describe(name) for name in NEEDS}
    print("\n".join(line for _, line in found.values()))
    for module, extra in EXTRAS.items():
        print(f"{module} {'found' if find_spec(module) else f'missing (the {extra} extra has it)'}")
    print(f"builds are cached in {cache_folder()}")
    if not found["verilator"][0]:
        raise InputError(found["verilator"][1])
    return True
