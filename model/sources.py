"""A `Model` is a `Network` together with the sources that it must equal."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.network import Network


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
