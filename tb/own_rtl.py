"""Verify a folder that `build` or `synth` wrote, as it now stands on disk."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError
from popcheck.model.files import read_settings
from popcheck.model.layers import MatVec
from popcheck.rtl.generate import folder as rtl_folder
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.images import weight_mask
from popcheck.rtl.generate.streams import Beats, Stream, from_ints
from popcheck.rtl.generate.units import Unit
from popcheck.tb import trees
from popcheck.tb.harness import HARNESS
from popcheck.tb.jobs import Progress
from popcheck.tb.processes import in_background
from popcheck.tb.shipped import Files, Shipped, as_each_tool_reads, refuse_unportable
from popcheck.tb.simulator import CompileError, Simulator, Sources, with_last_newline
from popcheck.tb.slices import Slicer
from popcheck.tb.stations import Station, Weights, top_station, unit_station
from popcheck.tb.trace import Failure
from popcheck.tb.verification import (
    Bench,
    Result,
    Settings,
    compile_failure,
    layer_in,
    verify_bench,
)

VENDOR_LUTS = Path(__file__).parent / "hdl/vendor_luts.svh"
# Yosys's cell models and netlists are not ours to lint. Its iCE40 ones need the define to parse.
_NETLIST_FLAGS = ("-Wno-fatal", "-Wno-lint", "-Wno-style")
_NETLIST_DEFINES = {"NO_ICE40_DEFAULT_ASSIGNMENTS": "1"}
_CELL_MODELS = "cells.v"
_NETLIST_BYTE_MICROSECONDS = 3e-5  # for one cycle
# Icarus builds a parameter anew at each use, so it gets the same constant as a wire.
_WIRING = "[NEURONS*ADDR_W*16-1:0] WIRES = WIRING;"
_WIRING_FOR_ICARUS = f"localparam logic {_WIRING}", f"wire {_WIRING}"
_COVERAGE_FLAGS = ("--coverage-line", "--coverage-toggle")
_ONLY_THE_DESIGN = "`verilator_config\n" + "".join(
    f'coverage_off -file "*{name}*"\n'
    for name in ("popcheck_tb_", HARNESS, "popcheck_top", trees.STAND_IN)
)


class _Damaged(Exception):
    """A file of the folder cannot even be simulated. The argument is the `Failure`."""


def verify_folder(
    design: Design,
    folder: Path,
    frames: Ints,
    simulator: Simulator,
    settings: Settings,
    progress: Progress | None = None,
) -> Result:
    """A netlist has only pins to check. RTL also has its layers driven and its trees checked."""
    recipe = rtl_folder.read_recipe(folder)
    try:
        weights, files = streamed_weights(design, folder), listed_files(folder)
        golden, stray_padding = _golden(design, folder)
        top = top_station(design, weights, recipe.zero_padding, probed=not recipe.netlist)
        with _whole_images(folder) as images:
            bench = Bench([top], Sources(HARNESS, {}), images, golden)
            run = partial(verify_bench, frames=frames, simulator=simulator, settings=settings)
            if recipe.netlist:
                result = run(_netlist_bench(bench, files), progress=progress)
            for shipped in [] if recipe.netlist else as_each_tool_reads(files, design.options.top):
                refuse_unportable(shipped.text())
                check = trees.TreeCheck(shipped, images, simulator.within(settings.workers))
                sliced = _sliced_bench(bench, design, weights, shipped, check, simulator)
                if settings.code_coverage and simulator.name == "verilator":
                    sliced = replace(sliced, sources=_with_code_coverage(sliced.sources))
                work = partial(check.run, settings.seed, sliced.sources, settings.code_coverage)
                with in_background(work) as tree_failure:
                    if settings.workers == 1:
                        tree_failure.result()
                    result = check.added_to(run(sliced, progress=progress), tree_failure.result())
                if result.failure:
                    break
    except _Damaged as damage:
        return Result(damage.args[0], mismatches=len(frames))
    except CompileError as error:
        return Result(compile_failure(error), mismatches=len(frames))
    if recipe.zero_padding:
        result.failure = result.failure or stray_padding
    elif design.m.port_bits > design.m.bits or not design.m.dense:
        result.unseen.append("the output's padding was not compared, which a new build would allow")
    if (folder / rtl_folder.STREAMS).exists():
        result.checks += ("stream_map",)
        result.failure = result.failure or _stream_map(design, folder / rtl_folder.STREAMS)
    return result


def listed_files(folder: Path) -> Files:
    names = rtl_folder.source_files(folder)
    for name in names:
        if not (folder / name).is_file():
            raise _Damaged(Failure("compile", layer_in(name), expected=name, actual="no such file"))
    return Files([folder / name for name in names], [folder])


def _sliced_bench(
    bench: Bench,
    design: Design,
    weights: dict[int, Weights],
    shipped: Shipped,
    check: trees.TreeCheck,
    simulator: Simulator,
) -> Bench:
    """The top level, and a slice of it for each layer."""
    top, slicer = bench.stations[0], Slicer(design, shipped)

    def cut(unit: Unit) -> tuple[Station, str]:
        station, at = unit_station(design, top, unit, weights), design.units.index(unit)
        station = replace(station, effort=check.effort(unit.name))
        into, out_of = top.links[at].wires or "s_axis", top.links[at + 1].wires or "m_axis"
        return station, slicer.text(station, into, out_of)

    stations, texts = zip(*map(cut, design.layers), strict=True)
    files = {"vendor_luts.sv": VENDOR_LUTS.read_text()} if design.options.primitives else {}
    files |= {"design.sv": shipped.text(check.stand_in), "popcheck_tb_slices.sv": "".join(texts)}
    if simulator.name == "icarus":
        files["design.sv"] = files["design.sv"].replace(*_WIRING_FOR_ICARUS)
    buffers = [unit for unit in design.units if unit.module in ("popcheck_fifo", "popcheck_skid")]
    return replace(
        bench,
        stations=[replace(top, effort=check.effort()), *stations],
        sources=Sources(HARNESS, files, optimise=not check.effort()),
        buffers={unit.name: partial(cut, unit) for unit in buffers},
    )


def _with_code_coverage(sources: Sources) -> Sources:
    files = {"coverage.vlt": _ONLY_THE_DESIGN, **sources.files}
    return replace(sources, files=files, flags=_COVERAGE_FLAGS, optimise=False)


def _netlist_bench(bench: Bench, files: Files) -> Bench:
    """The cells' models are for simulators, and are read as one would. The rest is what ships."""
    models = [path for path in files.paths if path.name == _CELL_MODELS]
    netlist = replace(files, paths=[path for path in files.paths if path not in models])
    text = Shipped(netlist).text()
    sources = Sources(
        HARNESS,
        {**{path.name: path.read_bytes() for path in models}, "netlist.v": text},
        {
            header.name: header.read_bytes()
            for path in models
            for header in path.parent.glob("*.vh")
        },
        _NETLIST_DEFINES,
        flags=_NETLIST_FLAGS,
        optimise=False,
    )
    top = replace(bench.stations[0], effort=len(text) * _NETLIST_BYTE_MICROSECONDS)
    return replace(bench, stations=[top], sources=sources)


