"""A Brevitas module: imported through its QONNX export, and then compared with as well."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from brevitas.export import export_qonnx
from brevitas.proxy.runtime_quant import ActQuantProxyFromInjectorBase, TruncQuantProxyFromInjector
from torch import nn

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import InputError, about
from popcheck.model.host import FUNCTIONS
from popcheck.model.importers.qonnx.endings import ENDINGS
from popcheck.model.importers.qonnx.exact import ROUNDOFF, FloatProduct, Units, per_channel
from popcheck.model.importers.qonnx.graph import read_graph
from popcheck.model.importers.qonnx.layout import plain, to_hardware
from popcheck.model.importers.qonnx.lowering import Lowered, lower
from popcheck.model.importers.qonnx.nodes import PICKS, SUMS, OnnxNode
from popcheck.model.importers.qonnx.source import Check, ModelRun, QonnxSource, labels_of, through
from popcheck.model.sources import Model

_ENDINGS = ("softmax", "log_softmax", "sigmoid", "topk", "argmax", "argmin")
_PRODUCTS = ("linear", "conv1d", "conv2d", "matmul", "__matmul__")
_FUNCTION_ERROR = 2.0**-20
_ENDING_ERROR = 2.0**-16  # between two libraries' sigmoids or softmaxes, of a value or of 1


def import_brevitas(
    module: nn.Module, x: Array | None, input_type: str | None = None, scale: str = ""
) -> Model:
    """The network in `module`, with its export and the module itself as sources.

    `x` gives the input's shape. All work is done on copies, in evaluation mode and on the CPU.
    """
    name = type(module).__name__
    with about(name), TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        if x is None:
            raise InputError("a Brevitas module does not know its input's shape; give data")
        path = Path(folder) / "export.onnx"
        try:
            frozen, exported = (copy.deepcopy(module).cpu().eval() for _ in range(2))
            frame = torch.zeros(1, *_input_shape(exported, np.shape(x)[1:]))
            export_qonnx(exported, frame, str(path), dynamo=False)
        except InputError:
            raise
        except Exception as error:  # whatever the user's own `forward` raises
            raise InputError(
                f"Brevitas cannot export it ({error!r}); export it yourself and give the file"
            ) from None
        lowered = lower(read_graph(path), x, input_type, scale)
    sources = (QonnxSource(lowered), BrevitasSource(lowered, frozen))
    return Model(lowered.network, name, sources, lowered.input_type)


def _input_shape(module: nn.Module, given: tuple[int, ...]) -> tuple[int, ...]:
    """The first shape that `module` takes, of those that `arrange` can bring the data to."""
    errors = []
    for shape in (given, (1, *given), (*given[-1:], *given[:-1]), (int(np.prod(given)),)):
        try:
            with torch.no_grad():
                module(torch.zeros(2, *shape))
        except (RuntimeError, ValueError, IndexError) as error:
            errors.append(error)
        else:
            return shape
    raise InputError(f"cannot take frames of shape {given} ({errors[0]}); reshape the data")


@dataclass(frozen=True, eq=False)
class _ModuleRun:
    quantized: list[Array]  # the output of each quantizer. NaN where the export has no match
    scores: Array
    outputs: list[Array]


class _Range(NamedTuple):
    """A tensor with exact sums, and the ends between which the module's own must lie."""

    exact: Array
    low: Array
    high: Array


_Products = Sequence[tuple[Units, _Range]]  # each with its input


