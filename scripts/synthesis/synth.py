"""`synth`: verify the RTL, synthesise it, verify the netlist, and only then make a bitstream."""

import json
import re
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from popcheck.model.errors import InputError
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder, command
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.lut_cells import FAMILIES
from popcheck.rtl.generate.manifest import read_manifest
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts import tools
from popcheck.scripts.api.build import build
from popcheck.scripts.api.inputs import as_built, read_inputs
from popcheck.scripts.api.options import Options
from popcheck.scripts.api.verify import verify as verify_folder
from popcheck.scripts.reports import text as text_report
from popcheck.scripts.reports.report import Report
from popcheck.scripts.synthesis import flow
from popcheck.scripts.synthesis.area import Area, CellGraph, area_of
from popcheck.scripts.synthesis.boards import Board, find_board
from popcheck.scripts.synthesis.folders import discard, unchanged, write_netlist
from popcheck.scripts.synthesis.on_board import refuse_unsuited, wrapped
from popcheck.scripts.synthesis.result import Synthesis
from popcheck.scripts.synthesis.targets import Target, find_target

ROUTED_PORT_BITS = 64
_BOARD = "board"
_RESULTS = ("report.json", "yosys.log", "nextpnr.log", "bitstream.bit", "bitstream.bin")


@dataclass(frozen=True)
class Flow:
    """The options that only synthesis has."""

    target: Target
    route: bool
    hard_blocks: bool
    verify: bool | None = None
    board: Board | None = None
    pins: Path | None = None


@dataclass(frozen=True, eq=False)
class Checked:
    """A design as far as it got before routing. Its netlist and logs are still in `work`."""

    result: Synthesis
    folder: OutFolder
    work: Path
    design: Design | None = None
    report: Report | None = None  # on the RTL
    area: Area | None = None  # with a board's UART


@command
def synth(
    model: object,
    data: DataLike | None = None,
    *,
    out: Path | str,
    target: str | None = None,
    board: str | None = None,
    pins: Path | str | None = None,
    rtl: Path | str | None = None,
    verify: bool | None = None,
    hard_blocks: bool = True,
    route: bool = True,
    **options: Any,
) -> Synthesis:
    """Synthesise a fresh build, kept in `out/rtl`, or the folder `rtl` as it stands.

    The RTL is verified first, and then the netlist if its cells can be simulated. `verify=True`
    refuses a netlist that cannot be. `verify=False` skips both checks, unless `data` is given.
    A bitstream is written only for a `board`, or with a file of `pins`.
    """
    clear_results(Path(out))
    flow_options, chosen = (
        _flow(target, board, pins, route, hard_blocks, verify),
        Options.of(options),
    )
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        checked = check(model, data, rtl, flow_options, chosen, Path(out), Path(work))
        return hand_on(checked, flow_options, chosen.settings.seed)


def _flow(
    target: str | None,
    board: str | None,
    pins: Path | str | None,
    route: bool,
    hard_blocks: bool,
    verify: bool | None,
) -> Flow:
    known = find_board(board) if board else None
    if not (name := target or (known and known.target)):
        raise InputError("give --target, or --board")
    family = find_target(name)
    if known and (pins or family.name != known.target):
        raise InputError(f"--board {board} has its own pins and target; leave those out")
    if pins and not (route and family.devices):
        raise InputError("--pins needs routing; give --target ice40 or ecp5, without --no-route")
    if pins and not Path(pins).is_file():
        raise InputError(f"{pins}: no such file; check the path")
    return Flow(family, route, hard_blocks, verify, known, Path(pins) if pins else None)


def clear_results(out: Path) -> None:
    """Nothing that an earlier run handed on may outlive a run that fails or dies."""
    OutFolder(out).clear(_RESULTS)
    discard(out / "netlist")
    discard(out / "rtl_check")
    discard(out / _BOARD)


def check(
    model: object,
    data: DataLike | None,
    rtl: Path | str | None,
    chosen: Flow,
    options: Options,
    out: Path,
    work: Path,
) -> Checked:
    """All of `synth` but routing and the report. It stops at the first check that fails."""
    family, verify, folder = chosen.target, chosen.verify, OutFolder(out)
    loaded, place = _model_and_rtl(model, data, rtl, out, chosen, options)
    manifest = read_manifest(place)
    if manifest.options.primitives not in (None, family.primitives):
        raise InputError(f"--primitives {manifest.options.primitives} does not suit {family.name}")
    bench = replace(options, hardware=Hardware()).keywords()
    result = Synthesis(
        True, loaded.name, family.name, tools={"yosys": tools.install("yosys").version}
    )
    report, skipping = None, verify is False and data is None
    if chosen.board:
        refuse_unsuited(manifest.design(loaded.network, place), place)
    with unchanged(place) as refuse_edits:
        if not skipping:
            report = verify_folder(model, data, rtl=place, out=out / "rtl_check", **bench)
            result = _with_rtl_verdict(result, report)
            if not result:
                return Checked(result, folder, work)
        design = manifest.design(loaded.network, place)
        cells = flow.synthesise(place, design.options.top, family, work, chosen.hard_blocks)
        refuse_edits()
        graph = CellGraph(cells, family)
        result = replace(
            result,
            **asdict(area_of(graph.kinds.values(), family)),
            pass_through_luts=graph.pass_through_luts() if family.primitives == "xilinx" else None,
            logic_depth=graph.depth(),
            layers=graph.by_unit([each.name for each in design.instances]),
            cycles_per_frame=design.cycles,
        )
        hollow = [kind for kind in result.cells if re.fullmatch(family.hollow, kind)]
        why = f"the open model of {' and '.join(hollow)} has no behaviour"
        if hollow and verify:
            raise InputError(
                f"--verify: {why}, so this netlist cannot be simulated; synthesise with "
                "--no-hard-blocks or for ice40, or leave out --verify to check the RTL alone"
            )
        netlist = out / "netlist"
        write_netlist(place, design, family, hollow, work, netlist)
        if skipping:
            result = replace(
                result, skipped=dict.fromkeys(("RTL", "netlist"), "--no-verify was given")
            )
        elif hollow:
            result = replace(result, skipped={"netlist": f"{why} (--no-hard-blocks keeps it out)"})
        else:
            pins = verify_folder(model, data, rtl=netlist, out=netlist, **bench)
            result = _with_netlist_verdict(result, pins)
        area = None
        if result and chosen.board:
            given = read_inputs(loaded, data, options.reading).data
            x, settings = given.x if given else None, None if skipping else options.settings
            result, area = wrapped(
                replace(result, board=chosen.board.name),
                design,
                place,
                chosen.board,
                x,
                chosen.hard_blocks,
                settings,
                OutFolder(out / _BOARD),
                work,
            )
    return Checked(result, folder, work, design, report, area)


