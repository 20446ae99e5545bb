"""A `Model` is a `Network` together with the sources that it must equal."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.network import Network


class SourceMismatchError(Exception):
    """The integer model differs from its source by more than rounding: exit status 1."""


@dataclass(frozen=True)
class Difference:
    """The first place where a source and the model part."""

    layer: str
    frame: int
    channel: int
    expected: float  # by the source
    actual: float  # by the model


@dataclass(frozen=True)
class Rounded:
    """A frame in which the rounding of the source's floats provably explains all that differs."""

    score: Difference  # the greatest in the scores
    hidden: str | None  # the first layer whose quantizer gives another value
    label: Difference | None

    @property
    def frame(self) -> int:
        return self.score.frame

    @property
    def moved(self) -> float:
        return abs(self.score.expected - self.score.actual)


@dataclass(frozen=True, eq=False)
class Agreement:
    """How a source compares with the model. `popcheck.model.ties` judges it."""

    labels: Ints  # by the source
    mismatches: int = 0  # frames
    ties: int = 0  # those of `rounded` in which a hidden value or the label changes
    first: Difference | None = None
    rounded: Sequence[Rounded] = ()
    outputs: int = 0  # scores in a frame
    span: float = 0.0  # from the least score of any frame to the greatest
    classes: bool = False  # whether the source itself shows that its outputs are classes
    output: Array | None = None  # the source's own, after any ending, as frames x values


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
    files: tuple[Path, ...] = ()  # where it was read from Verilog