@contextmanager
def _whole_images(folder: Path) -> Iterator[Path]:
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


def _stream_map(design: Design, path: Path) -> Failure | None:
    """Hosts are written from this file, so it must describe the ports that were checked."""
    try:
        stored = read_settings(path)
    except InputError as error:
        return Failure("stream_map", expected=f"a whole {path.name}", actual=str(error))
    ours = rtl_folder.bit_maps(design)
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
        raise _Damaged(
            Failure(check, layer_in(path.name), expected=whole, actual=str(error))
        ) from None
    return beats


def streamed_weights(design: Design, folder: Path) -> dict[int, Weights]:
    """The bench sends the image that the user's own feeder would."""
    ports = {}
    for index, stream in verilog.weight_streams(design).items():
        unit, layer = design.layers[index], design.network.layers[index]
        assert isinstance(layer, MatVec) and unit.fold
        image = folder / rtl_folder.streamed_weights_file(unit.name)
        beats = _read_beats(image, stream, "memory_image", 1)
        mask = weight_mask(layer, unit.fold, stream)
        ports[index] = Weights(verilog.weight_port(unit), stream, stream.port_bits, beats, mask)
    return ports


def _golden(design: Design, folder: Path) -> tuple[tuple[Ints, Ints] | None, Failure | None]:
    """The files' inputs and outputs, and the first output word whose padding is not zero."""
    inputs, outputs = folder / rtl_folder.INPUT_VECTORS, folder / rtl_folder.OUTPUT_VECTORS
    if not inputs.exists() and not outputs.exists():
        return None, None
    frames = design.s.unpack(_read_beats(inputs, design.s, "golden_vectors"))
    beats = _read_beats(outputs, design.m, "golden_vectors", len(frames))
    claimed, stray = design.m.unpack(beats), None
    for at in (beats != design.m.pack(claimed)).any(axis=1).nonzero()[0][:1].tolist():
        word = f"other bits in line {at + 1} of {outputs.name}"
        stray = Failure("golden_vectors", expected="padding of zeros", actual=word)
    return (frames, claimed), stray
