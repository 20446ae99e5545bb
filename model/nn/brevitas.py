"""A Brevitas module: imported through its QONNX export, and then compared with as well."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from brevitas.export import export_qonnx
from brevitas.proxy.runtime_quant import ActQuantProxyFromInjectorBase
from torch import nn

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about
from popcheck.model.importers.qonnx.executor import QUANTIZERS
from popcheck.model.importers.qonnx.graph import Node, read_graph
from popcheck.model.importers.qonnx.layout import plain, to_hardware
from popcheck.model.importers.qonnx.lowering import Lowered, lower
from popcheck.model.importers.qonnx.operators import batch_norm
from popcheck.model.importers.qonnx.source import Check, QonnxSource, Trial
from popcheck.model.importers.qonnx.sums import ROUNDOFF
from popcheck.model.network import layer_name
from popcheck.model.sources import Model


def import_brevitas(module: nn.Module, x: Array | None, input_type: str | None = None) -> Model:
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
        lowered = lower(read_graph(path), x, input_type)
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


class BrevitasSource(QonnxSource):
    """The module, which must agree with the network at every quantizer and in the scores.

    PyTorch rounds sums and batch norms in its own way. A frame that differs is run again with the
    exact values put in after each quantizer. It is a tie only if, at each, the module's own values
    lie between those that the greatest rounding errors either way would give.
    """

    name = "brevitas"

    def __init__(self, lowered: Lowered, module: nn.Module) -> None:
        super().__init__(lowered)
        self._module = module
        self._quantizers = [node for node in lowered.graph.nodes if node.op in QUANTIZERS]

    def observe(self, trial: Trial) -> tuple[Array, list[Check]]:
        *quantized, scores = self._run(trial.x)
        pairs = zip(self._quantizers, quantized, strict=True)
        checks = [check for node, values in pairs for check in trial.at(node, values)]
        return scores, [*checks, *trial.at_end(scores)]

    def explain(self, trial: Trial) -> Iterator[Check]:
        exact = low = high = trial.x.astype(np.float32)
        stops: list[tuple[Node | None, Array, Array, Array]] = []
        for node in self.lowered.graph.nodes:
            if found := trial.exact_sums(node):
                exact, bound = found
                low, high = _widen(exact, exact, bound)
            else:
                slack = _slack(node, np.maximum(np.abs(low), np.abs(high)))
                exact, one, other = node(exact), node(low), node(high)
                low, high = _widen(np.minimum(one, other), np.maximum(one, other), slack)
            if node.op in QUANTIZERS:
                stops.append((node, exact, low, high))
                low = high = exact
        seen = self._run(trial.x, [stop[1] for stop in stops])
        stops.append((None, exact, low, high))
        for (at, exact, low, high), values in zip(stops, seen, strict=True):
            yield from trial.at(at, exact) if at else trial.at_end(exact)
            layer, order = self._place(at, exact.shape[1:])
            strays = ~((low <= values) & (values <= high))
            yield Check(layer, *(to_hardware(part, order) for part in (values, exact, strays)))

    def _place(self, node: Node | None, shape: tuple[int, ...]) -> tuple[str, Array]:
        """The layer to name for a difference at `node`, or in the scores, and its values' order."""
        nodes, taps = self.lowered.graph.nodes, self.lowered.taps
        if node in taps:
            return taps[node].layer, taps[node].order
        if node is None:
            return layer_name(len(self.lowered.network.layers) - 1), plain(shape)
        before = [taps[other].layer for other in nodes[: nodes.index(node)] if other in taps]
        return before[-1] if before else "input", plain(shape)

    def _run(self, x: Array, replacements: Sequence[Array] = ()) -> list[Array]:
        """The output of each quantizer, then the scores. NaN where the export has no match."""
        seen: list[Array] = []

        def record(_proxy: nn.Module, _inputs: Any, output: Any) -> Any:
            values = _array(output)
            if values.shape[:1] != (len(x),):  # Brevitas calls a quantizer to read its scale
                return output
            seen.append(values)
            if len(seen) > len(replacements) or replacements[len(seen) - 1].size != values.size:
                return output
            exact = torch.tensor(replacements[len(seen) - 1].reshape(values.shape))
            return exact if isinstance(output, torch.Tensor) else output.set(value=exact)

        hooks = [
            part.register_forward_hook(record)
            for part in self._module.modules()
            if isinstance(part, ActQuantProxyFromInjectorBase) and part.is_quant_enabled
        ]
        try:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                scores = self._scores(torch.tensor(x.astype(np.float32)))
        finally:
            for hook in hooks:
                hook.remove()
        if len(seen) != len(self._quantizers):
            seen = [np.zeros(0)] * len(self._quantizers)
        shapes = [(len(x), *n.shape) for n in (*self._quantizers, self.lowered.graph.nodes[-1])]
        return [
            values.reshape(shape) if values.size == np.prod(shape) else np.full(shape, np.nan)
            for values, shape in zip([*seen, scores], shapes, strict=True)
        ]

    def _scores(self, x: torch.Tensor) -> Array:
        """The module's output, or the input of its final softmax or the like."""
        with _BeforeEnding() as spy:
            output = self._module(x)
        shape = (len(x), *self.lowered.graph.nodes[-1].shape)
        return _array(next((found for found in spy.found if found.shape == shape), output))


class _BeforeEnding(torch.overrides.TorchFunctionMode):
    """Keeps the input of each call that the importer leaves off a graph's end."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Any] = []

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("softmax", "log_softmax", "sigmoid", "topk", "argmax"):
            self.found += args[:1]
        return func(*args, **(kwargs or {}))


def _array(output: Any) -> Array:
    """A copy of the values of a tensor or a `QuantTensor`, safe from in-place layers."""
    return np.array(getattr(output, "value", output).detach().numpy())


def _slack(node: Node, size: Array) -> Array | float:
    """How far two ways to compute `node` can differ, on inputs no larger than `size`."""
    if node.op == "Div":  # may be a product with the reciprocal
        return 4 * ROUNDOFF * np.abs(node(size))
    if node.op != "BatchNormalization":
        return 0.0
    scale, _ = batch_norm(node)
    beta, mean = (np.abs(node.constant(index)).reshape(scale.shape) for index in (2, 3))
    # Neither way passes a term through more than eight roundings.
    return np.asarray(16 * ROUNDOFF * ((size + mean) * np.abs(scale) + beta))


def _widen(low: Array, high: Array, by: Array | float) -> tuple[Array, Array]:
    """Rounding to float32 keeps order, so it loses no float32 value that lies between the ends."""
    return (low - np.float64(by)).astype(np.float32), (high + np.float64(by)).astype(np.float32)
