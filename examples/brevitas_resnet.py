"""Train a 4-bit ResNet with Brevitas, export it, and verify its RTL.

    python examples/brevitas_resnet.py [OUT]

The two branches of each block keep their own scales. Training is as in brevitas_digits.py.
"""

import sys
from pathlib import Path

import brevitas.nn as qnn
import torch
from brevitas_digits import main
from torch import nn

BITS = 4


def convolution(given: int, made: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        qnn.QuantConv2d(given, made, size, stride, size // 2, bias=False, weight_bit_width=BITS),
        nn.BatchNorm2d(made),
    )


class Block(nn.Module):
    def __init__(self, given: int, made: int, stride: int) -> None:
        super().__init__()
        self.long = nn.Sequential(
            convolution(given, made, 3, stride),
            qnn.QuantReLU(bit_width=BITS),
            convolution(made, made, 3),
            qnn.QuantIdentity(bit_width=BITS),
        )
        self.short = nn.Sequential()
        if stride > 1 or given != made:
            self.short.extend(
                [convolution(given, made, 1, stride), qnn.QuantIdentity(bit_width=BITS)]
            )
        self.relu = qnn.QuantReLU(bit_width=BITS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.relu(self.long(x) + self.short(x))


def make_network() -> nn.Module:
    return nn.Sequential(
        qnn.QuantIdentity(bit_width=BITS),
        convolution(1, 8, 3),
        qnn.QuantReLU(bit_width=BITS),
        Block(8, 8, 1),
        Block(8, 16, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        qnn.QuantLinear(16, 10, weight_bit_width=BITS),
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/brevitas_resnet"), make_network))
