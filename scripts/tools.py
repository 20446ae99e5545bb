"""Find the open tools, and install from conda-forge those that are missing or too old."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import Distribution
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from popcheck.model.errors import InputError
from popcheck.tb.options import SimName
from popcheck.tb.sim.simulator import Simulator


@dataclass(frozen=True)
class Need:
    program: str
    version_flag: str
    least: tuple[int, int]
    packages: tuple[str, ...]
    helpers: tuple[str, ...] = ()  # programs without which the system's copy is of no use


NEEDS = {
    "verilator": Need(
        "verilator",
        "--version",
        (5, 36),
        ("verilator>=5.052,<6", "ccache", "make", "zlib", "lz4-c"),
        ("make", "c++"),
    ),
    "icarus": Need("iverilog", "-V", (13, 0), ("iverilog>=13",), ("vvp",)),
    "yosys": Need("yosys", "-V", (0, 69), ("yosys>=0.69",)),
}


@dataclass(frozen=True)
class Tool:
    program: Path
    version: str
    prefix: Path | None  # if popcheck installed it


def cache_folder() -> Path:
    return Path(os.environ.get("POPCHECK_CACHE") or user_cache_path("popcheck")).resolve()


def _prefix(name: str) -> Path:
    return Path(os.environ.get("POPCHECK_TOOLS") or user_cache_path("popcheck") / "tools") / name


def _version(program: Path, need: Need) -> str | None:
    """The program's version, if it runs and is new enough."""
    env = os.environ | {"PATH": f"{os.environ.get('PATH', '')}{os.pathsep}{program.parent}"}
    try:
        ran = subprocess.run([program, need.version_flag], capture_output=True, text=True, env=env)
    except OSError:
        return None
    match = re.search(r"(\d+)\.(\d+)", ran.stdout)
    return match[0] if match and (int(match[1]), int(match[2])) >= need.least else None


def find(name: str) -> Tool | None:
    """The system's tool if it will do, else the one that popcheck installed, if any."""
    need, prefix = NEEDS[name], _prefix(name).resolve()
    system = shutil.which(need.program)
    if (
        system
        and all(map(shutil.which, need.helpers))
        and (version := _version(Path(system), need))
    ):
        return Tool(Path(system), version, None)
    program = prefix / "bin" / need.program
    if (prefix / "installed").exists() and (version := _version(program, need)):
        return Tool(program, version, prefix)
    return None


def install(name: str) -> Tool:
    """Find the tool, or install it for this user. No root is needed."""
    if tool := find(name):
        return tool
    if os.environ.get("POPCHECK_OFFLINE"):
        raise InputError(f"{describe(name)[1]}, without POPCHECK_OFFLINE")
    need, prefix = NEEDS[name], _prefix(name).resolve()
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            if not find(name):
                print(f"popcheck: installing {name} from conda-forge in {prefix}", file=sys.stderr)
                _run_to_end(_conda_install(need, prefix))
                (prefix / "installed").touch()
    except Exception as error:  # py-rattler's errors share no base class
        raise InputError(
            f"could not install {name} from conda-forge ({error}); check the network, or put "
            f"{need.program} {_least(need)} or later on PATH"
        ) from None
    if tool := find(name):
        return tool
    raise InputError(f"{prefix}: {need.program} does not run; delete that folder and try again")


def _run_to_end(work: Coroutine[None, None, None]) -> None:
    """A notebook's thread already runs a loop, so there the work gets a thread of its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        asyncio.run(work)
    else:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, work).result()


async def _conda_install(need: Need, prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], list(need.packages), virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


def _least(need: Need) -> str:
    return f"{need.least[0]}.{need.least[1]:0{3 if need.program == 'verilator' else 1}}"


def describe(name: str) -> tuple[bool, str]:
    """Whether the tool is ready, and a line about it."""
    if tool := find(name):
        return True, f"{name} {tool.version} at {tool.program}"
    need = NEEDS[name]
    state = "missing"
    if system := shutil.which(need.program):
        state = f"at {system} is too old or lacks {' or '.join(need.helpers) or 'a part'}"
    return False, f"{name} {state} (needs {_least(need)}); run `popcheck setup {name}`"


class Router:
    """nextpnr and the bitstream packer for one family, as YoWASP builds them for PyPI."""

    def __init__(self, family: str) -> None:
        self._module, package = f"yowasp_nextpnr_{family}", f"yowasp-nextpnr-{family}"
        prefix = _prefix(package).resolve()
        if not find_spec(self._module):
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(prefix.with_suffix(".lock")):
                if not (prefix / "installed").exists():
                    _pip_install(package, prefix)
        self.env = {} if find_spec(self._module) else {"PYTHONPATH": str(prefix)}
        found = Distribution.discover(name=package, path=[*self.env.values(), *sys.path])
        self.version = next(iter(found)).version

    def command(self, program: str) -> list[str]:
        call = f"import sys, {self._module} as m; sys.exit(m.run_{program}(sys.argv[1:]))"
        return [sys.executable, "-c", call]


def _pip_install(package: str, prefix: Path) -> None:
    if not os.environ.get("POPCHECK_OFFLINE"):
        print(f"popcheck: installing {package} from PyPI in {prefix}", file=sys.stderr)
        pip = [sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--target", str(prefix)]
        # A notebook's sys.stderr is no file, so pip cannot write to it.
        ran = subprocess.run([*pip, package], capture_output=True, text=True, errors="replace")
        print(ran.stdout + ran.stderr, end="", file=sys.stderr)
        if not ran.returncode:
            (prefix / "installed").touch()
            return
    raise InputError(f"{package} is missing and could not be installed; run: pip install {package}")


@cache
def simulator(name: str) -> Simulator:
    if name not in ("verilator", "icarus"):
        raise InputError(f"--sim {name}: give verilator or icarus")
    known: SimName = "verilator" if name == "verilator" else "icarus"
    tool = install(name)
    # Last on PATH, so that the prefix's compiler is found and its Python shadows nothing.
    env = {"PATH": f"{os.environ.get('PATH', '')}{os.pathsep}{tool.program.parent}"}
    if shutil.which("ccache", path=env["PATH"]):
        env |= {"OBJCACHE": "ccache", "CCACHE_DIR": str(cache_folder() / "objects")}
        env["CCACHE_MAXSIZE"] = "1G"
    if tool.prefix:
        env |= {"CPATH": str(tool.prefix / "include"), "LIBRARY_PATH": str(tool.prefix / "lib")}
    return Simulator(known, tool.program, f"{tool.version} {tool.program}", cache_folder(), env)