class BrevitasSource(QonnxSource):
    """The module, which must agree with the network at every quantizer, in scores and in label.

    PyTorch rounds sums and batch norms in its own way. A frame that differs is run again with
    exact sums of the module's own weights, and with the exact values put in after each quantizer.
    Rounding explains it only if, at each, the module's own values lie between those that the
    greatest rounding errors either way would give.
    """

    name = "brevitas"

    def __init__(self, lowered: Lowered, module: nn.Module) -> None:
        super().__init__(lowered)
        self._module = module
        self._quantizers = [node for node in lowered.graph.nodes if node.quantizes]

    def observe(self, model: ModelRun) -> tuple[Array, list[Check]]:
        run = self._run(model.x)
        pairs = zip(self._quantizers, run.quantized, strict=True)
        checks = [check for node, values in pairs for check in model.at(node, values)]
        checks += model.at_end(run.scores, self._labels(run))
        return run.scores, [*checks, *self._ends_alike(run)]

    def explain(self, model: ModelRun) -> list[Check]:
        stops: list[tuple[OnnxNode | None, _Range]] = []
        products: list[tuple[Units, _Range]] = []

        def step(node: OnnxNode, data: list[_Range]) -> _Range:
            found = self._through(node, data)
            if node.op in SUMS and (units := self.lowered.taps[node].units):
                products.append((units, data[0]))
            if not node.quantizes:
                return found
            stops.append((node, found))
            return _Range(found.exact, found.exact, found.exact)

        x, graph = model.x.astype(np.float32), self.lowered.graph
        scores = graph.walk(_Range(x, x, x), step)
        run = self._run(model.x, [found.exact for _, found in stops], products)
        checks: list[Check] = []
        seen = zip([*stops, (None, scores)], [*run.quantized, run.scores], strict=True)
        for (at, (exact, low, high)), values in seen:
            checks += model.at(at, exact) if at else model.at_end(exact)
            layer, order = self._place(at, exact.shape[1:])
            strays = ~((low <= values) & (values <= high))
            theirs, ours, wrong = (to_hardware(part, order) for part in (values, exact, strays))
            checks.append(Check(layer, theirs, ours, wrong))
        return [*checks, *self._ends_alike(run)]

    def _through(self, node: OnnxNode, data: list[_Range]) -> _Range:
        exacts, lows, highs = map(list, zip(*data, strict=True))
        found = self.unrounded(node, exacts)
        if found and node.op in SUMS:  # the module's product is made exact too
            sure = np.where(found[1] < 0, np.float32(np.nan), found[0])
            return _Range(found[0], sure, sure)
        if node.op == "Sub" and node.joins:
            lows[1], highs[1] = highs[1], lows[1]
        one, other = node(*lows), node(*highs)
        slack = _slack(node, np.maximum(np.abs(lows[0]), np.abs(highs[0])))
        if found and not node.joins:  # PyTorch adds a window up in its own order
            slack = 2 * np.abs(found[1])
        low, high = _widen(np.minimum(one, other), np.maximum(one, other), slack)
        if not found:
            return _Range(node(*exacts), low, high)
        exact, bound = found
        near = np.abs(node(*exacts).astype(np.float64) - exact) <= bound
        return _Range(exact, np.where(near, low, np.float32(np.nan)), high)

    def _labels(self, run: _ModuleRun) -> Ints:
        """The classes that the module gives, if it does."""
        for output in run.outputs if self.lowered.graph.to_label else ():
            if output.dtype.kind in "iu" and output.size and not output.size % len(run.scores):
                return output.reshape(len(run.scores), -1)[:, 0].astype(np.int64)
        return labels_of(self.lowered.graph, run.scores)

    def _ends_alike(self, run: _ModuleRun) -> Iterator[Check]:
        """The export's ending, given the module's scores, must give what the module's own does."""
        graph, layer = self.lowered.graph, self._place(None, ())[0]
        if graph.to_output and not any(node.gives_classes for node in graph.to_output):
            ours, theirs = through(graph.to_output, run.scores), run.outputs[0]
            theirs = theirs.reshape(ours.shape) if theirs.size == ours.size else ours * np.nan
            yield Check(layer, theirs, ours, ~_close(theirs, ours), "output")
        if graph.to_label:
            pick = next(at for at, node in enumerate(graph.to_label) if node.op in PICKS)
            ranked = through(graph.to_label[:pick], run.scores)
            theirs, ours = self._labels(run)[:, None], labels_of(graph, run.scores)[:, None]
            known = np.clip(theirs, 0, ranked.shape[1] - 1)
            rivals = (np.take_along_axis(ranked, labels, axis=1) for labels in (known, ours))
            yield Check(layer, theirs, ours, (known != theirs) | ~_close(*rivals), "output")

    def _place(self, node: OnnxNode | None, shape: tuple[int, ...]) -> tuple[str, Array]:
        """The layer to name for a difference at `node`, or in the scores, and its values' order."""
        nodes, taps = self.lowered.graph.nodes, self.lowered.taps
        if node in taps:
            return taps[node].layer, taps[node].order
        if node is None:
            return self.lowered.network.out_name, plain(shape)
        before = [taps[other].layer for other in nodes[: nodes.index(node)] if other in taps]
        return before[-1] if before else "input", plain(shape)

    def _run(
        self, x: Array, replacements: Sequence[Array] = (), products: _Products = ()
    ) -> _ModuleRun:
        """With `replacements` for the quantizers' outputs, and exact `products`, if given."""
        seen: list[Array] = []

        def record(_proxy: nn.Module, _inputs: Any, output: Any) -> Any:
            values = _array(output)
            if values.shape[:1] != (len(x),):  # Brevitas calls a quantizer to read its scale
                return output
            seen.append(values)
            if len(seen) > len(replacements) or replacements[len(seen) - 1].size != values.size:
                return output
            return _with_values(output, replacements[len(seen) - 1].reshape(values.shape))

        hooks = [
            part.register_forward_hook(record)
            for part in self._module.modules()
            if isinstance(part, ActQuantProxyFromInjectorBase | TruncQuantProxyFromInjector)
            and part.is_quant_enabled
        ]
        try:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"), _Spy(products) as spy:
                given = self._module(torch.tensor(x.astype(np.float32)))
        finally:
            for hook in hooks:
                hook.remove()
        if len(seen) != len(self._quantizers):
            seen = [np.zeros(0)] * len(self._quantizers)
        shapes = [(len(x), *n.shape) for n in (*self._quantizers, self.lowered.graph.nodes[-1])]
        several = isinstance(given, tuple | list) and not hasattr(given, "value")
        outputs = [_array(output) for output in (given if several else [given])]
        graph = self.lowered.graph
        last = {
            id(node.proto) for node in (*graph.to_output, *graph.to_label) if node.op in ENDINGS
        }
        # Earlier sigmoids lead to quantizers.
        ended = spy.ended[-len(last) :] if last else []
        ended += spy.picked if graph.to_label else []
        scores = next((found for found in ended if found.shape == shapes[-1]), outputs[0])
        *quantized, scores = (
            values.reshape(shape)
            if values.size == np.prod(shape)
            else np.full(shape, np.nan, np.float32)
            for values, shape in zip([*seen, scores], shapes, strict=True)
        )
        return _ModuleRun(quantized, scores, outputs)


