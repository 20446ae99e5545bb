"""Each job at a usual size and at ten times it. Every figure is one run, on random networks."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import psutil
import torch

import popcheck
from popcheck.model import nn
from popcheck.model.datatypes import BINARY, BIPOLAR
from popcheck.model.io.files import OutFolder
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network
from popcheck.model.synthetic import random_matvec
from popcheck.scripts.reports.outputs import publish
from popcheck.tb.random_graphs.builder import Chain

Work = Callable[[], Any]
_RNG = np.random.default_rng


def _graph(scale: int, folder: Path) -> Path:
    """Two-bit convolutions on 400 pixels and a dense layer, in 0.4 million weights."""
    rng, side = _RNG(0), round(20 * scale**0.5)
    chain = Chain(np.zeros((1, 3, side, side))).then("Quant", 1, 0, 4, signed=1, narrow=0)
    for given, channels in pairwise([3, 24, 24]):
        chain.then("Conv", BIPOLAR.random(rng, (channels, given, 3, 3)), pads=[1] * 4)
        chain.then("BatchNormalization", *rng.normal(size=(3, channels)), np.full(channels, 40))
        chain.then("Quant", 0.5, 0, 2, signed=0, narrow=0)
    chain.then("Flatten").then("MatMul", BIPOLAR.random(rng, (chain.values.size, 43)))
    onnx.save(chain.model(), folder / "net.onnx")
    return folder / "net.onnx"


def _matrices(scale: int, width: int = 300) -> Network:
    rng, width = _RNG(0), round(width * scale**0.5)
    return Network(tuple(random_matvec(rng, rows, width) for rows in (width, width, 12)))


def _tables(scale: int, neurons: int = 600) -> Network:
    rng, layers = _RNG(0), []
    for given, count in pairwise(size * scale for size in (neurons // 2, neurons, neurons // 2)):
        wiring, entries = rng.integers(given, size=(count, 5)), BINARY.random(rng, (count, 32))
        layers.append(Lut(wiring, entries, given, BINARY, BINARY))
    return Network((*layers, GroupSum(10, count // 10, BINARY)))


def _conversion(scale: int, _: Path) -> Work:
    first, second = nn.BinaryDense(500, 400 * scale), nn.DotLut(400 * scale, 1500 * scale)
    return partial(nn.convert, torch.nn.Sequential(nn.Thermometer(500, [0]), first, second))


def _training(scale: int, folder: Path) -> Work:
    x = _RNG(0).random((4000 * scale, 90), np.float32)
    hidden = {"kind": "table", "neurons": 300, "wiring": "learned"}
    layers = [{"kind": "thermometer", "bits": 3}, hidden, {"kind": "count"}]
    config, data = {"layers": layers, "train": {"epochs": 10}}, (x, x[:, :5].argmax(axis=1))
    return partial(popcheck.train, config, data, out=folder, progress=False)


def _table(scale: int, folder: Path) -> Work:
    np.savetxt(folder / "x.csv", _RNG(0).integers(256, size=(3000 * scale, 300)), "%d", ";")
    return partial(popcheck.load_data, folder / "x.csv")


def _frames(scale: int) -> Work:
    x = BIPOLAR.random(_RNG(0), (20_000 * scale, 300))
    popcheck.verify(_matrices(1), x[:1])  # builds it
    return partial(popcheck.verify, _matrices(1), x)


def _reports(scale: int, folder: Path) -> Work:
    report, scores = popcheck.verify(_matrices(1)), _RNG(0).integers(300, size=(50_000 * scale, 12))
    labels = scores.argmax(axis=1)
    report = replace(report, scores=scores, labels=labels, truth=labels[::-1])
    return partial(publish, report, OutFolder(folder))


def _verify(model: object) -> Work:
    # A name that has never been built keeps the design out of the cache.
    return partial(popcheck.verify, model, top=f"top{os.urandom(8).hex()}")


def _synth(network: Network, out: Path) -> Work:
    return partial(popcheck.synth, network, target="xc7", target_cycles=64, verify=False, out=out)


_JOBS: dict[str, Callable[[int, Path], Work]] = {
    "read a CSV of 3,000 rows": _table,
    "import a CNN on 400 pixels": lambda n, at: partial(popcheck.load_model, _graph(n, at)),
    "`build` it": lambda n, at: partial(popcheck.build, popcheck.load_model(_graph(n, at)), out=at),
    "`build` 900 tables": lambda n, at: partial(popcheck.build, _tables(n), out=at),
    "convert 200,000 weights and 1,500 tables": _conversion,
    "`train` on 4,000 frames": _training,
    "`verify` 20,000 frames, built": lambda n, _: _frames(n),
    "`verify` 180,000 weights, not built": lambda n, _: _verify(_matrices(n)),
    "`verify` 900 tables, not built": lambda n, _: _verify(_tables(n)),
    "`verify` the CNN, not built": lambda n, at: _verify(_graph(n, at)),
    "`synth --no-verify` 7,000 weights": lambda n, at: _synth(_matrices(n, 56), at),
    "`synth --no-verify` 300 tables": lambda n, at: _synth(_tables(n, 200), at),
    "write the reports on 50,000 frames": _reports,
}


def _seconds(job: Callable[[int, Path], Work], scale: int) -> float:
    with tempfile.TemporaryDirectory(prefix="popcheck-") as name:
        work, started = job(scale, Path(name)), time.perf_counter()
        result, seconds = work(), time.perf_counter() - started
    assert getattr(result, "passed", True), result
    return seconds


def _simulator_megabytes(scale: int) -> float:
    """The most that one simulator holds, without the files of inputs and outputs that it maps."""
    most, work = 0, _frames(scale)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            time.sleep(0.02)
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    if any(word.startswith("+popcheck_job") for word in child.cmdline()):
                        memory = child.memory_info()
                        most = max(most, memory.rss - memory.shared)
    assert running.result()
    return most / 1e6


def growth_rows() -> Iterator[str]:
    yield "\n| Job | Usual size | Ten times it | Ratio |\n|---|---|---|---|"
    for name, job in _JOBS.items():
        usual, large = _seconds(job, 1), _seconds(job, 10)
        yield f"| {name} | {usual:.2f} s | {large:.2f} s | {large / usual:.1f} |"
    usual, large = _simulator_megabytes(1), _simulator_megabytes(10)
    sizes = f"{usual:.0f} MB | {large:.0f} MB | {large / usual:.1f}"
    yield f"| a simulator's memory on 20,000 frames | {sizes} |"
