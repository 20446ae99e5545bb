"""Walk a graph and turn it into integer layers.

A quantizer turns a tensor's pending float steps into thresholds, a product or a sum absorbs them
as scales, and any left at the end become the host's tail.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import lcm, prod

import numpy as np

from popcheck.model import limits
from popcheck.model.content import content
from popcheck.model.datatypes import BINARY, Array, DataType, Ints
from popcheck.model.errors import InputError, about, at_most
from popcheck.model.host import Step, run_steps
from popcheck.model.importers.qonnx import inputs, layout, operators
from popcheck.model.importers.qonnx.endings import with_ending
from popcheck.model.importers.qonnx.executor import QUANTIZERS, refusing
from popcheck.model.importers.qonnx.joins import join
from popcheck.model.importers.qonnx.nodes import ELEMENTWISE, MOVES, SUMS, OnnxGraph, OnnxNode
from popcheck.model.importers.qonnx.operators import (
    Quantizer,
    fit,
    fitted,
    period_of,
    repeat_every,
)
from popcheck.model.importers.qonnx.sums import Grid, integer_weights, sums_of
from popcheck.model.importers.qonnx.tensors import Made, Tap, Tensor
from popcheck.model.layers.add import Add
from popcheck.model.layers.matvec import MatVec
from popcheck.model.network import Network
from popcheck.model.nodes import INPUT
from popcheck.model.thresholds import find_thresholds, fuse


@dataclass(frozen=True, eq=False)
class Lowered:
    graph: OnnxGraph
    network: Network
    taps: dict[OnnxNode, Tap]  # products, sums, and quantizers whose integers the network has
    input_type: str | None


def lower(graph: OnnxGraph, x: Array | None, input_type: str | None) -> Lowered:
    if not any(node.op in SUMS | QUANTIZERS for node in graph.nodes):
        raise InputError("has no quantized layer; export it with Brevitas's export_qonnx or QKeras")
    for node in graph.nodes:
        # Float weights are the likelier fault, so they are named before the input's type is.
        if node.op in SUMS:
            with about(node):
                integer_weights(node)
            break
    walk = _Walk(graph)
    if _multiplies_its_input(graph):
        input_type = inputs.choose_type(input_type, graph.annotation, x)
        walk.take_integers(*inputs.parse_type(input_type))
    elif input_type:
        raise InputError("has an input quantizer, which fixes the type; leave out --input-type")
    network = walk.finish(graph.walk(walk.input, walk.visit))
    return Lowered(graph, with_ending(network, graph), walk.made.taps, input_type or None)


def _multiplies_its_input(graph: OnnxGraph) -> bool:
    """Whether some path from the input reaches a product or a join before any quantizer."""
    bare = {graph.input}
    for node in graph.nodes:
        if node.op not in QUANTIZERS and bare.intersection(node.reads):
            if node.op in SUMS or node.joins:
                return True
            bare.add(node.gives)
    return False


def _next_of(nodes: Sequence[OnnxNode]) -> str | None:
    """The operator of the first quantizer or product."""
    return next((node.op for node in nodes if node.op in SUMS | QUANTIZERS), None)


class _Walk:
    def __init__(self, graph: OnnxGraph) -> None:
        self.graph, self.made = graph, Made()
        order, channels = layout.plan(graph.input_shape, graph.following(graph.input))
        self.input = Tensor(self.made, order, channels, [Step("float32")])
        self.head = _take(order.ravel().argsort())
        self.span: tuple[float, float] | None = None
        self._code: object = None  # what the input's quantizer does, once one has been met
        self._orders = {graph.input: order}

    def take_integers(self, dtype: DataType, fraction: int) -> None:
        unit = operators.single(2.0**-fraction)
        self.head += operators.arithmetic("div", unit)
        self.span = (dtype.lo * 2.0**-fraction, dtype.hi * 2.0**-fraction)
        pending = [*self.input.pending, *operators.arithmetic("mul", unit)]
        self.input = replace(self.input, pending=pending, dtype=dtype, raw=False)

    def visit(self, node: OnnxNode, given: list[Tensor]) -> Tensor:
        tensor, *others = map(copy, given)
        tensor.shared |= len(self.graph.readers[node.reads[0]]) > 1
        with about(node), refusing("is damaged"), np.errstate(over="ignore", invalid="ignore"):
            if tensor.pad_value is not None and node.op in ("Pad", "MatMul", "Gemm"):
                raise InputError("follows a Pad; pad right before a convolution or pooling")
            if node.joins:
                join(node, [tensor, *others])
            elif node.op in MOVES:
                tensor.order = layout.move(node, tensor.order)
                if node.op == "Pad":
                    tensor.pad_value = node.constant(2, node.attribute("value", 0)).reshape(1)
            elif node.op in ELEMENTWISE:
                steps = operators.elementwise(node, partial(_spread, tensor))
                tensor.pending = [*tensor.pending, *steps]
                _change_padding(tensor, steps)
            elif node.op in QUANTIZERS:
                self._quantize(node, tensor)
            elif node.op == "MaxPool":
                _pool(node, tensor)
            else:
                self._multiply(node, tensor)
        self._orders[node.gives] = tensor.order
        return tensor

    def finish(self, scores: Tensor) -> Network:
        if scores.pad_value is not None:
            raise InputError("ends in a Pad; remove it")
        if scores.dtype:
            scores.pool_sums()
        if not self.made.graph.layers:
            raise InputError("has no layer to put in hardware; export the whole network")
        return self.made.graph.network(
            self.graph.input_shape,
            head=self.head,
            tail=fitted(scores.pending, scores.order.size) + _take(scores.order.ravel()),
            label_rule="above" if scores.order.size == 1 else "argmax",
            input_range=self.span,
        )

    def _quantize(self, node: OnnxNode, tensor: Tensor) -> None:
        found = operators.quantizer(node, partial(_spread, tensor))
        if found.dtype == BINARY and self._is_sign(node, found):
            found = operators.as_bipolar(found)
        _change_padding(tensor, found.encode + found.decode)
        following = self.graph.following(node.gives, alone=True)
        most = 2 ** (limits.THRESHOLD_BITS if tensor.dtype else inputs.INPUT_BITS) - 1
        # Thresholds can neither give very many levels nor take bipolar values. Such a quantizer
        # is one more float step before the next, or in the tail.
        if found.dtype.steps > most or (found.dtype.bipolar and _next_of(following) in QUANTIZERS):
            tensor.pending = [*tensor.pending, *found.encode, *found.decode]
            return
        steps = [*tensor.pending, *found.encode]
        if tensor.pools and fit(steps, tensor.pools[0][0].shape[2]) is None:
            tensor.pool_sums()
        if not tensor.dtype:
            self._encode_on_the_host(fitted(steps, prod(self.graph.input_shape)), found.dtype)
            tensor.dtype = found.dtype
        elif not _fused(tensor, steps, found.dtype):
            _add_thresholds(tensor, steps, found.dtype, node.name)
        layer = tensor.name
        for window, place in tensor.pools:
            tensor.add_pool(window, steps[place:])
        tensor.pending, tensor.pools, tensor.raw = found.decode, (), False
        decode = fitted(found.decode, int(tensor.order.max()) + 1)
        self.made.taps[node] = Tap(layer, tensor.name, tensor.order, decode)

    def _is_sign(self, quantizer: OnnxNode, found: Quantizer) -> bool:
        """Whether 0 and 1 reach some product as -s and +s, which is how FINN writes a sign."""
        bits = np.array([[0], [1]], np.float32)
        reached = {quantizer.gives: run_steps(fit(found.decode, 1) or [], bits)}
        waiting = [quantizer.gives]
        while waiting:
            values = reached[name := waiting.pop()]
            for node in self.graph.readers.get(name, ()):
                if node.op in SUMS and values[0, 0] == -values[1, 0]:
                    return True
                if node.op in SUMS | QUANTIZERS or node.gives in reached:
                    continue
                steps = []
                if node.op in ELEMENTWISE and not node.joins:
                    steps = operators.elementwise(node, lambda constant: constant.ravel()[:1])
                reached[node.gives] = run_steps(steps, values)
                waiting.append(node.gives)
        return False

    def _encode_on_the_host(self, steps: list[Step], dtype: DataType) -> None:
        code = content((*steps, dtype))
        if self._code is None:
            self.head += steps
            self._code, self.span = code, inputs.input_span(steps, dtype)
        elif code != self._code:
            raise InputError(
                "quantizes the input in another way than the first branch does; quantize the "
                "input once, before it branches"
            )

    def _multiply(self, node: OnnxNode, tensor: Tensor) -> None:
        ints, scale = integer_weights(node)
        if tensor.raw:
            bits = inputs.INPUT_BITS if tensor.name == INPUT else limits.THRESHOLD_BITS
            raise InputError(f"takes float values; put a quantizer of 1 to {bits} bits before it")
        bias = node.constant(2, 0) * np.float32(node.attribute("beta", 1))
        bias = np.resize(bias, len(ints))
        convolves, order = node.op == "Conv", tensor.order
        tensor.pending = fitted(tensor.pending, order.shape[0 if convolves else -1])
        grid, step = tensor.grid(), scale
        if convolves:
            channels = np.arange(len(order)).reshape(-1, *[1] * (order.ndim - 1))
            _slide(node, tensor, grid)
            order, tensor.pad_value = layout.channel_fastest(node.shape), None
        else:
            columns, order = layout.dense(order, len(ints))
            ints, channels = ints[:, columns], columns.argsort()
        if order.size == len(ints):
            # The rows of a layer that runs once a frame can come in whatever order suits the next.
            order, _ = layout.plan(node.shape, self.graph.following(node.gives))
            if (needed := layout.matching(node, self.graph, self._orders)) is not None:
                order = needed
            rows = order.ravel().argsort()
            ints, scale, bias = ints[rows], scale[rows], bias[rows]
        assert tensor.dtype
        sums = sums_of(node, ints, scale, bias, grid, tensor.dtype)
        tensor.add(sums.layer)
        units = sums.units(channels, step)
        self.made.taps[node] = Tap(tensor.name, tensor.name, order, units=units)
        tensor.order, tensor.pending = order, sums.steps
        tensor.channels, tensor.raw = len(ints), True


def _spread(tensor: Tensor, constant: Array) -> Array:
    if constant.size == 1:
        return constant.reshape(1)
    if tensor.pad_value is not None and constant.size > tensor.channels:
        raise InputError("differs from pixel to pixel after a Pad; move the Pad after it")
    flat = layout.to_hardware(np.broadcast_to(constant, (1, *tensor.order.shape)), tensor.order)[0]
    for period in (1, tensor.channels):
        if (operand := repeat_every(flat, period)) is not None:
            return operand
    return np.asarray(flat)


def _change_padding(tensor: Tensor, steps: Sequence[Step]) -> None:
    """Padding that is already there goes through the same steps as the data."""
    if tensor.pad_value is not None:
        values = np.resize(tensor.pad_value, (1, tensor.channels))
        tensor.pad_value = run_steps(fitted(steps, tensor.channels), values)[0]


def _fused(tensor: Tensor, steps: Sequence[Step], dtype: DataType) -> bool:
    """Put the thresholds into the matrix that made the sums, if nothing else needs those."""
    layers = tensor.made.graph.layers
    matrix = layers.get(tensor.name)
    if tensor.shared or not tensor.raw or not isinstance(matrix, MatVec):
        return False
    if not (per_row := fit(steps, matrix.out_len)):
        return False

    def activation(dot: Ints) -> Array:
        return run_steps(per_row, (dot + matrix.in_len) // 2 if matrix.xnor else dot)

    layers[tensor.name], tensor.dtype = fuse(matrix, activation, dtype), dtype
    return True


def _add_thresholds(tensor: Tensor, steps: Sequence[Step], dtype: DataType, origin: str) -> None:
    channels = lcm(tensor.channels, period_of(steps))
    at_most(channels * dtype.steps, limits.LAYER_WEIGHTS, "thresholds", "scale by channel")
    if tensor.dtype and tensor.dtype.bipolar:  # a sum of one term gives -1 and +1 as integers
        tensor.add(Add(np.ones((1, channels), np.int8), (tensor.dtype,), origin))
    assert tensor.dtype
    activation = partial(run_steps, fitted(steps, channels))
    tensor.add(find_thresholds(activation, channels, tensor.dtype, dtype, origin))


def _pool(node: OnnxNode, tensor: Tensor) -> None:
    kernel = node.attribute("kernel_shape")
    window, pads_itself = layout.window(node, tensor.order, kernel, tensor.dtype or BINARY)
    tensor.channels = window.shape[2]
    tensor.pending = fitted(tensor.pending, tensor.channels)
    if tensor.pad_value is not None:
        if tensor.raw or pads_itself:
            raise InputError("follows a Pad; use the pooling's own padding alone")
        fill = tensor.grid().integer_for(tensor.pad_value)
        tensor.add_pool(window, tensor.pending, np.resize(fill, tensor.channels))
    elif tensor.raw:
        tensor.pools = [*tensor.pools, (window, len(tensor.pending))]
    else:
        tensor.add_pool(window, tensor.pending)
    tensor.order, tensor.pad_value = layout.channel_fastest(node.shape), None


def _slide(node: OnnxNode, tensor: Tensor, grid: Grid) -> None:
    assert tensor.dtype
    kernel = node.constant(1).shape[2:]
    window, pads_itself = layout.window(node, tensor.order, kernel, tensor.dtype)
    value = np.zeros(1) if tensor.pad_value is None else tensor.pad_value
    if pads_itself and value.any():
        raise InputError("pads with zero after a Pad with another value; keep one of the two")
    if any(window.padding):
        tensor.add(replace(window, fill=np.resize(grid.integer_for(value), window.shape[2])))
    elif window.out_len != window.in_len or (window.taps > 1 and window.out_shape != (1, 1)):
        tensor.add(window)


def _take(index: Ints) -> list[Step]:
    return [] if np.all(index[1:] > index[:-1]) else [Step("take", index)]
