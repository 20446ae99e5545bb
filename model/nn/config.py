"""A training configuration. docs/training.md describes each key."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from popcheck.model.errors import about
from popcheck.model.io.files import read_settings
from popcheck.model.io.settings import between, parse


@dataclass(frozen=True)
class DataSettings:
    label: str = ""  # a table's label column
    ignore: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()  # of one input, where the data does not show it
    test: float = 0.2  # held out of data that brings no test split
    validation: float = 0.0  # held out of what is left

    def __post_init__(self) -> None:
        between(0, 0.9, test=self.test, validation=self.validation)
        between(1, 2**26, shape=min(self.shape, default=1))


@dataclass(frozen=True)
class Augment:
    """The most that an image moves, and the deviation of noise in the inputs' own units."""

    shift: float = 0.0  # pixels
    rotate: float = 0.0  # degrees
    zoom: float = 0.0
    noise: float = 0.0

    def __post_init__(self) -> None:
        between(0, 10**9, shift=self.shift, rotate=self.rotate, noise=self.noise)
        between(0, 0.9, zoom=self.zoom)


@dataclass(frozen=True)
class Recipe:
    """Adam. The rate is `search_rate` while wiring is learned, then falls from `rate` to zero."""

    epochs: int = 30
    batch: int = 256
    rate: float = 0.01
    search: float = 0.6  # the part of the steps that learns wiring, if any layer asks for that
    search_rate: float = 0.003

    def __post_init__(self) -> None:
        between(1, 10**7, epochs=self.epochs)
        between(2, 10**7, batch=self.batch)
        between(1e-9, 10, rate=self.rate, search_rate=self.search_rate)
        between(0.01, 0.99, search=self.search)


@dataclass(frozen=True)
class Teacher:
    """A float network, trained first. Its softened scores make up `weight` of each target."""

    epochs: int = 0  # 0 for no distillation
    width: int = 16
    temperature: float = 2.0
    weight: float = 0.9

    def __post_init__(self) -> None:
        between(0, 10**7, epochs=self.epochs)
        between(1, 1024, width=self.width)
        between(0.01, 100, temperature=self.temperature)
        between(0, 1, weight=self.weight)


@dataclass(frozen=True)
class Config:
    layers: tuple[dict[str, Any], ...]
    seed: int = 0
    members: int = 1  # of an ensemble
    device: str = "auto"
    checkpoint_seconds: float = 30.0
    data: DataSettings = DataSettings()
    train: Recipe = Recipe()
    augment: Augment = Augment()
    teacher: Teacher = Teacher()

    def __post_init__(self) -> None:
        between(0, 2**64, seed=self.seed, checkpoint_seconds=self.checkpoint_seconds)
        between(1, 1000, members=self.members)


def read_config(config: Path | str | Mapping[str, Any]) -> Config:
    """From a TOML file, or from the same settings as a dictionary."""
    if isinstance(config, Mapping):
        return parse(Config, config)
    settings = read_settings(Path(config))
    with about(config):
        return parse(Config, settings)
