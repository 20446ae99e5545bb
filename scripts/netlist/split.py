"""`split`: cut a network into chunks that each fit a LUT budget, to run one after another."""

import json
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.data import DataLike
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder
from popcheck.model.layers import Lut, MatVec
from popcheck.model.network import Network, layer_name
from popcheck.model.passes import keep_rows, remove_unused_inputs
from popcheck.model.storage import save_network
from popcheck.scripts.inputs import read_inputs
from popcheck.scripts.synthesis.synth import ROUTED_PORT_BITS, synth
from popcheck.scripts.synthesis.targets import find_target
from popcheck.scripts.verify import verify
from popcheck.tb.stimulus import random_frames

Stages = list[list[Network]]  # the chunks of a stage read the same frame, and each gives a part
_OWN_FRAMES = 64


@dataclass(frozen=True)
class Chunk:
    folder: str
    stage: int
    luts: int
    bitstream: str | None


@dataclass(frozen=True)
class Split:
    """`report.json` from `split`."""

    passed: bool
    frames: int
    chunks: list[Chunk]
    problem: str | None = None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [f"{c.folder}: stage {c.stage}, {c.luts:,} LUTs" for c in self.chunks]
        good = f"PASSED: one after another, the chunks equal the model on {self.frames:,} frames"
        return "\n".join([*lines, good if self.passed else f"FAILED: {self.problem}"])


def split(
    model: object,
    data: DataLike | None = None,
    *,
    luts: int,
    target: str,
    out: Path | str,
    target_cycles: int | None = None,
    route: bool = True,
    sim: str = "verilator",
    **reading: Any,
) -> Split:
    """Each chunk gets a folder as from `synth`, with its own `network.npz`.

    The chunks' RTL then runs in turn, each on what left the pins of the stage before.
    """
    folder = OutFolder(out)
    folder.clear(["report.json"])
    inputs = read_inputs(model, data, **reading)
    whole = Network(inputs.model.network.layers, inputs.model.network.sizes[:1])
    ports = ROUTED_PORT_BITS if find_target(target).devices else None
    options: dict[str, Any] = {"target": target, "target_cycles": target_cycles, "port_bits": ports}
    frames = inputs.frames
    if frames is None:
        frames = random_frames(whole.in_type, whole.sizes[0], _OWN_FRAMES, np.random.default_rng(0))
    chunks: list[Chunk] = []
    problem, buffered = None, frames
    for number, stage in enumerate(_cut(whole, 0, luts, options)):
        parts = []
        for network in stage:
            place = folder.path / f"chunk{len(chunks)}"
            save_network(network, place / "network.npz")
            made = synth(network, out=place, route=route, **options)
            chunks.append(Chunk(place.name, number, made.luts, made.bitstream))
            report = verify(network, buffered, rtl=place / "rtl", sim=sim)
            parts.append(report.scores)
            if not (made and report) and not problem:
                problem = f"{place.name}: {made.problem or report.first_failure}"
        if problem:
            break
        buffered = np.hstack(parts)
    if not problem and not np.array_equal(buffered, whole.run(frames)):
        problem = "each chunk equals its own model, but together they differ from the network"
    result = Split(not problem, len(frames), chunks, problem)
    folder.write({"report.json": json.dumps(asdict(result), indent=2) + "\n"})
    return result


def _cut(network: Network, first: int, budget: int, options: dict[str, Any]) -> Stages:
    """Halve by layers, then by neurons, until Yosys finds that each piece fits."""
    with tempfile.TemporaryDirectory(prefix="popcheck-") as scratch:
        area = synth(network, out=scratch, route=False, **options)
    if area.luts <= budget:
        return [[network]]
    layers, layer = network.layers, network.layers[0]
    if len(layers) > 1:
        sizes = np.cumsum([area.layers[layer_name(index)].luts for index in range(len(layers))])
        at = max(1, int(np.searchsorted(sizes[:-1], min(0.9 * budget, sizes[-2]), side="right")))
        front, back = (
            Network(layers[:at], network.sizes[:1]),
            Network(layers[at:], (network.sizes[at],)),
        )
        return _cut(front, first, budget, options) + _cut(back, first + at, budget, options)
    if not isinstance(layer, Lut | MatVec) or layer.out_len == 1 or network.repeats(0) > 1:
        raise InputError(
            f"--luts {budget}: {layer_name(first)} takes {area.luts:,} LUTs and cannot be cut "
            "further; raise the budget or --target-cycles"
        )
    halves = np.array_split(np.arange(layer.out_len), 2)
    pieces = [
        remove_unused_inputs(replace(network, layers=(keep_rows(layer, rows),))) for rows in halves
    ]
    return [[chunk for piece in pieces for chunk in _cut(piece, first, budget, options)[0]]]
