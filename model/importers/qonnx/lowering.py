"""Walk a graph's chain and turn it into integer layers.

The walk holds the integers that the hardware has at that point, and the `pending` float steps that
would turn them into the source's tensor. A quantizer turns those steps into thresholds, a product
absorbs them as scales, and any left at the end become the host's tail.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import lcm, prod

import numpy as np

from popcheck.model import limits
from popcheck.model.datatypes import BINARY, Array, DataType, Ints
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.host import Step, run_steps
from popcheck.model.importers.qonnx import inputs, layout, operators
from popcheck.model.importers.qonnx.endings import with_ending
from popcheck.model.importers.qonnx.exact import Units
from popcheck.model.importers.qonnx.executor import QUANTIZERS, refusing
from popcheck.model.importers.qonnx.graph import ELEMENTWISE, MOVES, SUMS, Graph, Node
from popcheck.model.importers.qonnx.operators import Quantizer, falling, fit, repeat_every
from popcheck.model.importers.qonnx.sums import Grid, integer_weights, sums_of
from popcheck.model.layers import Layer, MatVec, Pool, Threshold, Window
from popcheck.model.network import Network, layer_name
from popcheck.model.thresholds import find_thresholds, fuse


@dataclass(frozen=True, eq=False)
class Tap:
    """A node's output, and where to find it in `Network.activations`."""

    layer: str  # the layer that decides it, or "input"
    activation: int
    order: Ints
    steps: Sequence[Step] = ()  # turn the activation into the node's output, in hardware order
    units: Units | None = None  # for a product, whose `activation` is its input


@dataclass(frozen=True, eq=False)
class Lowered:
    graph: Graph
    network: Network
    taps: dict[Node, Tap]  # every product, and every quantizer whose integers the network has
    input_type: str | None


def lower(graph: Graph, x: Array | None, input_type: str | None) -> Lowered:
    if not any(node.op in SUMS | QUANTIZERS for node in graph.nodes):
        raise InputError("has no quantized layer; export it with Brevitas's export_qonnx or QKeras")
    for node in graph.nodes:
        # Float weights are the likelier fault, so they are named before the input's type is.
        if node.op in SUMS:
            with about(node):
                integer_weights(node)
            break
    walk = _Walk(graph)
    if _next_of(graph.nodes) not in QUANTIZERS:
        input_type = inputs.choose_type(input_type, graph.annotation, x)
        walk.take_integers(*inputs.parse_type(input_type))
    elif input_type:
        raise InputError("has an input quantizer, which fixes the type; leave out --input-type")
    for index, node in enumerate(graph.nodes):
        with about(node), refusing("is damaged"), np.errstate(over="ignore", invalid="ignore"):
            walk.visit(node, graph.nodes[index + 1 :])
    return Lowered(graph, with_ending(walk.finish(), graph), walk.taps, input_type or None)


def _next_of(nodes: Sequence[Node]) -> str | None:
    """The operator of the first quantizer or product."""
    return next((node.op for node in nodes if node.op in SUMS | QUANTIZERS), None)


def _fitted(steps: Sequence[Step], period: int) -> list[Step]:
    if (fitted := fit(steps, period)) is None:
        raise InputError("its input is scaled differently from pixel to pixel; scale by channel")
    return fitted


