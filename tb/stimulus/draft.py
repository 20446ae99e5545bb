"""A random network in the making. Each kind of layer adds an example of itself to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TypeVar

import numpy as np

from popcheck.model.builder import Builder
from popcheck.model.datatypes import BINARY, BIPOLAR, TERNARY, DataType, Ints
from popcheck.model.layers.base import Layer
from popcheck.model.nodes import INPUT, NO_HINTS, Hints

T = TypeVar("T")
NARROW_TYPES = (
    *(BIPOLAR, BIPOLAR, BIPOLAR, BIPOLAR, BINARY, TERNARY),
    *(DataType.of(bits, signed) for bits in (2, 3) for signed in (False, True)),
)
TYPES = (*NARROW_TYPES, DataType.of(8), DataType.of(8, True), DataType.of(1, True))
_FRAMES, _MOST_NESTING = 32, 2


@dataclass(frozen=True, eq=False)
class Tip:
    """A tensor, as a map whose pixels are the next layer's rows."""

    name: str
    dtype: DataType
    shape: tuple[int, int, int]  # height, width, channels
    rows: Ints  # some that it really takes

    @property
    def channels(self) -> int:
        return self.shape[2]


class Draft:
    """`example` adds one of the kinds named, or of any kind. A kind may decline."""

    def __init__(self, rng: np.random.Generator, example: Callable[..., None]) -> None:
        self.rng, self.graph, self._example = rng, Builder(), example
        dtype, shape = self.pick((*TYPES, DataType.of(16, True))), (1, 1, self.between(1, 50))
        if self.maybe():
            shape = (self.between(1, 6), self.between(2, 7), self.between(1, 4))
        rows = dtype.random(rng, (_FRAMES * shape[0] * shape[1], shape[2]))
        self.input = self.tip = Tip(INPUT, dtype, shape, rows)
        self.nesting = 0  # inside a branch, a map must keep its height and width

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def between(self, lo: int, hi: int) -> int:
        return int(self.rng.integers(lo, hi + 1))

    def maybe(self, chance: float = 0.5) -> bool:
        return self.rng.random() < chance

    def add(
        self,
        layer: Layer,
        *inputs: Tip,
        pixels: tuple[int, int] | None = None,
        hints: Hints = NO_HINTS,
    ) -> None:
        """Go on with `layer`, which reads `inputs` or else the tip, and gives `pixels`."""
        inputs = inputs or (self.tip,)
        pairs = zip(inputs, layer.operands, strict=True)
        values = layer(*(tip.rows.reshape(-1, length) for tip, (length, _) in pairs))
        height, width = pixels or inputs[0].shape[:2]
        rows = values.reshape(_FRAMES * height * width, -1)
        name = self.graph.add(layer, *(tip.name for tip in inputs), hints=hints)
        self.tip = Tip(name, layer.out_type, (height, width, rows.shape[1]), rows)

    def example(self, *kinds: type[Layer]) -> None:
        self._example(self, *kinds)

    def flatten(self) -> None:
        shape = (1, 1, prod(self.tip.shape))
        self.tip = replace(self.tip, shape=shape, rows=self.tip.rows.reshape(_FRAMES, -1))

    def branches(self, count: int) -> list[Tip]:
        """The ends of that many paths from the tip, or none if the nesting is too deep."""
        start, ends = self.tip, []
        if self.nesting == _MOST_NESTING or len(self.graph.layers) > 8:
            return []
        self.nesting += 1
        for number in range(count):
            self.tip = start
            for _ in range(self.pick([0, 0, 1] if number else [0, 1, 1, 1, 2, 2])):
                self.example()
            ends.append(self.tip)
        self.nesting -= 1
        return [ends[at] for at in self.rng.permutation(count)]
