"""The relocatable RTL folder that `build` writes and `verify --rtl` and `synth` read."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.files import read_settings, reading
from popcheck.model.layers import MatVec
from popcheck.model.settings import parse
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design, Options
from popcheck.rtl.generate.folding import folds_json
from popcheck.rtl.generate.images import tiled
from popcheck.rtl.generate.streams import Stream, to_hex

HANDWRITTEN = Path(__file__).resolve().parent.parent
MANIFEST = "design.json"
INPUT_VECTORS, OUTPUT_VECTORS = "vectors/input.mem", "vectors/output.mem"


@dataclass(frozen=True)
class Recipe:
    """How a folder was built: enough to plan the same design again from the same model."""

    options: Options
    input_type: str | None = None
    argmax: bool = False
    netlist: bool = False  # the folder holds what synthesis made of that design
    hollow_cells: tuple[str, ...] = ()  # in that netlist, whose models have no behaviour

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"


def handwritten(modules: set[str]) -> dict[str, str]:
    """The files of these modules and of all that they instantiate, in compile order."""
    files: dict[str, str] = {}
    for name in sorted(modules):
        text = (HANDWRITTEN / f"{name}.sv").read_text()
        files |= handwritten(_instantiated(text) - {name})
        files[f"{name}.sv"] = text
    return files


def _instantiated(text: str) -> set[str]:
    names = re.findall(r"^ +(popcheck_\w+) [#\w]", text, re.MULTILINE)
    return {name for name in names if (HANDWRITTEN / f"{name}.sv").exists()}


def folder_files(
    design: Design, source: str, recipe: Recipe | None = None, frames: Ints | None = None
) -> dict[str, str]:
    """Every file's text, by its path in the folder. `frames` become golden vectors."""
    top = design.options.top
    if (HANDWRITTEN / f"{top}.sv").exists():
        raise InputError(f"--top {top}: one of popcheck's own modules has that name; pick another")
    files = {
        f"{verilog.layer_module_name(design, unit)}.sv": verilog.layer_module(design, index, source)
        for index, unit in enumerate(design.layers)
    }
    files[f"{top}.sv"] = verilog.top_module(design, source)
    files = handwritten(_instantiated("".join(files.values()))) | files
    files["files.f"] = "".join(f"{name}\n" for name in files)
    for unit in design.units:
        files |= {name: image() for name, image in unit.images.items()}
    for index, stream in verilog.weight_streams(design).items():
        layer, unit = design.network.layers[index], design.layers[index]
        assert isinstance(layer, MatVec) and unit.fold
        beats = stream.pack(tiled(layer.weights, layer, unit.fold))
        files[streamed_weights_file(unit.name)] = to_hex(beats, stream.bits)
    if frames is not None:
        files[INPUT_VECTORS] = to_hex(design.s.pack(frames), design.s.port_bits)
        files[OUTPUT_VECTORS] = to_hex(
            design.m.pack(design.network.run(frames)), design.m.port_bits
        )
    files["folding.json"] = folds_json(design.options.folds)
    files["streams.json"] = json.dumps(bit_maps(design), indent=2) + "\n"
    files[MANIFEST] = (recipe or Recipe(design.options)).to_json()
    return files


def streamed_weights_file(layer: str) -> str:
    return f"{layer}_weights.hex"


def bit_maps(design: Design) -> dict[str, Any]:
    """Where each value lies on each port of the top level."""

    def describe(stream: Stream) -> dict[str, Any]:
        bits = stream.dtype.bits
        code = "two's complement" if stream.dtype.signed else "unsigned"
        return {
            "tdata_bits": stream.port_bits,
            "type": str(stream.dtype),
            "code": "1 is +1, 0 is -1" if stream.dtype.bipolar else code,
            "values_per_frame": stream.size,
            "values_per_vector": stream.length,
            "beats_per_vector": stream.vector_beats,
            "beats_per_frame": stream.beats,
            "lanes": stream.lanes,
            "bits_per_lane": bits,
            "value_i_of_a_vector": f"beat i / {stream.lanes}, "
            f"tdata[(i % {stream.lanes}) * {bits} +: {bits}]",
        }

    streams = {"s_axis": design.s, "m_axis": design.m}
    for index, stream in verilog.weight_streams(design).items():
        streams[verilog.weight_port(design.layers[index])] = stream
    return {port: describe(stream) for port, stream in streams.items()}


def read_recipe(folder: Path) -> Recipe:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder}: has no {MANIFEST}; give a folder that `popcheck build` wrote")
    stored = read_settings(folder / MANIFEST)
    with reading(folder / MANIFEST, "popcheck's record of a build"):
        recipe = parse(Recipe, stored)
        folds = {int(index): fold for index, fold in recipe.options.folds.items()}
        return replace(recipe, options=replace(recipe.options, folds=folds))


def source_files(folder: Path) -> list[str]:
    """The lines of `files.f`."""
    with reading(folder / "files.f", "a list of files"):
        lines = (folder / "files.f").read_text(encoding="utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]