class _Walk:
    def __init__(self, graph: Graph) -> None:
        self.shape = graph.input_shape
        self.order, self.channels = layout.plan(self.shape, graph.nodes)
        self.head = _take(self.order.ravel().argsort())
        self.span: tuple[float, float] | None = None
        self.layers: list[Layer] = []
        self.taps: dict[Node, Tap] = {}
        self.dtype: DataType | None = None  # None until the input has been quantized
        self.pending = [Step("float32")]
        self.raw = True  # whether the values still await a quantizer
        # Pooling waits for that quantizer, so that it works on few bits. Each has its place
        # in `pending`.
        self.pools: list[tuple[Window, int]] = []
        self.pad_value: Array | None = None  # from a Pad until its window: one, or one a channel

    def take_integers(self, dtype: DataType, fraction: int) -> None:
        unit = operators.single(2.0**-fraction)
        self.head += operators.arithmetic("div", unit)
        self.pending += operators.arithmetic("mul", unit)
        self.span = (dtype.lo * 2.0**-fraction, dtype.hi * 2.0**-fraction)
        self.dtype, self.raw = dtype, False

    def visit(self, node: Node, following: Sequence[Node]) -> None:
        if self.pad_value is not None and node.op in ("Pad", "MatMul", "Gemm"):
            raise InputError("follows a Pad; pad right before a convolution or pooling")
        if node.op in MOVES:
            self.order = layout.move(node, self.order)
            if node.op == "Pad":
                self.pad_value = node.constant(2, node.attribute("value", 0)).reshape(1)
        elif node.op in ELEMENTWISE:
            steps = operators.elementwise(node, self._spread)
            self.pending += steps
            self._change_padding(steps)
        elif node.op in QUANTIZERS:
            self._quantize(node, following)
        elif node.op == "MaxPool":
            self._pool(node)
        else:
            self._multiply(node, following)

    def finish(self) -> Network:
        if self.pad_value is not None:
            raise InputError("ends in a Pad; remove it")
        if self.dtype:
            self._pool_sums()
        if not self.layers:
            raise InputError("has no layer to put in hardware; export the whole network")
        tail = _fitted(self.pending, self.order.size) + _take(self.order.ravel())
        return Network(
            tuple(self.layers),
            self.shape,
            tuple(self.head),
            tuple(tail),
            "above" if self.order.size == 1 else "argmax",
            input_range=self.span,
        )

    def _spread(self, constant: Array) -> Array:
        if constant.size == 1:
            return constant.reshape(1)
        if self.pad_value is not None and constant.size > self.channels:
            raise InputError("differs from pixel to pixel after a Pad; move the Pad after it")
        flat = layout.to_hardware(np.broadcast_to(constant, (1, *self.order.shape)), self.order)[0]
        for period in (1, self.channels):
            if (operand := repeat_every(flat, period)) is not None:
                return operand
        return np.asarray(flat)

    def _change_padding(self, steps: Sequence[Step]) -> None:
        """Padding that is already there goes through the same steps as the data."""
        if self.pad_value is not None:
            fitted = _fitted(steps, self.channels)
            values = run_steps(fitted, np.resize(self.pad_value, (1, self.channels)))
            self.pad_value = values[0]

    def _add(self, layer: Layer) -> None:
        self.layers.append(layer)
        self.dtype = layer.out_type

    def _quantize(self, node: Node, following: Sequence[Node]) -> None:
        found = operators.quantizer(node, self._spread)
        if found.dtype == BINARY and _next_of(following) in SUMS and _is_sign(found, following):
            found = operators.as_bipolar(found)
        self._change_padding(found.encode + found.decode)
        most = 2 ** (limits.THRESHOLD_BITS if self.dtype else inputs.INPUT_BITS) - 1
        # Thresholds can neither give very many levels nor take bipolar values. Such a quantizer
        # is one more float step before the next, or in the tail.
        if found.dtype.steps > most or (found.dtype.bipolar and _next_of(following) in QUANTIZERS):
            self.pending += found.encode + found.decode
            return
        steps = self.pending + found.encode
        if self.pools and fit(steps, self.pools[0][0].shape[2]) is None:
            self._pool_sums()
        last = self.layers[-1] if self.layers else None
        if not self.dtype:
            fitted = _fitted(steps, prod(self.shape))
            self.head += fitted
            self.span, self.dtype = inputs.input_span(fitted, found.dtype), found.dtype
        elif self.raw and isinstance(last, MatVec) and (per_row := fit(steps, last.out_len)):

            def activation(dot: Ints) -> Array:
                return run_steps(per_row, (dot + last.in_len) // 2 if last.xnor else dot)

            self.layers.pop()
            self._add(fuse(last, activation, found.dtype))
        else:
            self._add(self._threshold(steps, found.dtype, node.name))
        layer = layer_name(len(self.layers) - 1) if self.layers else "input"
        for window, place in self.pools:
            self._add_pool(window, steps[place:])
        self.pending, self.pools, self.raw = found.decode, [], False
        decode = _fitted(found.decode, int(self.order.max()) + 1)
        self.taps[node] = Tap(layer, len(self.layers), self.order, decode)

    def _threshold(self, steps: Sequence[Step], dtype: DataType, origin: str) -> Threshold:
        assert self.dtype
        channels = lcm(self.channels, *(step.operand.shape[-1] or 1 for step in steps))
        at_most(channels * dtype.steps, limits.LAYER_WEIGHTS, "thresholds", "scale by channel")
        activation = partial(run_steps, _fitted(steps, channels))
        return find_thresholds(activation, channels, self.dtype, dtype, origin)

    def _pool(self, node: Node) -> None:
        kernel = node.attribute("kernel_shape")
        window, pads_itself = layout.window(node, self.order, kernel, self.dtype or BINARY)
        self.channels = window.shape[2]
        self.pending = _fitted(self.pending, self.channels)
        if self.pad_value is not None:
            if self.raw or pads_itself:
                raise InputError("follows a Pad; use the pooling's own padding alone")
            fill = self._grid().integer_for(self.pad_value)
            self._add_pool(window, self.pending, np.resize(fill, self.channels))
        elif self.raw:
            self.pools.append((window, len(self.pending)))
        else:
            self._add_pool(window, self.pending)
        self.order, self.pad_value = layout.channel_fastest(node.shape), None

    def _add_pool(self, window: Window, steps: Sequence[Step], fill: Ints | None = None) -> None:
        """Pool the integers. `steps` lie between them and the values that the source pools."""
        assert self.dtype
        minimum = falling(steps, window.shape[2])
        neutral = np.where(minimum, self.dtype.hi, self.dtype.lo)
        self._add(replace(window, in_type=self.dtype, fill=neutral if fill is None else fill))
        self._add(Pool(window.taps, window.shape[2], self.dtype, minimum, window.origin))

    def _pool_sums(self) -> None:
        """Pool before the thresholds after all."""
        if not self.dtype:
            raise InputError("differs from pixel to pixel after pooling; quantize before pooling")
        for window, place in self.pools:
            self._add_pool(window, self.pending[:place])
        self.pools = []

    def _grid(self) -> Grid:
        assert self.dtype
        period = lcm(*(step.operand.shape[-1] or 1 for step in self.pending))
        return Grid.of(_fitted(self.pending, period), self.dtype, period)

    def _multiply(self, node: Node, following: Sequence[Node]) -> None:
        ints, scale = integer_weights(node)
        if self.raw:
            bits = limits.THRESHOLD_BITS if self.layers else inputs.INPUT_BITS
            raise InputError(f"takes float values; put a quantizer of 1 to {bits} bits before it")
        bias = node.constant(2, 0) * np.float32(node.attribute("beta", 1))
        bias = np.resize(bias, len(ints))
        convolves = node.op == "Conv"
        self.pending = _fitted(self.pending, self.order.shape[0 if convolves else -1])
        grid, step = self._grid(), scale
        if convolves:
            channels = np.arange(len(self.order)).reshape(-1, *[1] * (self.order.ndim - 1))
            self._slide(node, grid)
            self.order, self.pad_value = layout.channel_fastest(node.shape), None
        else:
            columns, self.order = layout.dense(self.order, len(ints))
            ints, channels = ints[:, columns], columns.argsort()
        if self.order.size == len(ints):
            # The rows of a layer that runs once a frame can come in whatever order suits the next.
            self.order, _ = layout.plan(node.shape, following)
            rows = self.order.ravel().argsort()
            ints, scale, bias = ints[rows], scale[rows], bias[rows]
        assert self.dtype
        sums = sums_of(node, ints, scale, bias, grid, self.dtype)
        units = sums.units(channels, step)
        self.taps[node] = Tap(layer_name(len(self.layers)), len(self.layers), self.order, (), units)
        self._add(sums.layer)
        self.pending, self.channels, self.raw = sums.steps, len(ints), True

    def _slide(self, node: Node, grid: Grid) -> None:
        assert self.dtype
        window, pads_itself = layout.window(
            node, self.order, node.constant(1).shape[2:], self.dtype
        )
        value = np.zeros(1) if self.pad_value is None else self.pad_value
        if pads_itself and value.any():
            raise InputError("pads with zero after a Pad with another value; keep one of the two")
        if any(window.padding):
            self._add(replace(window, fill=np.resize(grid.integer_for(value), window.shape[2])))
        elif window.out_len != window.in_len or (window.taps > 1 and window.out_shape != (1, 1)):
            self._add(window)


def _is_sign(found: Quantizer, following: Sequence[Node]) -> bool:
    """Whether 0 and 1 reach the next product as -s and +s, which is how FINN writes a sign."""
    values = run_steps(fit(found.decode, 1) or [], np.array([[0], [1]], np.float32))
    for node in following:
        if node.op in SUMS:
            break
        if node.op in ELEMENTWISE:
            steps = operators.elementwise(node, lambda constant: constant.ravel()[:1])
            values = run_steps(steps, values)
    return bool(values[0, 0] == -values[1, 0])


def _take(index: Ints) -> list[Step]:
    return [] if np.all(index[1:] > index[:-1]) else [Step("take", index)]
