"""Build a simulation, cached by content, and start cocotb tests on it.

cocotb's own runner is not used: it reads tools and settings from this process's environment, and
passes a run in which no test ran.
"""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import find_libpython
from cocotb_tools import config
from filelock import FileLock, Timeout

from popcheck.model.errors import InputError
from popcheck.tb.options import SimName
from popcheck.tb.sim.processes import Process, finish, python_path, started, stop_if_abandoned

ICARUS_FLAGS = ("-g2012", "-gsupported-assertions")  # it has no `assert property`
_KEPT_BUILDS = 400
_LEAST_ROOM = 2**26  # bytes; compilers delete what they could not finish
_COCOTB_LIBRARY = "-Lcocotb -Wl,-rpath-link,cocotb -lcocotbvpi_verilator"
_HDL = Path(__file__).parent / "hdl"


@dataclass(frozen=True)
class Simulator:
    """A simulator that `popcheck.scripts.tools` has found."""

    name: SimName
    program: Path  # verilator or iverilog
    version: str
    cache: Path
    env: Mapping[str, str] = field(default_factory=dict)  # what its builds need
    compilers: int = 2  # that a build runs at once

    def within(self, workers: int | None) -> "Simulator":
        """The same, with builds that keep to one core if one worker is all that was asked for."""
        return replace(self, compilers=1) if workers == 1 else self


@dataclass(frozen=True, eq=False)
class Sources:
    top: str
    files: Mapping[str, str | bytes]  # by relative path, in compile order
    headers: Mapping[str, str | bytes] = field(default_factory=dict)  # only included
    defines: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, int | str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()  # for Verilator
    public: bool = False  # VPI reaches every signal, which is slower
    optimise: bool = True  # spend compile time on speed
    waves: bool = False
    main: str = ""  # one of `headers`: a C++ program to run instead of cocotb


class CompileError(Exception):
    """The simulator refused the Verilog. The text is its first complaint."""


@dataclass(frozen=True)
class Build:
    simulator: Simulator
    top: str
    program: Path
    waves: bool


def with_last_newline(image: bytes) -> bytes:
    """Verilator drops a memory image's last word unless something follows it."""
    return image if image[-1:].isspace() else image + b"\n"


def _recipe(
    simulator: Simulator, sources: Sources
) -> tuple[dict[str, str | bytes], list[list[str]]]:
    ours = {name: (_HDL / name).read_text() for name in ("build.mk", "prelude.h")}
    commands = (_verilator if simulator.name == "verilator" else _icarus)(simulator, sources)
    return {**sources.headers, **sources.files, **ours}, commands


def cached_path(simulator: Simulator, sources: Sources) -> Path:
    """Where the program is kept, built or not. The name is a hash of all that goes into it."""
    key = repr((simulator.version, version("cocotb"), _recipe(simulator, sources))).encode()
    return simulator.cache / "builds" / hashlib.sha256(key).hexdigest()[:32]


def _locked(path: Path) -> AbstractContextManager[object]:
    lock = FileLock(path)
    while True:
        stop_if_abandoned()
        with suppress(Timeout):
            return lock.acquire(0.1)


def build(simulator: Simulator, sources: Sources) -> Build:
    program = cached_path(simulator, sources)
    builds = program.parent
    builds.mkdir(parents=True, exist_ok=True)
    with _locked(program.with_suffix(".lock")):
        if program.exists():
            program.touch()
        else:
            with ExitStack() as first:
                # The first build compiles Verilator's runtime for all. The others wait for it,
                # so it may use their cores.
                first.enter_context(_locked(builds / "first.lock"))
                if others := _programs(builds):
                    first.close()
                builder = simulator if others else replace(simulator, compilers=2)
                _compile(builder, *_recipe(simulator, sources), program)
            _prune(builds)
    return Build(simulator, sources.top, program, sources.waves)


