"""Train a small convolutional network with Brevitas, export it, and verify its RTL.

    python examples/brevitas_digits.py [OUT]

Needs `pip install 'popcheck[train,brevitas]'`. The digits ship with scikit-learn.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import brevitas.nn as qnn
import numpy as np
import torch
from brevitas.export import export_qonnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import popcheck

EPOCHS = 12
BATCH = 64


def make_network() -> nn.Module:
    return nn.Sequential(
        qnn.QuantIdentity(bit_width=4),
        qnn.QuantConv2d(1, 8, 3, padding=1, bias=False, weight_bit_width=4),
        nn.BatchNorm2d(8),
        qnn.QuantReLU(bit_width=2),
        nn.MaxPool2d(2),
        qnn.QuantConv2d(8, 16, 3, bias=False, weight_bit_width=2),
        nn.BatchNorm2d(16),
        qnn.QuantReLU(bit_width=2),
        nn.Flatten(),
        qnn.QuantLinear(16 * 2 * 2, 10, weight_bit_width=4),
    )


def train(network: nn.Module, x: torch.Tensor, y: torch.Tensor) -> None:
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
        schedule.step()
    network.eval()


def main(out: Path, make: Callable[[], nn.Module] = make_network) -> int:
    torch.manual_seed(0)
    digits = load_digits()
    images = (digits.images[:, None] / 8 - 1).astype(np.float32)
    x_train, x_test, y_train, y_test = train_test_split(images, digits.target, random_state=0)
    network = make()
    train(network, torch.from_numpy(x_train), torch.from_numpy(y_train))

    with TemporaryDirectory() as folder:
        path = Path(folder) / "digits.onnx"
        export_qonnx(network, torch.from_numpy(x_test[:1]), str(path), dynamo=False)
        # `network` in place of `path` would compare the RTL with the module as well.
        report = popcheck.verify(path, (x_test, y_test), out=out)

    print(f"{'PASSED' if report.passed else 'FAILED'}, accuracy {report.accuracy:.1%}")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/brevitas_digits")))
