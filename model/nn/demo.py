"""The demo's network: a small hybrid, trained on scikit-learn's 8 x 8 digits."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

from popcheck.model.blocks import LUT4
from popcheck.model.datatypes import Array, Ints
from popcheck.model.nn import BinaryDense, BitCount, Scale, TableLut, Thermometer

_TEST_FRAMES = 360
_EPOCHS, _BATCH = 60, 128


def train_demo(seed: int) -> tuple[nn.Module, Array, Ints]:
    """An MVTU layer and two layers of LUT4s, with the images and labels that it never saw."""
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(images))  # one split for every seed
    test, train = order[:_TEST_FRAMES], order[_TEST_FRAMES:]
    x, y = torch.tensor(images[train], dtype=torch.float32), torch.tensor(labels[train])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        module = nn.Sequential(
            Thermometer(64, [4, 10]),
            BinaryDense(128, 64),
            TableLut(64, 160, block=LUT4),
            TableLut(160, 160, block=LUT4),
            BitCount(10),
            Scale(0.5, learn=False),
        )
        optimizer = torch.optim.Adam(module.parameters(), 0.03)
        steps = _EPOCHS * (len(x) // _BATCH)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for _ in range(steps):
            batch = torch.randint(len(x), (_BATCH,))
            noisy = x[batch] + 2 * torch.randn(_BATCH, 64)
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(module(noisy), y[batch]))
            optimizer.step()
            schedule.step()
    return module.eval(), images[test].astype(np.float32), labels[test]
