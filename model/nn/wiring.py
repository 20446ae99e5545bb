"""Which inputs each LUT neuron reads."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError

Choice = Literal["random", "local", "learned"] | ArrayLike
_HARD_SHARE = 8  # one frame in this many, the worst, teaches the wiring
_GATHERED = 128  # such frames make one gradient


class Wiring(nn.Module):
    """Fixed wiring: `index[n, j]` is the input on wire j of neuron n."""

    index: Tensor
    scores: Tensor | None

    def __init__(self, index: Tensor, scores: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("index", index)
        self.register_parameter("scores", None if scores is None else nn.Parameter(scores))

    def current(self) -> Tensor:
        return self.index

    def learn(self, x: Tensor, error: Tensor, wires: Callable[[Tensor], Tensor]) -> Tensor | None:
        """The gradient of `scores`, on the steps that have one."""
        return None


class LearnedWiring(Wiring):
    """Each wire takes the input with the highest score, and the gradient passes straight through.

    That gradient is a dense product, and costs ten times the rest of a step. Most frames add next
    to nothing to it, so it is taken from those with the largest error, once enough have gathered.
    On other steps `scores` has no gradient, and optimizers skip it.
    """

    scores: Tensor

    def __init__(self, index: Tensor, inputs: int) -> None:
        scores = torch.rand(index.numel(), inputs) * 0.1
        super().__init__(index, scores.scatter_(1, index.reshape(-1, 1), 0.1))
        self._gathered: list[tuple[Tensor, Tensor]] = []
        self._moved = True

    def train(self, mode: bool = True) -> Self:
        self._gathered, self._moved = [], True
        return super().train(mode)

    def current(self) -> Tensor:
        if self._moved or not self.training:
            scores = self.scores.detach()
            # NumPy's argmax is several times faster than PyTorch's on a CPU.
            best = torch.from_numpy(scores.numpy().argmax(1)) if scores.is_cpu else scores.argmax(1)
            self.index, self._moved = best.view_as(self.index), False
        return self.index

    def learn(self, x: Tensor, error: Tensor, wires: Callable[[Tensor], Tensor]) -> Tensor | None:
        """`x` is inputs x frames and `error` has a size for each frame.

        `wires(frames)` is the gradient on each wire, as neurons x wires x those frames.
        """
        if not self.scores.requires_grad:
            return None
        frames = error.topk(-(-len(error) // _HARD_SHARE)).indices
        values = x[:, frames].float() - x.float().mean(1, keepdim=True)
        self._gathered.append((wires(frames).flatten(0, 1), values))
        if sum(part.shape[1] for _, part in self._gathered) < _GATHERED:
            return None
        gradients, values = (torch.cat(parts, 1) for parts in zip(*self._gathered, strict=True))
        self._gathered, self._moved = [], True
        return gradients @ values.T


def make_wiring(choice: Choice, inputs: int, neurons: int, fan_in: int) -> Wiring:
    """Wiring by name, or from an array of neurons x `fan_in` input numbers."""
    if not isinstance(choice, str):
        index = DataType(0, inputs - 1).check(choice, "wiring").astype(np.int64)
        if index.shape != (neurons, fan_in):
            raise InputError(f"wiring must have shape {neurons} x {fan_in}, got {index.shape}")
        return Wiring(torch.from_numpy(index))
    if choice not in ("random", "local", "learned"):
        raise InputError(f"unknown wiring {choice!r}; use random, local, learned or an array")
    if fan_in > inputs:
        raise InputError(f"a neuron cannot read {fan_in} of only {inputs} inputs")
    if choice == "local":
        return Wiring(_local(inputs, neurons, fan_in))
    start = _random(inputs, neurons, fan_in)
    return LearnedWiring(start, inputs) if choice == "learned" else Wiring(start)


def _random(inputs: int, neurons: int, fan_in: int) -> Tensor:
    """Deal out shuffled inputs, so that all are used about equally and no neuron has one twice."""
    hands = inputs // fan_in
    deals = [torch.randperm(inputs)[: hands * fan_in] for _ in range(-(-neurons // hands))]
    return torch.cat(deals).view(-1, fan_in)[:neurons].clone()


def _local(inputs: int, neurons: int, fan_in: int) -> Tensor:
    """Neurons lie evenly along the inputs, and each reads a few of those nearest to it."""
    reach = min(inputs, max(4 * fan_in, -(-inputs // neurons)))
    first = torch.linspace(0, inputs - reach, neurons).round().long()
    return first[:, None] + torch.rand(neurons, reach).argsort(1)[:, :fan_in]
