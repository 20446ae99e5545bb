"""Train a 4-bit network of depthwise and pointwise convolutions with Brevitas, and verify its RTL.

    python examples/brevitas_mobilenet.py [OUT]

As in Brevitas's own MobileNet, what a depthwise convolution reads has a scale for each channel, and
the average is truncated. Training is as in brevitas_digits.py.
"""

import sys
from pathlib import Path

import brevitas.nn as qnn
from brevitas_digits import main
from torch import nn

BITS = 4


def block(
    given: int, made: int, size: int, stride: int = 1, groups: int = 1, each: bool = False
) -> nn.Module:
    """With `each`, every channel of its output has its own scale."""
    return nn.Sequential(
        qnn.QuantConv2d(
            given, made, size, stride, size // 2, groups=groups, bias=False, weight_bit_width=BITS
        ),
        nn.BatchNorm2d(made),
        qnn.QuantReLU(
            bit_width=BITS,
            scaling_per_output_channel=each,
            per_channel_broadcastable_shape=(1, made, 1, 1),
            scaling_stats_permute_dims=(1, 0, 2, 3),
            return_quant_tensor=not each,
        ),
    )


def make_network() -> nn.Module:
    return nn.Sequential(
        qnn.QuantIdentity(bit_width=BITS),
        block(1, 16, 3, each=True),
        block(16, 16, 3, groups=16),
        block(16, 24, 1, each=True),
        block(24, 24, 3, stride=2, groups=24),
        block(24, 32, 1),
        qnn.TruncAvgPool2d(4, bit_width=BITS),
        nn.Flatten(),
        qnn.QuantLinear(32, 10, weight_bit_width=BITS),
    )


if __name__ == "__main__":
    sys.exit(
        main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/brevitas_mobilenet"), make_network)
    )
