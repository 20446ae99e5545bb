"""Cycles a second: ours with every check on, beside cocotbext-axi and beside a bare C++ loop."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.io.files import OutFolder
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.planner import Plan
from popcheck.scripts import tools
from popcheck.tb.options import Mode, Settings
from popcheck.tb.sim.simulator import Sources, build, run_cases
from popcheck.tb.stimulus.patterns import Pattern
from popcheck.tb.targets.folder import verify_folder


@contextmanager
def _on_disk(design: Plan) -> Iterator[tuple[Path, Sources]]:
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        OutFolder(name).write(files := folder_files(design, "benchmark"))
        sources = {each: files[each] for each in files["files.f"].split()}
        yield Path(name), Sources(design.options.top, sources, defines={"POPCHECK_PLAIN_SUM": "1"})


def ours(
    design: Plan, frames: Ints, mode: Mode = "burst", stall: float = 0.0, workers: int = 1
) -> float:
    """The rate of `verify`'s run over the data, which includes the reference model."""
    with _on_disk(design) as (folder, _):
        settings = Settings(stall=stall, mode=mode, workers=workers)
        result = verify_folder(
            design, folder, frames, tools.simulator("verilator"), settings, fresh=True
        )
    assert not result.failure, result.failure
    return result.cycles / result.seconds


def cocotbext_axi(design: Plan, frames: Ints, stall: float) -> float:
    """The peer gets its expected outputs for free, and sees only the ports."""
    stimulus: dict[str, Any] = {}
    for name, stream, values in (
        ("inputs", design.s, frames),
        ("outputs", design.m, design.network.run(frames)),
    ):
        octets = stream.pack(values).view(np.uint8)[:, : stream.port_bits // 8]
        stimulus[name] = octets.reshape(len(frames), -1)
    for name, rng in zip(("source", "sink"), np.random.default_rng(0).spawn(2), strict=True):
        stimulus[name] = ~Pattern(rng, stall, 32).take(4 * design.cycles * len(frames))
    with _on_disk(design) as (folder, sources):
        np.savez(folder / "stimulus.npz", allow_pickle=False, **stimulus)
        ports = f'`verilator_config\npublic_flat_rw -module "{sources.top}" -port "*"\n'
        built = build(
            tools.simulator("verilator"),
            replace(sources, files={"ports.vlt": ports, **sources.files}),
        )
        run_cases(
            built, "popcheck.scripts.benchmarks.peer_cases", folder, plusargs=[f"+folder={folder}"]
        )
        return float(json.loads((folder / "rate.json").read_text()))


def bare_loop(design: Plan, cycles: int) -> float:
    with _on_disk(design) as (folder, sources):
        program = (Path(__file__).parent / "bare_loop.cpp").read_text()
        headers = {"loop.cpp": f"#define PORT_BYTES {design.s.port_bits // 8}\n{program}"}
        built = build(
            tools.simulator("verilator"), replace(sources, headers=headers, main="loop.cpp")
        )
        return float(subprocess.check_output([built.program, str(cycles)], cwd=folder))
