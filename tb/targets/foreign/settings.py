"""`dut.toml`, checked for spelling and types. What it means for the design is settled elsewhere."""

import glob
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from popcheck.model.errors import InputError, about
from popcheck.model.io.files import read_settings
from popcheck.model.io.settings import between, parse

Value = bool | int | float | str


class _Counts:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is int:
                between(0 if name == "latency" else 1, 2**24, **{name: value})


@dataclass(frozen=True)
class Reset(_Counts):
    port: str | None = None
    active: Literal["low", "high"] | None = None
    cycles: int | None = None


@dataclass(frozen=True)
class Pins(_Counts):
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
class Matrix(_Counts):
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
class Dut(_Counts):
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
        dut = parse(Dut, given)
        if not dut.top or not dut.sources:
            raise InputError("needs `top` and `sources`; `popcheck draft` writes a file to edit")
        return dut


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