def hand_on(checked: Checked, chosen: Flow, seed: int) -> Synthesis:
    """Route a design that passed, and write the results."""
    result, work = checked.result, checked.work
    files: dict[str, bytes | str] = {}
    if chosen.route and chosen.target.devices and result:
        result, files = _routed(checked, chosen, seed)
    files |= {log.name: log.read_bytes() for log in work.glob("*.log") if log.name in _RESULTS}
    checked.folder.write(files | {"report.json": json.dumps(asdict(result), indent=2) + "\n"})
    return result


def _model_and_rtl(
    model: object,
    data: DataLike | None,
    rtl: Path | str | None,
    out: Path,
    chosen: Flow,
    options: Options,
) -> tuple[Model, Path]:
    if rtl is not None:
        manifest, options = as_built(Path(rtl), options)
        if manifest.netlist:
            raise InputError(f"{rtl}: holds a netlist; give a folder that `popcheck build` wrote")
        return read_inputs(model, data, options.reading).model, Path(rtl)
    loaded, hardware = read_inputs(model, data, options.reading).model, options.hardware
    if chosen.route and chosen.target.devices and not hardware.port_bits:
        hardware = replace(hardware, port_bits=ROUTED_PORT_BITS)
    if not hardware.primitives and _fits_cells(loaded.network, chosen.target):
        hardware = replace(hardware, primitives=chosen.target.primitives)
    # `verify` compares the sources, on the user's data and with the user's waiver.
    return loaded, build(replace(loaded, sources=()), out=out / "rtl", **vars(hardware)).folder


def _fits_cells(network: Network, target: Target) -> bool:
    """Whether each table is one LUT already. Mapping those again only adds copies for speed."""
    logic = [node.layer for node in network.nodes if not node.hints.memory_width]
    widths = [layer.address_bits for layer in logic if isinstance(layer, Lut)]
    return bool(widths and target.primitives and max(widths) <= FAMILIES[target.primitives][2])


def verdict_words(report: Report) -> str:
    """The verdict of `verify`, with its waivers and holes, after PASSED or FAILED and the name."""
    return text_report.verdict(report).partition(f": {report.model}: ")[2]


def _failed(result: Synthesis, report: Report, where: str) -> Synthesis:
    failure = json.loads(report.to_json())["first_failure"]
    problem = where + verdict_words(report)
    return replace(
        result, passed=False, problem=problem, first_failure=failure, replay=report.replay
    )


def _with_rtl_verdict(result: Synthesis, report: Report) -> Synthesis:
    result = replace(result, warnings=report.warnings)
    if not report:
        return _failed(result, report, "before synthesis, ")
    return replace(result, rtl_verified_frames=report.frames, shown=[verdict_words(report)])


def _with_netlist_verdict(result: Synthesis, report: Report) -> Synthesis:
    if not report:
        return _failed(result, report, "in the netlist, ")
    shown = f"the netlist equals the model on {report.frames:,} frames, seen at its pins only"
    return replace(result, netlist_verified_frames=report.frames, shown=[*result.shown, shown])


def _routed(checked: Checked, chosen: Flow, seed: int) -> tuple[Synthesis, dict[str, bytes | str]]:
    result, design, target, board = checked.result, checked.design, chosen.target, chosen.board
    assert design
    area = checked.area or area_of(Counter(result.cells).elements(), target)
    ports = len(board.pins) if board else sum(bits for _, bits, _ in verilog.top_ports(design))
    pins = checked.folder.path / _BOARD / f"pins.{target.constraints}" if board else chosen.pins
    try:
        device = flow.smallest_device([board.device] if board else target.devices, area, ports)
        routed = flow.place_and_route(target, device, checked.work, seed, pins)
    except flow.DoesNotFit as error:
        return replace(result, passed=False, problem=f"does not fit: {error}"), {}
    result = replace(
        result,
        device=routed.device,
        fmax_mhz=routed.fmax_mhz,
        frames_per_second=routed.fmax_mhz * 1e6 / design.cycles,
        tools=result.tools | {"nextpnr": routed.version},
    )
    if routed.fmax_mhz < (wanted := board.hertz / 1e6 if board else routed.wanted_mhz):
        problem = (
            f"reaches {routed.fmax_mhz} MHz, and the board's clock has {wanted:.0f}; "
            'allow more cycles a frame, or set "pipeline" in --folding'
        )
        return replace(result, passed=False, problem=problem), {}
    if routed.bitstream is None:
        return result, {}
    return replace(result, bitstream=target.packer[2]), {target.packer[2]: routed.bitstream}
