"""`synth`: verify the RTL, synthesise it, verify the netlist, and only then make a bitstream."""

import json
import re
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

from popcheck.model.data import DataLike
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder, command
from popcheck.model.layers import Lut
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import read_recipe
from popcheck.rtl.generate.tables import FAMILIES
from popcheck.scripts import text_report, tools
from popcheck.scripts.build import build
from popcheck.scripts.inputs import (
    Choices,
    Hardware,
    Reading,
    design_from,
    only,
    read_inputs,
    refuse_hardware,
)
from popcheck.scripts.report import Report
from popcheck.scripts.synthesis import flow
from popcheck.scripts.synthesis.area import Graph, area_of
from popcheck.scripts.synthesis.folders import discard, unchanged, write_netlist
from popcheck.scripts.synthesis.result import Synthesis
from popcheck.scripts.synthesis.targets import Target, find_target
from popcheck.scripts.verify import verify as verify_folder
from popcheck.tb.runs import Mode

ROUTED_PORT_BITS = 64
_RESULTS = ("report.json", "yosys.log", "nextpnr.log", "bitstream.bit", "bitstream.bin")


class Checking(TypedDict, total=False):
    """Options that go to `verify` as they are."""

    stall: float
    sim: str
    mode: Mode
    waves: bool
    workers: int | None
    accept_ties: int | str | None
    progress: bool


class Options(Choices, Checking, total=False):
    pass


@dataclass(frozen=True, eq=False)
class Checked:
    """A design as far as it got before routing. Its netlist and logs are still in `work`."""

    result: Synthesis
    folder: OutFolder
    work: Path
    design: Design | None = None
    report: Report | None = None  # on the RTL


@command
def synth(
    model: object,
    data: DataLike | None = None,
    *,
    target: str,
    out: Path | str,
    rtl: Path | str | None = None,
    verify: bool | None = None,
    hard_blocks: bool = True,
    route: bool = True,
    seed: int = 1,
    **options: Unpack[Options],
) -> Synthesis:
    """Synthesise a fresh build, kept in `out/rtl`, or the folder `rtl` as it stands.

    The RTL is verified first, and then the netlist if its cells can be simulated. `verify=True`
    refuses a netlist that cannot be. `verify=False` skips both checks, unless `data` is given.
    """
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        checked = check(
            model,
            data,
            Path(work),
            target=target,
            out=Path(out),
            rtl=rtl,
            verify=verify,
            hard_blocks=hard_blocks,
            route=route,
            seed=seed,
            **options,
        )
        return hand_on(checked, route, seed)


def clear_results(out: Path) -> None:
    """Nothing that an earlier run handed on may outlive a run that fails or dies."""
    OutFolder(out).clear(_RESULTS)
    discard(out / "netlist")
    discard(out / "rtl_check")


def check(
    model: object,
    data: DataLike | None,
    work: Path,
    *,
    target: str,
    out: Path,
    route: bool,
    seed: int,
    rtl: Path | str | None = None,
    verify: bool | None = None,
    hard_blocks: bool = True,
    **options: Unpack[Options],
) -> Checked:
    """All of `synth` but routing and the report. It stops at the first check that fails."""
    family, folder = find_target(target), OutFolder(out)
    clear_results(out)
    bench: dict[str, Any] = {k: v for k, v in options.items() if k in Checking.__annotations__}
    choices = cast(Choices, {k: v for k, v in options.items() if k not in bench})
    loaded, place = _model_and_rtl(model, data, rtl, out, family, route, choices)
    recipe = read_recipe(place)
    if recipe.options.primitives not in (None, family.primitives):
        raise InputError(f"--primitives {recipe.options.primitives} does not suit {family.name}")
    bench |= {"seed": seed, **only(Reading, choices)}
    result = Synthesis(
        True, loaded.name, family.name, tools={"yosys": tools.install("yosys").version}
    )
    report, skipping = None, verify is False and data is None
    with unchanged(place):
        if not skipping:
            report = verify_folder(model, data, rtl=place, out=out / "rtl_check", **bench)
            result = _with_rtl_verdict(result, report)
            if not result:
                return Checked(result, folder, work)
        design = design_from(loaded, recipe)
        graph = Graph(flow.synthesise(place, recipe.options.top, family, work, hard_blocks), family)
    result = replace(
        result,
        **asdict(area_of(graph.kinds.values(), family)),
        logic_depth=graph.depth(),
        layers=graph.by_unit([unit.name for unit in design.units]),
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
        result = replace(result, skipped=dict.fromkeys(("RTL", "netlist"), "--no-verify was given"))
    elif hollow:
        result = replace(result, skipped={"netlist": f"{why} (--no-hard-blocks keeps it out)"})
    else:
        pins = verify_folder(model, data, rtl=netlist, out=netlist, **bench)
        result = _with_netlist_verdict(result, pins)
    return Checked(result, folder, work, design, report)


def hand_on(checked: Checked, route: bool, seed: int) -> Synthesis:
    """Route a design that passed, and write the results."""
    result, family, work = checked.result, find_target(checked.result.target), checked.work
    files: dict[str, bytes | str] = {}
    if route and family.devices and result and checked.design:
        result, files = _routed(result, checked.design, family, work, seed)
    files |= {log.name: log.read_bytes() for log in work.glob("*.log") if log.name in _RESULTS}
    checked.folder.write(files | {"report.json": json.dumps(asdict(result), indent=2) + "\n"})
    return result


def _model_and_rtl(
    model: object,
    data: DataLike | None,
    rtl: Path | str | None,
    out: Path,
    family: Target,
    route: bool,
    choices: Choices,
) -> tuple[Model, Path]:
    if rtl is not None:
        refuse_hardware(choices)
        if (recipe := read_recipe(Path(rtl))).netlist:
            raise InputError(f"{rtl}: holds a netlist; give a folder that `popcheck build` wrote")
        choices = choices | {"input_type": choices.get("input_type") or recipe.input_type}
        return read_inputs(model, data, **choices).model, Path(rtl)
    loaded, hardware = read_inputs(model, data, **choices).model, only(Hardware, choices)
    if route and family.devices and not hardware.get("port_bits"):
        hardware["port_bits"] = ROUTED_PORT_BITS
    if not hardware.get("primitives") and _fits_cells(loaded.network, family):
        hardware["primitives"] = family.primitives
    # `verify` compares the sources, on the user's data and with the user's waiver.
    return loaded, build(replace(loaded, sources=()), out=out / "rtl", **hardware).folder


def _fits_cells(network: Network, target: Target) -> bool:
    """Whether each table is one LUT already. Mapping those again only adds copies for speed."""
    widths = [
        each.address_bits
        for each in network.layers
        if isinstance(each, Lut) and not each.memory_width
    ]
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


def _routed(
    result: Synthesis, design: Design, target: Target, work: Path, seed: int
) -> tuple[Synthesis, dict[str, bytes | str]]:
    pins = sum(bits for _, bits, _ in verilog.top_ports(design))
    area = area_of(Counter(result.cells).elements(), target)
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
