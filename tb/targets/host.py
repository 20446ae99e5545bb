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


def check_drivers(
    design: Design, folder: Path, env: Mapping[str, str], seed: int
) -> tuple[Failure | None, list[str]]:
    """The first failure, and what could not be checked. `env` may lead to a C compiler."""
    host, env, unseen = folder.resolve() / HOST, {**os.environ, **env}, []
    compiler = next(filter(None, (shutil.which(name, path=env["PATH"]) for name in _COMPILERS)), "")
    sources = _PLAYERS / "player.c", host / "driver.c"
    players: dict[str, tuple[type, list[list[str | Path]]]] = {
        "driver.py": (
            np.float64,
            [[sys.executable, "-B", _PLAYERS / "player.py.in", host / "driver.py"]],
        ),
        "driver.c": (
            np.float32,
            [[compiler, "-std=c99", "-I", host, *sources, "-lm"], ["./a.out"]],
        ),
    }
    for name, (dtype, commands) in players.items():
        if not (host / name).exists() or not commands[0][0]:
            why = "there is no C compiler" if (host / name).exists() else "it is missing"
            unseen.append(f"{HOST}/{name} was not checked, as {why}")
            continue
        rng, size = np.random.default_rng(seed), design.s.size
        x = host_inputs(design.network, int(np.clip(_VALUES // size, 2, 64)), rng, dtype)
        unseen += [f"no input was found with which to try {HOST}/{name}"] * (not len(x))
        if wrong := _first_wrong(design, x, _outputs(design, rng), commands, env):
            return Failure(CHECK, expected=f"{HOST}/{name} {wrong[0]}", actual=wrong[1]), unseen
    return None, unseen


def _outputs(design: Design, rng: np.random.Generator) -> Array:
    dtype, size = design.m.dtype, design.m.size
    shape = int(np.clip(_VALUES // size, 2, 256)), size
    ends = rng.choice([dtype.lo, dtype.hi], shape).astype(dtype.storage)  # these make ties
    return np.concatenate([dtype.random(rng, shape), ends])


def _first_wrong(
    design: Design,
    x: Array,
    outputs: Array,
    commands: Sequence[list[str | Path]],
    env: Mapping[str, str],
) -> tuple[str, str] | None:
    """What was due, and what came. A player reads the files `x` and `frames`, and writes others."""
    network, (scores, labels) = design.network, design.network.decode(outputs)
    packed = design.s.octets(network.encode(x)).reshape(len(x), -1) if len(x) else x.view(np.uint8)
    names = "".join(f"{name}\0" for name in network.classes).encode()
    wanted: dict[str, tuple[Array, Array]] = {  # each with what it is due for
        "bytes": (packed, x),
        "scores": (scores.astype(np.float32), outputs),
        "label": (labels.astype(np.int32)[:, None], outputs),
    }
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        x.tofile((work := Path(name)) / "x")
        design.m.octets(outputs).tofile(work / "frames")
        *compiling, playing = commands
        for command in [*compiling, [*playing, str(len(x)), str(len(outputs))]]:
            if complaint := _complaint(command, work, env):
                return "to run", complaint
        if not (work / "classes").exists() or (work / "classes").read_bytes() != names:
            return f"to name the classes {ascii(list(network.classes))[:200]}", "other names"
        for what, (right, given) in wanted.items():
            if (got := np.fromfile(work / what, right.dtype)).size != right.size:
                return f"to give {right.size:,} {what} in all", f"{got.size:,}"
            got = got.reshape(right.shape)
            for frame, at in np.argwhere((got != right) & (right == right))[:1].tolist():
                shown = np.array2string(given[frame], 999, threshold=8, floatmode="unique")
                return f"to give {what}[{at}] = {right[frame, at]} for {shown}", f"{got[frame, at]}"
    return None


def _complaint(command: Sequence[str | Path], work: Path, env: Mapping[str, str]) -> str | None:
    try:
        ran = subprocess.run(command, cwd=work, env=env, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return f"no end in {_SECONDS} s"
    lines = ran.stderr.decode(errors="replace").splitlines() or [f"status {ran.returncode}"]
    return next((line for line in lines if "error:" in line), lines[-1]) if ran.returncode else None
