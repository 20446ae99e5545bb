"""Put a design that has passed behind a UART, synthesise the whole, and verify it on its pins."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError
from popcheck.model.io.files import OutFolder
from popcheck.rtl.board.wrapper import board_top, wrapper_files
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import source_files
from popcheck.rtl.host.files import HOST
from popcheck.scripts import tools
from popcheck.scripts.synthesis import flow
from popcheck.scripts.synthesis.area import Area, CellGraph, area_of
from popcheck.scripts.synthesis.boards import Board
from popcheck.scripts.synthesis.result import Synthesis
from popcheck.scripts.synthesis.targets import find_target
from popcheck.tb.options import Settings
from popcheck.tb.sim.simulator import Sources
from popcheck.tb.stimulus.host_inputs import host_inputs
from popcheck.tb.targets.netlist import netlist_sources
from popcheck.tb.targets.rtl import VENDOR_LUTS
from popcheck.tb.targets.serial import frames_to_send, serial_fault
from popcheck.tb.targets.shipped import Files, Shipped

_OWN_FRAMES = 2  # of each kind, where there is no data


def refuse_unsuited(design: Design, rtl: Path) -> None:
    if design.streamed:
        raise InputError("--board: a UART carries no weights; fold with the weights in memories")
    if not (rtl / HOST / "driver.py").is_file():
        raise InputError(
            f"--board: {rtl} has no {HOST}/driver.py; build it again, and see its README"
        )


def wrapped(
    result: Synthesis,
    design: Design,
    rtl: Path,
    board: Board,
    x: Array | None,
    hard_blocks: bool,
    settings: Settings | None,
    out: OutFolder,
    work: Path,
) -> tuple[Synthesis, Area]:
    """Leaves the whole netlist in `work`. With no `settings`, it is not verified."""
    target, own = find_target(board.target), source_files(rtl)
    added = {k: v for k, v in wrapper_files(design, board.hertz).items() if k not in own}
    out.write({**added, f"pins.{target.constraints}": board.constraints})
    paths = [(out.path / name).resolve() for name in added]
    cells = flow.synthesise(rtl, board_top(design), target, work, hard_blocks, paths)
    kinds = list(CellGraph(cells, target).kinds.values())
    area = area_of(kinds, target)
    if not settings:
        return result, area
    if any(re.fullmatch(target.hollow, kind) for kind in kinds):
        files = Files([VENDOR_LUTS, *(rtl / name for name in own), *paths], [rtl])
        what, sources = (
            "RTL",
            Sources("", {"design.sv": Shipped(files).text()}, flags=("-Wno-fatal",)),
        )
    else:
        OutFolder(work / "cells").write(flow.cell_models(target))
        what, sources = (
            "netlist",
            netlist_sources(Files([work / "cells/cells.v", work / "netlist.v"])),
        )
    if x is None:
        x = host_inputs(
            design.network, _OWN_FRAMES, np.random.default_rng(settings.seed), np.float32
        )
    if not len(x := x[: frames_to_send(design, board.hertz)]):
        raise InputError("--board: found no input with which to try the serial pins; give --data")
    simulator = tools.simulator(settings.sim)
    if fault := serial_fault(design, sources, rtl, board.hertz, x, simulator, settings.seed):
        return replace(result, passed=False, problem=f"through the UART, {fault}"), area
    shown = (
        f"the board's {what} equals the model on {len(x):,} frames, through its UART and the driver"
    )
    return replace(result, uart_verified_frames=len(x), shown=[*result.shown, shown]), area
