"""The files of the relocatable RTL folder that `build` writes."""

import json
import re
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.io.files import reading
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.finn_folding import folds_json
from popcheck.rtl.generate.manifest import MANIFEST, Manifest
from popcheck.rtl.generate.planner import Plan
from popcheck.rtl.generate.stream_map import STREAMS, bit_maps
from popcheck.rtl.generate.streams import to_hex
from popcheck.rtl.generate.syntax import is_keyword

HANDWRITTEN = Path(__file__).resolve().parent.parent
INPUT_VECTORS, OUTPUT_VECTORS = "vectors/input.mem", "vectors/output.mem"
# By the bench and by cells.
_TAKEN = r"popcheck_(tb(_\w*)?|uart(_[rt]x)?|harness|env\d+)|std|LUT[1-6]|SB_LUT4"


def handwritten(modules: set[str]) -> dict[str, str]:
    """The files of these modules and of all that they instantiate, in compile order."""
    files: dict[str, str] = {}
    for name in sorted(modules):
        text = (HANDWRITTEN / f"{name}.sv").read_text()
        files |= handwritten(_instantiated(text) - {name})
        files[f"{name}.sv"] = text
    return files


def handwritten_under(text: str) -> dict[str, str]:
    """The files that generated Verilog needs."""
    return handwritten(_instantiated(text))


def _instantiated(text: str) -> set[str]:
    names = re.findall(r"^ +(popcheck_\w+) [#\w]", text, re.MULTILINE)
    return {name for name in names if (HANDWRITTEN / f"{name}.sv").exists()}


def folder_files(
    design: Plan, source: str, frames: Ints | None = None, input_type: str | None = None
) -> dict[str, str]:
    """Every file's text, by its path in the folder. `frames` become golden vectors."""
    top = design.options.top
    if (HANDWRITTEN / f"{top}.sv").exists() or re.fullmatch(_TAKEN, top):
        raise InputError(f"--top {top}: a module that popcheck uses has that name; pick another")
    if is_keyword(top):
        raise InputError(f"--top {top}: that is a keyword of SystemVerilog; pick another")
    files = {
        f"{top}_{name}.sv": verilog.layer_module(design, name, source) for name in design.layers
    }
    files[f"{top}.sv"] = verilog.top_module(design, source)
    files = handwritten_under("".join(files.values())) | files
    files["files.f"] = "".join(f"{name}\n" for name in files)
    for unit in design.units.values():
        files |= {memory.file: memory.image() for memory in unit.memories}
    if frames is not None:
        files[INPUT_VECTORS] = to_hex(design.s.pack(frames), design.s.port_bits)
        files[OUTPUT_VECTORS] = to_hex(
            design.m.pack(design.network.run(frames)), design.m.port_bits
        )
    files["folding.json"] = folds_json(design.network, design.options.folds)
    files[STREAMS] = json.dumps(bit_maps(design), indent=2) + "\n"
    files[MANIFEST] = Manifest.of(design, input_type).to_json()
    return files


def source_files(folder: Path) -> list[str]:
    """The files that `files.f` lists. It may hold comments, but no options."""
    with reading(folder / "files.f", "a list of files"):
        text = (folder / "files.f").read_text(encoding="utf-8-sig")
        text = re.sub(r"(?:^|(?<=\s))(?:(?://|#).*|/\*[\s\S]*?\*/)", "", text)
        names = [line.strip() for line in text.splitlines() if line.strip()]
        for option in (name for name in names if name[0] in "+-"):
            raise InputError(
                f"{option!r} is an option, which not every tool reads; list only files, put "
                "`define in the first, and give each `include its path"
            )
    return names
