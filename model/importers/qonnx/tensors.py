"""What the importer knows of one of the source's tensors, and what it has made so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import lcm
from typing import NoReturn

import numpy as np

from popcheck.model import limits
from popcheck.model.builder import Builder
from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Line, Step, run_steps
from popcheck.model.importers.qonnx import layout
from popcheck.model.importers.qonnx.exact import SLACK, Terms, Units
from popcheck.model.importers.qonnx.grid import Grid
from popcheck.model.importers.qonnx.nodes import OnnxNode
from popcheck.model.importers.qonnx.obstacles import EarlierNodeError
from popcheck.model.importers.qonnx.periods import (
    falling,
    fit,
    fitted,
    period_of,
    placed,
    repeat_every,
    turns,
)
from popcheck.model.layers.base import Layer
from popcheck.model.layers.gather import Gather
from popcheck.model.layers.pool import Pool
from popcheck.model.layers.requantize import Requantize
from popcheck.model.layers.window import Window
from popcheck.model.nodes import INPUT

HOST_BITS = 24  # of an input quantizer: all that float32 tells apart


@dataclass(frozen=True, eq=False)
class Tap:
    """A node's output, and where to find it in `Network.activations`."""

    layer: str  # the layer that decides it, or "input"
    tensor: str
    order: Ints
    steps: Sequence[Step] = ()  # for a quantizer: turn the tensor into its output
    units: Units | None = None  # for a product
    terms: Sequence[Terms] = ()  # for a sum of tensors, or over pixels


