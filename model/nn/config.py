"""A training configuration, read strictly: a misspelt key or a wrong type is named."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from math import isfinite
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from popcheck.model.errors import InputError, about
from popcheck.model.files import known_keys, read_settings

T = TypeVar("T")


def _between(low: float, high: float, **values: float) -> None:
    for name, value in values.items():
        if not low <= value <= high:
            raise InputError(f"{name} must be from {low:g} to {high:g}, got {value}")


@dataclass(frozen=True)
class DataSettings:
    label: str = ""  # a table's label column
    ignore: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()  # of one input, where the data does not show it
    test: float = 0.2  # held out of data that brings no test split
    validation: float = 0.0  # held out of what is left

    def __post_init__(self) -> None:
        _between(0, 0.9, test=self.test, validation=self.validation)
        _between(1, 2**26, shape=min(self.shape, default=1))


@dataclass(frozen=True)
class Augment:
    """The most that an image moves, and the deviation of noise in the inputs' own units."""

    shift: float = 0.0  # pixels
    rotate: float = 0.0  # degrees
    zoom: float = 0.0
    noise: float = 0.0

    def __post_init__(self) -> None:
        _between(0, 1e9, shift=self.shift, rotate=self.rotate, noise=self.noise)
        _between(0, 0.9, zoom=self.zoom)


@dataclass(frozen=True)
class Recipe:
    """Adam. The rate is `search_rate` while wiring is learned, then falls from `rate` to zero."""

    epochs: int = 30
    batch: int = 256
    rate: float = 0.01
    search: float = 0.6  # the part of the steps that learns wiring, if any layer asks for that
    search_rate: float = 0.003

    def __post_init__(self) -> None:
        _between(1, 10**7, epochs=self.epochs)
        _between(2, 10**7, batch=self.batch)
        _between(1e-9, 10, rate=self.rate, search_rate=self.search_rate)
        _between(0.01, 0.99, search=self.search)


@dataclass(frozen=True)
class Teacher:
    """A float network, trained first. Its softened scores make up `weight` of each target."""

    epochs: int = 0  # 0 for no distillation
    width: int = 16
    temperature: float = 2.0
    weight: float = 0.9

    def __post_init__(self) -> None:
        _between(0, 10**7, epochs=self.epochs)
        _between(1, 1024, width=self.width)
        _between(0.01, 100, temperature=self.temperature)
        _between(0, 1, weight=self.weight)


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
        _between(0, 2**64, seed=self.seed, checkpoint_seconds=self.checkpoint_seconds)
        _between(1, 1000, members=self.members)


def read_config(config: Path | str | Mapping[str, Any]) -> Config:
    """From a TOML file, or from the same settings as a dictionary."""
    if isinstance(config, Mapping):
        return parse(Config, config)
    settings = read_settings(Path(config))
    with about(config):
        return parse(Config, settings)


def parse(kind: type[T], settings: Mapping[str, Any]) -> T:
    """Fill the dataclass `kind`, checking each value against its field's type."""
    assert is_dataclass(kind)
    known = {field.name: field for field in fields(kind)}
    given = known_keys(settings, known)
    for name, field in known.items():
        with about(name):
            if name in given:
                given[name] = _typed(field.type, given[name])
            elif field.default is MISSING:
                raise InputError("is missing; add it")
    return kind(**given)


def _typed(kind: Any, value: Any) -> Any:
    if isinstance(kind, UnionType):
        for option in get_args(kind):
            try:
                return _typed(option, value)
            except InputError:
                continue
    elif get_origin(kind) is tuple:
        if isinstance(value, list | tuple):
            return tuple(_typed(get_args(kind)[0], item) for item in value)
    elif isinstance(value, Mapping):
        if isinstance(kind, type) and is_dataclass(kind):
            return parse(kind, value)
        if get_origin(kind) is dict:
            return dict(value)
    elif kind is float:
        if type(value) in (int, float) and isfinite(value):
            return float(value)
    elif type(value) is kind:
        return value
    raise InputError(f"must be {_describe(kind)}, got {value!r}")


def _describe(kind: Any) -> str:
    if isinstance(kind, UnionType):
        return " or ".join(_describe(k) for k in get_args(kind) if k is not type(None))
    if get_origin(kind) is tuple:
        return f"a list, each {_describe(get_args(kind)[0])}"
    names = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}
    return names.get(kind, "a table of settings")