class _Spy(torch.overrides.TorchFunctionMode):
    """Keeps the input of each final softmax or the like, and makes `products` exact."""

    def __init__(self, products: _Products) -> None:
        super().__init__()
        self.ended: list[Array] = []
        self.picked: list[Array] = []  # the last only, since quantizers take maxima too
        self._products = iter(products)

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _ENDINGS:
            self.ended.append(_array(args[0] if args else kwargs["input"]))
        result = func(*args, **kwargs)
        if name in ("max", "min") and isinstance(result, tuple):  # values and classes
            self.picked = [_array(args[0] if args else kwargs["input"])]
        if name in _PRODUCTS and (product := next(self._products, None)):
            return _with_values(result, _exact(func, args, kwargs, *product, _array(result)))
        return result


def _exact(func: Any, args: Any, kwargs: Any, units: Units, given: _Range, result: Array) -> Array:
    """A call's `result` without its rounding. NaN where more than rounding sets the two apart."""
    options = dict(kwargs)
    x, weights, *rest = list(args) + [options.pop(k) for k in ("input", "weight") if k in options]
    bias, turned = rest[0] if rest else options.pop("bias", None), "matmul" in func.__name__
    rows = _array(weights).T if turned else _array(weights)

    def operator(terms: Array, whole: Array) -> Array:
        operands = (torch.tensor(terms), torch.tensor(whole.T if turned else whole))
        return _array(func(*operands, *[None][: len(rest)], *rest[1:], **options))

    offset = np.zeros(1, np.float32) if bias is None else per_channel(_array(bias), rows)
    product, own = FloatProduct(operator, rows, offset), _array(x)
    try:
        exact_x, low, high = (part.reshape(own.shape) for part in given)
        exact, bound = product.exact(exact_x, units)
    except ValueError:  # its shapes are not the export's
        return result * np.nan
    # An input that is a sum or an average has been rounded too.
    if np.any(strays := np.abs(own.astype(np.float64) - exact_x)):
        bound += np.where(bound < 0, 0, 2 * operator(strays, np.abs(rows).astype(np.float64)))
        bound[np.any(~((low <= own) & (own <= high)).reshape(len(own), -1), axis=1)] = -1
    return np.where(np.abs(result - exact) <= bound, exact, np.float32(np.nan))


def _with_values(output: Any, values: Array) -> Any:
    """A tensor or a `QuantTensor`, as `output` is."""
    tensor = torch.tensor(values)
    return tensor if isinstance(output, torch.Tensor) else output.set(value=tensor)


def _close(one: Array, other: Array) -> Array:
    return np.isclose(one, other, _ENDING_ERROR, _ENDING_ERROR)


def _array(output: Any) -> Array:
    """A copy of the values of a tensor or a `QuantTensor`, safe from in-place layers."""
    return np.array(getattr(output, "value", output).detach().numpy())


def _slack(node: OnnxNode, size: Array) -> Array | float:
    """How far two ways to compute `node` can differ, on inputs no larger than `size`."""
    if node.op == "Div":  # may be a product with the reciprocal
        return 4 * ROUNDOFF * np.abs(node(size))
    if node.op in (*FUNCTIONS, "Gelu") or node.gate:  # each library has its own approximation
        return np.asarray(_FUNCTION_ERROR * (1 + size))
    if node.op != "BatchNormalization":
        return 0.0
    along = (-1, *[1] * (len(node.shape) - 1))
    gamma, beta, mean, variance = (np.abs(node.constant(i)).reshape(along) for i in (1, 2, 3, 4))
    scale = gamma / np.sqrt(variance + node.attribute("epsilon", 1e-5))
    # Neither way passes a term through more than eight roundings.
    return np.asarray(16 * ROUNDOFF * ((size + mean) * scale + beta))


def _widen(low: Array, high: Array, by: Array | float) -> tuple[Array, Array]:
    """Rounding to float32 keeps order, so it loses no float32 value that lies between the ends."""
    return (low - np.float64(by)).astype(np.float32), (high + np.float64(by)).astype(np.float32)