def _compile(
    simulator: Simulator, files: Mapping[str, str | bytes], commands: list[list[str]], program: Path
) -> None:
    # Make cannot name a file whose path has a space, so all that it needs is brought here.
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        work, log = Path(name), Path(name) / "log"
        for path, text in files.items():
            (work / "src" / path).parent.mkdir(parents=True, exist_ok=True)
            (work / "src" / path).write_bytes(text.encode() if isinstance(text, str) else text)
        (work / "timescale.f").write_text("+timescale+1ns/1ps\n")
        shutil.copy(config.share_dir / "lib/verilator/verilator.cpp", work)
        (work / "cocotb").symlink_to(config.libs_dir)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "VERILATOR_"))}
        env["MAKEFLAGS"] = f"-j{simulator.compilers}"
        for step, command in enumerate(commands):
            status = finish(command, work, log, env | dict(simulator.env))
            if not status and (simulator.name == "verilator" or _is_whole(work / "sim")):
                continue
            if shutil.disk_usage(work).free < _LEAST_ROOM:
                raise InputError(f"{work.parent}: the disk is full; make room, or set TMPDIR")
            text = re.sub(r"src/(\d+/)?", "", log.read_text(errors="replace"))
            complaint = re.search(
                r"^%(Error|Warning(?!.*-Wno)).*|^.*: (syntax )?error.*", text, re.M
            )
            if step == 0 and status >= 0:
                raise CompileError(complaint[0] if complaint else text[-500:])
            raise InputError(
                f"the simulation did not build; run `popcheck doctor`:\n{text[-2000:]}"
            )
        # A kill must not leave half a program under the name that the cache trusts.
        shutil.copy(work / "sim", program.with_suffix(".part"))
        program.with_suffix(".part").replace(program)


def _is_whole(program: Path) -> bool:
    """Icarus exits with 0 after a multiple of 256 errors, and when the disk fills up."""
    text = program.read_bytes() if program.exists() else b""
    count, _, names = text.rpartition(b"\n:file_names ")[2].partition(b";")  # they come last
    return count.isdigit() and int(count) == names.count(b'";\n')


def _programs(builds: Path) -> list[Path]:
    return [path for path in builds.iterdir() if re.fullmatch("[0-9a-f]{32}", path.name)]


def _prune(builds: Path) -> None:
    with suppress(FileNotFoundError):  # another process is pruning too
        for old in sorted(_programs(builds), key=lambda path: path.stat().st_mtime)[:-_KEPT_BUILDS]:
            for path in builds.glob(f"{old.name}*"):  # and its lock, and any note of a pass
                path.unlink()


def _common(sources: Sources) -> list[str]:
    folders = sorted({str(Path("src", path).parent) for path in sources.headers} | {"src"})
    return [
        *(f"-I{folder}" for folder in folders),
        *(f"-D{name}={value}" for name, value in sources.defines.items()),
        *(f"src/{path}" for path in sources.files),
    ]


def _verilator(simulator: Simulator, sources: Sources) -> list[list[str]]:
    verilate = [
        str(simulator.program),
        *("--cc", "--exe", "--vpi", "--prefix", "Vtop", "-Mdir", ".", "-o", "sim"),
        *("--top-module", sources.top, "--timescale", "1ns/1ps", "--no-timing", "-O3"),
        # Registers that start at zero would hide a missing reset.
        *("--x-assign", "unique", "--x-initial", "unique"),
        *("--converge-limit", "1000000", "--unroll-count", "16", "--max-num-width", "4194304"),
        *("--output-split", "0", "--output-split-cfuncs", "2000", "--quiet"),
        "--no-MMD",  # or make would look for the files that line marks name
        *([] if sources.main else ["-LDFLAGS", _COCOTB_LIBRARY]),
        *(["--public-flat-rw"] if sources.public else []),
        *(["--trace-fst"] if sources.waves else []),
        *(f"-G{name}={value}" for name, value in sources.parameters.items()),
        *sources.flags,
        *_common(sources),
        f"src/{sources.main}" if sources.main else "verilator.cpp",
    ]
    level = "-O3" if sources.optimise else "-O1"
    # Verilator's rules refuse a working folder with a space, though every path here is relative.
    return [verilate, ["make", "-f", "src/build.mk", "CURDIR=.", f"HOT={level}", "model"]]


