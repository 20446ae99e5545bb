"""Output layers: class scores by counting bits, and the scale that makes them logits."""

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model.errors import InputError
from popcheck.model.host import Step
from popcheck.model.io.settings import at_least
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.nn.export import Export, Exportable, to_numpy


class BitCount(Exportable):
    """Cut the inputs into one equal run for each class, and score it by that run's sum."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        at_least(1, classes=classes)
        self.classes = classes

    def _run(self, inputs: int) -> int:
        if inputs % self.classes:
            raise InputError(f"{inputs} inputs do not divide among {self.classes} classes")
        return inputs // self.classes

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        # LUT layers keep each neuron's batch together in memory, and this order keeps it so.
        return x.T.reshape(self.classes, self._run(x.shape[1]), len(x)).sum(1).T

    def export(self, into: Export) -> None:
        into.reorder(np.arange(len(into.order)))
        layer = GroupSum(self.classes, self._run(len(into.order)), into.integers(), "BitCount")
        into.add(layer, (self.classes,))


class Scale(Exportable):
    """Multiply the scores by one positive number, to suit a softmax. The label does not change."""

    def __init__(self, scale: float, learn: bool = True) -> None:
        super().__init__()
        if not scale > 0:
            raise InputError(f"scale must be positive, got {scale}")
        self.log_scale = nn.Parameter(torch.tensor(float(scale)).log(), requires_grad=learn)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.log_scale.exp()

    def export(self, into: Export) -> None:
        into.tail += [Step("float32"), Step("mul", to_numpy(self.log_scale.exp()))]
