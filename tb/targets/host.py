"""Run the drivers in a folder's `host/`, as they stand, and hold them against the model."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.rtl.generate.design import Design
from popcheck.rtl.host.files import HOST
from popcheck.tb.checking.failure import Failure
from popcheck.tb.stimulus.host_inputs import host_inputs

CHECK = "host_driver"
_PLAYERS = Path(__file__).parent / "players"
_COMPILERS = ("cc", "gcc", "clang", "x86_64-conda-linux-gnu-cc")
_VALUES, _SECONDS = 20_000, 120


class _Broken(Exception):
    """A driver did not run to its end. The text is its last complaint."""


def check_drivers(
    design: Design, folder: Path, env: Mapping[str, str], seed: int
) -> tuple[Failure | None, list[str]]:
    """The first failure, and what could not be checked. `env` may lead to a C compiler."""
    network, rng, host, unseen = design.network, np.random.default_rng(seed), folder / HOST, []
    x = host_inputs(network, int(np.clip(_VALUES // design.s.size, 2, 32)), rng)
    if not len(x):
        unseen.append("no input was found with which to check the host's packing")
    dtype, shape = design.m.dtype, (int(np.clip(_VALUES // design.m.size, 2, 256)), design.m.size)
    ends = rng.choice([dtype.lo, dtype.hi], shape).astype(dtype.storage)  # these make ties
    outputs = np.concatenate([dtype.random(rng, shape), ends])
    scores, labels = network.decode(outputs)
    wanted: dict[str, Array] = {
        "bytes": design.s.octets(network.encode(x)).reshape(len(x), -1)
        if len(x)
        else x.view(np.uint8),
        "scores": scores.astype(np.float32),
        "label": labels.astype(np.int32)[:, None],
    }
    env = {**os.environ, **env}
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        work, compilers = Path(name), (shutil.which(each, path=env["PATH"]) for each in _COMPILERS)
        x.tofile(work / "x")
        design.m.octets(outputs).tofile(work / "frames")
        commands: dict[str, list[list[str | Path]]] = {
            "driver.py": [[sys.executable, "-B", _PLAYERS / "player.py.in", host / "driver.py"]]
        }
        if compiler := next(filter(None, compilers), None):
            sources = _PLAYERS / "player.c", host / "driver.c"
            commands["driver.c"] = [
                [compiler, "-std=c99", "-I", host, *sources, "-lm"],
                ["./a.out"],
            ]
        elif (host / "driver.c").exists():
            unseen.append("host/driver.c was not checked, as there is no C compiler")
        for driver in (driver for driver in commands if (host / driver).exists()):
            try:
                _play(commands[driver], len(x), len(outputs), work, env)
                wrong = _first_wrong(wanted, work)
            except _Broken as broken:
                wrong = "to run", str(broken)
            if wrong:
                return Failure(
                    CHECK, expected=f"{HOST}/{driver} {wrong[0]}", actual=wrong[1]
                ), unseen
    return None, unseen


def _play(
    commands: Sequence[list[str | Path]],
    inputs: int,
    outputs: int,
    work: Path,
    env: Mapping[str, str],
) -> None:
    """A player reads the files `x` and `frames`, and writes `bytes`, `scores` and `label`."""
    for name in ("bytes", "scores", "label"):
        (work / name).write_bytes(b"")
    for command in [*commands[:-1], [*commands[-1], str(inputs), str(outputs)]]:
        try:
            ran = subprocess.run(command, cwd=work, env=env, capture_output=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise _Broken(f"no end in {_SECONDS} s") from None
        if ran.returncode:
            lines = ran.stderr.decode(errors="replace").splitlines() or [f"status {ran.returncode}"]
            raise _Broken(next((line for line in lines if "error:" in line), lines[-1]))


def _first_wrong(wanted: Mapping[str, Array], work: Path) -> tuple[str, str] | None:
    for name, right in wanted.items():
        got = np.fromfile(work / name, right.dtype)
        if got.size != right.size:
            return f"to give {right.size:,} values as its {name}", f"{got.size:,}"
        got = got.reshape(right.shape)
        for frame, at in np.argwhere((got != right) & (right == right))[:1].tolist():
            return f"to give {right[frame, at]} at {at} of its {name}", f"{got[frame, at]}"
    return None
