"""Have Yosys elaborate a folder for the proofs, with no optimisation that could resolve an X."""

import re
from pathlib import Path

from popcheck.model.errors import InputError
from popcheck.rtl.generate.folder import source_files
from popcheck.rtl.generate.manifest import Manifest
from popcheck.scripts.synthesis import flow
from popcheck.tb.formal.prover.gates import Unprovable
from popcheck.tb.options import Effort
from popcheck.tb.sim.simulator import CompileError
from popcheck.tb.targets.folder_files import listed_files
from popcheck.tb.targets.rtl import refuse_hazards
from popcheck.tb.targets.shipped import as_each_tool_reads

_FINISH = "memory_collect"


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
            text, *others = as_each_tool_reads(files, top)
            if others:
                raise Unprovable("its text depends on which synthesis tool reads it; keep one text")
            if not fresh:
                refuse_hazards(text)
            if own := re.search(r"\bmodule\s+(LUT6|SB_LUT4)\b", text.text()):
                raise Unprovable(f"it defines {own[1]}, which synthesis replaces; remove that")
            read = flow.slang_arguments(
                folder, top, work, ["--keep-hierarchy --ignore-assertions -j 1"]
            )
            script = _FINISH
        flow.run_yosys([*read, "-p", script, "-o", stored], work, folder, effort)
    except (CompileError, InputError) as error:
        raise Unprovable(str(error)) from None
    return stored
