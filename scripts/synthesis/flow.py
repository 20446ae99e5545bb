"""Run Yosys, nextpnr and the bitstream packer in a scratch folder."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from popcheck.model.errors import InputError
from popcheck.rtl.generate.folder import source_files
from popcheck.scripts import tools
from popcheck.scripts.synthesis.area import Area, Netlist
from popcheck.scripts.synthesis.targets import Device, Target
from popcheck.tb.own_rtl import VENDOR_LUTS
from popcheck.tb.simulator import started

_KEPT_WHOLE = "popcheck_tree_triples"
_WAYS_OUT = {
    "LUTs": "allow more cycles a frame (--target-cycles)",
    "flip-flops": "allow more cycles a frame (--target-cycles)",
    "block RAMs": 'stream the largest weights ("mem_mode": "external" in --folding)',
    "DSPs": "allow more cycles a frame (--target-cycles)",
    "pins": "narrow the streams (--port-bits)",
}


class DoesNotFit(Exception):
    """The text names the resource and what to change."""


@dataclass(frozen=True)
class Routed:
    device: str
    fmax_mhz: float
    bitstream: bytes
    version: str


def _run(command: Sequence[str | Path], work: Path, log: str, env: Mapping[str, str]) -> str | None:
    """The tool's first error, or None if it succeeded."""
    with started(command, work, work / log, {**os.environ, **env}) as process:
        if not process.wait():
            return None
    text = (work / log).read_text(errors="replace")
    found = re.search(r"^.* error: .*", text, re.M) or re.search(r"^.*ERROR:.*", text, re.M)
    return found[0] if found else text[-500:]


def yosys(script: Sequence[str], work: Path) -> None:
    (work / "script.ys").write_text("\n".join(script) + "\n")
    if error := _run([tools.install("yosys").program, "-s", "script.ys"], work, "yosys.log", {}):
        raise InputError(f"Yosys stopped: {error}; `popcheck verify` checks the same design")


def synthesise(rtl: Path, top: str, target: Target, work: Path, hard_blocks: bool) -> Netlist:
    """Leaves `netlist.v`, `netlist.json` and `yosys.log` in `work`."""
    # Copies with plain names keep users' paths out of the script.
    sources = {name: f"source{at}.sv" for at, name in enumerate(source_files(rtl))}
    for name, copy in sources.items():
        shutil.copyfile(rtl / name, work / copy)
    for path in rtl.iterdir():
        if path.suffix in (".hex", ".svh", ".vh"):
            shutil.copyfile(path, work / path.name)
    # read_slang would make a module of each instance that is kept whole, and Yosys would then map
    # each of hundreds apart. read_verilog makes one for each set of parameters.
    kept = sources.get(f"{_KEPT_WHOLE}.sv")
    boxes = [f"--blackboxed-module {name}" for name in (_KEPT_WHOLE, "LUT6", "SB_LUT4")]
    (work / "cells.sv").write_text(VENDOR_LUTS.read_text())  # the family's own then replace these
    # Only arrays with a style attribute are memories: a LUT layer as one takes cubic time.
    slang = [
        "read_slang --no-implicit-memories --unroll-limit 100000000 --top",
        top,
        *boxes,
        "cells.sv",
    ]
    script = [
        " ".join([*slang, *sources.values()]),
        *([f"read_verilog -sv -overwrite {kept}"] if kept else []),
        # Some builds have ABC prove its own mapping, which on adder trees may never end.
        "scratchpad -set abc9.verify 0",
        *([] if hard_blocks else ["setattr -unset rom_style m:*"]),
        f"{target.synth} -top {top} {'' if hard_blocks else target.soft}",
        "setattr -mod -unset keep_hierarchy; setattr -unset keep_hierarchy; flatten -noscopeinfo",
        f"hierarchy -purge_lib -top {top}",
        "opt_clean",
        "write_json netlist.json",
        # Single-bit nets, and no aliases, are what simulators compile quickly.
        "opt_clean -purge; splitnets; rename -hide w:* c:*",
        "write_verilog -noattr netlist.v",
    ]
    yosys(script, work)
    netlist: Netlist = json.loads((work / "netlist.json").read_text())["modules"][top]
    return netlist


def cell_models(target: Target) -> dict[str, str]:
    """Yosys's simulation models for the family's cells, with the files that they include."""
    models = tools.install("yosys").program.resolve().parent.parent / "share/yosys" / target.models
    if not models.exists():
        raise InputError(f"{models}: missing; take Yosys off PATH and run `popcheck setup yosys`")
    return {"cells.v": models.read_text()} | {
        p.name: p.read_text() for p in models.parent.glob("*.vh")
    }


def smallest_device(target: Target, area: Area, pins: int) -> Device:
    """The first with room to route in, or failing that the largest if the design fits at all."""
    for device in target.devices:
        # Each LUT has one flip-flop beside it.
        needs = {
            "LUTs": (area.luts, device.luts),
            "flip-flops": (area.ffs, device.luts),
            "block RAMs": (area.brams, device.brams),
            "DSPs": (area.dsps, device.dsps),
            "pins": (pins, device.pins),
        }
        short = [name for name, (needed, there) in needs.items() if needed > there]
        if not short and (area.luts < 0.8 * device.luts or device is target.devices[-1]):
            return device
    needed, there = needs[short[0]]
    raise DoesNotFit(
        f"needs {needed:,} {short[0]}, and the {device.name} has {there:,}; {_WAYS_OUT[short[0]]}"
    )


def place_and_route(target: Target, device: Device, work: Path, seed: int) -> Routed:
    """Pins are placed wherever they fit: a board needs constraints of its own."""
    option, packer, bitstream = target.packer
    router = tools.Router(target.name)
    arguments = [*device.arguments, "--json", "netlist.json", option, "routed", "--seed", str(seed)]
    arguments += ["--freq", "100", "--timing-allow-fail", "--report", "timing.json"]
    if error := _run(
        [*router.command(f"nextpnr_{target.name}"), *arguments], work, "nextpnr.log", router.env
    ):
        log = (work / "nextpnr.log").read_text(errors="replace")
        for name, used, there in re.findall(r"(\w+):\s+(\d+)/\s*(\d+)", log):
            if int(used) > int(there):
                error = (
                    f"needs {int(used):,} {name} sites, and the {device.name} has {int(there):,}"
                )
        raise DoesNotFit(f"{error}; {_WAYS_OUT['LUTs']}")
    if error := _run([*router.command(packer), "routed", bitstream], work, "pack.log", router.env):
        raise InputError(f"{packer} stopped: {error}")
    clocks = json.loads((work / "timing.json").read_text())["fmax"].values()
    fmax = min(clock["achieved"] for clock in clocks)
    return Routed(device.name, round(fmax, 2), (work / bitstream).read_bytes(), router.version)
