"""Random blocks in which the data forks and meets again: by `Add`, `Sub` or `Concat`."""

import numpy as np

from popcheck.tb.random_graphs.chains import ROUNDING_MODES
from popcheck.tb.random_graphs.maps import RandomMaps

_MOST_JOINS, _MOST_NESTING = 3, 2


class RandomBranches(RandomMaps):
    def __init__(self, rng: np.random.Generator, branched: bool) -> None:
        super().__init__(rng)
        self._branched, self._nesting, self.joins = branched, 0, 0

    def maybe_branch(self, probability: float) -> None:
        """A block that takes a quantized tensor and gives one, of the same height and width."""
        if not self._branched or self.joins >= _MOST_JOINS or self._nesting == _MOST_NESTING:
            return
        if self.chance(probability):
            self.joins, self._nesting = self.joins + 1, self._nesting + 1
            self.pick([self._add, self._concatenate])()
            self._nesting -= 1

    def _product(self, rows: int) -> None:
        if self.values.ndim == 2:
            self.dense(rows)
        else:
            kernel = [self.pick([1, 2, 3]) for _ in self.values.shape[2:]]
            before = [self.pick(range(size)) for size in kernel]
            pads = before + [size - 1 - pad for size, pad in zip(kernel, before, strict=True)]
            weights = self.weights((rows, self.values.shape[1], *kernel))
            self.then("Conv", weights, *self.bias(rows), kernel_shape=kernel, pads=pads)
        if self.chance(0.5):
            self.normalize()

    def _path(self, start: str, layers: int, rows: int) -> None:
        """That many products from `start`. The last has `rows`, and awaits its quantizer."""
        self.move_to(start)
        for _ in range(layers - 1):
            self._product(self.pick([1, 2, 3, 4]))
            self.quantize(self.pick([1, 2, 4]))
            self.maybe_branch(0.4)
        if layers:
            self._product(rows)

    def _on_scale(self, scale: float) -> str:
        bits, rounding = self.pick([2, 3, 4, 6]), self.pick(ROUNDING_MODES)
        if self.chance(0.1):
            return self.node("BipolarQuant", self.tip, scale)
        zero, how = self.pick([0, 0, 1]), {"signed": 1, "narrow": 0, "rounding_mode": rounding}
        return self.node("Quant", self.tip, scale, zero, bits, **how)

    def _add(self) -> None:
        start, rows, ends = self.tip, self.values.shape[1], []
        unit = float(self.scale(self.spread / 4))
        for layers, multiple in zip(
            self.pick([(1, 0), (2, 0), (0, 2), (2, 1)]),
            self.pick([(1, 1), (1, 1), (1, 2), (3, 1), (1, 4), (1, 1.37), (2.113, 1)]),
            strict=True,
        ):
            self._path(start, layers, rows)
            self.then("Mul", self.scale(4 * unit * multiple / self.spread))
            ends.append(self._on_scale(unit * multiple))
        self.move_to(self.node(self.pick(["Add", "Add", "Sub"]), *ends))
        if self.chance(0.7):
            if self.chance(0.5):
                self.then("Relu")
            self.quantize(self.pick([1, 2, 4]))

    def _concatenate(self) -> None:
        start, ends, scale = self.tip, [], float(self.scale(self.spread / 2))
        alike = self.chance(0.5)  # then a product can take them with no quantizer between
        for layers in self.pick([(1, 0), (0, 2), (1, 1), (1, 0, 2), (2, 1, 1)]):
            self._path(start, layers, self.pick([1, 2, 2, 3, 4]))
            if alike:
                self.then("Mul", self.scale(2 * scale / self.spread))
                self.move_to(self._on_scale(scale * self.pick([1, 1, 2])))
            elif self.chance(0.7):
                self.quantize(self.pick([1, 2, 4]))
            ends.append(self.tip)
        axis = self.pick([1, 1 - self.values.ndim]) if self.opset > 10 else 1
        self.move_to(self.node("Concat", *ends, axis=axis))
        if not alike:
            self.quantize(self.pick([1, 2, 4]))
