"""`build` and `predict`, and the host's side of the built design's streams."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model.data import DataLike, range_warning
from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder, npz_bytes
from popcheck.model.importers import load_model
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import Recipe, folder_files, read_recipe
from popcheck.scripts.inputs import Choices, Reading, choose_recipe, design_from, read_inputs
from popcheck.scripts.report import accuracy


@dataclass(frozen=True, eq=False)
class Prediction:
    scores: Array
    labels: Ints
    accuracy: float | None = None
    warning: str | None = None


def predict(
    model: object, data: DataLike, *, out: Path | str | None = None, **reading: Unpack[Reading]
) -> Prediction:
    """Run the reference model alone. With `out`, also write `outputs.npz` there."""
    inputs = read_inputs(model, data, **reading)
    assert inputs.data and inputs.frames is not None
    network, truth = inputs.model.network, inputs.data.y
    scores, labels = network.decode(network.run(inputs.frames))
    if out is not None:
        OutFolder(out).write({"outputs.npz": npz_bytes({"scores": scores, "labels": labels})})
    share = None if truth is None else accuracy(labels, truth)
    return Prediction(scores, labels, share, range_warning(network, inputs.data.x))


@dataclass(frozen=True, eq=False)
class Built:
    """An RTL folder, and the byte buffers that a DMA would send to it and get back."""

    folder: Path
    design: Design
    recipe: Recipe

    def pack(self, x: ArrayLike) -> bytes:
        """Inputs in the source's units as the bytes of `s_axis`, each beat's lowest byte first."""
        stream = self.design.s
        beats = stream.pack(self.design.network.encode(x))
        return beats.view(np.uint8)[:, : stream.port_bits // 8].tobytes()

    def unpack(self, buffer: bytes) -> Prediction:
        """Scores and labels from the bytes of `m_axis`."""
        stream, octets = self.design.m, np.frombuffer(buffer, np.uint8)
        width = stream.port_bits // 8
        if len(octets) % (width * stream.beats):
            raise InputError(
                f"{len(octets)} bytes are not whole frames of {width * stream.beats}; "
                "read up to TLAST"
            )
        beats = np.pad(octets.reshape(-1, width), ((0, 0), (0, -width % 8))).view(np.uint64)
        return Prediction(*self.design.network.decode(stream.unpack(beats)))


def build(
    model: object, data: DataLike | None = None, *, out: Path | str, **choices: Unpack[Choices]
) -> Built:
    """Write a relocatable RTL folder. With `data` it gets golden vectors too."""
    inputs = read_inputs(model, data, **choices)
    recipe = choose_recipe(inputs.model, **choices)
    design = design_from(inputs.model, recipe)
    recipe = replace(recipe, options=design.options)
    files = folder_files(design, inputs.model.name, recipe, inputs.frames)
    folder, folding = OutFolder(out), choices.get("folding")
    stale = [name for name in folder.written() if is_design_file(name) and name not in files]
    if (
        isinstance(folding, str | Path)
        and Path(folding).resolve() == (folder.path / "folding.json").resolve()
    ):
        del files["folding.json"]  # the user's edit of it is what was built
    folder.claim(stale)
    folder.write(files)
    folder.remove(stale)
    return Built(folder.path, design, recipe)


def is_design_file(name: str) -> bool:
    return name.endswith((".sv", ".hex", ".mem")) and not name.startswith(("rtl/", "replay/"))


def open_build(model: object, folder: Path | str) -> Built:
    """A folder that `build` wrote earlier from `model`."""
    recipe = read_recipe(Path(folder))
    return Built(
        Path(folder), design_from(load_model(model, None, recipe.input_type), recipe), recipe
    )
