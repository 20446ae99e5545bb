"""`split`: cut a network into chunks that each fit a LUT budget, to run one after another."""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.builder import part_of
from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.io.data import DataLike, data_warnings
from popcheck.model.io.files import OutFolder, command
from popcheck.model.io.options import Reading, Waivers
from popcheck.model.io.storage import save_network
from popcheck.model.layers.lut import Lut
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Network
from popcheck.model.nodes import Node
from popcheck.model.passes import keep_rows, remove_unused_inputs
from popcheck.model.ties import Allowance, Comparison, Ties, compare_sources
from popcheck.rtl.generate.options import Hardware
from popcheck.scripts.api.inputs import plan_for, read_inputs, with_stimulus
from popcheck.scripts.api.options import Options
from popcheck.scripts.reports.report import source_failure
from popcheck.scripts.reports.text import apart_from
from popcheck.scripts.synthesis.folders import discard
from popcheck.scripts.synthesis.result import Synthesis, verdict
from popcheck.scripts.synthesis.synth import (
    ROUTED_PORT_BITS,
    Checked,
    Flow,
    check,
    clear_results,
    hand_on,
)
from popcheck.scripts.synthesis.targets import find_target
from popcheck.tb.options import Settings

Stages = list[list[Network]]  # the chunks of a stage read the same frame, and each gives a part
_OWN_FRAMES = 64


@dataclass(frozen=True)
class Chunk:
    folder: str
    stage: int
    luts: int | None  # none if its RTL failed
    shown: list[str] = field(default_factory=list)  # as in its own `report.json`


@dataclass(frozen=True)
class Chunks:
    """`report.json` from `split`."""

    passed: bool
    frames: int
    chunks: list[Chunk]
    problem: str | None = None
    model: str = "network"
    shown: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # why, for "netlist of chunk0" and so on
    ties: Ties = field(default_factory=Ties)
    warnings: list[str] = field(default_factory=list)
    replay: str | None = None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [
            "; ".join([f"{c.folder}: stage {c.stage}, {c.luts:,} LUTs", *c.shown])
            for c in self.chunks
            if c.luts is not None
        ]
        lines += [f"warning: {warning}" for warning in self.warnings]
        lines.append(verdict(self.model, self.problem, self.shown, self.skipped, self.replay))
        return "\n".join(lines)


@command
def split(
    model: object,
    data: DataLike | None = None,
    *,
    luts: int,
    target: str,
    out: Path | str,
    target_cycles: int | None = None,
    route: bool = True,
    hard_blocks: bool = True,
    **options: Any,
) -> Chunks:
    """Each chunk gets a folder as from `synth`, with its own `network.npz`.

    The chunks are verified in turn, each on what left the pins of the stage before. None is routed
    until all have passed, and the model has been shown to equal its source.
    """
    folder = _cleared(Path(out))
    # The search for a cut is long, so a bad option is refused before it.
    given, family = Options.of(options, Reading, Waivers, Settings), find_target(target)
    allowance, seed = Allowance.parse(given.waivers.accept_ties), given.settings.seed
    inputs = read_inputs(model, data, given.reading)
    loaded, network = inputs.model, inputs.model.network
    warnings = data_warnings(network, inputs.data) if inputs.data else []
    hardware = Hardware(target_cycles, port_bits=ROUTED_PORT_BITS if family.devices else None)
    limited = replace(given, reading=Reading(given.reading.limit or _OWN_FRAMES))
    inputs = with_stimulus(inputs, plan_for(loaded, hardware).cycles, limited)
    assert inputs.frames is not None
    found = Comparison()
    if loaded.sources and inputs.data:
        found = compare_sources(loaded, inputs.data, allowance)
    result = Chunks(
        True, len(inputs.frames), [], None, loaded.name, ties=found.ties, warnings=warnings
    )
    if failure := source_failure(found, rtl_passed=False):
        return _published(replace(result, problem=str(failure)), folder)

    whole, flow = part_of(network), Flow(family, route=False, hard_blocks=hard_blocks)
    stages = _cut(whole, network.nodes, luts, flow, hardware)
    for_chunks = Options(hardware=hardware, settings=given.settings)
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        checked, outputs = _check_in_turn(
            stages, inputs.frames, folder.path, Path(work), flow, for_chunks
        )
        if outputs is not None and not np.array_equal(outputs, whole.run(inputs.frames)):
            problem = "each chunk equals its own model, but together they differ from the network"
            result = replace(result, problem=problem)
        elif outputs is not None and (failure := source_failure(found, rtl_passed=True)):
            result = replace(result, problem=str(failure))
        for stage, each in checked:
            routing = route and outputs is not None and not result.problem
            made = hand_on(each, replace(flow, route=routing), seed)
            result = _with_chunk(result, each.folder.path.name, stage, made)
    if not result.problem:
        shown = f"one after another, the chunks equal the model on {result.frames:,} frames"
        source = [f"source = model{apart_from(found.ties)}"] if found.labels else []
        result = replace(result, shown=[shown, *source])
    return _published(result, folder)


