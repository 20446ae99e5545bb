"""Have Yosys elaborate a folder for the proofs, with no optimisation that could resolve an X."""

import re
from pathlib import Path
from typing import Any

from pyslang import syntax

from popcheck.model.errors import InputError
from popcheck.rtl.generate.folder import source_files
from popcheck.rtl.generate.manifest import Manifest
from popcheck.scripts.synthesis import flow
from popcheck.tb.formal.prover.gates import Unprovable
from popcheck.tb.options import Effort
from popcheck.tb.sim.simulator import CompileError
from popcheck.tb.targets.folder_files import listed_files
from popcheck.tb.targets.rtl import refuse_hazards
from popcheck.tb.targets.shipped import Files, as_each_tool_reads

_FINISH = "memory_collect"
# These steer area, timing or a tool's display. Any other attribute may change what is computed.
_HARMLESS = re.compile(
    r"(syn_)?r[ao]m_?style|no_rw_check|(syn_)?keep|keep_hierarchy|dont_touch|(syn_)?preserve|"
    r"max_?fan(out)?|use_dsp|multstyle|mark_debug|shreg_extract|srl_style|x_interface_\w+",
    re.IGNORECASE,
)
_PRAGMA = re.compile(
    r"(?://|/\*)\s*((?:synthesis|synopsys|pragma|altera|xilinx)\s+(?!\w+_o(?:n|ff)\b)\w+)"
)
_IMAGE = re.compile(rb"(?:\s+|//.*|/\*(?s:.*?)\*/|@?[\da-fxz_]+)*+", re.IGNORECASE)


def elaborate(folder: Path, manifest: Manifest, fresh: bool, work: Path, effort: Effort) -> Path:
    """Gives Yosys's JSON. Raises `Unprovable` for a design that tools may read in several ways."""
    top, files, stored = manifest.options.top, listed_files(folder), work / "design.json"
    read: list[str | Path]
    try:
        if manifest.netlist:
            read = [
                "-f",
                "verilog -sv -defer -overwrite -DNO_ICE40_DEFAULT_ASSIGNMENTS",
                *source_files(folder),
            ]
            script = f"hierarchy -check -top {top}; proc -noopt -norom; {_FINISH}"
        else:
            _refuse_other_readings(folder, files, top, fresh)
            read = flow.slang_arguments(
                folder, top, work, ["--keep-hierarchy --ignore-assertions -j 1"]
            )
            script = _FINISH
        flow.run_yosys([*read, "-p", script, "-o", stored], work, folder, effort)
    except (CompileError, InputError) as error:
        raise Unprovable(str(error)) from None
    return stored


def _refuse_other_readings(folder: Path, files: Files, top: str, fresh: bool) -> None:
    shipped, *others = as_each_tool_reads(files, top)
    if others:
        raise Unprovable("its text depends on which synthesis tool reads it; keep one text")
    if fresh:
        return
    refuse_hazards(shipped)
    for name in filter(re.compile("LUT[1-6]|SB_LUT4").fullmatch, shipped.modules):
        raise Unprovable(f"it defines {name}, which synthesis replaces; remove that")
    specs: list[Any] = []
    for module in shipped.modules.values():
        module.visit(lookup_table={syntax.SyntaxKind.AttributeSpec: specs.append})
    hints = [each.name.valueText for each in specs if not _HARMLESS.fullmatch(each.name.valueText)]
    for hint in hints + _PRAGMA.findall(shipped.text()):
        raise Unprovable(f"`{hint}` may change what some synthesis tool builds; remove it")
    for image in sorted(path for path in folder.rglob("*.hex") if path.is_file()):
        if not _IMAGE.fullmatch(image.read_bytes()):
            raise Unprovable(f"{image.name} is not all hex words, so tools differ on it; mend it")
