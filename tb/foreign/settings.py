"""`dut.toml`, checked for spelling and types. What it means for the design is settled elsewhere."""

import glob
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from popcheck.model.errors import InputError, about
from popcheck.model.files import known_keys, read_settings

Value = bool | int | float | str
_Table = TypeVar("_Table")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}
_LEAST = {"latency": 0}  # any other count is at least 1
_MOST = 2**24


@dataclass(frozen=True)
class Reset:
    port: str | None = None
    active: Literal["low", "high"] | None = None
    cycles: int | None = None


@dataclass(frozen=True)
class Pins:
    """The ports of one stream, and how values lie in its data."""

    data: str | None = None
    valid: str | None = None
    ready: str | None = None
    last: str | None = None
    lanes: int | None = None
    type: str | None = None  # how a lane codes its value
    pitch: int | None = None  # bits from one lane to the next
    first_lane: Literal["low", "high"] = "low"


@dataclass(frozen=True)
class Matrix:
    rows: int | None = None
    columns: int | None = None
    pe: int | None = None
    simd: int | None = None
    input_type: str = "BIPOLAR"
    weight_type: str = "BIPOLAR"
    output_type: str | None = None
    sums: Literal["popcount", "signed"] | None = None
    compare: Literal[">=", ">"] = ">="
    weights: str | None = None
    thresholds: str | None = None


@dataclass(frozen=True)
class Dut:
    top: str = ""
    sources: list[str] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    memories: list[str] = field(default_factory=list)
    defines: dict[str, Value] = field(default_factory=dict)
    parameters: dict[str, Value] = field(default_factory=dict)
    preset: str | None = None
    clock: str | None = None
    reset: Reset = Reset()
    input: Pins = Pins()
    weights: Pins = Pins()
    output: Pins = Pins()
    tie: dict[str, int] = field(default_factory=dict)
    latency: int | None = None  # of a design without handshakes
    cycles: int | None = None  # a frame at full rate, at most
    timeout: int | None = None  # the longest that the design may leave all its ports idle
    model: str | None = None
    argmax: bool = False
    matrix: Matrix | None = None


def read_dut(path: Path) -> Dut:
    """Paths in the result are still relative to the file's folder."""
    given = read_settings(path, "TOML")
    with about(path):
        dut = _table(Dut, given)
        if not dut.top or not dut.sources:
            raise InputError("needs `top` and `sources`; `popcheck draft` writes a file to edit")
        return dut


def _table(kind: type[_Table], given: Mapping[str, Any]) -> _Table:
    types = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    values = {}
    for key, value in known_keys(given, types).items():
        with about(key):
            values[key] = _checked(types[key], value)
            if type(value) is int and not _LEAST.get(key, 1) <= value <= _MOST:
                raise InputError(f"give a number from {_LEAST.get(key, 1)} to {_MOST}, got {value}")
    return kind(**values)


def _checked(kind: Any, value: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if type(None) in parts:
        return _checked(parts[0], value)
    if origin is list:
        return [_checked(str, each) for each in (value if isinstance(value, list) else [value])]
    if origin is Literal:
        if value not in parts:
            raise InputError(f"give {' or '.join(map(repr, parts))}, got {value!r}")
        return value
    if origin is dict or kind in (Reset, Pins, Matrix):
        if not isinstance(value, dict):
            raise InputError(f"must be a table, got {value!r}")
        if origin is dict:
            return {name: _checked(parts[1], each) for name, each in value.items()}
        return _table(kind, value)
    if type(value) not in (allowed := parts or (kind,)):
        raise InputError(f"give {' or '.join(_KINDS[each] for each in allowed)}, got {value!r}")
    if isinstance(value, str) and "\0" in value:
        raise InputError(f"{value!r} holds a null character; remove it")
    return value


def find_files(folder: Path, patterns: list[str]) -> list[str]:
    """The files that these names or wildcards stand for, once each, spelt as they were given."""
    found: list[str] = []
    for pattern in patterns:
        names = [pattern]
        if not (folder / pattern).exists():
            # `Path.glob` takes no absolute pattern.
            names = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        if not (files := [name for name in names if (folder / name).is_file()]):
            raise InputError(f"{folder / pattern}: no such file; paths start from {folder}")
        found += files
    return list(dict.fromkeys(found))
