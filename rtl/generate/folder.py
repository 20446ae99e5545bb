"""The relocatable RTL folder that `build` writes and `verify --rtl` and `synth` read."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.files import read_settings, reading
from popcheck.model.layers import Argmax, MatVec
from popcheck.model.network import Network
from popcheck.model.settings import parse
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design, Options
from popcheck.rtl.generate.folding import folds_json
from popcheck.rtl.generate.images import tiled
from popcheck.rtl.generate.streams import Stream, to_hex
from popcheck.rtl.generate.syntax import is_keyword

HANDWRITTEN = Path(__file__).resolve().parent.parent
MANIFEST, STREAMS = "design.json", "streams.json"
VERSION = 1  # of the manifest; one without a version is version 0
ANOTHERS = "the folder was built from another model; give that one, or build again"
INPUT_VECTORS, OUTPUT_VECTORS = "vectors/input.mem", "vectors/output.mem"
_TAKEN = (
    r"popcheck_(tb(_\w*)?|harness|station\d+)|std|LUT[1-6]|SB_LUT4"  # by the bench and by cells
)


@dataclass(frozen=True)
class Recipe:
    """How a folder was built: enough to plan the same design again from the same model."""

    options: Options
    input_type: str | None = None
    argmax: bool = False
    netlist: bool = False  # the folder holds what synthesis made of that design
    hollow_cells: tuple[str, ...] = ()  # in that netlist, whose models have no behaviour
    version: int = VERSION
    layers: str | None = None  # `layers_hash` of the network that it was built from

    @property
    def zero_padding(self) -> bool:
        """Whether the output's padding is promised to be zero."""
        return self.version >= 1

    def is_anothers(self, network: Network) -> bool:
        """Whether the folder is known to have been built from some other network."""
        return self.layers not in (None, layers_hash(network))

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
    if (HANDWRITTEN / f"{top}.sv").exists() or re.fullmatch(_TAKEN, top):
        raise InputError(f"--top {top}: a module that popcheck uses has that name; pick another")
    if is_keyword(top):
        raise InputError(f"--top {top}: that is a keyword of SystemVerilog; pick another")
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
    files[STREAMS] = json.dumps(bit_maps(design), indent=2) + "\n"
    recipe = replace(recipe or Recipe(design.options), layers=layers_hash(design.network))
    files[MANIFEST] = recipe.to_json()
    return files


def layers_hash(network: Network) -> str:
    """Equal for networks whose layers hold the same numbers, whatever they are called.

    An argmax holds none, so `--argmax` changes nothing.
    """
    found = hashlib.sha256()

    def add(value: object) -> None:
        if is_dataclass(value):
            for each in fields(value):
                add(None if each.name == "origin" else getattr(value, each.name))
        elif isinstance(value, np.ndarray):
            found.update(value.tobytes())
        else:
            found.update(repr(value).encode())

    for layer in network.layers:
        if not isinstance(layer, Argmax):
            add(layer)
    return found.hexdigest()[:32]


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
        if isinstance(version := stored.setdefault("version", 0), int) and version > VERSION:
            raise InputError(f"has version {version}, so a newer popcheck built it; use that one")
        recipe = parse(Recipe, stored)
        folds = {int(index): fold for index, fold in recipe.options.folds.items()}
        return replace(recipe, options=replace(recipe.options, folds=folds))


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
