"""`synth`: from a model to area, clock rate, a bitstream and a netlist that can be verified."""

import json
import re
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

from popcheck.model.data import DataLike
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder
from popcheck.model.layers import Lut
from popcheck.model.network import Network
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import MANIFEST, Recipe, streamed_weights_file
from popcheck.rtl.generate.tables import FAMILIES
from popcheck.scripts import tools
from popcheck.scripts.build import build, open_build
from popcheck.scripts.inputs import Choices, Hardware, Reading, only, read_inputs, refuse_hardware
from popcheck.scripts.report import Report
from popcheck.scripts.synthesis import flow
from popcheck.scripts.synthesis.area import Area, Graph, area_of
from popcheck.scripts.synthesis.targets import Target, find_target
from popcheck.scripts.text_report import table
from popcheck.scripts.verify import verify as verify_rtl

ROUTED_PORT_BITS = 64
_RESULTS = ("report.json", "yosys.log", "nextpnr.log", "bitstream.bit", "bitstream.bin")


@dataclass(frozen=True, eq=False)
class Synthesis:
    """`report.json` from `synth`. The counts are Yosys's."""

    passed: bool
    model: str
    target: str
    luts: int
    ffs: int
    brams: int
    dsps: int
    cells: dict[str, int]
    logic_depth: int
    layers: dict[str, Area]
    cycles_per_frame: int
    tools: dict[str, str]
    device: str | None = None
    fmax_mhz: float | None = None
    frames_per_second: float | None = None
    bitstream: str | None = None
    problem: str | None = None  # why it did not pass
    netlist_verified_frames: int | None = None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        total = Area(self.luts, self.ffs, self.brams, self.dsps, self.cells)
        areas = (self.layers | {"total": total}).items()
        rows = [[name, f"{a.luts:,}", f"{a.ffs:,}", a.brams, a.dsps] for name, a in areas]
        lines = [table([["unit", "LUTs", "FFs", "BRAMs", "DSPs"], *rows]), ""]
        lines.append(f"{self.target}, by Yosys {self.tools['yosys']}: {self.logic_depth} LUTs deep")
        if self.fmax_mhz:
            lines.append(
                f"{self.device}: {self.fmax_mhz} MHz, {self.frames_per_second:,.0f} frames "
                f"a second at {self.cycles_per_frame:,} cycles each"
            )
        if self.netlist_verified_frames:
            lines.append(f"the netlist equals the model on {self.netlist_verified_frames:,} frames")
        return "\n".join([*lines, *([f"FAILED: {self.model}: {self.problem}"] * (not self.passed))])


def synth(
    model: object,
    data: DataLike | None = None,
    *,
    target: str,
    out: Path | str,
    rtl: Path | str | None = None,
    verify: bool = False,
    hard_blocks: bool = True,
    route: bool = True,
    seed: int = 1,
    sim: str = "verilator",
    **choices: Unpack[Choices],
) -> Synthesis:
    """Synthesise a fresh build, kept in `out/rtl`, or the folder `rtl` as it stands.

    With `verify`, or with `data`, the netlist in `out/netlist` then runs in the bench.
    """
    family, folder = find_target(target), OutFolder(out)
    folder.clear(_RESULTS)
    route = route and bool(family.devices)
    loaded = read_inputs(model, data, **choices).model
    hardware = only(Hardware, choices)
    if rtl is not None:
        refuse_hardware(choices)
    if route and not hardware.get("port_bits"):
        hardware["port_bits"] = ROUTED_PORT_BITS
    if not hardware.get("primitives") and _fits_cells(loaded.network, family):
        hardware["primitives"] = family.primitives
    built = open_build(model, rtl) if rtl else build(loaded, out=folder.path / "rtl", **hardware)
    design, top = built.design, built.design.options.top
    if design.options.primitives not in (None, family.primitives):
        raise InputError(f"--primitives {design.options.primitives} does not suit {family.name}")
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        work = Path(name)
        graph = Graph(flow.synthesise(built.folder, top, family, work, hard_blocks), family)
        area = area_of(graph.kinds.values(), family)
        result = Synthesis(
            True,
            loaded.name,
            family.name,
            **asdict(area),
            logic_depth=graph.depth(),
            layers=graph.by_unit([unit.name for unit in design.units]),
            cycles_per_frame=design.cycles,
            tools={"yosys": tools.install("yosys").version},
        )
        hollow = [kind for kind in area.cells if re.fullmatch(family.hollow, kind)]
        _write_netlist(
            built.folder, design, built.recipe, family, hollow, work, folder.path / "netlist"
        )
        files: dict[str, bytes | str] = {}
        if verify or data is not None:
            place, reading = folder.path / "netlist", only(Reading, choices)
            result = _with_verdict(
                result, verify_rtl(model, data, rtl=place, out=place, sim=sim, **reading)
            )
        if route and result.passed:
            result, files = _routed(result, area, design, family, work, seed)
        files |= {log.name: log.read_bytes() for log in work.glob("*.log") if log.name in _RESULTS}
    folder.write(files | {"report.json": json.dumps(asdict(result), indent=2) + "\n"})
    return result


def _fits_cells(network: Network, target: Target) -> bool:
    """Whether each table is one LUT already. Mapping those again only adds copies for speed."""
    widths = [
        each.address_bits
        for each in network.layers
        if isinstance(each, Lut) and not each.memory_width
    ]
    return bool(widths and target.primitives and max(widths) <= FAMILIES[target.primitives][2])


def _write_netlist(
    rtl: Path,
    design: Design,
    recipe: Recipe,
    target: Target,
    hollow: list[str],
    work: Path,
    out: Path,
) -> None:
    """A folder for `verify --rtl`."""
    files: dict[str, bytes | str] = {**flow.cell_models(target)}
    files |= {"netlist.v": (work / "netlist.v").read_bytes(), "files.f": "cells.v\nnetlist.v\n"}
    for index in design.feeds:
        name = streamed_weights_file(design.layers[index].name)
        files[name] = (rtl / name).read_bytes()
    recipe = replace(recipe, netlist=True, hollow_cells=tuple(hollow))
    folder = OutFolder(out)
    folder.remove(folder.written())
    folder.write(files | {MANIFEST: recipe.to_json()})


def _with_verdict(result: Synthesis, report: Report) -> Synthesis:
    if report.passed:
        return replace(result, netlist_verified_frames=report.frames)
    return replace(result, passed=False, problem=f"in the netlist, {report.first_failure}")


def _routed(
    result: Synthesis, area: Area, design: Design, target: Target, work: Path, seed: int
) -> tuple[Synthesis, dict[str, bytes | str]]:
    pins = sum(bits for _, bits, _ in verilog.top_ports(design))
    try:
        routed = flow.place_and_route(target, flow.smallest_device(target, area, pins), work, seed)
    except flow.DoesNotFit as error:
        return replace(result, passed=False, problem=f"does not fit: {error}"), {}
    result = replace(
        result,
        device=routed.device,
        fmax_mhz=routed.fmax_mhz,
        frames_per_second=routed.fmax_mhz * 1e6 / design.cycles,
        bitstream=target.packer[2],
        tools=result.tools | {"nextpnr": routed.version},
    )
    return result, {target.packer[2]: routed.bitstream}
