"""Verify a design on a board through its serial pins, as the host will use it."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.rtl.board.wrapper import BAUD, board_top
from popcheck.rtl.generate.design import Design
from popcheck.rtl.host.files import HOST
from popcheck.tb.sim.simulator import Simulator, Sources, build, launch

_MOST_CYCLES = 4_000_000
_BYTE_NANOSECONDS = 10**10 // BAUD


def frames_to_send(design: Design, hertz: int) -> int:
    """A serial line is slow, so a long data set is cut short."""
    octets = sum(each.beats * each.port_bits // 8 for each in (design.s, design.m))
    return max(_MOST_CYCLES // (octets * 10 * hertz // BAUD + design.cycles), 2)


def serial_fault(
    design: Design,
    sources: Sources,
    folder: Path,
    hertz: int,
    x: Array,
    simulator: Simulator,
    seed: int,
) -> str | None:
    """What first goes wrong, if anything. `folder` holds the driver and any memory images."""
    top = board_top(design)
    pins = (
        f'public_flat_rw -module "{top}" -var "{pin}"\n' for pin in ("clk", "uart_rx", "uart_tx")
    )
    config = (
        {"pins.vlt": "".join(["`verilator_config\n", *pins])}
        if simulator.name == "verilator"
        else {}
    )
    built = build(simulator, replace(sources, top=top, files={**config, **sources.files}))
    cycles = 2 * design.cycles * (len(design.instances) + 1) + 1000
    job = {"driver": str((folder / HOST / "driver.py").resolve()), "hertz": hertz}
    job["patience"] = cycles * 10**9 // hertz + 4 * _BYTE_NANOSECONDS
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        work = Path(name)
        (work / "job.json").write_text(json.dumps(job))
        np.save(work / "x.npy", x)
        cases = "popcheck.tb.sim.serial_cases"
        with launch(built, cases, work, folder, seed, [f"+popcheck_work={work}"]) as process:
            process.wait()
        if not (work / "outcome.json").exists():
            return f"the simulator stopped: {(work / 'log').read_text(errors='replace')[-500:]}"
        return _first_fault(design, x, json.loads((work / "outcome.json").read_text()))


def _first_fault(design: Design, x: Array, outcome: Mapping[str, Any]) -> str | None:
    outputs = design.network.run(design.network.encode(x))
    scores, labels = design.network.decode(outputs)
    due, heard = design.m.octets(outputs).reshape(len(x), -1), bytes.fromhex(outcome["heard"])
    for at, right in enumerate(due):
        if (got := heard[at * len(right) :][: len(right)]) != right.tobytes():
            why = f" ({outcome['error']})" if outcome["error"] and not got else ""
            seen = got.hex() or "nothing"
            return f"frame {at} came back as {seen}{why}, and not {right.tobytes().hex()}"
        if outcome["results"][at : at + 1] != [
            [labels[at], scores[at].astype(np.float32).tolist()]
        ]:
            return f"the driver reads frame {at} wrongly"
    return "more bytes came back than are due" if len(heard) > due.size else outcome["error"]
