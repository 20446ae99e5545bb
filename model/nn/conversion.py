"""Turn a chain of our PyTorch layers into a `Network`, and compare the two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model.datatypes import Array, DataType, Ints
from popcheck.model.errors import InputError, about
from popcheck.model.host import Step, run_steps
from popcheck.model.network import Network
from popcheck.model.nn.export import Export, Exportable, evaluating, to_numpy
from popcheck.model.nodes import INPUT
from popcheck.model.sources import Agreement, Difference

_IDLE = (nn.Identity, nn.Dropout, nn.Flatten)  # in eval mode these change no value
_TRIAL_FRAMES = 64
_PLAIN_CHAIN = "forward must pass its input through each layer once, in the order of definition"


@dataclass(frozen=True, eq=False)
class _Probe:
    """Where the network holds the output of `module`."""

    module: nn.Module
    tensor: str
    order: Ints
    tail: tuple[Step, ...]


def layers_of(module: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The layers in the order of their definition, each with a name for messages."""
    name = f"{path} ({type(module).__name__})".strip()
    if isinstance(module, (Exportable, *_IDLE)):
        yield name, module
    elif not module._modules:
        raise InputError(
            f"{name} cannot become hardware; build the network from popcheck.model.nn or Brevitas"
        )
    for key, child in () if isinstance(module, Exportable) else module._modules.items():
        if child is not None:
            yield from layers_of(child, f"{path}.{key}".lstrip("."))


def fixed_shape(module: nn.Module) -> tuple[int, ...] | None:
    """The shape of one input, if the first layer fixes it."""
    ours = (layer for _, layer in layers_of(module) if isinstance(layer, Exportable))
    return next((layer.in_shape for layer in ours), None)


class TorchSource:
    """A module and the `network` that it becomes. As a `Source` it allows no difference at all."""

    name = "PyTorch"

    def __init__(
        self,
        module: nn.Module,
        input_shape: tuple[int, ...] | None = None,
        in_type: DataType | None = None,
    ) -> None:
        shape = input_shape or fixed_shape(module)
        if shape is None:
            raise InputError("the first layer does not fix the input's shape; give data")
        for name, values in chain(module.named_parameters(), module.named_buffers()):
            if not values.isfinite().all():
                raise InputError(f"{name} holds NaN or infinity; the training has diverged")
        self.module, self._probes, into = module, [], Export(shape, in_type)
        with evaluating(module):
            for name, layer in layers_of(module):
                with about(name):
                    _export(layer, into)
                if into.dtype and isinstance(layer, Exportable):
                    probe = _Probe(layer, into.graph.last, into.order, tuple(into.tail))
                    self._probes.append(probe)
        # Of the host's layers only the last can be seen, and a convolution may have reordered it.
        codes = [
            replace(probe, order=into.entry) for probe in self._probes if probe.tensor == INPUT
        ]
        self._probes[: len(codes)] = codes[-1:]
        if not np.array_equal(into.order, np.arange(len(into.order))):
            into.tail.append(Step("take", into.order))
        self.network = into.graph.network(shape, head=into.head, tail=into.tail)
        self._in_type, self._span = in_type, into.span
        if any(type(part) is not nn.Sequential for part in _containers(module)):
            x = self.sample(self.network, np.random.default_rng(0), _TRIAL_FRAMES)
            if self.compare(self.network, x).mismatches:
                raise InputError(_PLAIN_CHAIN)

    def compare(self, network: Network, x: Array) -> Agreement:
        labels, mismatches, first, done = [], 0, None, 0
        for batch in network.batches(x):
            scores, outputs = self._run(batch)
            values = network.activations(network.encode(batch))
            pairs = [
                (p.tensor, theirs, run_steps(p.tail, values[p.tensor])[:, p.order])
                for p, theirs in zip(self._probes, outputs, strict=True)
            ]
            labels.append(self.network.labels(scores))
            # An argmax may have been added in hardware; its one score is the label.
            picked = network.label_rule == "value" and self.network.label_rule != "value"
            final = labels[-1][:, None] if picked else scores
            pairs.append((network.out_name, final, network.decode(values[network.out_name])[0]))
            wrong = np.zeros(len(batch), bool)
            for where, theirs, ours in pairs:
                if theirs.shape != ours.shape:
                    raise InputError(f"the module gives {theirs.shape}, the network {ours.shape}")
                differs = theirs != ours
                wrong |= differs.any(1)
                if first is None and differs.any():
                    frame, channel = map(int, np.argwhere(differs)[0])
                    found = float(theirs[frame, channel]), float(ours[frame, channel])
                    first = Difference(where, done + frame, channel, *found)
            mismatches += int(wrong.sum())
            done += len(batch)
        return Agreement(np.concatenate(labels), mismatches, 0, first)

    def sample(self, network: Network, rng: np.random.Generator, frames: int) -> Array:
        shape = (frames, *network.input_shape)
        if self._in_type:
            return self._in_type.random(rng, shape)
        low, high = self._span or (-2.0, 2.0)
        flat = rng.uniform(low, high, (frames, prod(network.input_shape)))
        return flat.astype(np.float32).reshape(shape)

    def _run(self, x: Array) -> tuple[Array, list[Array]]:
        """The module's scores, and the output of each probed layer."""
        calls: list[tuple[nn.Module, Array]] = []

        def record(layer: nn.Module, _: object, output: Tensor) -> None:
            calls.append((layer, to_numpy(output.flatten(1))))

        probed = [probe.module for probe in self._probes]
        hooks = [layer.register_forward_hook(record) for layer in set(probed)]
        device = next(chain(self.module.parameters(), self.module.buffers()), torch.zeros(0)).device
        try:
            with evaluating(self.module):
                frames = torch.tensor(x.astype(np.float32), device=device)
                scores = self.module(frames.reshape(len(x), *self.network.input_shape))
        finally:
            for hook in hooks:
                hook.remove()
        if [layer for layer, _ in calls] != probed:
            raise InputError(_PLAIN_CHAIN)
        return to_numpy(scores.flatten(1)), [output for _, output in calls]


def _containers(module: nn.Module) -> Iterator[nn.Module]:
    if not isinstance(module, (Exportable, *_IDLE)):
        yield module
        for child in module.children():
            yield from _containers(child)


def _export(layer: nn.Module, into: Export) -> None:
    if isinstance(layer, nn.Flatten):
        into.shape = (prod(into.shape),)
    elif isinstance(layer, Exportable):
        if layer.in_shape and prod(layer.in_shape) != prod(into.shape):
            raise InputError(f"takes {prod(layer.in_shape)} values but gets {prod(into.shape)}")
        layer.export(into)


def convert(
    module: nn.Module, input_shape: tuple[int, ...] | None = None, in_type: DataType | None = None
) -> Network:
    """The `Network` that equals `module` in eval mode.

    `in_type` is for a module that takes integers as they are, with no input code.
    """
    return TorchSource(module, input_shape, in_type).network
