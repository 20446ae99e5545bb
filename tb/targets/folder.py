"""Verify a folder that `build` or `synth` wrote, as it now stands on disk."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.manifest import ANOTHERS, read_manifest
from popcheck.rtl.generate.stream_map import STREAMS
from popcheck.rtl.host.files import HOST
from popcheck.tb.checking.failure import Failure
from popcheck.tb.options import Settings
from popcheck.tb.sim.harness import HARNESS
from popcheck.tb.sim.jobs import Progress
from popcheck.tb.sim.simulator import CompileError, Simulator, Sources
from popcheck.tb.targets import folder_files, host
from popcheck.tb.targets.bench import Bench, Result, compile_failure, verify_bench
from popcheck.tb.targets.envs import top_env
from popcheck.tb.targets.netlist import netlist_bench
from popcheck.tb.targets.rtl import refuse_hazards, verify_rtl
from popcheck.tb.targets.shipped import as_each_tool_reads

_MASKED = "the output's padding was not compared, which a new build would allow"


def verify_folder(
    design: Design,
    folder: Path,
    frames: Ints,
    simulator: Simulator,
    settings: Settings,
    progress: Progress | None = None,
    fresh: bool = False,
) -> Result:
    """A `fresh` folder is one that nobody has had the chance to edit."""
    manifest = read_manifest(folder)
    run = partial(
        verify_bench, frames=frames, simulator=simulator, settings=settings, progress=progress
    )
    try:
        weights = folder_files.streamed_weights(design, folder)
        files = folder_files.listed_files(folder)
        golden, stray_padding = folder_files.golden_vectors(design, folder)
        probed = not manifest.netlist and not design.opaque
        top = top_env(design, weights, manifest.zero_padding, probed)
        texts = [] if manifest.netlist else as_each_tool_reads(files, design.options.top)
        with folder_files.whole_images(folder) as images:
            bench = Bench([top], Sources(HARNESS, {}), images, golden, rate_known=not design.opaque)
            if manifest.netlist:
                result = run(netlist_bench(bench, files))
            for shipped in texts:
                if not fresh:
                    refuse_hazards(shipped)
                result = verify_rtl(design, bench, weights, shipped, simulator, settings, run)
                if result.failure:
                    break
    except folder_files.Damaged as damage:
        result = Result(damage.args[0], mismatches=len(frames))
    except CompileError as error:
        result = Result(compile_failure(error), mismatches=len(frames))
    else:
        if manifest.zero_padding:
            result.failure = result.failure or stray_padding
        elif design.m.port_bits > design.m.bits or not design.m.dense:
            result.unseen.append(_MASKED)
        if (stream_map := folder / STREAMS).exists():
            result.checks += ("stream_map",)
            result.failure = result.failure or folder_files.check_stream_map(design, stream_map)
        if not result.failure and any((folder / HOST).glob("driver.*")):
            result.checks += (host.CHECK,)
            result.failure, unseen = host.check_drivers(
                design, folder, simulator.env, settings.seed
            )
            result.unseen += unseen
    if result.failure:
        result.failure = _located(result.failure, design)
        result.hint = ANOTHERS if manifest.is_anothers(design.network) else result.hint
    return result


def _located(failure: Failure, design: Design) -> Failure:
    """With the instance that a tool's message names, and the source's name for its layer."""
    owners = {name: each for each in design.instances for name in (each.name, *each.outputs)}
    if not failure.layer and failure.check in ("compile", "memory_image"):
        text = f"{failure.expected} {failure.actual}"
        named = (name for name in owners if re.search(rf"{name}(?!\d)", text))
        failure = replace(failure, layer=max(named, key=len, default=None))
    owner = owners.get(failure.layer or "")
    node = design.network.named.get(owner.layer) if owner else None
    return replace(failure, origin=node.layer.origin or None) if node else failure
