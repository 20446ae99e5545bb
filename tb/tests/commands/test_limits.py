"""Past a limit, popcheck refuses at once: within a cap on memory and on processor time."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import popcheck
from popcheck import Network
from popcheck.model.datatypes import BIPOLAR
from popcheck.model.layers.window import Window
from popcheck.model.synthetic import named_matvec
from popcheck.tb.random_graphs.builder import Chain

MEMORY, SECONDS = 2**30, 30
MAIN = "from popcheck.scripts.cli import main; exit(main())"


def huge_file(name):
    with Path(name).open("wb") as file:
        file.truncate(2**33 + 1)  # sparse, so it takes no room


def huge_map():
    popcheck.save_network(Network((Window((3, 3, 1), (1, 1), BIPOLAR),)), "small.npz")
    arrays = dict(np.load("small.npz"))
    text = arrays["popcheck"].tobytes().replace(b"[3, 3, 1]", b"[300000, 300000, 1]")
    np.savez("map.npz", **arrays | {"popcheck": np.frombuffer(text, np.uint8)})


def tables(**changes):
    arrays = {"n_layers": 1, "l0_in_width": 2, "l0_out_bits": 1, "l0_conn": [[0]]}
    np.savez("tables.npz", **arrays | {"l0_table": [[0, 1]]} | changes)


def huge_constant():
    graph = Chain(np.ones((1, 2))).then("MatMul", [[1], [2]]).model()
    shape = onnx.numpy_helper.from_array(np.array([10**6, 10**6]), "shape")
    weights = graph.graph.initializer.pop()
    graph.graph.initializer.append(shape)
    graph.graph.node.insert(0, onnx.helper.make_node("ConstantOfShape", ["shape"], [weights.name]))
    onnx.save(graph, "net.onnx")


def training(bits=1, **layer):
    np.savez("data.npz", x=np.eye(20), y=np.arange(20) % 2)
    layers = [{"kind": "thermometer", "bits": bits}, layer, {"kind": "count"}]
    Path("train.json").write_text(json.dumps({"layers": layers}))


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


TRAIN = "train train.json --data data.npz"
slow = pytest.mark.slow
CASES = [
    ("mvtu 100000 100000", None, "weights"),
    ("mvtu 8192 8192 --pe 4096", None, "PEs"),
    ("mvtu 8192 8192 --pe 1024 --simd 1024", None, "lanes"),
    ("mvtu 4 4 --output-type INT40", None, "output bits"),
    ("mvtu 4 4 --weight-type INT40 --input-type INT40", None, "bits in a value"),
    ("verify map.npz", huge_map, "values"),
    ("verify big.npz", lambda: huge_file("big.npz"), "bytes"),
    ("verify net.npz --data big.csv", lambda: huge_file("big.csv"), "bytes"),
    ("build tables.npz", lambda: tables(l0_conn=[[0] * 40]), "address bits"),
    ("build tables.npz", lambda: tables(l0_in_width=2**30), "inputs"),
    ("build tables.npz", lambda: tables(l0_in_width=2**25), "input bits"),
    ("verify net.onnx", huge_constant, "values"),
    pytest.param(TRAIN, lambda: training(kind="dense", neurons=10**9), "weights", marks=slow),
    pytest.param(TRAIN, lambda: training(kind="dot", neurons=10**9), "table bits", marks=slow),
    pytest.param(TRAIN, lambda: training(2**40, kind="dot", neurons=2), "values", marks=slow),
    pytest.param(
        TRAIN, lambda: training(kind="dot", neurons=2, fan_in=2**40), "input bits", marks=slow
    ),
]


@pytest.mark.parametrize(("command", "prepare", "what"), CASES)
def test_a_size_past_a_limit_is_refused_within_the_caps(
    tmp_path, monkeypatch, command, prepare, what
):
    monkeypatch.chdir(tmp_path)
    popcheck.save_network(Network((named_matvec(0, 2, 2),)), "net.npz")
    if prepare:
        prepare()
    ran = subprocess.run(
        [sys.executable, "-c", MAIN, *command.split()],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        preexec_fn=capped,
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, f" {what} is past the limit" in ran.stderr) == (2, True), ran.stderr
