"""What the importer knows of one of the source's tensors, and what it has made so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import lcm

import numpy as np

from popcheck.model.builder import Builder
from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.importers.qonnx.exact import Terms, Units
from popcheck.model.importers.qonnx.nodes import OnnxNode
from popcheck.model.importers.qonnx.operators import falling, fitted, period_of
from popcheck.model.importers.qonnx.sums import Grid
from popcheck.model.layers.base import Layer
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.window import Window
from popcheck.model.nodes import INPUT


@dataclass(frozen=True, eq=False)
class Tap:
    """A node's output, and where to find it in `Network.activations`."""

    layer: str  # the layer that decides it, or "input"
    tensor: str
    order: Ints
    steps: Sequence[Step] = ()  # for a quantizer: turn the tensor into its output
    units: Units | None = None  # for a product
    terms: Sequence[Terms] = ()  # for a sum of tensors


@dataclass(eq=False)
class Made:
    """What all branches add to."""

    graph: Builder = field(default_factory=Builder)
    taps: dict[OnnxNode, Tap] = field(default_factory=dict)


@dataclass(eq=False)
class Tensor:
    """The integers that the hardware has, and the float steps that would make them the source's.

    Each branch works on a copy, so no field is ever changed in place.
    """

    made: Made
    order: Ints
    channels: int
    pending: Sequence[Step]
    name: str = INPUT  # of the integers
    dtype: DataType | None = None  # None until the input has been quantized
    raw: bool = True  # whether the values still await a quantizer
    shared: bool = False  # whether another branch reads the same integers
    # Pooling waits for that quantizer, so that it works on few bits. Each has its place in
    # `pending`.
    pools: Sequence[tuple[Window, int]] = ()
    pad_value: Array | None = None  # from a Pad until its window: one, or one a channel

    def add(self, layer: Layer, *inputs: str) -> None:
        """Go on from the output of `layer`, which reads these integers unless `inputs` say."""
        self.name = self.made.graph.add(layer, *inputs or [self.name])
        self.dtype, self.shared = layer.out_type, False

    def add_pool(self, window: Window, steps: Sequence[Step], fill: Ints | None = None) -> None:
        """Pool the integers. `steps` lie between them and the values that the source pools."""
        assert self.dtype
        minimum = falling(steps, window.shape[2])
        neutral = np.where(minimum, self.dtype.hi, self.dtype.lo)
        self.add(replace(window, in_type=self.dtype, fill=neutral if fill is None else fill))
        self.add(Pool(window.taps, window.shape[2], self.dtype, minimum, window.origin))

    def pool_sums(self) -> None:
        """Pool before the thresholds after all."""
        if not self.dtype:
            raise InputError("differs from pixel to pixel after pooling; quantize before pooling")
        for window, place in self.pools:
            self.add_pool(window, self.pending[:place])
        self.pools = ()

    def grid(self, channels: int = 1) -> Grid:
        """With an entry for each of `channels`, or more."""
        assert self.dtype
        period = lcm(channels, period_of(self.pending))
        return Grid.of(fitted(self.pending, period), self.dtype, period)
