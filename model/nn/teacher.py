"""The float network that a quantized one learns from."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn

from popcheck.model.nn.front import OneHot


class _Tame(nn.Module):
    """Counts and sizes in tables span many orders of magnitude."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1).asinh()


def build_teacher(
    shape: tuple[int, ...], classes: int, width: int, categories: Sequence[int] = ()
) -> nn.Sequential:
    """Three convolutions for images, or a dense layer for anything else; then a classifier."""
    module, hidden = nn.Sequential(), 8 * width
    if len(shape) == 3:
        channels = shape[0]
        for out, kernel, stride in ((width, 5, 2), (2 * width, 3, 2), (2 * width, 3, 1)):
            convolution = nn.Conv2d(channels, out, kernel, stride, kernel // 2)
            module.extend([convolution, nn.BatchNorm2d(out), nn.ReLU()])
            channels = out
        module.append(nn.Flatten())
        size = channels * -(-shape[1] // 4) * -(-shape[2] // 4)
        torch.nn.Module.to(module, memory_format=torch.channels_last)  # type: ignore[call-overload]
    else:
        code = OneHot(categories or [0] * prod(shape))
        module.extend([code, _Tame(), nn.BatchNorm1d(*code.out_shape)])
        module.extend([nn.Linear(code.out_shape[0], hidden), nn.BatchNorm1d(hidden), nn.ReLU()])
        size = hidden
    module.extend([nn.Linear(size, hidden), nn.BatchNorm1d(hidden), nn.ReLU()])
    return module.append(nn.Linear(hidden, classes))
