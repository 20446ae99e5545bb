"""`split`: cut a network into chunks that each fit a LUT budget, to run one after another."""

import json
import re
import tempfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from popcheck.model.data import DataLike, data_warnings
from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.files import OutFolder, command
from popcheck.model.layers import Lut, MatVec
from popcheck.model.network import Network, layer_name
from popcheck.model.passes import keep_rows, remove_unused_inputs
from popcheck.model.storage import save_network
from popcheck.model.ties import Allowance, Comparison, Ties, compare_sources
from popcheck.scripts.inputs import (
    Choices,
    Reading,
    choose_recipe,
    design_from,
    read_inputs,
    with_stimulus,
)
from popcheck.scripts.report import source_failure
from popcheck.scripts.synthesis.folders import discard
from popcheck.scripts.synthesis.result import Synthesis, verdict
from popcheck.scripts.synthesis.synth import (
    ROUTED_PORT_BITS,
    Checked,
    Checking,
    check,
    clear_results,
    hand_on,
    synth,
)
from popcheck.scripts.synthesis.targets import find_target
from popcheck.scripts.text_report import apart_from
from popcheck.tb.verification import Settings

Stages = list[list[Network]]  # the chunks of a stage read the same frame, and each gives a part
_OWN_FRAMES = 64


class Options(Reading, Checking, total=False):
    pass


@dataclass(frozen=True)
class Chunk:
    folder: str
    stage: int
    luts: int | None  # none if its RTL failed
    bitstream: str | None
    shown: list[str] = field(default_factory=list)  # as in its own `report.json`


@dataclass(frozen=True)
class Split:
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
        lines.append(verdict(self.model, self.problem, self.shown, self.skipped))
        return "\n".join([*lines, *[f"Replay with waves: {self.replay}"] * bool(self.replay)])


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
    seed: int = 1,
    **options: Unpack[Options],
) -> Split:
    """Each chunk gets a folder as from `synth`, with its own `network.npz`.

    The chunks are verified in turn, each on what left the pins of the stage before. None is routed
    until all have passed, and the model has been shown to equal its source.
    """
    folder = _cleared(Path(out))
    bench: dict[str, Any] = {k: v for k, v in options.items() if k in Checking.__annotations__}
    reading = cast(Choices, {k: v for k, v in options.items() if k not in bench})
    # The search for a cut is long, so a bad option is refused before it.
    allowance = Allowance.parse(bench.pop("accept_ties", None))
    Settings(seed, **{k: bench[k] for k in ("stall", "mode", "workers") if k in bench})
    inputs = read_inputs(model, data, **reading)
    loaded, network = inputs.model, inputs.model.network
    warnings = data_warnings(network, inputs.data) if inputs.data else []
    design = design_from(loaded, choose_recipe(loaded, target_cycles=target_cycles))
    inputs = with_stimulus(inputs, design, seed, reading.get("limit") or _OWN_FRAMES)
    assert inputs.frames is not None
    found = Comparison()
    if loaded.sources and inputs.data:
        found = compare_sources(loaded, inputs.data, allowance)
    result = Split(
        True, len(inputs.frames), [], None, loaded.name, ties=found.ties, warnings=warnings
    )
    if failure := source_failure(found, rtl_passed=False):
        return _published(replace(result, problem=str(failure)), folder)

    whole = Network(network.layers, network.sizes[:1])
    hardware: dict[str, Any] = {"target": target, "target_cycles": target_cycles}
    hardware["port_bits"] = ROUTED_PORT_BITS if find_target(target).devices else None
    hardware["hard_blocks"] = hard_blocks
    stages, settings = _cut(whole, 0, luts, hardware), {**hardware, **bench, "seed": seed}
    with tempfile.TemporaryDirectory(prefix="popcheck-") as work:
        checked, outputs = _check_in_turn(stages, inputs.frames, folder.path, Path(work), settings)
        if outputs is not None and not np.array_equal(outputs, whole.run(inputs.frames)):
            problem = "each chunk equals its own model, but together they differ from the network"
            result = replace(result, problem=problem)
        elif outputs is not None and (failure := source_failure(found, rtl_passed=True)):
            result = replace(result, problem=str(failure))
        for stage, each in checked:
            routing = route and outputs is not None and not result.problem
            result = _with_chunk(result, each.folder.path.name, stage, hand_on(each, routing, seed))
    if not result.problem:
        shown = f"one after another, the chunks equal the model on {result.frames:,} frames"
        source = [f"source = model{apart_from(found.ties)}"] * bool(found.labels)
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
    stages: Stages, frames: Ints, out: Path, work: Path, settings: dict[str, Any]
) -> tuple[list[tuple[int, Checked]], Ints | None]:
    """Each chunk with its stage, up to one that fails. If none does, also what the last gives."""
    checked: list[tuple[int, Checked]] = []
    for number, stage in enumerate(stages):
        parts = []
        for network in stage:
            name = f"chunk{len(checked)}"
            save_network(network, saved := out / name / "network.npz")
            (work / name).mkdir()
            chunk = check(saved, frames, work / name, out=out / name, route=False, **settings)
            checked.append((number, chunk))
            if not (chunk.result and chunk.report):
                return checked, None
            parts.append(chunk.report.scores)
        frames = np.hstack(parts)
    return checked, frames


def _with_chunk(result: Split, name: str, stage: int, made: Synthesis) -> Split:
    if not made and not result.problem:
        result = replace(result, problem=f"{name}: {made.problem}", replay=made.replay)
    return replace(
        result,
        chunks=[*result.chunks, Chunk(name, stage, made.luts, made.bitstream, made.shown)],
        skipped=result.skipped | {f"{what} of {name}": why for what, why in made.skipped.items()},
    )


def _published(result: Split, folder: OutFolder) -> Split:
    result = replace(result, passed=not result.problem)
    folder.write({"report.json": json.dumps(asdict(result), indent=2) + "\n"})
    return result


def _cut(network: Network, first: int, budget: int, options: dict[str, Any]) -> Stages:
    """Halve by layers, then by neurons, until Yosys finds that each piece fits."""
    with tempfile.TemporaryDirectory(prefix="popcheck-") as scratch:
        area = synth(network, out=scratch, route=False, verify=False, **options)
    assert area.luts is not None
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
