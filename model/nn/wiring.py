"""Which inputs each LUT neuron reads: fixed patterns, and a search that learns them."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from popcheck.model import limits
from popcheck.model.datatypes import DataType
from popcheck.model.errors import InputError, at_most
from popcheck.model.nn.quant import Norm, straight_through

Choice = Literal["random", "local", "learned"] | ArrayLike
_DENSE_UNTIL, _NARROWED_BY = 0.08, 0.9  # as parts of the search
_CANDIDATES = 8  # for each wire, once the dense start is over


def make_wiring(choice: Choice, inputs: int, neurons: int, fan_in: int) -> Tensor:
    """The input on each wire, as neurons x `fan_in`. Learned wiring is random until it is found."""
    if not isinstance(choice, str):
        try:
            given = np.asarray(choice)
        except ValueError:
            raise InputError(f"wiring must list {fan_in} inputs for every neuron") from None
        if given.shape != (neurons, fan_in):
            raise InputError(f"wiring must have shape {neurons} x {fan_in}, got {given.shape}")
        return torch.from_numpy(DataType(0, inputs - 1).check(given, "wiring").astype(np.int64))
    if choice not in ("random", "local", "learned"):
        raise InputError(f"unknown wiring {choice!r}; use random, local, learned or an array")
    if fan_in > inputs:
        raise InputError(f"a neuron cannot read {fan_in} of only {inputs} inputs")
    return (_local if choice == "local" else _random)(inputs, neurons, fan_in)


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


class WiringSearch(nn.Module):
    """Stands in for a LUT layer while its wiring is learned, by pruning.

    Each neuron starts as a dot product over all inputs. `narrow` takes the weakest away, one at a
    time, so the rest can make up for each, until `fan_in` are left. Outputs are rounded at random
    in training, which stops the next layer from leaning on detail that a table cannot give.

    No tensor changes shape on the way, so optimizers and checkpoints need no special care.
    """

    candidates: Tensor  # the input behind each column of `sparse`
    ranking: Tensor  # those columns, strongest first
    width: Tensor  # how many of them are left; 0 during the dense start
    progress: Tensor
    variance: Tensor  # of each input
    lowest: Tensor  # input so far, which tells bipolar from unsigned

    def __init__(
        self, inputs: int, neurons: int, fan_in: int, share: int, out_type: DataType
    ) -> None:
        super().__init__()
        at_most(neurons * inputs, limits.LAYER_WEIGHTS, "possible wires", "use fixed wiring")
        self.fan_in, self.share, self.out_type = fan_in, share, out_type
        most = min(_CANDIDATES * fan_in, inputs)
        self.dense = nn.Parameter(torch.randn(neurons, inputs) * 0.02)
        self.sparse = nn.Parameter(torch.zeros(neurons, most))
        self.norm = Norm(neurons)
        for name in ("candidates", "ranking"):
            self.register_buffer(name, torch.arange(most).repeat(neurons, 1))
        self.register_buffer("width", torch.tensor(0))
        for name in ("progress", "lowest"):
            self.register_buffer(name, torch.tensor(0.0))
        self.register_buffer("variance", torch.ones(inputs))

    @property
    def finished(self) -> bool:
        return bool(self.progress >= 1)

    def kept(self) -> tuple[Tensor, Tensor]:
        """Each neuron's remaining inputs, strongest first, and its weights for them."""
        columns = self.ranking[:, : int(self.width)]
        return self.candidates.gather(1, columns), self.sparse.gather(1, columns)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(1).T.float().contiguous()
        if self.training:
            values = rows.detach()
            self.variance.lerp_(values.square().mean(1) - values.mean(1).square(), 0.05)
            self.lowest.clamp_(max=values.min())
        if self.width:
            index, weights = self.kept()
            sums = nn.functional.embedding_bag(index, rows, per_sample_weights=weights, mode="sum")
        else:
            sums = self.dense @ rows
        out, sharpness = self.out_type, (3 + 3 * float(self.progress)) / self.out_type.bits
        level = torch.sigmoid(self.norm(sums[None])[0] * sharpness) * out.steps
        dither: Tensor | float = 0.5
        if self.training:  # independent within a frame, and far cheaper than a draw for each value
            dither = (torch.rand_like(level[:, :1]) + torch.rand_like(level[:1])).frac_()
        level = straight_through((level.detach() + dither).floor_().clamp_(max=out.steps), level)
        return (level * out.step + out.lo if out.bipolar else level).T

    @torch.no_grad()
    def narrow(self, progress: float) -> None:
        """Prune to the width that belongs to `progress`: quickly at first, slowly at the end."""
        self.progress.fill_(progress)
        if progress < _DENSE_UNTIL:
            return
        most = self.sparse.shape[1]
        if not self.width:
            self.candidates.copy_(self._strength(self.dense, self.variance).topk(most).indices)
            self.sparse.copy_(self.dense.gather(1, self.candidates))
            self.width.fill_(most)
        left = max(_NARROWED_BY - progress, 0) / (_NARROWED_BY - _DENSE_UNTIL)
        wanted, width = round(self.fan_in * (most / self.fan_in) ** left**1.5), int(self.width)
        if wanted < width:
            index, weights = self.kept()
            order = (
                self._strength(weights, self.variance[index]).argsort(dim=1, stable=True).flip(1)
            )
            self.ranking[:, :width] = self.ranking[:, :width].gather(1, order)
            self.width.fill_(wanted)

    def _strength(self, weights: Tensor, variance: Tensor) -> Tensor:
        """How far each input moves its sum. Neurons that share a block vote together."""
        power = (weights.square() * variance).view(-1, self.share, weights.shape[1]).sum(1)
        return power.repeat_interleave(self.share, 0)

    @torch.no_grad()
    def found(self) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs, weights and bias, with the batch norm folded in."""
        (index, weights), (scale, shift) = self.kept(), self.norm.folded()
        return index, weights * scale[:, None], shift
