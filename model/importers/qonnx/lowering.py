"""Walk a graph and turn it into integer layers.

A quantizer turns a tensor's pending float steps into thresholds, a product or a sum absorbs them
as scales, and any left at the end become the host's tail.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from popcheck.model import limits
from popcheck.model.content import content
from popcheck.model.datatypes import BINARY, Array, DataType, Ints
from popcheck.model.errors import InputError
from popcheck.model.host import Step, run_steps
from popcheck.model.importers.qonnx import inputs, layout, operators, quantizing, windows
from popcheck.model.importers.qonnx.endings import with_ending
from popcheck.model.importers.qonnx.executor import refusing
from popcheck.model.importers.qonnx.joins import join
from popcheck.model.importers.qonnx.nodes import MAX_POOLS, SUM_POOLS, SUMS, OnnxGraph, OnnxNode
from popcheck.model.importers.qonnx.obstacles import noting, refuse
from popcheck.model.importers.qonnx.operators import Quantizer
from popcheck.model.importers.qonnx.periods import fit, fitted, turns
from popcheck.model.importers.qonnx.products import multiply
from popcheck.model.importers.qonnx.sums import integer_weights
from popcheck.model.importers.qonnx.tensors import HOST_BITS, Made, Tap, Tensor
from popcheck.model.network import Network

_STAND_IN = DataType.of(8, signed=True)  # for what a refused node gives


@dataclass(frozen=True, eq=False)
class Lowered:
    graph: OnnxGraph
    network: Network
    taps: dict[OnnxNode, Tap]  # products, sums, and quantizers whose integers the network has
    input_type: str | None


def lower(graph: OnnxGraph, x: Array | None, input_type: str | None, scale: str = "") -> Lowered:
    """`scale` is the `--input-scale` that `x` has had. One refusal names every obstacle."""
    if not any(node.op in SUMS or node.quantizes or node.opaque for node in graph.nodes):
        raise InputError("has no quantized layer; export it with Brevitas's export_qonnx or QKeras")
    walk, of_the_input = _Walk(graph), list[tuple[str, str]]()
    with noting(of_the_input):
        if graph.input in graph.wanted_as_integers or input_type:
            walk.input = replace(walk.input, dtype=_STAND_IN, raw=False)
            input_type = inputs.choose_type(input_type, graph.annotation, x, scale)
            walk.take_integers(inputs.parse_type(input_type))
    scores = graph.walk(walk.input, walk.visit)
    refuse([*graph.obstacles, *walk.obstacles, *of_the_input])
    network = with_ending(walk.finish(scores), graph)
    return Lowered(graph, network, walk.made.taps, input_type or None)


def _next_of(nodes: Sequence[OnnxNode]) -> OnnxNode | None:
    """The first that quantizes or needs integers."""
    return next((node for node in nodes if node.quantizes or node.takes_integers), None)


class _Walk:
    def __init__(self, graph: OnnxGraph) -> None:
        order, channels = layout.plan(graph.input_shape, graph.following(graph.input))
        self.graph, self.made = graph, Made(head=_take(order.ravel().argsort()), in_size=order.size)
        self.input = Tensor(self.made, order, channels, [Step("float32")])
        self.obstacles: list[tuple[str, str]] = []
        self.span: tuple[float, float] | None = None
        self._code: object = None  # what the input's quantizer does, once one has been met
        self._orders = {graph.input: order}

    def take_integers(self, code: Quantizer) -> None:
        self.made.head += code.encode
        least, most = run_steps(code.decode, np.array([[code.dtype.lo, code.dtype.hi]]))[0].tolist()
        self.span, self.input = (
            (least, most),
            replace(self.input, pending=code.decode, dtype=code.dtype),
        )

    def visit(self, node: OnnxNode, given: list[Tensor]) -> Tensor:
        tensor, *others = map(copy, given)
        tensor.shared |= len(self.graph.readers[node.reads[0]]) > 1
        with (
            noting(self.obstacles, node),
            refusing("is damaged"),
            np.errstate(over="ignore", invalid="ignore"),
        ):
            if not node.opaque:
                self._lower(node, tensor, others)
                self._orders[node.gives] = tensor.order
                return tensor
            if node.op in SUMS and node.slots == (0,) and node.constant(1, 0).ndim:
                integer_weights(node)
        # The walk goes on as if the node had given plain integers, to find any other obstacles.
        order, channels = layout.plan(node.shape, self.graph.following(node.gives))
        self._orders[node.gives] = order
        return Tensor(self.made, order, channels, [Step("float32")], dtype=_STAND_IN, raw=False)

    def _lower(self, node: OnnxNode, tensor: Tensor, others: list[Tensor]) -> None:
        pads = node.op in ("Conv", "MaxPool", "AveragePool") or node.in_place
        if tensor.pad_value is not None and not (pads or (node.moves and node.op != "Pad")):
            raise InputError("follows a Pad; pad right before a convolution or pooling")
        if node.joins:
            join(node, [tensor, *others], self.graph)
        elif node.moves:
            tensor.order = layout.move(node, tensor.order)
            if node.op == "Pad" and tensor.order.min() < 0:
                value = node.constant(2, node.attribute("value", 0))
                tensor.pad_value = value.astype(np.float32).reshape(1)
        elif node.quantizes:
            self._quantize(node, tensor)
        elif node.in_place:
            tensor.then(node, operators.elementwise(node, tensor.spread))
        elif node.op in MAX_POOLS:
            windows.max_pool(node, tensor)
        elif node.op in SUM_POOLS:
            windows.sum_pool(node, tensor)
        elif node.op == "Im2Col":
            windows.im2col(node, tensor)
        elif node.picks is not None:
            windows.pick(node, tensor, self.graph)
        else:
            multiply(node, tensor, self.graph, self._orders)

    def finish(self, scores: Tensor) -> Network:
        if scores.pad_value is not None:
            raise InputError("ends in a Pad; remove it")
        if scores.dtype:
            scores.pool_sums()
        if not self.made.graph.layers:
            raise InputError("has no layer to put in hardware; export the whole network")
        return self.made.graph.network(
            self.graph.input_shape,
            head=self.made.head,
            tail=fitted(scores.pending, scores.order.size) + _take(scores.order.ravel()),
            label_rule="above" if scores.order.size == 1 else "argmax",
            input_range=self.span,
            out_shape=scores.order.shape,
        )

    def _quantize(self, node: OnnxNode, tensor: Tensor) -> None:
        found = operators.quantizer(node, tensor.spread)
        steps = [*tensor.pending, *found.encode]
        if found.dtype == operators.OPEN:
            found = replace(found, dtype=quantizing.reached(tensor, steps))
        if found.dtype == BINARY and self._is_sign(node, found):
            found = operators.as_bipolar(found)
            steps = [*tensor.pending, *found.encode]
        tensor.then(node, [*found.encode, *found.decode])
        if self._waits(node, tensor, found.dtype):
            return
        if any(fit(steps, w.shape[2]) is None or turns(steps[at:]) for _, w, at in tensor.pools):
            tensor.pool_sums()
        if tensor.dtype:
            quantizing.quantize(node, tensor, steps, found.dtype)
        else:
            self._encode_on_the_host(fitted(steps, self.made.in_size), found.dtype)
            tensor.dtype = found.dtype
        layer = tensor.name
        for pool, window, place in tensor.pools:
            tensor.add_pool(pool, window, steps[place:])
        tensor.restart(node, found.decode, raw=False)
        decode = fitted(found.decode, int(tensor.order.max()) + 1)
        self.made.taps[node] = Tap(layer, tensor.name, tensor.order, decode)

    def _waits(self, node: OnnxNode, tensor: Tensor, dtype: DataType) -> bool:
        """Whether a quantizer is just more float steps before the next one, or in the tail."""
        following = self.graph.following(node.gives, alone=True)
        after = _next_of(following)
        # Thresholds cannot take bipolar values, and a `Clip` narrows a `QuantizeLinear`.
        if after and after.quantizes and (dtype.bipolar or after.in_kind.kind != "f"):
            return True
        bits = limits.THRESHOLD_BITS if tensor.dtype else limits.ACTIVATION_BITS
        if node.gives in self.graph.wanted_as_integers:
            bits = limits.ACTIVATION_BITS if tensor.dtype else HOST_BITS
        return bool(dtype.steps >= 2**bits)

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
                if node.op in SUMS or node.quantizes or node.opaque or node.gives in reached:
                    continue
                steps = []
                if node.in_place and not node.joins:
                    steps = operators.elementwise(node, lambda constant: constant.ravel()[:1])
                reached[node.gives] = run_steps(steps, values)
                waiting.append(node.gives)
        return False

    def _encode_on_the_host(self, steps: list[Step], dtype: DataType) -> None:
        code = content((*steps, dtype))
        if self._code is None:
            self.made.head += steps
            self._code, self.span = code, inputs.input_span(steps, dtype)
        elif code != self._code:
            raise InputError(
                "quantizes the input in another way than the first branch does; quantize the "
                "input once, before it branches"
            )


def _take(index: Ints) -> list[Step]:
    return [] if np.all(index[1:] > index[:-1]) else [Step("take", index)]
