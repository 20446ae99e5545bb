"""Quantizers with straight-through gradients, and a batch norm that rounds reproducibly."""

import torch
from torch import Tensor, nn

from popcheck.model import limits
from popcheck.model.datatypes import BIPOLAR, DataType
from popcheck.model.errors import InputError


def straight_through(value: Tensor, surrogate: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `surrogate`."""
    if not surrogate.requires_grad:
        return value
    return value.detach() + (surrogate - surrogate.detach())


def check_activation(dtype: DataType) -> DataType:
    """Refuse a type that `quantize` cannot give."""
    if dtype not in (BIPOLAR, DataType.of(dtype.bits)) or dtype.bits > limits.THRESHOLD_BITS:
        raise InputError(f"activations must be BIPOLAR, BINARY or UINT2 to UINT8, got {dtype!r}")
    return dtype


def levels(x: Tensor, dtype: DataType) -> Tensor:
    """Cut -1 to 1 into equal parts, one for each value of `dtype`. A tie goes up: sign(0) is +1.

    >>> levels(torch.tensor([-9.0, -0.5, 0.0, 0.4, 9.0]), DataType.of(2)).tolist()
    [0.0, 1.0, 2.0, 2.0, 3.0]
    """
    half = 1 << (dtype.bits - 1)
    level = (x.detach() * half).floor_().clamp_(-half, half - 1)
    return level.mul_(dtype.step).add_(dtype.lo + half * dtype.step)


def quantize(x: Tensor, dtype: DataType) -> Tensor:
    """`levels`, with a gradient that passes straight through between -1 and 1."""
    slope = (dtype.hi - dtype.lo) / 2
    return straight_through(levels(x, dtype), nn.functional.hardtanh(x) * slope)


class Norm(nn.BatchNorm1d):
    """Batch norm over axis 1 of any tensor.

    PyTorch's own kernel may fuse a multiply and an add for some shapes and not for others, so eval
    mode spells the two out.
    """

    running_mean: Tensor
    running_var: Tensor

    def folded(self) -> tuple[Tensor, Tensor]:
        """The scale and the shift of eval mode."""
        scale = self.weight / torch.sqrt(self.running_var + self.eps)
        return scale, self.bias - self.running_mean * scale

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() > self.num_features:
            mean, variance = self.running_mean, self.running_var
            return nn.functional.batch_norm(x, mean, variance, self.weight, self.bias, True)
        (scale, shift), shape = self.folded(), (-1,) + (1,) * (x.ndim - 2)
        return x * scale.view(shape) + shift.view(shape)
