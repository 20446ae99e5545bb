"""`build` and `predict`, and the host's side of the built design's streams."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError
from popcheck.model.importers import load_model
from popcheck.model.io.data import DataLike, data_warnings
from popcheck.model.io.files import OutFolder, command
from popcheck.model.io.options import Reading
from popcheck.model.sources import SourceMismatchError
from popcheck.model.ties import Comparison, check_sample
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import folder_files
from popcheck.rtl.generate.manifest import read_manifest
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.host.files import HOST, host_files
from popcheck.scripts.api.inputs import plan_for, read_inputs
from popcheck.scripts.api.options import Options
from popcheck.scripts.reports.outputs import outputs_bytes
from popcheck.scripts.reports.report import accuracy, errors_of


@dataclass(frozen=True, eq=False)
class Prediction:
    scores: Array
    labels: Ints
    accuracy: float | None = None
    warning: str | None = None
    output: Array = field(default_factory=lambda: np.zeros((0, 0)))  # after a softmax or the like
    source: Comparison = field(default_factory=Comparison)  # on a sample
    errors: dict[str, float] | None = None  # `mse` and `greatest`, where the data has targets


@command
def predict(
    model: object, data: DataLike, *, out: Path | str | None = None, **reading: Any
) -> Prediction:
    """Run the reference model. With `out`, also write `outputs.npz` there.

    Raises `SourceMismatchError` if the model differs from its source on a sample of the data.
    """
    inputs = read_inputs(model, data, Options.of(reading, Reading).reading)
    assert inputs.data and inputs.frames is not None
    network, truth = inputs.model.network, inputs.data.y
    try:
        source = check_sample(inputs.model, inputs.data)
    except SourceMismatchError:
        if out is not None:  # an earlier run's file would pass for this one's
            OutFolder(out).remove(["outputs.npz"])
        raise
    scores, labels = network.decode(network.run(inputs.frames))
    output = network.output(scores)
    if out is not None:
        OutFolder(out).write({"outputs.npz": outputs_bytes(scores, labels, output)})
    share = None if truth is None else accuracy(labels, truth)
    warning = "\n".join(data_warnings(network, inputs.data)) or None
    errors = None if inputs.data.targets is None else errors_of(output, inputs.data.targets)
    return Prediction(scores, labels, share, warning, output, source, errors)


@dataclass(frozen=True, eq=False)
class Built:
    """An RTL folder, and the byte buffers that a DMA would send to it and get back."""

    folder: Path
    design: Design
    source: Comparison = field(default_factory=Comparison)  # on a sample, by `build`

    def pack(self, x: ArrayLike) -> bytes:
        """Inputs in the source's units as the bytes of `s_axis`, each beat's lowest byte first."""
        return self.design.s.octets(self.design.network.encode(x)).tobytes()

    def unpack(self, buffer: bytes) -> Prediction:
        """Scores and labels from the bytes of `m_axis`."""
        stream, octets = self.design.m, np.frombuffer(buffer, np.uint8)
        width = stream.port_bits // 8
        if len(octets) % (width * stream.beats):
            raise InputError(
                f"{len(octets)} bytes are not whole frames of {width * stream.beats}; "
                "read up to TLAST"
            )
        scores, labels = self.design.network.decode(stream.from_octets(octets))
        return Prediction(scores, labels, output=self.design.network.output(scores))


@command
def build(model: object, data: DataLike | None = None, *, out: Path | str, **options: Any) -> Built:
    """Write a relocatable RTL folder. With `data` it gets golden vectors too.

    Raises `SourceMismatchError`, and writes nothing, if the model differs from its source on a
    sample of the data, or without data on the source's own.
    """
    chosen = Options.of(options, Reading, Hardware)
    inputs = read_inputs(model, data, chosen.reading)
    design = plan_for(inputs.model, chosen.hardware)
    source = check_sample(inputs.model, inputs.data, design.network)
    files = folder_files(design, inputs.model.name, inputs.frames, inputs.model.input_type)
    files |= host_files(design)
    folder, folding = OutFolder(out), chosen.hardware.folding
    stale = [name for name in folder.written() if is_design_file(name) and name not in files]
    if (
        isinstance(folding, str | Path)
        and Path(folding).resolve() == (folder.path / "folding.json").resolve()
    ):
        del files["folding.json"]  # the user's edit of it is what was built
    folder.claim(stale)
    folder.write(files)
    folder.remove(stale)
    return Built(folder.path, design, source)


def is_design_file(name: str) -> bool:
    ours = name.endswith((".sv", ".hex", ".mem")) or name.startswith(f"{HOST}/")
    return ours and not name.startswith(("rtl/", "replay/"))


def open_build(model: object, folder: Path | str) -> Built:
    """A folder that `build` wrote earlier from `model`."""
    manifest = read_manifest(place := Path(folder))
    return Built(
        place, manifest.design(load_model(model, None, manifest.input_type).network, place)
    )