@dataclass(eq=False)
class Made:
    """What all branches add to."""

    graph: Builder = field(default_factory=Builder)
    taps: dict[OnnxNode, Tap] = field(default_factory=dict)
    head: list[Step] = field(default_factory=list)
    in_size: int = 0  # of what `head` gives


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
    pools: Sequence[tuple[OnnxNode, Window, int]] = ()
    pad_value: Array | None = None  # from a Pad until its window: one, or one a channel
    # The nodes that `pending` comes from, each with the number of steps before its own.
    causes: Sequence[tuple[OnnxNode, int]] = ()

    def then(self, node: OnnxNode, steps: Sequence[Step]) -> None:
        """Leave a node's steps for later. Padding that is already there goes through them too."""
        self.causes = [*self.causes, (node, len(self.pending))]
        self.pending = [*self.pending, *steps]
        if self.pad_value is not None:
            values = np.resize(self.pad_value, (1, self.channels))
            self.pad_value = run_steps(fitted(steps, self.channels), values)[0]

    def restart(self, node: OnnxNode, steps: Sequence[Step], raw: bool) -> None:
        """New integers, which `steps` turn into the node's output."""
        self.pending, self.causes, self.pools, self.raw = steps, [(node, 0)], (), raw

    def spread(self, constant: Array) -> Array:
        """A constant that broadcasts against a frame of the source's, as a step's operand."""
        if constant.size == 1:
            return constant.reshape(1)
        if self.pad_value is not None and constant.size > self.channels:
            raise InputError("differs from pixel to pixel after a Pad; move the Pad after it")
        flat = layout.to_hardware(np.broadcast_to(constant, (1, *self.order.shape)), self.order)[0]
        for period in (1, self.channels):
            if (operand := repeat_every(flat, period)) is not None:
                return operand
        return np.asarray(flat)

    def add(self, layer: Layer, *inputs: str) -> None:
        """Go on from the output of `layer`, which reads these integers unless `inputs` say."""
        self.name = self.made.graph.add(layer, *inputs or [self.name])
        self.dtype, self.shared = layer.out_type, False

    def add_pool(
        self, node: OnnxNode, window: Window, steps: Sequence[Step], fill: Ints | None = None
    ) -> None:
        """Pool the integers. `steps` lie between them and the values that the source pools."""
        assert self.dtype
        if turns(steps):
            raise InputError("pools after a function that falls and rises; quantize before pooling")
        minimum = falling(steps, window.shape[2])
        neutral = np.where(minimum, self.dtype.hi, self.dtype.lo)
        if node.op == "MaxPool":  # any other takes its taps as they come
            self.add(replace(window, in_type=self.dtype, fill=neutral if fill is None else fill))
        self.add(Pool(window.taps, window.shape[2], self.dtype, minimum, node.name))

    def pool_sums(self) -> None:
        """Pool before the thresholds after all."""
        if self.pools and not self.dtype:
            raise InputError("differs from pixel to pixel after pooling; quantize before pooling")
        for node, window, place in self.pools:
            self.add_pool(node, window, self.pending[:place])
        self.pools = ()

    def gather(self, node: OnnxNode, positions: Ints, order: Ints, channels: int) -> None:
        """Go on with the values at `positions` of the hardware's frame, in a new `order`."""
        self.pool_sums()
        size, real = int(self.order.max()) + 1, order >= 0
        taken = positions[real][order[real].argsort()]
        self.order, self.channels = order, channels
        if np.array_equal(taken, np.arange(size)):
            return
        if self.dtype:
            self.add(Gather(*layout.in_rows(taken, size), self.dtype, node.name))
        elif self.shared:
            raise InputError("moves the input's float values on one branch; quantize them first")
        else:
            self.made.head.append(Step("take", taken))
            self.made.in_size = len(taken)
        steps = placed(self.pending, taken)
        self.pending = fit(steps, channels) or steps

    def arrange(self, node: OnnxNode, order: Ints, channels: int) -> None:
        """Bring the values into an order that `node` can take."""
        if not np.array_equal(order, self.order):
            self.gather(node, self.order, order, channels)

    def grid(self, node: OnnxNode, channels: int = 1) -> Grid:
        """For `node` to take, with an entry for each of `channels`, or more."""
        if not self.dtype:
            self.blame(lambda steps: False, node, "")
        self.pool_sums()
        found = self.grid_of(self.pending, channels)
        if not found and self._clip(node):
            found = self.grid_of(self.pending, channels)
        if not found:
            self.blame(lambda steps: bool(self.grid_of(steps)), node, "")
        return found

    def grid_of(self, steps: Sequence[Step], channels: int = 1) -> Grid | None:
        assert self.dtype
        period = lcm(channels, period_of(steps))
        return Grid.of(fitted(steps, period), self.dtype, period, self.raw)

    def blame(
        self, holds: Callable[[Sequence[Step]], bool], node: OnnxNode, cause: str
    ) -> NoReturn:
        """Refuse the last node before whose steps all was well for `node`."""
        culprits = (each for each, at in reversed(self.causes) if holds(self.pending[:at]))
        wide = [each for each, at in self.causes if each.quantizes and (at or not self.dtype)]
        if wide and not cause:
            bits = limits.ACTIVATION_BITS if self.dtype else HOST_BITS
            raise EarlierNodeError(
                wide[-1], f"gives more than the {bits} bits that a layer can take; use fewer"
            )
        culprit = next(culprits, node)
        cause = cause or "gives values that are not evenly spaced"
        if culprit is node:
            raise InputError(f"its input {cause}; put a quantizer with one scale right before it")
        raise EarlierNodeError(
            culprit,
            f"{cause}, so {node} cannot add them as integers; put a quantizer with one scale "
            "between the two",
        )

    def _clip(self, node: OnnxNode) -> bool:
        """Do a ReLU or a clip in hardware, if its ends are among the evenly spaced values."""
        assert self.dtype
        ops, period = (
            [step.op for step in self.pending],
            lcm(self.channels, period_of(self.pending)),
        )
        start = end = next((at for at, op in enumerate(ops) if op in ("max", "min")), len(ops))
        while end < len(ops) and ops[end] in ("max", "min"):
            end += 1
        steps = fitted(self.pending, period)
        grid = Grid.of_line(Line.of(steps[:start], period))
        alone = start < end and Line.of(steps[end:], period) and not self.dtype.bipolar
        if not alone or not grid or np.any(grid.zero % 1):
            return False
        sign, size = np.sign(grid.scale), np.abs(grid.scale)
        reached = sign * (np.array([[self.dtype.lo], [self.dtype.hi]]) - grid.zero)
        ends = (
            run_steps(steps[start:end], np.array([[reached.min()], [reached.max()]]) * size) / size
        )
        whole = np.rint(ends[:, :1])
        if np.any(np.abs(ends - whole) > SLACK * np.abs(whole)) or whole[0] == whole[1]:
            return False
        out = DataType(*whole.ravel())
        origin = next((each for each, at in reversed(self.causes) if at <= start), node).name
        self.add(
            Requantize(sign, -sign * grid.zero, 0, (out.lo, out.hi), self.dtype, out, None, origin)
        )
        first = [Step("float64"), Step("mul", size), Step("float32")]
        self.causes = [(each, at - end + len(first)) for each, at in self.causes if at >= end]
        self.pending = [*first, *steps[end:]]
        return True
