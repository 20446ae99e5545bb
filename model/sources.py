"""A `Model` is a `Network` together with the sources that it must equal."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.network import Network, layer_name


@dataclass(frozen=True)
class Difference:
    """The first place where a source and the model part."""

    layer: str
    frame: int
    channel: int
    expected: float  # by the source
    actual: float  # by the model


@dataclass(frozen=True, eq=False)
class Agreement:
    """How a source compares with the model. The counts are of frames."""

    labels: Ints  # by the source
    mismatches: int = 0
    ties: int = 0  # differences that the rounding of the source's own float sums provably explains
    first: Difference | None = None


class Source(Protocol):
    """The network as its trainer runs it: PyTorch, Brevitas or qonnx's executor."""

    @property
    def name(self) -> str: ...

    def compare(self, network: Network, x: Array) -> Agreement:
        """Run both on `x`, which is frames x `network.input_shape` in the source's units."""

    def sample(self, network: Network, rng: np.random.Generator, frames: int) -> Array:
        """Inputs that `network` accepts and that spread over its range, for runs without data."""


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    name: str = "network"
    sources: tuple[Source, ...] = ()  # none where the file already holds integers
    input_type: str | None = None  # as stated, or as found from the data; loads the same network


def compare_scores(network: Network, x: Array, scores: Array) -> Agreement:
    """The agreement with a source whose `scores` for `x` must equal the model's exactly."""
    ours, _ = network.predict(x)
    wrong = ours != scores.reshape(ours.shape)
    first = None
    if wrong.any():
        frame, channel = map(int, np.argwhere(wrong)[0])
        expected, actual = scores.reshape(ours.shape)[frame, channel], ours[frame, channel]
        last = layer_name(len(network.layers) - 1)
        first = Difference(last, frame, channel, float(expected), float(actual))
    return Agreement(network.labels(scores.reshape(ours.shape)), int(wrong.any(1).sum()), 0, first)
