"""The rows of docs/benchmarks.md. Each figure is the best of three, taken in turn with its peer."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.importers import load_model
from popcheck.model.io.data import load_data
from popcheck.model.network import Network
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.options import Fold, Hardware
from popcheck.rtl.generate.planner import plan
from popcheck.scripts.benchmarks.simulation import bare_loop, cocotbext_axi, ours

_NETWORKS = {  # and how many frames make a run of about a second
    "qonnx/TFC_1W1A.onnx": 30_000,
    "bnn-pynq/lfcW1A1": 3_000,
    "bnn-pynq/cnvW1A1": 40,
    "lut-tables/cybernid.npz": 200_000,
}
_GRAPHS = {
    "TFC_1W1A": ("datasets/mnist", "1/255"),
    "TFC_2W2A": ("datasets/mnist", "1/255"),
    "unsw_nb15-mlp-w2a2": ("datasets/unsw_nb15_bipolar_10000.npz", None),
    "qkeras_jettagging": ("expected/qkeras_jettagging.npz", None),
}


def _row(work: str, peer: str, mine: Callable[[], float], theirs: Callable[[], float]) -> str:
    a, b = np.max([(mine(), theirs()) for _ in range(3)], axis=0)
    return f"| {work} | {a / 1000:,.0f} | {peer} | {b / 1000:,.0f} | {a / b:.2f} |"


def rows(folder: str | None, growth: bool) -> Iterator[str]:
    """Markdown. Rates are in thousands a second: of cycles, or for `predict` of frames."""
    import_module("cocotbext.axi")  # or the peer's simulator would be the one to miss it
    yield "| Work | Ours | Beside | Theirs | Ratio |\n|---|---|---|---|---|"
    rng = np.random.default_rng(0)
    design = plan(Network((random_matvec(rng, 256, 256),)), Hardware(folds={0: Fold(16, 32)}))
    frames = design.s.dtype.random(rng, (30_000, 256))
    for stall in (0.0, 0.2):
        peer = partial(cocotbext_axi, design, frames[:400], stall)
        for mode, count in (("lockstep", 400), ("burst", len(frames))):
            mine = partial(ours, design, frames[:count], mode, stall)  # type: ignore[arg-type]
            yield _row(f"{mode}, 256x256 MVTU, {stall:.0%} stalls", "cocotbext-axi", mine, peer)
    if folder:
        yield from _published(Path(folder).resolve(), rng)
    if growth:
        from popcheck.scripts.benchmarks.growth import growth_rows  # needs torch

        yield from growth_rows()


def _published(folder: Path, rng: np.random.Generator) -> Iterator[str]:
    for name, count in _NETWORKS.items():
        model = load_model(folder / "models" / name)
        design = plan(model.network)
        frames = design.s.dtype.random(rng, (count, design.s.size))
        loop = partial(bare_loop, design, count * design.cycles)
        yield _row(
            f"burst, {model.name}, one core", "a bare C++ loop", partial(ours, design, frames), loop
        )
        if model.name == "lfcW1A1":
            one = partial(ours, design, np.tile(frames, (3, 1)))
            yield _row(f"burst, {model.name}, two cores", "one core", partial(one, workers=2), one)
    for name, (data, scale) in _GRAPHS.items():
        path, x = folder / f"models/qonnx/{name}.onnx", load_data(folder / data).scaled(scale).x
        network = load_model(path, x).network
        x = np.resize(x.astype(np.float32), (10_000, *network.input_shape))
        executors = [_executor(path, x[:batch]) for batch in (100, 1000, 10_000)]
        mine = partial(_rate, len(x), partial(network.predict, x))
        yield _row(f"predict, {name}", "qonnx, best batch", mine, partial(_best, executors))
    yield "\n| Whole command | Seconds |\n|---|---|"
    mnist = ["--data", str(folder / "datasets/mnist")]
    tfc = [str(folder / "models/qonnx/TFC_1W1A.onnx"), *mnist, "--input-scale", "1/255"]
    for name, arguments in (
        ("TFC_1W1A", tfc),
        ("lfcW1A1", [str(folder / "models/bnn-pynq/lfcW1A1"), *mnist]),
    ):
        with tempfile.TemporaryDirectory(prefix="popcheck-") as cache:
            for state in ("empty", "warm"):
                seconds = _command(
                    ["verify", *arguments, "--out", f"{cache}/out"], POPCHECK_CACHE=cache
                )
                yield f"| `verify {name}`, 10,000 images, {state} build cache | {seconds:.1f} |"
    yield f"| `popcheck --help` | {min(_command(['--help']) for _ in range(3)):.2f} |"


def _best(rates: list[Callable[[], float]]) -> float:
    return max(rate() for rate in rates)


def _rate(frames: int, work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return frames / (time.perf_counter() - started)


def _executor(path: Path, x: Array) -> Callable[[], float]:
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.core.onnx_exec import execute_onnx
    from qonnx.transformation.change_batchsize import ChangeBatchSize
    from qonnx.transformation.infer_shapes import InferShapes
    from qonnx.util.cleanup import cleanup_model

    model = (
        cleanup_model(ModelWrapper(str(path)))
        .transform(ChangeBatchSize(len(x)))
        .transform(InferShapes())
    )
    return partial(_rate, len(x), partial(execute_onnx, model, {model.graph.input[0].name: x}))


def _command(arguments: list[str], **env: str) -> float:
    command = [
        sys.executable,
        "-c",
        "from popcheck.scripts.cli import main; exit(main())",
        *arguments,
    ]
    run = partial(subprocess.run, command, check=True, capture_output=True, env=os.environ | env)
    return 1 / _rate(1, run)