def _icarus(simulator: Simulator, sources: Sources) -> list[list[str]]:
    parameters = [f"-P{sources.top}.{name}={value}" for name, value in sources.parameters.items()]
    top = ["-s", sources.top, "-f", "timescale.f"]
    return [
        [str(simulator.program), *ICARUS_FLAGS, "-o", "sim", *top, *parameters, *_common(sources)]
    ]


@cache
def _cocotb_env() -> dict[str, str]:
    libpython = find_libpython.find_libpython()
    if not libpython:
        raise InputError(
            "cocotb needs Python's shared library, and this Python has none; install it (on "
            "Debian or Ubuntu: libpython3-dev) or use a Python built with --enable-shared"
        )
    inherited = ("COCOTB_", "GPI_", "PYGPI_")
    return {key: value for key, value in os.environ.items() if not key.startswith(inherited)} | {
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, [str(config.libs_dir), os.environ.get("LD_LIBRARY_PATH")])
        ),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_LOG_LEVEL": "WARNING",
        "GPI_LOG_LEVEL": "ERROR",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "OPENBLAS_NUM_THREADS": "1",
        # Or glibc gives each block's arrays back to the kernel, and faults them in again.
        "MALLOC_TRIM_THRESHOLD_": str(2**27),
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
    }


@contextmanager
def launch(
    built: Build, module: str, work: Path, cwd: Path, seed: int, plusargs: Sequence[str] = ()
) -> Iterator[Process]:
    """Start the cocotb tests in `module`. The log, results and waves go to `work`."""
    env = _cocotb_env() | {
        "PYTHONPATH": python_path(),
        "COCOTB_TOPLEVEL": built.top,
        "COCOTB_TEST_MODULES": module,
        "COCOTB_RANDOM_SEED": str(seed),
        "COCOTB_RESULTS_FILE": str(work / "results.xml"),
    }
    command: list[str | Path]
    if built.simulator.name == "verilator":
        env["COCOTB_TRUST_INERTIAL_WRITES"] = "1"
        command = [built.program, "+verilator+rand+reset+2", f"+verilator+seed+{seed % 2**30 + 1}"]
        command += [f"+verilator+coverage+file+{work / 'coverage.dat'}"]
        command += ["--trace", "--trace-file", work / "waves.fst"] if built.waves else []
    else:
        vvp = built.simulator.program.with_name("vvp")
        command = [vvp, "-n", "-m", config.lib_entry("vpi", "icarus"), built.program]
        command += ["-fst", f"+popcheck_waves={work / 'waves.fst'}"] if built.waves else ["-none"]
    with started([*command, *plusargs], cwd, work / "log", env) as process:
        yield process


def run_cases(
    built: Build,
    module: str,
    work: Path,
    seed: int = 0,
    plusargs: Sequence[str] = (),
    timeout: float = 600,
) -> None:
    """Run a module of cocotb tests. Raises `AssertionError` unless some ran and all passed."""
    work.mkdir(parents=True, exist_ok=True)
    with launch(built, module, work, work, seed, plusargs) as process:
        status = process.wait(timeout)
    results = work / "results.xml"
    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    bad = [
        case.get("name")
        for case in cases
        if {"failure", "error", "skipped"} & {c.tag for c in case}
    ]
    if status or bad or not cases:
        log = (work / "log").read_text(errors="replace")[-6000:]
        raise AssertionError(
            f"{len(bad)} of {len(cases)} cocotb tests failed {bad}, seed {seed}\n{log}"
        )
