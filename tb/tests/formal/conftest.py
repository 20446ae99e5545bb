"""Small built folders to edit and to prove."""

import numpy as np
import pytest

import popcheck
from popcheck import DataType, Network
from popcheck.model.datatypes import BINARY, BIPOLAR
from popcheck.model.layers import Add, GroupSum, Lut, Pool, Requantize, Window
from popcheck.model.synthetic import random_matvec
from popcheck.scripts.regression.pool import WorkerPool

UINT2, INT3, INT8 = DataType.of(2), DataType.of(3, True), DataType.of(8, True)


def folded(*folds):
    return {
        "folding": {f"MVAU_{n}": {"PE": pe, "SIMD": simd} for n, (pe, simd) in enumerate(folds)}
    }


def binary(rng):
    """Its layers are joined by a converter and a FIFO."""
    layers = random_matvec(rng, 12, 80), random_matvec(rng, 2, 12, out_type=None)
    return Network(layers), folded((4, 40), (1, 2))


def tables(rng):
    def layer(inputs, neurons):
        wiring = rng.permutation(neurons * 4).reshape(neurons, 4) % inputs
        return Lut(wiring, rng.integers(2, size=(neurons, 16)), inputs, BINARY, BINARY)

    return Network((layer(48, 48), layer(48, 12), GroupSum(3, 4, BINARY))), {"argmax": True}


def wide(rng):
    sums = random_matvec(rng, 6, 10, INT3, INT8, None)
    steps = Requantize(rng.integers(3, 9, 6), np.arange(6), 6, (-128, 127), sums.out_type, INT8)
    return Network((sums, steps)), folded((3, 5))


def residual(rng):
    """A convolution beside a path that skips it, then a pool and a dense layer."""
    window = Window((4, 4, 2), (3, 3), UINT2, padding=(1, 1, 1, 1))
    convolution = random_matvec(rng, 2, 18, INT3, UINT2, UINT2)
    add = Add(np.ones((2, 2), int), (UINT2, UINT2))
    pool = Window((4, 4, 2), (2, 2), add.out_type, stride=(2, 2)), Pool(4, 2, add.out_type)
    layers = window, convolution, add, *pool, random_matvec(rng, 3, 8, BIPOLAR, add.out_type, None)
    reads = [("input",), ("layer0",), ("layer1", "input"), ("layer2",), ("layer3",), ("layer4",)]
    return Network(layers, reads=reads), {"target_cycles": 300}


class Built:
    def __init__(self, path, name, **options):
        self.network, usual = globals()[name](np.random.default_rng(0))
        self.path, self.out = path / "rtl", path / "out"
        self.design = popcheck.build(self.network, out=self.path, **(options or usual)).design

    def edit(self, module, *pairs):
        """Each pair is old text and new, in which @@ stands for the old."""
        path = self.path / (module if "." in module else f"popcheck_{module}.sv")
        text = path.read_text()
        for old, new in zip(pairs[::2], pairs[1::2], strict=True):
            assert old in text, f"{path.name} lacks {old}"
            text = text.replace(old, new.replace("@@", old), 1)
        path.write_text(text)
        return self

    def prove(self, timeout=15, **options):
        return popcheck.prove(self.network, rtl=self.path, out=self.out, timeout=timeout, **options)


@pytest.fixture
def built(tmp_path, in_process):
    return lambda name, **options: Built(tmp_path, name, **options)


@pytest.fixture
def in_process(request, monkeypatch):
    """Starting a worker takes longer than these proofs do."""
    if "workers" not in request.fixturenames:
        monkeypatch.setattr(WorkerPool, "call", lambda _, task, timeout: task())
        monkeypatch.setattr(WorkerPool, "map", lambda _, do, items, unit: list(map(do, items)))


@pytest.fixture
def workers():
    """Ask for this to get the processes that users do."""
