"""A built folder's RTL: the top level, a slice of it for each instance, and its trees."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyslang import ast

from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design, Instance
from popcheck.tb.options import Settings
from popcheck.tb.sim.env import Env, Weights
from popcheck.tb.sim.harness import HARNESS
from popcheck.tb.sim.processes import in_background
from popcheck.tb.sim.simulator import CompileError, Simulator, Sources
from popcheck.tb.targets import trees
from popcheck.tb.targets.bench import Bench, Result
from popcheck.tb.targets.envs import instance_env
from popcheck.tb.targets.hazards import hazards
from popcheck.tb.targets.shipped import Shipped, refuse_unportable, unedited
from popcheck.tb.targets.slices import Slicer

VENDOR_LUTS = Path(__file__).parent / "hdl/vendor_luts.svh"
# Every tool extends and cuts values alike, so those warnings only concern style.
_FLAGS = ("-Wno-WIDTHEXPAND", "-Wno-WIDTHTRUNC")
# Icarus builds a parameter anew at each use, so it gets the same constant as a wire.
_WIRING = "[NEURONS*ADDR_W*16-1:0] WIRES = WIRING;"
_WIRING_FOR_ICARUS = f"localparam logic {_WIRING}", f"wire {_WIRING}"
_COVERAGE_FLAGS = ("--coverage-line", "--coverage-toggle")
# Each of these must end its file: Verilator leaves coverage off past a line mark.
_ONLY_THE_DESIGN = "`verilator_config\n" + "".join(
    f'coverage_off -file "*{name}*"\n' for name in ("popcheck_tb_", HARNESS, "popcheck_top")
)


def verify_rtl(
    design: Design,
    bench: Bench,
    weights: Mapping[str, Weights],
    shipped: Shipped,
    simulator: Simulator,
    settings: Settings,
    run: Callable[[Bench], Result],
) -> Result:
    """`bench` holds the top level's env, and as yet no sources."""
    check = trees.TreeCheck(shipped, bench.folder, simulator.within(settings.workers))
    bench = _with_sources(bench, design, weights, shipped, check, simulator)
    if settings.code_coverage and simulator.name == "verilator":
        bench = replace(bench, sources=_with_code_coverage(bench.sources))
    work = partial(check.run, settings, bench.sources)
    with in_background(work) as tree_failure:
        if settings.workers == 1:
            tree_failure.result()
        result = check.added_to(run(bench), tree_failure.result())
    return _with_shallow_buffer(result, design, shipped)


def refuse_hazards(shipped: Shipped) -> None:
    """Raise `CompileError` for text that synthesis refuses, or may not read as a simulator does."""
    refuse_unportable(shipped.text())
    for message in shipped.errors():
        raise CompileError(message)
    for hazard in hazards(shipped, unedited(shipped)):
        raise CompileError(hazard.message)


def _with_sources(
    bench: Bench,
    design: Design,
    weights: Mapping[str, Weights],
    shipped: Shipped,
    check: trees.TreeCheck,
    simulator: Simulator,
) -> Bench:
    text, ours = shipped.text(check.stand_in), {name for _, _, name in verilog.top_ports(design)}
    outputs = (p.name for p in shipped.body.portList if p.direction == ast.ArgumentDirection.Out)
    spare = tuple(name for name in outputs if name not in ours)
    # An assertion samples its values once in a time step, so each cycle then needs its own.
    timed = bool(re.search(r"\b(assert|assume)\s+property\b", text))
    top = replace(bench.envs[0], effort=check.effort(), spare_outputs=spare, timed=timed)
    slicer = Slicer(design, shipped, spare)

    def cut(instance: Instance, output: str) -> tuple[Env, str]:
        env = instance_env(design, top, instance, output, weights)
        env = replace(env, effort=check.effort(instance.name), timed=timed)
        return env, slicer.text(env, instance, output)

    slices = [cut(each, output) for each in top.instances for output in each.outputs]
    files = {"vendor_luts.sv": VENDOR_LUTS.read_text()} if design.options.primitives else {}
    files["design.sv"] = text.replace(*_WIRING_FOR_ICARUS) if simulator.name == "icarus" else text
    files["popcheck_tb_slices.sv"] = "".join(text for _, text in slices)
    return replace(
        bench,
        envs=[top, *(env for env, _ in slices)],
        sources=Sources(HARNESS, files, flags=_FLAGS, optimise=not check.effort()),
    )


def _with_code_coverage(sources: Sources) -> Sources:
    files = {"coverage.vlt": _ONLY_THE_DESIGN, **sources.files}
    return replace(sources, files=files, flags=sources.flags + _COVERAGE_FLAGS, optimise=False)


def _with_shallow_buffer(result: Result, design: Design, shipped: Shipped) -> Result:
    """A FIFO that was made shallower is the likely cause of a hang, or of a lower rate."""
    if not result.failure or result.failure.check not in ("hang", "cycles_per_frame"):
        return result
    depths = {path: values.get("DEPTH") for path, values in shipped.instances("popcheck_fifo")}
    shallow = [each for each in design.instances if (depths.get(each.name) or 2**62) < each.depth]
    named = [each for each in shallow if each.name == result.failure.layer]
    for each in [*named, *shallow][:1]:
        result.hint = f"{each.name} has DEPTH {depths[each.name]}, but was built with {each.depth}"
        result.failure = replace(result.failure, layer=result.failure.layer or each.name)
    return result