def _cleared(out: Path) -> OutFolder:
    """An earlier run may have left more chunks than this one will make."""
    folder = OutFolder(out)
    folder.clear(["report.json"])
    for place in out.iterdir():
        if re.fullmatch(r"chunk\d+", place.name) and place.is_dir():
            clear_results(place)
            discard(place / "rtl")
            discard(place)
    return folder


def _check_in_turn(
    stages: Stages, frames: Ints, out: Path, work: Path, flow: Flow, options: Options
) -> tuple[list[tuple[int, Checked]], Ints | None]:
    """Each chunk with its stage, up to one that fails. If none does, also what the last gives."""
    checked: list[tuple[int, Checked]] = []
    for number, stage in enumerate(stages):
        parts = []
        for network in stage:
            name = f"chunk{len(checked)}"
            save_network(network, saved := out / name / "network.npz")
            (work / name).mkdir()
            chunk = check(saved, frames, None, flow, options, out / name, work / name)
            checked.append((number, chunk))
            if not (chunk.result and chunk.report):
                return checked, None
            parts.append(chunk.report.scores)
        frames = np.hstack(parts)
    return checked, frames


def _with_chunk(result: Chunks, name: str, stage: int, made: Synthesis) -> Chunks:
    if not made and not result.problem:
        result = replace(result, problem=f"{name}: {made.problem}", replay=made.replay)
    return replace(
        result,
        chunks=[*result.chunks, Chunk(name, stage, made.luts, made.shown)],
        skipped=result.skipped | {f"{what} of {name}": why for what, why in made.skipped.items()},
    )


def _published(result: Chunks, folder: OutFolder) -> Chunks:
    result = replace(result, passed=not result.problem)
    folder.write({"report.json": json.dumps(asdict(result), indent=2) + "\n"})
    return result


def _cut(
    network: Network, origins: Sequence[Node], budget: int, flow: Flow, hardware: Hardware
) -> Stages:
    """Halve by layers, then by neurons, until Yosys finds that each piece fits.

    `origins` are the same nodes in the whole network.
    """
    with tempfile.TemporaryDirectory(prefix="popcheck-") as scratch:
        trial, places = replace(flow, verify=False), (Path(scratch, "out"), Path(scratch))
        area = check(network, None, None, trial, Options(hardware=hardware), *places).result
    assert area.luts is not None
    if area.luts <= budget:
        return [[network]]
    nodes, layer = network.nodes, network.layers[0]
    if cuts := _cuts(network):
        sizes = np.cumsum([area.layers[node.name].luts for node in nodes])
        at = max((at for at in cuts if sizes[at - 1] <= 0.9 * budget), default=cuts[0])
        front, back = (
            _cut(part_of(network, nodes[part]), origins[part], budget, flow, hardware)
            for part in (slice(at), slice(at, None))
        )
        return front + back
    if (
        nodes[1:]
        or not isinstance(layer, Lut | MatVec)
        or layer.out_len == 1
        or nodes[0].repeats > 1
    ):
        what = (
            f"the block from {origins[0].label} to {origins[-1].label}"
            if nodes[1:]
            else origins[0].label
        )
        raise InputError(
            f"--luts {budget}: {what} takes {area.luts:,} LUTs and cannot be cut further; raise "
            "the budget or --target-cycles"
        )
    halves = np.array_split(np.arange(layer.out_len), 2)
    pieces = [
        remove_unused_inputs(replace(network, layers=(keep_rows(layer, rows),))) for rows in halves
    ]
    return [
        [chunk for piece in pieces for chunk in _cut(piece, origins, budget, flow, hardware)[0]]
    ]


def _cuts(network: Network) -> list[int]:
    """Each number of layers after which only one tensor is still needed."""
    last_read = {name: readers[-1].index for name, readers in network.readers.items() if readers}
    reach = np.maximum.accumulate(list(last_read.values()))
    return [at for at in range(1, len(network.nodes)) if reach[at - 1] < at]
