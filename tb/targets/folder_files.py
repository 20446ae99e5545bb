"""The files of a built folder, other than its Verilog, as the bench reads and checks them."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.io.files import read_settings
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.folder import INPUT_VECTORS, OUTPUT_VECTORS, source_files
from popcheck.rtl.generate.folding import matrices
from popcheck.rtl.generate.stream_map import bit_maps
from popcheck.rtl.generate.streams import Beats, Stream, from_ints
from popcheck.rtl.units.matvec import weight_mask
from popcheck.tb.checking.failure import Failure
from popcheck.tb.sim.env import Weights
from popcheck.tb.sim.simulator import with_last_newline
from popcheck.tb.targets.shipped import Files


class Damaged(Exception):
    """A file of the folder cannot even be simulated. The argument is the `Failure`."""


def listed_files(folder: Path) -> Files:
    names = source_files(folder)
    for name in names:
        if not (folder / name).is_file():
            raise Damaged(Failure("compile", expected=name, actual="no such file"))
    return Files([folder / name for name in names], [folder])


@contextmanager
def whole_images(folder: Path) -> Iterator[Path]:
    """The folder, or if an image lacks its last newline, a copy in which none does."""
    images = {path: path.read_bytes() for path in folder.rglob("*.hex") if path.is_file()}
    mended = {path: with_last_newline(image) for path, image in images.items()}
    if mended == images:
        yield folder
        return

    def copy(source: str, target: str) -> None:
        if Path(source) in mended:
            Path(target).write_bytes(mended[Path(source)])
        else:
            Path(target).symlink_to(Path(source).absolute())

    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        yield Path(shutil.copytree(folder, Path(name, "rtl"), copy_function=copy))


def check_stream_map(design: Design, path: Path) -> Failure | None:
    """Hosts are written from this file, so it must describe the ports that were checked."""
    try:
        stored = read_settings(path)
    except InputError as error:
        return Failure("stream_map", expected=f"a whole {path.name}", actual=str(error))
    ours = bit_maps(design)
    for port in {**ours, **stored}:
        wanted, given = ours.get(port, {}), stored.get(port)
        given = given if isinstance(given, dict) else {}
        for key in {**wanted, **given}:
            if (right := json.dumps(wanted.get(key))) != (wrong := json.dumps(given.get(key))):
                expected = f"{port}'s {key} to be {right} in {path.name}"
                return Failure("stream_map", expected=expected, actual=wrong)
    return None


def _read_beats(path: Path, stream: Stream, check: str, frames: int | None = None) -> Beats:
    try:
        beats = from_ints([int(word, 16) for word in path.read_text().split()], stream.words)
        if not len(beats) or len(beats) != stream.beats * (frames or len(beats) // stream.beats):
            raise ValueError(f"{len(beats)} words, with {stream.beats} to a frame")
    except (OSError, ValueError, OverflowError) as error:
        whole = f"a whole {path.name}"
        raise Damaged(Failure(check, expected=whole, actual=str(error))) from None
    return beats


def streamed_weights(design: Design, folder: Path) -> dict[str, Weights]:
    """By layer. The bench sends the image that the user's own feeder would."""
    ports = {}
    for index, layer in matrices(design.network).items():
        instance = design.layers[design.network.nodes[index].name]
        if stream := instance.weights:
            stream = replace(stream, dtype=layer.weight_type)
            beats = _read_beats(folder / instance.weight_file, stream, "memory_image", 1)
            mask = weight_mask(layer, design.options.folds[index], stream)
            ports[instance.name] = Weights(
                instance.weight_port, stream, stream.port_bits, beats, mask
            )
    return ports


def golden_vectors(design: Design, folder: Path) -> tuple[tuple[Ints, Ints] | None, Failure | None]:
    """The files' inputs and outputs, and the first output word whose padding is not zero."""
    inputs, outputs = folder / INPUT_VECTORS, folder / OUTPUT_VECTORS
    if not inputs.exists() and not outputs.exists():
        return None, None
    frames = design.s.unpack(_read_beats(inputs, design.s, "golden_vectors"))
    beats = _read_beats(outputs, design.m, "golden_vectors", len(frames))
    claimed, stray = design.m.unpack(beats), None
    for at in (beats != design.m.pack(claimed)).any(axis=1).nonzero()[0][:1].tolist():
        word = f"other bits in line {at + 1} of {outputs.name}"
        stray = Failure("golden_vectors", expected="padding of zeros", actual=word)
    return (frames, claimed), stray
