"""Run Yosys, nextpnr and the bitstream packer in a scratch folder."""

import json
import os
import re
import resource
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from popcheck.model.errors import InputError
from popcheck.model.io.files import reading
from popcheck.rtl.generate.folder import source_files
from popcheck.scripts import tools
from popcheck.scripts.synthesis.area import Area, Netlist
from popcheck.scripts.synthesis.targets import Device, Target
from popcheck.tb.options import Effort
from popcheck.tb.sim.processes import started
from popcheck.tb.targets.rtl import VENDOR_LUTS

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
    bitstream: bytes | None  # only where the pins were given
    version: str
    wanted_mhz: float = 0  # as a file of pins has it


def _run(
    command: Sequence[str | Path],
    log: Path,
    env: Mapping[str, str],
    cwd: Path | None = None,
    effort: Effort | None = None,
) -> str | None:
    """The tool's first error, or None if it succeeded. It runs beside its log, or in `cwd`."""
    with started(command, cwd or log.parent, log, {**os.environ, **env}) as process:
        if effort:
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (int(effort.memory * 2**30),) * 2)
        try:
            if not process.wait(effort.timeout if effort else None):
                return None
        except subprocess.TimeoutExpired as late:
            return f"out of time after {late.timeout:g} s"
    text = log.read_text(errors="replace")
    found = re.search(r"^.* error: .*", text, re.M) or re.search(r"^.*ERROR:.*", text, re.M)
    return found[0] if found else text[-500:]


def run_yosys(
    arguments: Sequence[str | Path], work: Path, cwd: Path, effort: Effort | None = None
) -> None:
    # Yosys gives ABC its temporary files' paths unquoted, so they must hold no space.
    command = [tools.install("yosys").program, *arguments]
    if error := _run(command, work / "yosys.log", {"TMPDIR": "."}, cwd, effort):
        raise InputError(f"Yosys stopped: {error}; change the RTL there, or run `popcheck doctor`")


def yosys(script: Sequence[str], work: Path) -> None:
    (work / "script.ys").write_text("\n".join(script) + "\n")
    run_yosys(["-s", "script.ys"], work, work)


def slang_arguments(
    rtl: Path, top: str, work: Path, more: Sequence[str], added: Sequence[Path] = ()
) -> list[str | Path]:
    """With these, Yosys reads the folder that it runs in, and the vendors' LUT cells."""
    slang = [
        # As in the bench, a macro outlives its file, and an include is sought beside it first.
        f"--top {top} --single-unit -I .",
        # The bench hides these regions as well as those that Yosys hides by itself.
        "--translate-off-format synthesis,synthesis_off,synthesis_on",
        "--translate-off-format xilinx,synthesis_off,synthesis_on",
        # Only arrays with a style attribute are memories: a LUT layer as one takes cubic time.
        "--no-implicit-memories --unroll-limit 100000000",
    ]
    (cells := work / "cells.sv").write_text(VENDOR_LUTS.read_text())
    # A Yosys script cannot quote a path for slang, but slang's own list of files can.
    quoted = (
        re.sub(r'(["\\$])', r"\\\1", name)
        for name in [str(cells), *source_files(rtl), *map(str, added)]
    )
    (work / "files.f").write_text("".join(f'"{name}"\n' for name in quoted))
    return ["-f", " ".join(["slang", *slang, *more, "-f"]), work / "files.f"]


def _elaborate(rtl: Path, top: str, work: Path, added: Sequence[Path]) -> list[str]:
    """Read the folder where it lies, as the bench does. Returns the script that loads the design.

    So an include or a memory image is the file that was verified, whatever its name or place.
    """
    names, script = source_files(rtl), ["read_rtlil design.il"]
    boxes = ["LUT6", "SB_LUT4"]  # the family's own cells replace these
    # read_slang would make a module of each instance that is kept whole, and Yosys would then map
    # each of hundreds apart. read_verilog makes one for each set of parameters.
    for name in names:
        with reading(rtl / name, "Verilog"):
            text = (rtl / name).read_bytes()
        if _stands_alone(text):
            (work / "kept.sv").write_bytes(text)
            boxes.append(_KEPT_WHOLE)
            script.append("read_verilog -sv -overwrite kept.sv")
    read = slang_arguments(rtl, top, work, [f"--blackboxed-module {name}" for name in boxes], added)
    run_yosys([*read, "-o", work / "design.il"], work, rtl)
    return script


