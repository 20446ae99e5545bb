"""Verify a folder that `build` or `synth` wrote, as it now stands on disk."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from popcheck.model.datatypes import Ints
from popcheck.model.layers import MatVec
from popcheck.rtl.generate import folder as rtl_folder
from popcheck.rtl.generate import verilog
from popcheck.rtl.generate.design import Design
from popcheck.rtl.generate.images import weight_mask
from popcheck.rtl.generate.streams import Beats, Stream, from_ints
from popcheck.rtl.generate.syntax import plain
from popcheck.tb.harness import HARNESS
from popcheck.tb.jobs import Progress
from popcheck.tb.simulator import Simulator, Sources
from popcheck.tb.stations import Weights, layer_station, top_station
from popcheck.tb.trace import Failure
from popcheck.tb.trees import check_trees, tree_shapes
from popcheck.tb.verification import Bench, Result, Settings, layer_in, verify_bench

VENDOR_LUTS = Path(__file__).parent / "hdl/vendor_luts.svh"
PLAIN_SUM = {"POPCHECK_PLAIN_SUM": "1"}
# Yosys's cell models and netlists are not ours to lint. Its iCE40 ones need the define to parse.
_NETLIST_FLAGS = ("-Wno-fatal", "-Wno-lint", "-Wno-style")
_COVERAGE_FLAGS = ("--coverage-line", "--coverage-toggle")
_ONLY_THE_DESIGN = "`verilator_config\n" + "".join(
    f'coverage_off -file "*{name}*"\n' for name in ("popcheck_tb_", HARNESS, "popcheck_top")
)
_NETLIST_DEFINES = {"NO_ICE40_DEFAULT_ASSIGNMENTS": "1"}


class _Damaged(Exception):
    """A file of the folder cannot even be simulated. The argument is the `Failure`."""


def verify_folder(
    design: Design,
    folder: Path,
    frames: Ints,
    simulator: Simulator,
    settings: Settings,
    progress: Progress | None = None,
    netlist: bool = False,
    with_trees: bool = True,  # false for a caller that runs `check_trees` itself
) -> Result:
    """A `netlist` has only pins to check. RTL also has its layers driven and its trees checked."""
    try:
        weights, sources = streamed_weights(design, folder), read_sources(folder)
        golden = _golden(design, folder)
    except _Damaged as damage:
        return Result(damage.args[0], mismatches=len(frames))
    stations = [top_station(design, weights, probed=not netlist)]
    if netlist:
        sources = replace(sources, defines=_NETLIST_DEFINES, flags=_NETLIST_FLAGS, optimise=False)
        bench = Bench(stations, sources, folder, golden)
        return verify_bench(bench, frames, simulator, settings, progress)
    if design.options.primitives:
        cells = VENDOR_LUTS.read_text()
        sources = replace(sources, files={"vendor_luts.sv": cells, **sources.files})
    stations += [layer_station(design, index, weights) for index in range(len(design.layers))]
    if settings.code_coverage and simulator.name == "verilator":
        files = {"coverage.vlt": _ONLY_THE_DESIGN, **sources.files}
        sources = replace(sources, files=files, flags=_COVERAGE_FLAGS, optimise=False)
    bench = Bench(stations, replace(sources, defines=PLAIN_SUM), folder, golden)
    if not with_trees:
        return verify_bench(bench, frames, simulator, settings, progress)
    simulator = simulator.within(settings.workers)
    with ThreadPoolExecutor(1) as pool:
        trees = pool.submit(check_trees, design, sources, folder, simulator, settings.code_coverage)
        wait([trees] if settings.workers == 1 else [])
        result = verify_bench(bench, frames, simulator, settings, progress)
        result.failure = result.failure or trees.result()
    result.checks += ("compressor_tree",) * bool(tree_shapes(design))
    return result


def read_sources(folder: Path) -> Sources:
    names = rtl_folder.source_files(folder)
    for name in names:
        if not (folder / name).is_file():
            raise _Damaged(Failure("compile", layer_in(name), expected=name, actual="no such file"))
    # Each goes in a folder of its own, wherever `files.f` points.
    files = {
        f"{at}/{plain(Path(name).name)}": (folder / name).read_bytes()
        for at, name in enumerate(names)
    }
    included = [path for path in sorted(folder.iterdir()) if path.suffix in (".svh", ".vh")]
    return Sources(HARNESS, files, {path.name: path.read_bytes() for path in included})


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


def _golden(design: Design, folder: Path) -> tuple[Ints, Ints] | None:
    inputs, outputs = folder / rtl_folder.INPUT_VECTORS, folder / rtl_folder.OUTPUT_VECTORS
    if not inputs.exists() and not outputs.exists():
        return None
    frames = design.s.unpack(_read_beats(inputs, design.s, "golden_vectors"))
    return frames, design.m.unpack(_read_beats(outputs, design.m, "golden_vectors", len(frames)))
