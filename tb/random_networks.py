"""Seeded integer networks with every kind of layer, at awkward sizes and random foldings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, DataType
from popcheck.model.layers import Argmax, GroupSum, Layer, Lut, MatVec, Pool, Threshold, Window
from popcheck.model.network import Network
from popcheck.model.synthetic import random_matvec
from popcheck.rtl.generate.design import Options
from popcheck.rtl.generate.folding import MAX_PIPELINE, Fold, matrices

T = TypeVar("T")
_TYPES = (
    *[BIPOLAR] * 5,
    BINARY,
    TERNARY,
    *(DataType.of(bits, signed) for bits in (2, 3) for signed in (False, True)),
)
_WIDE_TYPES = (*_TYPES, DataType.of(8), DataType.of(8, signed=True), DataType.of(1, signed=True))


def random_network(seed: int) -> tuple[Network, Options]:
    """Perhaps a convolution and pooling, then dense layers, perhaps LUT layers and an argmax."""
    maker = _Maker(np.random.default_rng(seed))
    network = maker.network()
    folds = {index: maker.fold(layer) for index, layer in matrices(network).items()}
    options = Options(
        folds=folds,
        register_every=maker.between(1, 2),
        port_bits=maker.pick([None, None, None, 32]),
        primitives=maker.pick([None, None, None, "xilinx", "ice40"]),
    )
    return network, options


class _Maker:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.layers: list[Layer] = []
        self.dtype = self.pick((*_WIDE_TYPES, DataType.of(16, signed=True)))

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def between(self, lo: int, hi: int) -> int:
        return int(self.rng.integers(lo, hi + 1))

    def maybe(self, chance: float = 0.5) -> bool:
        return self.rng.random() < chance

    def add(self, layer: Layer) -> None:
        self.layers.append(layer)
        self.dtype = layer.out_type

    def network(self) -> Network:
        size = inputs = self.between(1, 50)
        if self.maybe():
            shape = (self.between(1, 6), self.between(2, 7), self.between(1, 4))
            inputs = int(np.prod(shape))
            for _ in range(self.between(1, 2)):
                shape = self.convolve(shape) if self.maybe(0.6) else self.pool(shape)
            size = int(np.prod(shape))
        for _ in range(self.between(0 if self.layers else 1, 2)):
            size = self.multiply(size, self.between(1, 24))
        if self.maybe(0.4):
            for _ in range(self.between(1, 2)):
                size = self.look_up(size)
            if self.dtype.lo >= 0 and self.maybe():
                groups = self.pick([n for n in (1, 2, 3) if size % n == 0])
                self.add(GroupSum(groups, size // groups, self.dtype))
                size = groups
        if self.maybe(0.3):
            self.add(Argmax(size, self.dtype))
        return Network(tuple(self.layers), (inputs,))

    def window(self, shape: tuple[int, int, int]) -> Window:
        top, left, bottom, right = (self.pick([0, 0, 1, 2]) for _ in range(4))
        room = (shape[0] + top + bottom, shape[1] + left + right)
        dilation = (self.between(1, 2), self.between(1, 2))
        ky, kx = (self.between(1, min(3, (room[i] - 1) // dilation[i] + 1)) for i in (0, 1))
        fill = (
            self.dtype.random(self.rng, (shape[2],)) if self.maybe(0.3) else self.pick([0, 0, -1])
        )
        stride = (self.between(1, 3), self.between(1, 2))
        window = Window(
            shape, (ky, kx), self.dtype, stride, dilation, (top, left, bottom, right), fill
        )
        self.add(window)
        return window

    def convolve(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        window = self.window(shape)
        return *window.out_shape, self.multiply(window.taps * shape[2], self.between(1, 6))

    def pool(self, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        window = self.window(shape)
        self.add(Pool(window.taps, shape[2], self.dtype, self.rng.random(shape[2]) < 0.3))
        return *window.out_shape, shape[2]

    def multiply(self, columns: int, rows: int) -> int:
        bipolar = self.dtype == BIPOLAR and self.maybe(0.7)
        weights = BIPOLAR if bipolar else self.pick(_WIDE_TYPES)
        layer = random_matvec(self.rng, rows, columns, weights, self.dtype, self.pick(_TYPES))
        assert layer.threshold
        threshold: Threshold = replace(layer.threshold, descending=self.rng.random(rows) < 0.1)
        if self.maybe(0.75):
            self.add(replace(layer, threshold=threshold))
        else:
            self.add(replace(layer, threshold=None))
            if self.dtype.bits > 8 or self.maybe():
                self.add(threshold)
        return rows

    def look_up(self, size: int) -> int:
        neurons, bits, out_type = self.between(1, 45), self.between(1, 8), self.pick(_TYPES[4:])
        in_ram = self.maybe(0.25)
        wiring = self.rng.integers(size * self.dtype.bits, size=(3 if in_ram else neurons, bits))
        tables = out_type.random(self.rng, (neurons, 2**bits))
        wiring = np.resize(wiring, (neurons, bits))
        self.add(Lut(wiring, tables, size, self.dtype, out_type, memory_width=9 * in_ram))
        return neurons

    def fold(self, layer: MatVec) -> Fold:
        pe, simd = (
            self.pick([1, n, self.between(1, n), self.between(1, n)]) for n in layer.weights.shape
        )
        return Fold(
            min(pe, 8), min(simd, 48), self.maybe(0.2), self.pick([0, *range(MAX_PIPELINE + 1)])
        )