def _stands_alone(text: bytes) -> bool:
    """Whether this is the module kept whole and nothing else, with no macro or pragma in it."""
    code = re.sub(rb"`default_nettype \w+|//(?!.*_off).*", b"", text).decode("latin-1")
    modules = re.findall(r"\bmodule\s+(\w+)", code)
    return modules == [_KEPT_WHOLE] and not re.search("`|::|[$]readmem|_off", code)


def synthesise(
    rtl: Path, top: str, target: Target, work: Path, hard_blocks: bool, added: Sequence[Path] = ()
) -> Netlist:
    """Leaves `netlist.v`, `netlist.json` and `yosys.log` in `work`. `added` are more files."""
    script = [
        *_elaborate(rtl, top, work, added),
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


def smallest_device(devices: Sequence[Device], area: Area, pins: int) -> Device:
    """The first with room to route in, or failing that the largest if the design fits at all."""
    for device in devices:
        # Each LUT has one flip-flop beside it.
        needs = {
            "LUTs": (area.luts, device.luts),
            "flip-flops": (area.ffs, device.luts),
            "block RAMs": (area.brams, device.brams),
            "DSPs": (area.dsps, device.dsps),
            "pins": (pins, device.pins),
        }
        short = [name for name, (needed, there) in needs.items() if needed > there]
        if not short and (area.luts < 0.8 * device.luts or device is devices[-1]):
            return device
    needed, there = needs[short[0]]
    raise DoesNotFit(
        f"needs {needed:,} {short[0]}, and the {device.name} has {there:,}; {_WAYS_OUT[short[0]]}"
    )


def place_and_route(
    target: Target, device: Device, work: Path, seed: int, pins: Path | None = None
) -> Routed:
    """Without `pins` they are placed at will, which can harm a board, so there is no bitstream.

    nextpnr counts its seeds from 1.
    """
    option, packer, bitstream = target.packer
    router = tools.Router(target.name)
    arguments = [
        *device.arguments,
        "--json",
        "netlist.json",
        option,
        "routed",
        "--seed",
        str(seed or 1),
    ]
    arguments += ["--freq", "100", "--timing-allow-fail", "--report", "timing.json"]
    if pins:
        (work / "pins").write_bytes(pins.read_bytes())
    arguments += (
        [f"--{target.constraints}", "pins"]
        if pins
        else [f"--{target.constraints}-allow-unconstrained"]
    )
    if error := _run(
        [*router.command(f"nextpnr_{target.name}"), *arguments], work / "nextpnr.log", router.env
    ):
        log = (work / "nextpnr.log").read_text(errors="replace")
        for name, used, there in re.findall(r"(\w+):\s+(\d+)/\s*(\d+)", log):
            if int(used) > int(there):
                error = (
                    f"needs {int(used):,} {name} sites, and the {device.name} has {int(there):,}"
                )
        if pins and re.search(r"PCF|LPF|constrain|\bpin\b|\$(sb|tr)_io", error, re.IGNORECASE):
            error = re.sub(r" ?\(override.*", "", error)
            raise InputError(f"{pins}: {error}; give each port its own pin of the {device.name}")
        raise DoesNotFit(f"{error}; {_WAYS_OUT['LUTs']}")
    pack = [*router.command(packer), "routed", bitstream]
    if pins and (error := _run(pack, work / "pack.log", router.env)):
        raise InputError(f"{packer} stopped: {error}")
    clocks = json.loads((work / "timing.json").read_text())["fmax"].values()
    fmax = min(clock["achieved"] for clock in clocks)
    # nextpnr reports its own aim for a clock that the file does not constrain.
    stated = pins and re.search(rb"(?im)^\s*(set_)?frequency\b", pins.read_bytes())
    wanted = max(clock["constraint"] for clock in clocks) if stated else 0
    packed = (work / bitstream).read_bytes() if pins else None
    return Routed(device.name, round(fmax, 2), packed, router.version, wanted)
